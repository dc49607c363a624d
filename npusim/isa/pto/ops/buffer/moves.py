"""Moves between on-chip tiles: all of one, a rectangle out of one, or a rectangle into one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from npusim.base.finding import Finding
from npusim.core.task import Task
from npusim.isa.pto.hardware.fixpipe_options import pick
from npusim.isa.pto.hardware.route import PIPES, Route
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, is_nz, layout_of
from npusim.isa.pto.ir.facts import by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.buffer import transfer_rules as rules
from npusim.isa.pto.ops.buffer.exponents import pack_exponents
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.layout import FRACTAL_BYTES

ops = OpTable(repeatable=True)

_ORIGIN = (0, 0)
_COMMON = rules.has_route, rules.factors_in_fb, rules.vector_mode
_SOURCES = f"{rules.CUBE_TYPES} i32 u32"


def _routes(everywhere: str, on_a5: str) -> Mapping[tuple[str, str], str]:
    """State an op's routes, which are spelt as in `l1>l0a`, with the pipe of each."""

    def chosen(names: str) -> dict[tuple[str, str], str]:
        return {route: pipe for route, pipe in PIPES.items() if ">".join(route) in names.split()}

    return by_target(a3=chosen(everywhere), a5=chosen(f"{everywhere} {on_a5}"))


@ops.issue(
    "pto.tmov",
    "pto.tmov.fp",
    routes=_routes("ub>ub l1>l0a l1>l0b l1>bt l1>fb l0c>l1", on_a5="ub>l1 l0c>ub"),
    overlap="exact",
    types=rules.MOVABLE,
    rules=(*_COMMON, rules.movable),
)
def tmov(node: Node) -> Step:
    """`target[i, j] = source[i, j]`."""
    if node.operand_type(0, TileType).space == "ub" and len(node.operands) == 3:
        return pack_exponents(node)
    node.ignore("grpAxis")  # `rules.movable` refuses it.
    route = Route(node, indices=0)

    def step(core: AICore, source: Tile, *rest: Any) -> Task:
        target, quant = pick(rest, route.target_index)
        if route.to_operand:
            shape = target.shape
        elif route.split_axis is not None:
            shape = source.shape
        else:
            shape = min(source.shape[0], target.shape[0]), min(source.shape[1], target.shape[1])
        return route.task(core, source, target, shape, _ORIGIN, _ORIGIN, quant)

    return step


@ops.issue(
    "pto.textract",
    "pto.textract_fp",
    routes=_routes("ub>ub l1>l0a l1>l0b l0c>l1", on_a5="ub>l1 l1>fb l0c>ub"),
    overlap="forward",
    types=by_target(a3=_SOURCES, a5=f"{_SOURCES} {rules.NARROW_CUBE_TYPES}"),
    rules=(*_COMMON, rules.inside_larger, rules.extractable),
)
def textract(node: Node) -> Step:
    """`target[i, j] = source[top + i, left + j]` in the target's valid region.

    Two vector cores that share an accumulator get as much as is valid in the source.
    """
    route = Route(node, indices=2)
    flips = route.target.space == "l0b" and is_nz(route.source) and follows_tilelib(node)

    def step(core: AICore, source: Tile, top: int, left: int, *rest: Any) -> Task:
        target, quant = pick(rest, route.target_index)
        if flips:
            source, top, left = _as_tilelib_reads(node, core, source), left, top
        shape = target.shape if route.split_axis is None else source.shape
        return route.task(core, source, target, shape, (top, left), _ORIGIN, quant)

    return _factors_first(step) if node.name.endswith("_fp") else step


def _factors_first(move: Step) -> Step:
    """Adapt a step to the older `_fp` ops, which have their scaling tile before the indices."""

    def step(core: AICore, source: Tile, factors: Tile, top: int, left: int, target: Tile) -> Task:
        return move(core, source, top, left, factors, target)

    return step


def _as_tilelib_reads(node: Node, core: AICore, tile: Tile) -> Tile:
    """Warn and transpose an NZ tile, since TileLib copies its fractals into L0B as they are."""
    message = f"TileLib's {node.name} gives L0B the transpose of {tile.name}, unlike pto-isa's"
    hint = "pto.tmov gives the tile itself with both"
    core.device.report(Finding("layout", "warning", message, (node.site.location,), hint))
    type = replace(tile.type, rows=tile.type.cols, cols=tile.type.rows)
    return tile.seen_as(type, tile.layout.transposed)


@ops.issue(
    "pto.tinsert",
    "pto.tinsert_fp",
    routes=_routes("ub>ub l0c>l1", on_a5="ub>l1 l0c>ub"),
    overlap="forward",
    types=by_target(a3=_SOURCES, a5=f"{_SOURCES} {rules.NARROW_CUBE_TYPES}"),
    rules=(*_COMMON, rules.inside_larger, rules.insertable),
)
def tinsert(node: Node) -> Step:
    """`target[top + i, left + j] = source[i, j]` in the source's valid region."""
    route = Route(node, indices=2)
    node.choice("tinsertMode", dict.fromkeys((None, "split2", "split4")))
    wide = route.from_accumulator and route.target.element.size == route.source.element.size
    unsplit = None
    if wide and route.target.slayout == "row_major" and follows_tilelib(node):
        # TileLib leaves the fixpipe's channel split off, so strips stay 16 elements wide.
        unsplit = layout_of(replace(route.target, fractal=2 * FRACTAL_BYTES))

    def step(core: AICore, source: Tile, top: int, left: int, *rest: Any) -> Task:
        target, quant = pick(rest, route.target_index)
        if unsplit:
            target = target.seen_as(target.type, unsplit)
        return route.task(core, source, target, source.shape, _ORIGIN, (top, left), quant)

    return _factors_first(step) if node.name.endswith("_fp") else step
