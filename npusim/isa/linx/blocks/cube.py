"""CUBE blocks: matrix products with their bias, accumulate and MX forms, and ACCCVT."""

from collections.abc import Iterator, Mapping
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.core.work.linx import Matmul
from npusim.isa.linx.blocks import fixpipe
from npusim.isa.linx.blocks.call import Call, Operation, possible
from npusim.isa.linx.blocks.shared import PES
from npusim.isa.linx.blocks.special import converted
from npusim.isa.linx.blocks.tiles import Shape, Tile
from npusim.isa.linx.encoding.names import FUNCTIONS
from npusim.isa.linx.generation import Generation
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import F32, FORMATS, I8, I32, U8, U32, Array, Format
from npusim.isa.tile.indexing import padded
from npusim.isa.tile.matmul import MX_GROUP, matmul
from npusim.memory.layout import blocks

_E8M0, _E2M1 = FORMATS["e8m0"], FORMATS["e2m1x2"]
_HIF4_GROUP, _E6M2_BIAS = 64, 48
_UNPACKED = {"i4x2": I8, "u4x2": U8}


class _Side(NamedTuple):
    """The left or the right operand. Both are handled as lines that run along K."""

    is_right: bool
    format: Format
    lines: int
    depth: int

    def oriented(self, length: int) -> Shape:
        return (length, self.lines) if self.is_right else (self.lines, length)

    def as_lines(self, matrix: Array) -> Array:
        return matrix.T if self.is_right else matrix


