"""Comparisons and selections. Each row of a mask holds one bit for each element.

What is said of the card is from `TCmp.hpp`, `TCmps.hpp`, `TSel.hpp` and `TSels.hpp` in pto-isa.
"""

from collections.abc import Callable, Sequence

import numpy as np

from npusim.core.task import Operand
from npusim.core.work.aicore import VECTOR_BYTES
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import F16, I16, I32, U16, Array, Format
from npusim.isa.pto.hardware.state import AICore, capacity
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.element_types import (
    BYTES,
    EVERY_NUMBER,
    FLOATS,
    NUMBERS,
    NUMBERS_AND_A5_BYTES,
    WORDS,
)
from npusim.isa.pto.ir.facts import S_TO_V, Need, Scratch, by_target
from npusim.isa.pto.ir.kinds import NUMBER, TILE
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    Named,
    each,
    holds,
    on_scratch,
    ordinary_tiles,
    row_major,
    same_element,
    same_shape,
    same_valid_rows,
    same_valid_shape,
    scratch_bytes,
    signless_scalars,
)
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    Unseen,
    row_bytes,
    row_pitch,
    shared_element,
    tile_element,
    valid_row_size,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.indexing import padded
from npusim.isa.tile.masks import COMPARISONS, compare, pack_mask, unpack_mask
from npusim.memory.layout import Pair, blocks, round_up
from npusim.memory.window import Window

ops = TileOps(pipe="V", price="simple")

CMP_MODES = {name: name for name in COMPARISONS} | {
    "equal": "eq",
    "not_equal": "ne",
    "less_than": "lt",
    "less_equal": "le",
    "greater_than": "gt",
    "greater_equal": "ge",
}
_LEAST_MASK_STORE_BITS = 128
Comparison = Callable[[Sequence[Tile], Sequence[float], Tile], TileTask]
"""Makes the task that compares some tiles and then some scalars, two in all, into a mask."""


def mask_row_size(tile: Tile) -> int:
    """Count the bytes that A2 and A3 write for a row of a tile's mask: bits for whole repeats."""
    return round_up(valid_row_size(tile), VECTOR_BYTES) // tile.type.element.size // 8


