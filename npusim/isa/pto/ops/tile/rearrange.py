"""Ops that move elements in a fixed pattern: broadcasts, the transpose and concatenation.

What the card does is from `TRowExpand.hpp`, `TColExpand.hpp`, `TTrans.hpp` and `TConcat.hpp`.
"""

import numpy as np

from npusim.base.errors import KernelError
from npusim.base.finding import Finding
from npusim.core.task import copy
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import S_TO_V, V_TO_S, Flag, Need, Scratch, by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    Named,
    each,
    holds,
    not_empty,
    row_major,
    same_valid_cols,
    same_valid_rows,
    scratch_bytes,
    scratch_of_same_element,
    tiles,
    unboxed,
)
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    refine,
    row_pitch,
    shared_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.element_types import FLOATS, UP_TO_32_BITS
from npusim.isa.pto.ops.tile.spills import in_place, row_tails, wrapped_index
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import Step
from npusim.memory.layout import round_up

ops = TileOps(pipe="V", types=UP_TO_32_BITS)

_MAX_STRIDE_BLOCKS = 255


def _one_for_each_row(node: Node) -> str | None:
    if tiles(node)[1].valid == (0, 0):
        return None
    return same_valid_rows(1, 0)(node) or not_empty()(node)


def _spreads_to_blocks(src: TileType, dst: TileType) -> bool:
    """Whether one instruction can spread each element of a whole column over one block."""
    is_whole = all(
        (each.valid_rows, each.valid_cols) == (each.rows, each.cols) for each in (src, dst)
    )
    is_column = src.blayout == "col_major" and (src.rows, src.cols) == (dst.rows, 1)
    size = dst.element.size
    return is_whole and is_column and size > 1 and dst.cols * size == BLOCK_BYTES


@ops.issue(
    "pto.trowexpand",
    price="copy",
    overlap="exact",
    flags_before=by_target(a3=(V_TO_S, S_TO_V), a5=()),
    rules=(row_major(1), unboxed(), _one_for_each_row),
)
def trowexpand(node: Node) -> Step:
    """`dst[i, j] = src[i, 0]`. Before A5 the scalar unit fetches each row's element."""
    node.require_operands(2)
    op = TileOp(node, "row_expand", "copy", shared_element(node, -1, 0))
    if _spreads_to_blocks(*(tile.type for tile in tiles(node))):
        refine(node, flags_before=())

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        task = op.task(dst, copy, [src.region(dst.shape[0], 1)], [dst.valid])
        task.overlap = in_place(dst, src)
        return task

    return step


def _copied(node: Node, cols: int, src: TileType, room: int) -> int:
    """Count the columns that are copied along with `cols`, since A2 and A3 copy whole blocks."""
    block = 1 if node.machine.is_a5 else BLOCK_BYTES // src.element.size
    return max(cols, min(round_up(cols, block), src.cols, room))


@ops.issue(
    "pto.tcolexpand",
    price="copy",
    overlap="exact",
    rules=(row_major(), unboxed(), same_valid_cols()),
)
def tcolexpand(node: Node) -> Step:
    """`dst[i, j] = src[0, j]`. Before A5 it copies whole blocks."""
    element = shared_element(node, -1, 0)
    op = TileOp(node, "column_expand", "copy", element)

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        rows, cols = dst.shape[0], _copied(node, dst.shape[1], src.type, dst.type.cols)
        task = op.task(dst, copy, [src.region(1, cols)], [dst.region(rows, cols)])
        task.overlap = "never" if (src.address - dst.address) % row_pitch(dst) else "any"
        return task

    return step


def _rows_at_once(type: TileType) -> int:
    """Give the number of rows that the A2/A3 instruction transposes together."""
    return 32 if type.element.size == 1 else 16


def _is_staged(src: TileType, dst: TileType) -> bool:
    """Whether A2 and A3 transpose into the scratch tile. Otherwise the scalar unit loops."""
    return dst.cols % _rows_at_once(src) == 0 and src.cols * src.element.size % BLOCK_BYTES == 0


def _staging(src: Tile, dst: Tile) -> int:
    (rows, cols), size = src.shape, src.type.element.size
    staged = round_up(rows, _rows_at_once(src.type)) * round_up(cols * size, BLOCK_BYTES)
    return staged if _is_staged(src.type, dst.type) else 0


def _room_to_stage(src: Named, dst: Named) -> int:
    is_narrow = src.row_size <= _MAX_STRIDE_BLOCKS * BLOCK_BYTES
    return src.size if is_narrow and _is_staged(src.type, dst.type) else BLOCK_BYTES


def _transposed_index_wraps(node: Node, src: Tile, dst: Tile) -> Finding | None:
    """Report A5's 16-bit indices, which scatter from a wide source and gather from any other."""
    if src.type.element.size > 2 or follows_tilelib(node):
        return None
    rows, cols = src.shape
    if src.type.rows < src.type.cols:
        return wrapped_index(node, dst, (cols - 1) * dst.type.cols + rows)
    return wrapped_index(node, src, (rows - 1) * src.type.cols + cols)


