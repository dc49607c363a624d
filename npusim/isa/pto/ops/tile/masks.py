"""Comparisons and selections. Each row of a mask holds one bit for each element."""

import numpy as np

from npusim.core.work.aicore import VECTOR_BYTES
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Scratch
from npusim.isa.pto.ir.kinds import NUMBER, TILE
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    row_bytes,
    shared_element,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.indexing import padded
from npusim.isa.tile.masks import COMPARISONS, compare, pack_mask, unpack_mask
from npusim.memory.layout import Pair, blocks, round_up
from npusim.memory.window import Window

ops = TileOps(pipe="V")

CMP_MODES = {name: name for name in COMPARISONS} | {
    "equal": "eq",
    "not_equal": "ne",
    "less_than": "lt",
    "less_equal": "le",
    "greater_than": "gt",
    "greater_equal": "ge",
}
_LEAST_MASK_STORE_BITS = 128


def _mask_for(mask: Tile, tile: Tile) -> Window:
    rows, cols = tile.shape
    return row_bytes(mask, rows, blocks(cols, 8))


def _mask_end_to_end(mask: Tile, tile: Tile) -> Window:
    """TileLib's `tcmps` lays whole predicate stores end to end, and joins rows that touch."""
    rows, cols = tile.shape
    if cols == tile.type.cols:
        rows, cols = 1, rows * cols
    store_bits = max(_LEAST_MASK_STORE_BITS, VECTOR_BYTES // tile.type.element.size)
    size = round_up(cols, store_bits) // 8
    return row_bytes(mask, rows, size, pitch=size)


@ops.issue("pto.tcmp", price="simple")
def tcmp(node: Node) -> Step:
    """`mask[i, j] = src0[i, j] <mode> src1[i, j]`."""
    node.require_operands(3)
    mode, element = node.choice("cmpMode", CMP_MODES, "eq"), shared_element(node, 0, 1)
    op = TileOp(node, "compare", mode, element)

    def compute(src0: Array, src1: Array) -> Array:
        return pack_mask(compare(mode, src0, src1, element))

    def step(core: AICore, src0: Tile, src1: Tile, mask: Tile) -> TileTask:
        sources = [src0.valid, src1.region(*src0.shape)]
        return op.task(src0, compute, sources, [_mask_for(mask, src0)])

    return step


@ops.issue("pto.tcmps", price="simple")
def tcmps(node: Node) -> Step:
    """`mask[i, j] = src[i, j] <mode> scalar`."""
    node.takes(TILE, NUMBER, TILE)
    mode, element = node.choice("cmpMode", CMP_MODES, "eq"), tile_element(node, 0)
    op = TileOp(node, "compare", mode, element)
    place = _mask_end_to_end if follows_tilelib(node) else _mask_for

    def compute(src: Array, number: float, shape: Pair) -> Array:
        passed = compare(mode, src, constant(number, element), element)
        return padded(pack_mask(passed.reshape(shape[0], -1)), shape, np.zeros((), np.uint8))

    def step(core: AICore, src: Tile, number: float, mask: Tile) -> TileTask:
        result = place(mask, src)
        return op.task(src, compute, [src.valid], [result], [number, result.shape])

    return step


def _select(mask: Array, chosen: Array, otherwise: Array) -> Array:
    return np.where(unpack_mask(mask, chosen.shape[1]), chosen, otherwise)


@ops.issue("pto.tsel", price="simple", scratch=Scratch(3))
def tsel(node: Node) -> Step:
    """`dst[i, j] = src0[i, j] if mask[i, j] else src1[i, j]`."""
    node.require_operands(4, 5)
    op = TileOp(node, "select", "select", shared_element(node, -1, 1, 2))

    def step(core: AICore, mask: Tile, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        sources = [_mask_for(mask, dst), src0.region(*dst.shape), src1.region(*dst.shape)]
        return op.task(dst, _select, sources, [dst.valid])

    return with_scratch(node, step, 4)


@ops.issue("pto.tsels", price="simple", scratch=Scratch(2))
def tsels(node: Node) -> Step:
    """`dst[i, j] = src[i, j] if mask[i, j] else scalar`."""
    node.require_operands(4, 5)
    node.operand_type(-2, Format)
    element = shared_element(node, -1, 1)
    op = TileOp(node, "select", "select", element)

    def compute(mask: Array, src: Array, number: float) -> Array:
        return _select(mask, src, constant(number, element))

    def step(core: AICore, mask: Tile, src: Tile, number: float, dst: Tile) -> TileTask:
        sources = [_mask_for(mask, dst), src.region(*dst.shape)]
        return op.task(dst, compute, sources, [dst.valid], [number])

    return with_scratch(node, step, 4)
