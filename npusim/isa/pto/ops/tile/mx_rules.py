"""What `ptoas` asks of `tquant.mx`, whose operands are src, dst, exp, max, scaling and exp_zz."""

from math import prod

from npusim.core.work.aicore import BLOCK_BYTES, VECTOR_BYTES
from npusim.isa.numerics.formats import F16, F32
from npusim.isa.pto.ir.facts import Rule
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    Named,
    each,
    holds,
    not_empty,
    row_major,
    same_element,
    spelt,
    tiles,
    unboxed,
)
from npusim.isa.pto.ops.tile.element_types import INT8
from npusim.isa.tile.matmul import MX_GROUP
from npusim.memory.layout import Pair, round_up

_UNROLLED_ABOVE, _UNROLLED_STEP = 1024, 256


def is_unrolled(node: Node) -> bool:
    """Whether the library takes the path for large f32 tiles, which stores multipliers twice."""
    src, _, exp, *_ = tiles(node)
    whole, valid = prod(src.shape), (src.valid[0] or src.type.rows) * src.type.cols
    in_steps = whole % _UNROLLED_STEP == valid % _UNROLLED_STEP == 0
    return src.type.element is F32 and exp.type.rows == 1 and whole > _UNROLLED_ABOVE and in_steps


def _is(node: Node, attribute: str, word: str) -> bool:
    return str(node.attribute(attribute)).lower() == word


def _valid(tile: Named) -> Pair:
    """Give the valid shape of a tile that an earlier rule has found to be static."""
    return tile.valid[0] or 0, tile.valid[1] or 0


def _needs(tile: Named, what: str, wanted: object, found: object) -> str | None:
    return None if wanted == found else f"needs {wanted} {what} in {tile.name}, which has {found}"


def _needs_valid(tile: Named, *shapes: Pair) -> str | None:
    if tile.valid in shapes:
        return None
    return _needs(tile, "valid elements", " or ".join(map(spelt, shapes)), spelt(tile.valid))


def _needs_bytes(tile: Named, size: int) -> str | None:
    return _needs(tile, "bytes", max(size, tile.size), tile.size)


def _store_mode(node: Node) -> str | None:
    has_mode = node.attribute("storeMode") is not None
    if has_mode != (len(node.operands) == 6):
        return "takes a storeMode and a sixth tile, for reordered exponents, only together"
    if has_mode and _is(node, "quantScaleAlg", "nv"):
        return "takes a storeMode only with the scale rule ocp"
    return None


def _result(node: Node) -> str | None:
    src, dst, *_ = tiles(node)
    packed = 2 if _is(node, "quant_type", "mxfp4_e2m1") else 1
    rows, cols = _valid(src)
    has_own_pitch = packed == 1 and _is(node, "grpAxis", "axis0")
    return (
        holds("e2m1x2" if packed == 2 else INT8, 1)(node)
        or (holds("f16 bf16", 0)(node) if packed == 2 else None)
        or _needs_valid(dst, (rows, cols // packed))
        or (
            None
            if has_own_pitch
            else _needs(dst, "columns", src.type.cols // packed, dst.type.cols)
        )
    )


def _groups(node: Node) -> str | None:
    src, by_column = tiles(node)[0], _is(node, "grpAxis", "axis0")
    multiple = MX_GROUP * (2 if node.attribute("interleave") else 1)
    if _valid(src)[not by_column] % multiple:
        return f"needs whole groups of {multiple} in {src.name}, which has {spelt(src.valid)}"
    return _along_columns(node) if by_column else _along_rows(node)


def _along_columns(node: Node) -> str | None:
    src, dst, exp, *others = tiles(node)
    (rows, cols), pitch = _valid(src), src.type.cols
    if src.type.element is F16 and dst.type.element.packed == 2 and dst.type.cols % BLOCK_BYTES:
        return f"needs rows of whole 32-byte blocks in {dst.name}, for f16 groups along axis0"
    interleaves = node.attribute("interleave")
    for tile in others if interleaves else (exp, *others):
        shape = rows // MX_GROUP, cols
        if reason := _needs_valid(tile, shape) or _needs(tile, "columns", pitch, tile.type.cols):
            return reason
    if not interleaves:
        return None
    pair = 2 * MX_GROUP
    if src.type.element is F32 or src.type.rows % pair:
        return f"interleaves exponents only for a 16-bit source with a multiple of {pair} rows"
    whole = spelt((src.type.rows // pair, round_up(2 * pitch, BLOCK_BYTES)))
    valid = rows // pair, 2 * cols
    return _needs_valid(exp, valid) or _needs(exp, "elements", whole, spelt(exp.shape))


def _along_rows(node: Node) -> str | None:
    src, _, exp, maxima, scaling, *reordered = tiles(node)
    rows, cols = _valid(src)
    by_row, count = (rows, cols // MX_GROUP), rows * cols // MX_GROUP
    for tile in reordered:
        if reason := _needs(tile, "valid elements", count, prod(_valid(tile))):
            return reason
    for tile in (maxima, scaling):
        if reason := _needs_valid(tile, by_row, (1, count)):
            return reason
        if tile.valid[0] != 1 and tile.valid[1] != tile.type.cols:
            return f"writes {tile.name} end to end, so it must have no padding columns"
    element = src.type.element
    if exp.type.rows > 1:
        if element is not F32 or rows == 1:
            return f"needs {exp.name} to have one row, unless the source is f32 with several"
        return _needs_valid(exp, by_row)
    if element is not F32 and _is(node, "quantScaleAlg", "nv"):
        return "takes the scale rule nv along axis1 only for f32"
    multipliers = count * (2 if is_unrolled(node) else 1)
    return (
        _needs_valid(src, (rows, src.type.cols))
        or _needs_valid(exp, (1, count))
        or _needs_bytes(scaling, round_up(multipliers * element.size, VECTOR_BYTES))
    )


def _padding_in_whole_registers(node: Node) -> str | None:
    src = tiles(node)[0]
    (rows, cols), pitch, lanes = _valid(src), src.type.cols, VECTOR_BYTES // F16.size
    if src.type.element is F32 or cols == pitch or lanes % pitch or rows * pitch % lanes == 0:
        return None
    return f"clears the padding of {src.name} by whole registers, which its valid rows must fill"


MX_RULES: tuple[Rule, ...] = (
    row_major(),
    unboxed(),
    each(lambda type: None not in (type.valid_rows, type.valid_cols), "to have a static shape"),
    not_empty(0),
    holds(INT8, 2, 5),
    same_element(0, 3, 4),
    _store_mode,
    _result,
    _groups,
    _padding_in_whole_registers,
)