def _values(call: Call, tile: Tile, side: _Side, transposed: bool) -> Array:
    """June's operands are fractals with pairs packed along K; later ones pack along rows."""
    format = side.format
    if side.depth % format.packed:
        raise UnsupportedError(f"{side.depth} values of {format} along K do not fill whole bytes")
    if call.header.generation is Generation.JUNE:
        layout = "ZN" if side.is_right else "NZ"
        stored = tile.read(format, side.oriented(side.depth // format.packed), layout)
        return decode(side.as_lines(stored), format)
    rows, columns = side.oriented(side.depth)
    if transposed:
        rows, columns = columns, rows
    values = decode(tile.read(format, (rows, call.elements(columns, format))), format)
    return side.as_lines(values.T if transposed else values)


def _hif4_scales(words: Array) -> Array:
    """A word scales 64 values: an E6M2 byte, then a doubling for each 8 and for each 4 of them."""
    words, four = words[..., np.newaxis], np.arange(_HIF4_GROUP // 4, dtype=np.uint32)
    byte = (words & 0xFF).astype(np.int32)
    base = np.ldexp(1 + (byte & 3) / 4, (byte >> 2) - _E6M2_BIAS)
    base[byte == 0xFF] = np.nan
    of_eight, of_four = (words >> (8 + four // 2)) & 1, (words >> (16 + four)) & 1
    return (base * (1 << (of_eight + of_four))).reshape(len(words), -1).repeat(4, axis=1)


def _scales(call: Call, tile: Tile, side: _Side) -> Array:
    """The factor of each value."""
    hif4 = call.header.dtype == "HiF4x2"
    format, group = (U32, _HIF4_GROUP) if hif4 else (_E8M0, MX_GROUP)
    if hif4 or call.header.generation is Generation.JUNE:
        message = "no public source fixes the layout of these MX scales, so values may differ"
        call.pe.remark("unverified", "note", message, call.header)
    stored = side.as_lines(tile.read(format, side.oriented(blocks(side.depth, group))))
    if hif4:
        return _hif4_scales(stored)[:, : side.depth]
    return decode(stored, format).astype(np.float64).repeat(group, axis=1)[:, : side.depth]


def _right_format(call: Call, tile_index: int, values: int) -> Format:
    """June's header cannot say that only the right operand has four bits, so its tile must."""
    declared, header = call.second_format, call.header
    if header.generation is not Generation.JUNE or declared.packed > 1 or "MX" in header.function:
        return declared
    tile = call.source(tile_index)
    if tile.descriptor is not None and tile.descriptor.format.packed > 1:
        format, evidence = tile.descriptor.format, "its TLOAD"
    elif tile.descriptor is None and tile.data.size * _E2M1.packed == values:
        format, evidence = _E2M1, "its size"
    else:
        return declared
    message = f"the header gives the right operand no type; {evidence} suggests {format}"
    call.pe.remark("unverified", "note", message, header)
    return format


def _operands(call: Call, sides: list[_Side], local: Iterator[Tile]) -> Iterator[Array]:
    """Shared tiles stand for the right operand and its scales, or for both operands."""
    header = call.header
    scaled = ["MX" in header.function and side.format.size == 1 for side in sides]
    shared = [call.shared_source(each, list(range(PES))) for each in header.shared]
    needed = len(sides) + sum(scaled)
    if len(shared) not in (0, 1 + scaled[1], needed):
        raise KernelError(f"{header.function} cannot take {len(shared)} shared tiles")
    tiles = iter([*islice(local, needed - len(shared)), *shared])
    for side, has_scales, option in zip(sides, scaled, ("trans_a", "trans_b"), strict=True):
        values = _values(call, next(tiles), side, bool((header.fixpipe or {}).get(option)))
        yield values * _scales(call, next(tiles), side) if has_scales else values


def _product(a: Array, b: Array, left: Format, right: Format) -> tuple[Array, Format]:
    """Of two operands' values, with the accumulator's format."""
    if left.is_float:
        return (a @ b).astype(np.float32, copy=False), F32
    format = U32 if left.kind == right.kind == "unsigned" else I32
    unpacked = [_UNPACKED.get(each.name, each) for each in (left, right)]
    return matmul(a, b, *unpacked).view(format.dtype), format


def _multiply(call: Call) -> Matmul:
    """lb0, lb1 and lb2 are M, N and K. The sources are C if any, A, B and any bias."""
    function, local = call.header.function, map(call.source, count())
    m, n, k = call.block.dims
    if not (m and n and k):
        raise KernelError(f"{function} has M, N and K of {m}, {n} and {k}, and none may be zero")
    possible((m, n))
    addend = next(local) if function.endswith(".ACC") else None
    left, right = call.format, _right_format(call, 1 if addend is None else 2, k * n)
    if left.is_float != right.is_float:
        raise KernelError(f"{function} cannot multiply {left} by {right}")
    depth = k * left.packed if call.header.generation is Generation.JUNE else k
    sides = [_Side(False, left, m, depth), _Side(True, right, n, depth)]
    a, b = _operands(call, sides, local)

    product, format = _product(a, b.T, left, right)
    if function.endswith(".BIAS"):
        product += next(local).read(format, (1, n))
    if addend is not None:
        product += addend.read(format, (m, n))
    fixpipe.finish(call, product, format, local)
    return Matmul(
        m=m, n=n, k=depth // left.packed, element_bytes=left.size, scaled="MX" in function
    )


def _drain(call: Call) -> None:
    """ACCCVT: the accumulator as a tile. Here lb0 seems to count rows, and lb1 columns."""
    if call.scalars:
        raise UnsupportedError("ACCCVT with a B.IOR is not supported")
    own, target = call.own(0), call.second_format
    rows, columns, _ = call.dims
    if call.pe.inferred["acccvt_lb0"] == "columns":
        rows, columns = columns, rows
    shape = possible((rows or own.valid[0], columns or own.valid[1]))
    values = padded(call.whole(0)[: shape[0], : shape[1]], shape, np.zeros((), own.format.dtype))
    stored = converted(values, target, call.rounding(), call.saturates)
    call.write(stored, target, None, call.layouts[1] or "NZ")


OPERATIONS: Mapping[str, Operation] = {
    **dict.fromkeys(FUNCTIONS["CUBE"].values(), _multiply),
    "ACCCVT": _drain,
}
