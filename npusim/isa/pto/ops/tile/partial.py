"""Ops on two sources whose valid regions differ: they combine where both are valid, and else copy.

What is said of the card is from `TPartOp.hpp`, `TPartArgOp.hpp` and `TPartBinOps.hpp` in pto-isa.
"""

import numpy as np

from npusim.base.finding import Finding
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.arith.elementwise import function_of
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.element_types import NUMBERS_AND_A5_ALL, WORDS
from npusim.isa.pto.ir.facts import Facts, Overlap, Rule, by_target
from npusim.isa.pto.ir.library import follows_tilelib, pad_value
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import differ, exceeds, holds, same_shape, spelt, tiles
from npusim.isa.pto.ops.tile.base import TileOp, TileTask, lies_on, row_pitch, shared_element
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.padding import copy_padding
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.elementwise import partial, partial_arg
from npusim.isa.tile.indexing import padded
from npusim.memory.layout import Pair
from npusim.memory.matrix import Matrix


def _a_source_fills_result(node: Node, src0: Tile, src1: Tile, *rest: Tile) -> Finding | None:
    """Report a result that has the valid shape of neither source, which pto-isa cannot handle."""
    dst = rest[-1] if len(rest) == 1 else rest[-2]
    if dst.shape in (src0.shape, src1.shape) or follows_tilelib(node):
        return None
    effect = "copies padding on A5" if node.machine.is_a5 else "does nothing on A2 and A3"
    message = (
        f"{node.name} {effect}, because neither {src0.name} ({spelt(src0.shape)}) nor "
        f"{src1.name} ({spelt(src1.shape)}) has the valid shape of {dst.name}, {spelt(dst.shape)}"
    )
    return node.finding("device", "error", message, "give the result the larger source's shape")


ops = TileOps(
    pipe="V", types=NUMBERS_AND_A5_ALL, overlap="exact", pitfalls=(_a_source_fills_result,)
)


def _sources_within(at: int) -> Rule:
    def rule(node: Node) -> str | None:
        *sources, dst = tiles(node, (0, 1, at))
        larger = (src.name for src in sources if any(map(exceeds, src.valid, dst.valid)))
        return next((f"needs {name} to be no larger than {dst.name}" for name in larger), None)

    return rule


def _a_source_like(at: int) -> Rule:
    def rule(node: Node) -> str | None:
        *sources, dst = tiles(node, (0, 1, at))
        if all(any(map(differ, src.valid, dst.valid)) for src in sources):
            return f"needs a source with the valid shape of {dst.name}"
        return None

    return rule


def _indices_like_values(node: Node) -> str | None:
    for values, indices in (tiles(node, pair) for pair in ((0, 2), (1, 3), (4, 5))):
        if values.valid != indices.valid:
            return f"needs {indices.name} to have the valid shape of {values.name}"
    return None


def _rules(*own: Rule) -> tuple[Rule, ...]:
    common = (*own, _sources_within(2))
    return by_target(a3=(*common, _a_source_like(2)), a5=common)


PARTIAL = {
    "pto.tpartadd": Facts("add", price="add", rules=_rules()),
    "pto.tpartmul": Facts("mul", price="multiply", rules=_rules()),
    "pto.tpartmax": Facts("max", price="simple", rules=_rules(same_shape())),
    "pto.tpartmin": Facts("min", price="simple", rules=_rules(same_shape())),
}
PARTIAL_ARG = {
    "pto.tpartargmax": Facts("max", price="simple"),
    "pto.tpartargmin": Facts("min", price="simple"),
}


@ops.issue(PARTIAL)
def on_overlap(node: Node) -> Step:
    """`dst = f(src0, src1)` where both are valid, and a copy where only one is.

    Where neither is, `max` leaves the least value, `min` the greatest and the others zero.
    """
    node.require_operands(3)
    name, element = node.facts.operation, shared_element(node, 2, 0, 1)
    function = function_of(node, element)
    neither = pad_value(node, {"max": "min", "min": "max"}.get(name, "zero"), element)
    op = TileOp(node, "binary", name, element)
    pads_first = name in ("max", "min") and follows_tilelib(node)

    def compute(src0: Array, src1: Array, shape: Pair) -> Array:
        return padded(partial(function, src0, src1, neither), shape, neither)

    def step(core: AICore, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        task = op.task(
            dst, compute, [_within(src0, dst), _within(src1, dst)], [dst.valid], [dst.shape]
        )
        task.overlap = "never" if pads_first else (_rule(node, src0, dst), _rule(node, src1, dst))
        _copy_padding(node, task, src0, src1, dst)
        return task

    return step


@ops.issue(
    PARTIAL_ARG,
    rules=(
        same_shape(),
        _sources_within(4),
        _a_source_like(4),
        holds(WORDS, 5),
        _indices_like_values,
    ),
)
def on_overlap_with_index(node: Node) -> Step:
    """`dst = max(src0, src1)` or `min` where both are valid. Each value brings its index along."""
    node.require_operands(6)
    name, element = node.facts.operation, shared_element(node, 4, 0, 1)
    shared_element(node, 5, 2, 3)
    op = TileOp(node, "select", name, element)

    def compute(src0: Array, src1: Array, index0: Array, index1: Array, shape: Pair) -> list[Array]:
        pairs = (src0, index0), (src1, index1)
        chosen = partial_arg(name, *pairs, element, first_if_nan=node.machine.is_a5)
        return [padded(part, shape, np.zeros((), part.dtype)) for part in chosen]

    def step(
        core: AICore, src0: Tile, src1: Tile, index0: Tile, index1: Tile, dst: Tile, index: Tile
    ) -> TileTask:
        first, second = _within(src0, dst), _within(src1, dst)
        sources = [first, second, index0.region(*first.shape), index1.region(*second.shape)]
        task = op.task(dst, compute, sources, [dst.valid, index.region(*dst.shape)], [dst.shape])
        pairs = (src0, dst), (src1, dst), (index0, index), (index1, index)
        task.overlap = tuple([_rule(node, *pair) for pair in pairs])
        _copy_padding(node, task, src0, src1, dst)
        _copy_padding(node, task, index0, index1, index)
        return task

    return step


def _within(src: Tile, dst: Tile) -> Matrix:
    """Take the part of a source's valid region that lies within the result's."""
    return src.region(min(src.shape[0], dst.shape[0]), min(src.shape[1], dst.shape[1]))


def _rule(node: Node, src: Tile, dst: Tile) -> Overlap:
    """Decide how a result may lie on a source.

    Only A5's pto-isa spares a source with fewer columns. The others copy the wider one first.
    """
    if not lies_on(dst, src):
        return "exact"
    spared = src.shape[1] >= dst.shape[1] or (node.machine.is_a5 and not follows_tilelib(node))
    return "any" if spared else "never"


def _copy_padding(node: Node, task: TileTask, src0: Tile, src1: Tile, dst: Tile) -> None:
    """Add the padding of the rows that A2 and A3 copy from the source that fills the result."""
    full, part = (src0, src1) if src0.shape == dst.shape else (src1, src0)
    if not node.machine.is_a5 and full.shape == dst.shape:
        rows = range(part.shape[0] if part.shape[1] >= dst.shape[1] else 0, dst.shape[0])
        copy_padding(task, full, dst, rows, whole_rows=row_pitch(full) == row_pitch(dst))
