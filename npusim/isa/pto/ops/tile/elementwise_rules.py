"""What `ptoas` asks of the elementwise ops besides their types: see its `lib/PTO/IR/PTO.cpp`."""

from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.formats import F16, F32
from npusim.isa.pto.ir.element_types import BYTES
from npusim.isa.pto.ir.facts import Rule, by_target
from npusim.isa.pto.ir.kinds import INTEGER
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ir.tile_rules import (
    Named,
    distinct,
    holds,
    is_precise,
    on_scratch,
    ordinary_tiles,
    precise_only_with_scratch,
    row_major,
    same_shape,
    same_valid_cols,
    same_valid_shape,
    scalar_of_element_type,
    scratch_bytes,
    scratch_of_same_element,
    scratch_of_same_valid_shape,
    scratch_tile,
    scratch_valid,
    signless_scalars,
    tiles,
)
from npusim.memory.layout import blocks, round_up

Rules = tuple[Rule, ...]


def _source_is_not_result(node: Node) -> str | None:
    src, dst = node.operands[0], node.operands[-1]
    return f"needs a result other than its source {src.name}" if src is dst else None


def _power_precision(node: Node) -> str | None:
    element = tiles(node)[0].type.element
    if not is_precise(node):
        return "takes bf16 only in high precision" if element.name == "bf16" else None
    if not node.machine.is_a5:
        return "has no high precision on A2 and A3"
    return None if element.is_float else "has high precision only for floats"


def _scratch_only_for_floats(node: Node) -> str | None:
    if scratch_tile(node) and not tiles(node)[0].type.element.is_float:
        return "takes no scratch tile for integers"
    return None


def _scalar_is_integer(node: Node) -> str | None:
    scalar = node.operands[1]
    return None if INTEGER.holds(scalar.type) else f"needs {scalar.name} to be an integer"


def _shift_not_negative(node: Node) -> str | None:
    count = constant(node.operands[1])
    return f"cannot shift by {count}" if isinstance(count, int) and count < 0 else None


def _slope_is_f32(node: Node) -> str | None:
    slope = node.operands[1]
    return None if slope.type is F32 else f"needs the slope {slope.name} to be f32"


def _same_element_or_widened(node: Node) -> str | None:
    src, dst = (tile.type.element for tile in tiles(node))
    return None if src is dst or (src, dst) == (F16, F32) else f"cannot add {src} to {dst}"


def _room_for_a_mask_and_a_row(node: Node) -> str | None:
    tile, dst = scratch_tile(node), tiles(node)[-1]
    rows, cols = dst.valid
    if tile is None:
        return None
    if rows is None or cols is None:
        return f"needs the valid shape of {dst.name} in its type when it has a scratch tile"
    if tile.type.rows <= rows:
        return f"needs {rows + 1} rows in {tile.name}, which has {tile.type.rows}"
    width = blocks(cols, 8)
    size = (rows + 1) * round_up(max(width, 1), BLOCK_BYTES)
    reason = scratch_valid(lambda *_: (None, width))(node) or scratch_bytes(lambda *_: size)(node)
    return reason or distinct(node)


def _size_of_result(*operands: Named) -> int:
    return operands[-1].size


ANY_TILES: Rules = (signless_scalars,)
ONE_SHAPE: Rules = (signless_scalars, same_shape())
TDIVS: Rules = (ordinary_tiles, same_valid_shape())
ALIKE: Rules = (*TDIVS, signless_scalars)
ROW_MAJOR_ALIKE: Rules = (*ALIKE, row_major())
BITS_WITH_SCALAR: Rules = (*ROW_MAJOR_ALIKE, _scalar_is_integer, _source_is_not_result)

ROW_MAJOR_SCRATCH = on_scratch(row_major)
_RESULT_SIZED: Rules = (ROW_MAJOR_SCRATCH, scratch_of_same_element, scratch_bytes(_size_of_result))
_POWER: Rules = (
    *ROW_MAJOR_ALIKE,
    _power_precision,
    _scratch_only_for_floats,
    ROW_MAJOR_SCRATCH,
    scratch_of_same_element,
    scratch_of_same_valid_shape,
)
LIKE_RESULT: Rules = (ordinary_tiles, row_major(), same_valid_shape(-1, 0, 1))
_PRELU: Rules = (*LIKE_RESULT, same_shape(), ROW_MAJOR_SCRATCH)

TNEG = by_target(a3=ALIKE, a5=(ordinary_tiles, same_valid_cols()))
TRSQRT: Rules = (
    *ROW_MAJOR_ALIKE,
    precise_only_with_scratch,
    ROW_MAJOR_SCRATCH,
    scratch_bytes(lambda src, dst: BLOCK_BYTES),
)
TRECIP = by_target(a3=(*ROW_MAJOR_ALIKE, _source_is_not_result), a5=ROW_MAJOR_ALIKE)
TPOW = by_target(a3=(*_POWER, scratch_bytes(_size_of_result)), a5=_POWER)
TPOWS = by_target(
    a3=(*_POWER, scalar_of_element_type, scratch_bytes(_size_of_result)),
    a5=(*_POWER, scalar_of_element_type),
)
TXOR = by_target(
    a3=(*ROW_MAJOR_ALIKE, *_RESULT_SIZED, scratch_of_same_valid_shape), a5=ROW_MAJOR_ALIKE
)
TXORS = by_target(a3=(*BITS_WITH_SCALAR, *_RESULT_SIZED), a5=BITS_WITH_SCALAR)
TPRELU = by_target(
    a3=(*_PRELU, on_scratch(lambda at: holds(BYTES, at)), _room_for_a_mask_and_a_row), a5=_PRELU
)
TSHLS: Rules = (ordinary_tiles, signless_scalars, _scalar_is_integer, _shift_not_negative)
TSHRS: Rules = (*ROW_MAJOR_ALIKE, _scalar_is_integer)
TLRELU: Rules = (*ALIKE, _slope_is_f32)
TAXPY: Rules = (*ROW_MAJOR_ALIKE, same_shape(), scalar_of_element_type, _same_element_or_widened)
