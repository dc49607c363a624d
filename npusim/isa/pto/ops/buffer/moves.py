"""Moves between on-chip tiles: all of one, a rectangle out of one, or a rectangle into one."""

from dataclasses import replace
from typing import Any

import numpy as np

from npusim.base.finding import Finding
from npusim.core.task import Task
from npusim.core.work.aicore import TileWork
from npusim.isa.numerics.formats import U8
from npusim.isa.pto.hardware.fixpipe_options import pick
from npusim.isa.pto.hardware.route import Route
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, is_nz, layout_of
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.layout import FRACTAL_BYTES, FRACTAL_ROWS, round_up, scales

ops = OpTable()

_ORIGIN = (0, 0)


@ops.issue("pto.tmov", "pto.tmov.fp")
def tmov(node: Node) -> Step:
    """`target[i, j] = source[i, j]`."""
    if node.operand_type(0, TileType).space == "ub" and len(node.operands) == 3:
        return _pack_exponents(node)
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


@ops.issue("pto.textract", "pto.textract_fp")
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
    """The older `_fp` ops have their scaling tile before the indices."""

    def step(core: AICore, source: Tile, factors: Tile, top: int, left: int, target: Tile) -> Task:
        return move(core, source, top, left, factors, target)

    return step


def _as_tilelib_reads(node: Node, core: AICore, tile: Tile) -> Tile:
    """TileLib copies an NZ tile's fractals into L0B as they are, so rows become columns."""
    message = f"TileLib's {node.name} gives L0B the transpose of {tile.name}, unlike pto-isa's"
    hint = "pto.tmov gives the tile itself with both"
    core.device.report(Finding("layout", "warning", message, (node.site.location,), hint))
    type = replace(tile.type, rows=tile.type.cols, cols=tile.type.rows)
    return tile.seen_as(type, tile.layout.transposed)


@ops.issue("pto.tinsert", "pto.tinsert_fp")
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


def _pack_exponents(node: Node) -> Step:
    """The `tmov` with a scratch tile, which lays E8M0 exponents out as fragments in UB."""
    axis = node.choice("grpAxis", {"axis0": 0, "axis1": 1}, "axis1")
    position = node.span("outs").start or 1

    def step(core: AICore, source: Tile, *rest: Tile) -> Task:
        target = rest[position - 1]
        rows, groups = target.shape if axis else source.shape[::-1]
        padded = round_up(rows, FRACTAL_ROWS), groups
        row_step, group_step = (groups, 1) if axis else (1, rows)
        read = source.pointer.window(U8, (rows, row_step), (groups, group_step))
        written = target.pointer.matrix(U8, scales(*padded), padded)
        work = TileWork(
            "gather", "copy", U8.name, U8.bits, 1, rows * groups, rows * groups, chain=("gather",)
        )
        margins = (0, padded[0] - rows), (0, 0)
        return Task(node.site, "V", work, np.pad, [read], [written], [margins])

    return step
