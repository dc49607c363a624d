"""Gathers within the vector buffer, after `TGather.hpp` and `TGatherB.hpp`.

Indices count from the start of a tile. `tgather` has three forms, and each has its own facts.
"""

import numpy as np

from npusim.base.finding import Finding
from npusim.core.task import flows
from npusim.core.work.aicore import BLOCK_BYTES, VECTOR_BYTES
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import I32, U8, Array, Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import S_TO_V, V_TO_S, Facts, Need, Scratch, by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    differ,
    each,
    holds,
    on_scratch,
    row_major,
    same_element,
    same_valid_shape,
    scratch_tile,
    signless_scalars,
)
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    element_count,
    flat,
    refine,
    row_bytes,
    row_pitch,
    shared_element,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.element_types import (
    FLOATS,
    FP8,
    INT8,
    INT16,
    INT32,
    UP_TO_32_BITS,
    full_precision,
    scalar_like,
)
from npusim.isa.pto.ops.tile.masks import CMP_MODES
from npusim.isa.pto.ops.tile.patterns import axis_with_pattern, pattern, picks_rows, spread_shape
from npusim.isa.pto.ops.tile.spills import overrun, row_tails, wrapped_index
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.masks import compare
from npusim.memory.layout import blocks, round_up

ops = TileOps(pipe="V")

_OFFSETS_IN_REPEAT = VECTOR_BYTES // BLOCK_BYTES


def _has_scratch(node: Node) -> str | None:
    return None if scratch_tile(node) else "needs a scratch tile in this form"


def _byte_offsets(src: Tile, indices: Tile, dst: Tile) -> int:
    """Size the scratch for offsets. Those of 32-bit elements are kept in the result instead."""
    rows, cols = dst.shape
    return ((rows - 1) * dst.type.cols + cols) * I32.size if dst.type.element.size < I32.size else 0


def _packs_rows(node: Node, src: Tile, dst: Tile) -> Finding | None:
    rows, cols = dst.shape
    if follows_tilelib(node) or min(rows, src.shape[0]) == 1:
        return None
    if cols * dst.type.element.size == row_pitch(dst):
        return None
    message = f"{node.name} packs its picks end to end in {dst.name}, whatever the row pitch"
    return node.finding("device", "warning", message, f"give {dst.name} no padding columns")


def _copies_every_row(node: Node, src: Tile, dst: Tile) -> Finding | None:
    if follows_tilelib(node):
        return None
    rows, cols = src.shape
    how, hint = f"copies a row for each row of {src.name}", f"give {dst.name} {rows} rows"
    last_row = (rows - 1) * row_pitch(src) // src.type.element.size
    written = cols * dst.type.element.size
    return wrapped_index(node, src, last_row + 1) or overrun(node, dst, rows, written, how, hint)


def _comparison(node: Node) -> str | None:
    mode = node.choice("cmpMode", CMP_MODES, "eq")
    if mode not in ("eq", "gt"):
        return f"compares only by eq or gt, not by {mode}"
    if mode == "gt" and not node.machine.is_a5 and not tile_element(node, 0).is_float:
        return "compares integers only by eq on A2 and A3"
    return None


def _positions_after_scratch(node: Node, src: Tile, *others: object) -> Finding | None:
    tmp, size = scratch_tile(node), element_count(src) * I32.size
    if tmp is None:
        return None
    message = (
        f"on A2 and A3 {node.name} keeps {size} bytes of positions after the end of {tmp.name}"
    )
    return node.finding("scratch", "warning", message, "leave those bytes free")


_UNPADDED = each(lambda type: not differ(type.valid_cols, type.cols), "without padding", 1, -1)
_LIKE_INDICES = on_scratch(lambda at: same_element(1, at), lambda at: same_valid_shape(1, at))
_BY_INDEX = Facts(
    pipe="V",
    price="gather",
    overlap=("never", "forward"),
    scratch=Scratch(2, Need(_byte_offsets, "4 bytes for each 16-bit element gathered")),
    types=by_target(a3=f"{INT16} {INT32} f16 f32", a5=f"{INT8} {INT16} {INT32} f16 f32 e4m3 e5m2"),
    rules=by_target(
        a3=(axis_with_pattern, holds(INT32, 1), _UNPADDED, _has_scratch, _LIKE_INDICES),
        a5=(axis_with_pattern, holds(f"{INT16} {INT32}", 1), _UNPADDED, on_scratch(full_precision)),
    ),
)
_PATTERN_RULES = axis_with_pattern, row_major(), _UNPADDED, spread_shape(1, 0)
_BY_PATTERN = Facts(
    pipe="V",
    price="interleave",
    overlap="forward",
    types=by_target(a3=f"{INT16} {INT32} {FLOATS}", a5=f"{UP_TO_32_BITS} {FP8}"),
    rules=(*_PATTERN_RULES, holds(f"{UP_TO_32_BITS} {FP8}")),
)
_BY_COMPARISON = Facts(
    pipe="V",
    price="gather",
    overlap="never",
    scratch=Scratch(2),
    flags_before=by_target(a3=(S_TO_V, V_TO_S), a5=()),
    pitfalls=by_target(a3=(_positions_after_scratch,), a5=()),
    types=by_target(a3=f"{INT32} f16 f32", a5=f"{INT16} {INT32} f16 f32"),
    rules=(
        *(axis_with_pattern, _has_scratch, _comparison, signless_scalars, scalar_like(1, 0)),
        *(holds(INT32, -2), same_element(-2, -1), row_major(0, 2, -2, -1), full_precision(2)),
    ),
)


