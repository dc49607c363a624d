"""Scatters within the vector buffer, after `TScatter.hpp`. Indices count from a tile's start."""

import numpy as np

from npusim.base.finding import Finding
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import S_TO_V, V_TO_S, by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    exceeds,
    holds,
    row_major,
    same_element,
    same_valid_shape,
    spelt,
    tiles,
)
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    element_count,
    flat,
    refine,
    shared_element,
    tile_element,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.element_types import INT16, INT32, UP_TO_32_BITS
from npusim.isa.pto.ops.tile.patterns import axis_with_pattern, pattern, picks_rows, spread_shape
from npusim.isa.pto.ops.tile.spills import wrapped_index
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.translate.registry import Step
from npusim.memory.layout import Pair

ops = TileOps()


def _index_width(node: Node) -> str | None:
    return holds(INT32 if tile_element(node, 0).size == 4 else INT16, 1)(node)


def _covers_source(node: Node) -> str | None:
    src, _, dst = tiles(node)
    if any(map(exceeds, src.valid, dst.valid)):
        return f"needs a valid shape of at least {spelt(src.valid)} in {dst.name}, like {src.name}"
    return None


def _row_offset_wraps(node: Node, src: Tile, dst: Tile) -> Finding | None:
    last_row = (dst.shape[0] - 1) * dst.type.cols
    return None if follows_tilelib(node) else wrapped_index(node, dst, last_row + 1)


@ops.issue(
    "pto.tscatter",
    price="gather",
    pipe=by_target(a3="S", a5="V"),
    overlap="never",
    flags_before=by_target(a3=(V_TO_S,), a5=()),
    flags_after=by_target(a3=(S_TO_V,), a5=()),
    types=UP_TO_32_BITS,
    rules=(axis_with_pattern, row_major(), _index_width, same_valid_shape(0, 1), _covers_source),
)
def tscatter(node: Node) -> Step:
    """Scatter by indices or by a mask pattern. Every other element of `dst` becomes zero.

    Before A5, the vector unit clears `dst` and the scalar unit then loops over the elements.
    """
    return _scatter_pattern(node) if node.attribute("maskPattern") else _scatter_indexed(node)


def _scatter_indexed(node: Node) -> Step:
    """`dst[indices[i, j]] = src[i, j]`."""
    node.require_operands(3)
    refine(node, flow="gather")
    element = shared_element(node, -1, 0)
    op = TileOp(node, "gather" if node.pipe == "V" else "scalar_loop", "scatter", element)

    def compute(src: Array, indices: Array, table: Table) -> Array:
        scattered = np.zeros(table.entries, element.dtype)
        scattered[table.pick(indices)] = src
        return scattered

    def step(core: AICore, src: Tile, indices: Tile, dst: Tile) -> TileTask:
        whole = flat(dst, element_count(dst))
        sources = [src.region(*indices.shape), indices.valid]
        return op.task(indices, compute, sources, [whole], [Table(whole)])

    return step


def _scatter_pattern(node: Node) -> Step:
    """Spread the elements out to the places that the pattern picks.

    The pattern that picks everything is a plain move. That, and TileLib's scatter along rows, leave
    the padding of `dst` alone.
    """
    picked, element = pattern(node), tile_element(node, 1)
    is_move = picked[0] == picked[1]
    rules = axis_with_pattern, row_major(), same_element(), spread_shape(0, 1)
    refine(node, flow="move", rules=rules)
    if is_move:
        refine(node, pipe="V", overlap="exact", flags_before=(), flags_after=())
    elif picks_rows(node):
        refine(node, pipe="V", pitfalls=(_row_offset_wraps,))
    clears = not is_move and (picks_rows(node) or not follows_tilelib(node))
    is_loop = node.pipe == "S"
    op = TileOp(
        node, "scalar_loop" if is_loop else "gather", "pattern", element, price="interleave"
    )

    def compute(src: Array, shape: Pair) -> Array:
        spread = np.zeros(shape, element.dtype)
        spread[picked][: src.shape[0], : src.shape[1]] = src.view(element.dtype)
        return spread

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        shape = src.shape[0] * picked[0].step, src.shape[1] * picked[1].step
        dst.require_inside(shape, (0, 0))
        if clears:
            shape = dst.type.rows, dst.type.cols
        return op.task(src if is_loop else dst, compute, [src.valid], [dst.region(*shape)], [shape])

    return step