@ops.issue(
    "pto.ttrans",
    flow="move",
    price="gather",
    overlap="never",
    scratch=Scratch(1, Need(_staging, "the source, with its rows rounded up to 16 (bytes: 32)")),
    flags_before=by_target(a3=(V_TO_S,), a5=()),
    flags_after=by_target(a3=(S_TO_V,), a5=()),
    pitfalls=by_target(a3=(), a5=(_transposed_index_wraps,)),
    rules=by_target(
        a3=(row_major(0), scratch_of_same_element, scratch_bytes(_room_to_stage)),
        a5=(scratch_of_same_element, scratch_bytes(lambda src, dst: BLOCK_BYTES)),
    ),
)
def ttrans(node: Node) -> Step:
    """`dst[j, i] = src[i, j]`.

    Where the row pitches let A2 and A3 stage the result, it may lie on the source, no flags are
    used, and whole blocks are copied out.
    """
    node.require_operands(2, 3)
    element = shared_element(node, -1, 0)
    source, result = node.operand_type(0, TileType), node.operand_type(-1, TileType)
    is_staged = not node.machine.is_a5 and _is_staged(source, result)
    if is_staged:
        refine(node, overlap="any", flags_before=(), flags_after=())
    op = TileOp(node, "transpose", "copy", element)

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        rows, cols = min(src.shape[0], dst.type.cols), min(src.shape[1], dst.type.rows)
        task = op.task(src, np.transpose, [src.region(rows, cols)], [dst.region(cols, rows)])
        if is_staged:
            task.scratch = row_tails(dst, cols, rows * element.size, BLOCK_BYTES)
        return task

    return with_scratch(node, step, 2)


def _columns_fit(node: Node) -> str | None:
    left, right, dst = tiles(node)
    widths = left.type.valid_cols, right.type.valid_cols
    if None in widths or sum(filter(None, widths)) <= dst.type.cols:
        return None
    return f"cannot fit {widths[0]} + {widths[1]} columns in the {dst.type.cols} of {dst.name}"


def _joined_index_wraps(node: Node, *operands: Tile) -> Finding | None:
    """Report that A5 scatters the second source by indices only as wide as the elements."""
    dst = operands[-1]
    reach = (dst.shape[0] - 1) * dst.type.cols + dst.shape[1]
    limit = 1 << dst.type.element.bits
    return None if follows_tilelib(node) else wrapped_index(node, dst, reach, limit)


@ops.issue(
    "pto.tconcat",
    flow="move",
    price="copy",
    overlap="exact",
    flags_before=by_target(a3=(V_TO_S, Flag("MTE2", "S")), a5=()),
    pitfalls=by_target(a3=(), a5=(_joined_index_wraps,)),
    rules=by_target(
        a3=(same_valid_rows(2, 0, 1), _columns_fit),
        a5=(same_valid_rows(2, 0, 1), _columns_fit, row_major()),
    ),
)
def tconcat(node: Node) -> Step:
    """Each row of `dst` is the valid part of that row of `src0`, and then of `src1`.

    Before A5 it copies whole blocks, and needs its flags only if `src0` ends inside one.
    """
    node.require_operands(3)
    element = shared_element(node, 2, 0, 1)
    op = TileOp(node, "unary", "copy", element)

    def step(core: AICore, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        rows, left, right = dst.shape[0], src0.shape[1], src1.shape[1]
        if left + right > dst.type.cols:
            raise KernelError(
                f"{left} + {right} columns do not fit the {dst.type.cols} of {dst.name}",
                kind="out-of-bounds",
            )
        seam = left * element.size
        if seam % BLOCK_BYTES == 0:
            right = _copied(node, right, src1.type, dst.type.cols - left)
        sources = [src0.region(rows, left), src1.region(rows, right)]
        task = op.task(dst, _side_by_side, sources, [dst.region(rows, left + right)])
        task.overlap = in_place(dst, src0), in_place(dst, src1, seam)
        task.takes_flags = seam % BLOCK_BYTES != 0
        end = (left + right) * element.size
        if end < round_up(seam, BLOCK_BYTES) and not node.machine.is_a5:
            task.scratch = row_tails(dst, rows, end, BLOCK_BYTES)
        return task

    return step


def _side_by_side(left: Array, right: Array) -> Array:
    return np.concatenate((left, right), axis=1)


_LENGTH_RULES = (
    holds("i8 i16 i32", 2),
    same_valid_rows(4, 0, 1, 2, 3),
    each(lambda type: type.valid_cols != 0, "to have a valid column", 2, 3),
)


@ops.issue(
    "pto.tconcatidx",
    price="gather",
    overlap="never",
    flags_before=by_target(a3=(Flag("MTE2", "S"), S_TO_V), a5=()),
    pitfalls=by_target(a3=(), a5=(_joined_index_wraps,)),
    types=f"i8 i16 i32 {FLOATS}",
    rules=by_target(a3=_LENGTH_RULES, a5=(*_LENGTH_RULES, row_major())),
)
def tconcatidx(node: Node) -> Step:
    """Join two sources by two lengths for each row. The rest of the row stays as it was.

    The device divides each length by the size of the type that holds it.
    """
    node.require_operands(5)
    op = TileOp(node, "gather", "copy", shared_element(node, 4, 0, 1))
    unit = shared_element(node, 2, 3).size

    def compute(src0: Array, src1: Array, length0: Array, length1: Array, table: Table) -> Array:
        taken0 = np.arange(src0.shape[1]) < length0 // unit
        taken1 = np.arange(src1.shape[1]) < length1 // unit
        return table.pack_rows(_side_by_side(src0, src1), _side_by_side(taken0, taken1))

    def step(core: AICore, src0: Tile, src1: Tile, idx0: Tile, idx1: Tile, dst: Tile) -> TileTask:
        rows, table = dst.shape[0], Table.of_region(dst, *dst.shape)
        sources = [src0.region(rows, src0.shape[1]), src1.region(rows, src1.shape[1])]
        sources += [idx0.region(rows, 1), idx1.region(rows, 1)]
        task = op.task(dst, compute, sources, [table], [table])
        task.overlap = in_place(dst, src0), "never", "never", "never"
        return task

    return step