def _stored_size(cols: int, element: Format) -> int:
    """Count the bytes that A5 writes for a row of a mask, in whole predicate stores."""
    return round_up(cols, max(_LEAST_MASK_STORE_BITS, VECTOR_BYTES // element.size)) // 8


def _mask_for(mask: Tile, tile: Tile) -> Window:
    rows, cols = tile.shape
    return row_bytes(mask, rows, blocks(cols, 8))


def _mask_of_stores(mask: Tile, tile: Tile) -> Window:
    rows, cols = tile.shape
    size = min(_stored_size(cols, tile.type.element), max(row_pitch(mask), blocks(cols, 8)))
    return row_bytes(mask, rows, size)


def _mask_end_to_end(mask: Tile, tile: Tile) -> Window:
    """Place a mask as TileLib's `tcmps` does: stores end to end, with rows that touch joined."""
    rows, cols = tile.shape
    if cols == tile.type.cols:
        rows, cols = 1, rows * cols
    size = _stored_size(cols, tile.type.element)
    return row_bytes(mask, rows, size, pitch=size)


def _as_array(value: Array | float, element: Format) -> Array:
    return value if isinstance(value, np.ndarray) else constant(value, element)


def _on_a5(op: TileOp, mode: str, element: Format, *, end_to_end: bool) -> Comparison:
    """Compare as A5 does, which fills its last store of each row up with zeros."""
    place = _mask_end_to_end if end_to_end else _mask_of_stores

    def compute(first: Array, second: Array | float, shape: Pair) -> Array:
        passed = compare(mode, first, _as_array(second, element), element)
        return padded(pack_mask(passed.reshape(shape[0], -1)), shape, np.zeros((), np.uint8))

    def task(tiles: Sequence[Tile], numbers: Sequence[float], mask: Tile) -> TileTask:
        src = tiles[0]
        result = place(mask, src)
        sources = [tile.region(*src.shape) for tile in tiles]
        return op.task(src, compute, sources, [result], [*numbers, result.shape])

    return task


def _on_a3(node: Node, op: TileOp, mode: str, element: Format) -> Comparison:
    """Compare as A2 and A3 do: whole repeats, and for `ne` equality with whole rows inverted."""
    test, read_as = _instruction(node, "eq" if mode == "ne" else mode, element)
    limit = capacity(node.machine, "ub")

    def repeats(tile: Tile, src: Tile) -> Operand:
        """Take the elements that whole repeats read, short of the end of UB."""
        (rows, cols), pitch = src.shape, row_pitch(tile)
        room = (limit - tile.address - (rows - 1) * pitch) // element.size
        count = max(cols, min(mask_row_size(src) * 8, room))
        return Unseen(tile.pointer.window(element, (rows, pitch), (count, element.size)))

    def compute(old: Array, first: Array, other: Array | float) -> Array:
        second = _as_array(other, element)
        if second.ndim:
            count = min(first.shape[1], second.shape[1])
            first, second = first[:, :count], second[:, :count]
        bits = pack_mask(
            compare(test, first.view(read_as.dtype), second.view(read_as.dtype), read_as)
        )
        new = np.concatenate([bits, old[:, bits.shape[1] :]], axis=1)[:, : old.shape[1]]
        return ~new if mode == "ne" else new

    def task(tiles: Sequence[Tile], numbers: Sequence[float], mask: Tile) -> TileTask:
        src, pitch = tiles[0], row_pitch(mask)
        size = pitch if mode == "ne" else min(mask_row_size(src), pitch)
        result = row_bytes(mask, src.shape[0], max(size, blocks(src.shape[1], 8)))
        valid = [tile.region(*src.shape) for tile in tiles]
        sources = [*valid, Unseen(result), *[repeats(tile, src) for tile in tiles]]
        return op.task(src, lambda *args: compute(*args[len(valid) :]), sources, [result], numbers)

    return task


def _instruction(node: Node, mode: str, element: Format) -> tuple[str, Format]:
    """Give the test that A2 and A3 really make and the format that it reads, and warn of them."""
    hint = "convert the integers to f32 with pto.tcvt, and compare those"
    if element is I32 and mode != "eq":
        message = f"{node.name} gives the mask of equality for i32 on A2 and A3, and not of {mode}"
        node.report("device", "error", message, hint)
        return "eq", element
    if element is I16 and mode != "eq":
        message = (
            f"{node.name} compares the bits of i16 as f16 on A2 and A3, "
            "which is wrong below 0 and above 31744"
        )
        node.report("device", "warning", message, hint)
    return mode, F16 if element in (I16, U16) else element


def _comparison(node: Node, element: Format, *, end_to_end: bool = False) -> Comparison:
    mode = node.choice("cmpMode", CMP_MODES, "eq")
    op = TileOp(node, "compare", mode, element)
    if node.machine.is_a5:
        return _on_a5(op, mode, element, end_to_end=end_to_end)
    return _on_a3(node, op, mode, element)


_INTO_BYTES = ordinary_tiles, holds(BYTES, 2)


@ops.issue(
    "pto.tcmp",
    types=by_target(a3=f"{WORDS} {FLOATS}", a5=EVERY_NUMBER),
    rules=by_target(
        a3=(*_INTO_BYTES, same_valid_shape(0, 1), same_valid_rows(0, 2)),
        a5=(*_INTO_BYTES, same_shape()),
    ),
    overlap="forward",
)
def tcmp(node: Node) -> Step:
    """`mask[i, j] = src0[i, j] <mode> src1[i, j]`."""
    node.takes(TILE, TILE, TILE)
    task = _comparison(node, shared_element(node, 0, 1))
    return lambda core, src0, src1, mask: task((src0, src1), (), mask)


@ops.issue(
    "pto.tcmps",
    types=NUMBERS_AND_A5_BYTES,
    rules=(ordinary_tiles, same_valid_rows()),
    overlap="forward",
)
def tcmps(node: Node) -> Step:
    """`mask[i, j] = src[i, j] <mode> scalar`."""
    node.takes(TILE, NUMBER, TILE)
    task = _comparison(node, tile_element(node, 0), end_to_end=follows_tilelib(node))
    return lambda core, src, number, mask: task((src,), (number,), mask)


def _select(mask: Array, chosen: Array, otherwise: Array) -> Array:
    return np.where(unpack_mask(mask, chosen.shape[1]), chosen, otherwise)


def _selection(task: TileTask, dst: Tile) -> TileTask:
    """Let a result lie on its mask if it is one register, whose bits are all read first."""
    if dst.shape[0] == 1 and valid_row_size(dst) <= VECTOR_BYTES:
        task.overlap = "any", "exact", "exact"
    return task


def _address_size(*tiles: Tile | Named) -> int:
    """Count the bytes of the compare register, through which A2 and A3 pass a mask's address."""
    return VECTOR_BYTES // tiles[-1].type.element.size // 8


_TSEL = ordinary_tiles, row_major(1, 2, -1), on_scratch(row_major)
_TSELS = ordinary_tiles, signless_scalars, same_valid_shape(1, -1), row_major(1, -1)
_MASK_ADDRESS = Need(_address_size, "8 bytes (16-bit: 16)")
_THE_SCALAR = Need(lambda mask, src, number, dst: dst.type.element.size, "one element")


@ops.issue(
    "pto.tsel",
    types=by_target(a3=f"{NUMBERS} bf16", a5=EVERY_NUMBER),
    typed_operand=1,
    rules=by_target(
        a3=(
            *_TSEL,
            on_scratch(lambda at: each(lambda type: type.element.size == 4, "to hold 32 bits", at)),
            scratch_bytes(_address_size),
        ),
        a5=_TSEL,
    ),
    overlap=("never", "exact", "exact"),
    scratch=Scratch(3, _MASK_ADDRESS),
)
def tsel(node: Node) -> Step:
    """`dst[i, j] = src0[i, j] if mask[i, j] else src1[i, j]`."""
    node.require_operands(4, 5)
    op = TileOp(node, "select", "select", shared_element(node, -1, 1, 2))

    def step(core: AICore, mask: Tile, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        sources = [_mask_for(mask, dst), src0.region(*dst.shape), src1.region(*dst.shape)]
        return _selection(op.task(dst, _select, sources, [dst.valid]), dst)

    return with_scratch(node, step, 4)


@ops.issue(
    "pto.tsels",
    types=NUMBERS_AND_A5_BYTES,
    typed_operand=1,
    rules=by_target(
        a3=(
            *_TSELS,
            on_scratch(row_major, lambda at: same_element(1, at)),
            scratch_bytes(lambda mask, src, dst: src.row_size),
        ),
        a5=(*_TSELS, row_major(0)),
    ),
    overlap=("never", "exact"),
    scratch=by_target(a3=Scratch(2, _THE_SCALAR, pipe="S"), a5=Scratch(2, _THE_SCALAR)),
    flags_before=by_target(a3=(S_TO_V,), a5=()),
)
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
        return _selection(op.task(dst, compute, sources, [dst.valid], [number]), dst)

    return with_scratch(node, step, 4)