@ops.issue({"pto.tgather": _BY_INDEX}, flags_before=_BY_COMPARISON.flags_before)
def tgather(node: Node) -> Step:
    """Gather by indices, by a mask pattern, or by comparison with a scalar."""
    node.require_operands(2, 3, 4, 5)
    if node.attribute("maskPattern"):
        facts, build = _BY_PATTERN, _gather_pattern
    elif isinstance(node.operands[1].type, Format):
        facts, build = _BY_COMPARISON, _gather_matches
    else:
        facts, build = _BY_INDEX, _gather_indexed
    node.facts = facts.on(node.machine)
    return build(node)


def _gather_indexed(node: Node) -> Step:
    """`dst[i, j] = src[indices[i, j]]`."""
    op = TileOp(node, "gather", "copy", shared_element(node, -1, 0))

    def step(core: AICore, src: Tile, indices: Tile, dst: Tile) -> TileTask:
        table = Table(flat(src, element_count(src)))
        sources = (table, indices.region(*dst.shape))
        return op.task(dst, _look_up, sources, [dst.valid], [table])

    return with_scratch(node, step, 3)


@flows("gather")
def _look_up(entries: Array, indices: Array, table: Table) -> Array:
    return entries[table.pick(indices)]


def _gather_pattern(node: Node) -> Step:
    """Copy the bits of the picked elements. pto-isa packs those picked along rows end to end."""
    picked, element = pattern(node), tile_element(node, 1)
    keeps_rows = picks_rows(node) or follows_tilelib(node)
    pitfall = _copies_every_row if picks_rows(node) else _packs_rows
    refine(node, flow="move", pitfalls=(pitfall,))
    op = TileOp(node, "gather", "pattern", element)

    def compute(src: Array) -> Array:
        return src[picked].view(element.dtype)

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        rows, cols = (len(range(n)[part]) for n, part in zip(src.shape, picked, strict=True))
        by_row = keeps_rows and cols == dst.shape[1]
        result = dst.region(rows, cols) if by_row else flat(dst, rows, cols)
        return op.task(src, compute, [src.valid], [result])

    return step


def _gather_matches(node: Node) -> Step:
    """List, for each row, the positions of the elements that pass a comparison, and count them.

    Positions count the padding of a row on A2 and A3, and whole registers of indices on A5.
    """
    node.require_operands(4, 5)
    mode, element = node.choice("cmpMode", CMP_MODES, "eq"), tile_element(node, 0)
    offset, lanes = node.attribute("offset", 0), VECTOR_BYTES // I32.size
    op = TileOp(node, "gather", mode, element)

    def compute(src: Array, number: float, row_step: int, lists: Table) -> tuple[Array, Array]:
        passed = compare(mode, src, constant(number, element), element)
        positions = offset + np.add.outer(row_step * np.arange(len(src)), np.arange(src.shape[1]))
        return lists.pack_rows(positions, passed), passed.sum(axis=1)

    def step(core: AICore, src: Tile, number: float, dst: Tile, counts: Tile) -> TileTask:
        (rows, cols), lists = src.shape, Table.of_region(dst, *dst.shape)
        row_step = round_up(cols, lanes) if node.machine.is_a5 else src.type.cols
        results = lists, flat(counts, rows)
        return op.task(src, compute, [src.valid], results, [number, row_step, lists])

    return with_scratch(node, step, 4)


def _partial_repeat(node: Node, src: Tile, offsets: Tile, dst: Tile) -> Finding | None:
    """Warn of what goes wrong as A2 and A3 gather the ends of all rows with one instruction."""
    rows, size = dst.shape[0], dst.shape[1] * dst.type.element.size
    if size % VECTOR_BYTES == 0:
        return None
    hint = f"make the valid rows of {dst.name} a multiple of {VECTOR_BYTES} bytes"
    if rows > 1 and row_pitch(offsets) != _OFFSETS_IN_REPEAT * I32.size:
        message = (
            f"on A2 and A3 {node.name} reads the offsets for the end of each row "
            f"{_OFFSETS_IN_REPEAT} apart, whatever the row pitch of {offsets.name}"
        )
        return node.finding("device", "warning", message, hint)
    return overrun(node, dst, rows, round_up(size, VECTOR_BYTES), "gathers whole repeats", hint)


@ops.issue(
    "pto.tgatherb",
    flow="gather",
    price="interleave",
    overlap="never",
    pitfalls=by_target(a3=(_partial_repeat,), a5=()),
    types=UP_TO_32_BITS,
    typed_operand=-1,
    rules=by_target(a3=(full_precision(), row_major(2)), a5=(full_precision(),)),
)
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
        task = op.task(dst, compute, sources, [row_bytes(dst, rows, size)], [table, size])
        task.scratch = () if node.machine.is_a5 else row_tails(dst, rows, size, VECTOR_BYTES)
        return task

    return step
