"""Gathers and scatters within the vector buffer. Indices count from the start of a tile."""

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import U8, Array, Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Scratch, by_target
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    element_count,
    flat,
    row_bytes,
    shared_element,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.masks import CMP_MODES
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.masks import compare
from npusim.memory.layout import Pair, blocks

ops = TileOps(pipe="V")

MASK_PATTERNS = {
    "P0101": slice(0, None, 2),
    "P1010": slice(1, None, 2),
    "P0001": slice(0, None, 4),
    "P0010": slice(1, None, 4),
    "P0100": slice(2, None, 4),
    "P1000": slice(3, None, 4),
    "P1111": slice(0, None, 1),
}


def _pattern(node: Node) -> tuple[slice, slice]:
    """The rows and the columns that a mask pattern picks."""
    node.require_operands(2)
    if tile_element(node, 0).size != tile_element(node, 1).size:
        raise KernelError(f"{node.name} needs elements of one size on both sides")
    picked, every = node.choice("maskPattern", MASK_PATTERNS), MASK_PATTERNS["P1111"]
    words = [item for item in node.group("ins").items if isinstance(item, str)]
    axis = node.attribute("axis", words[0] if words else "row")
    return node.choose("axis", axis, {"row": (every, picked), "col": (picked, every)})


@ops.issue("pto.tgather", price="gather", scratch=Scratch(2))
def tgather(node: Node) -> Step:
    """Gather by indices, by a mask pattern, or by comparison with a scalar."""
    if node.attribute("maskPattern"):
        return _gather_pattern(node)
    if isinstance(node.operands[1].type, Format):
        return _gather_matches(node)
    return _gather_indexed(node)


def _gather_indexed(node: Node) -> Step:
    """`dst[i, j] = src[indices[i, j]]`."""
    op = TileOp(node, "gather", "copy", shared_element(node, -1, 0))

    def step(core: AICore, src: Tile, indices: Tile, dst: Tile) -> TileTask:
        table = Table(flat(src, element_count(src)))
        sources = (table, indices.region(*dst.shape))
        return op.task(dst, _look_up, sources, [dst.valid], [table])

    return with_scratch(node, step, 3)


def _look_up(entries: Array, indices: Array, table: Table) -> Array:
    return entries[table.pick(indices)]


def _gather_pattern(node: Node) -> Step:
    """Copy the bits of the picked elements: row for row if they fit that way, else end to end."""
    picked, element = _pattern(node), tile_element(node, 1)
    op = TileOp(node, "gather", "pattern", element, price="interleave")

    def compute(src: Array) -> Array:
        return src[picked].view(element.dtype)

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        rows, cols = (len(range(n)[part]) for n, part in zip(src.shape, picked, strict=True))
        result = dst.region(rows, cols) if cols == dst.shape[1] else flat(dst, rows, cols)
        return op.task(src, compute, [src.valid], [result])

    return step


def _gather_matches(node: Node) -> Step:
    """List, for each row, the positions of the elements that pass a comparison, and count them."""
    node.require_operands(4, 5)
    mode, element = node.choice("cmpMode", CMP_MODES, "eq"), tile_element(node, 0)
    offset = node.attribute("offset", 0)
    op = TileOp(node, "gather", mode, element)

    def compute(src: Array, number: float, lists: Table) -> tuple[Array, Array]:
        passed = compare(mode, src, constant(number, element), element)
        positions = offset + np.arange(src.size).reshape(src.shape)
        return lists.pack_rows(positions, passed), passed.sum(axis=1)

    def step(core: AICore, src: Tile, number: float, dst: Tile, counts: Tile) -> TileTask:
        rows, lists = src.shape[0], Table.of_valid(dst)
        return op.task(src, compute, [src.valid], (lists, flat(counts, rows)), [number, lists])

    return with_scratch(node, step, 4)


@ops.issue("pto.tgatherb", price="interleave")
def tgatherb(node: Node) -> Step:
    """Each 32-byte block of `dst` is the block at one byte offset into `src`."""
    node.require_operands(3)
    element = tile_element(node, 2)
    op = TileOp(node, "gather", "block", element)

    def compute(entries: Array, offsets: Array, table: Table, size: int) -> Array:
        return _look_up(entries, offsets, table).reshape(len(offsets), -1)[:, :size]

    def step(core: AICore, src: Tile, offsets: Tile, dst: Tile) -> TileTask:
        # The table has an entry for each byte at which a whole block can start.
        starts = element_count(src) * src.type.element.size - BLOCK_BYTES + 1
        table = Table(src.pointer.window(U8, (starts, 1), (BLOCK_BYTES, 1)))
        rows, size = dst.shape[0], dst.shape[1] * element.size
        sources = (table, offsets.region(rows, blocks(size, BLOCK_BYTES)))
        return op.task(dst, compute, sources, [row_bytes(dst, rows, size)], [table, size])

    return step


@ops.issue("pto.tscatter", price="gather", pipe=by_target(a3="S", a5="V"))
def tscatter(node: Node) -> Step:
    """Scatter by indices or by a mask pattern. Every other element of `dst` becomes zero."""
    return _scatter_pattern(node) if node.attribute("maskPattern") else _scatter_indexed(node)


def _scatter_indexed(node: Node) -> Step:
    """`dst[indices[i, j]] = src[i, j]`. Before A5, the scalar unit loops over the elements."""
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
    """Spread the elements out to the places that the pattern picks, on the vector unit."""
    node.facts = node.facts._replace(pipe="V")
    picked, element = _pattern(node), tile_element(node, 1)
    op = TileOp(node, "gather", "pattern", element, price="interleave")

    def compute(src: Array, shape: Pair) -> Array:
        spread = np.zeros(shape, element.dtype)
        spread[picked] = src.view(element.dtype)
        return spread

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        shape = src.shape[0] * picked[0].step, src.shape[1] * picked[1].step
        return op.task(dst, compute, [src.valid], [dst.region(*shape)], [shape])

    return step
