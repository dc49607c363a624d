"""CUBE blocks: matrix products with their bias, accumulate and MX forms, and ACCCVT."""

from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.core.work.linx import Matmul
from npusim.isa.linx.blocks import fixpipe
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.cells import CELLS
from npusim.isa.linx.blocks.factors import Side, factors
from npusim.isa.linx.blocks.group import is_group_product, own_rows, share_layout
from npusim.isa.linx.blocks.operation import Operation
from npusim.isa.linx.blocks.special import converted
from npusim.isa.linx.blocks.tiles import Tile, possible
from npusim.isa.linx.encoding.names import FUNCTIONS
from npusim.isa.linx.generation import Generation
from npusim.isa.numerics.formats import F32, FORMATS, I8, I32, U8, U32, Array, Format
from npusim.isa.tile.indexing import padded
from npusim.isa.tile.matmul import matmul

_E2M1 = FORMATS["e2m1x2"]
_UNPACKED = {"i4x2": I8, "u4x2": U8}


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


def _product(a: Array, b: Array, left: Format, right: Format) -> tuple[Array, Format]:
    """Multiply two factors' values, and give the accumulator's format too."""
    if left.is_float:
        return (a @ b).astype(np.float32, copy=False), F32
    format = U32 if left.kind == right.kind == "unsigned" else I32
    unpacked = [_UNPACKED.get(each.name, each) for each in (left, right)]
    return matmul(a, b, *unpacked).view(format.dtype), format


def _addend(
    call: Call, tile: Tile, like: Array, format: Format, layout: str, local: Iterator[Tile]
) -> Array:
    """Give C. With CScale, each row is first divided by a power of two from the next source."""
    rows, columns = like.shape
    addend = tile.read(format, (rows, columns), tile.cells or layout if layout in CELLS else None)
    if not (call.header.fixpipe or {}).get("c_scale"):
        return addend
    exponents = next(local)
    return np.ldexp(
        addend, -exponents.read(U8, (rows, 1), exponents.cells or "M32").astype(np.int32)
    )


def _multiply(call: Call) -> Matmul:
    """lb0, lb1 and lb2 are M, N and K. The sources are C if any, A, B, and any bias or CScale."""
    header, used = call.header, count()
    function, local = header.function, map(call.source, used)
    m, n, k = call.block.dims
    if not (m and n and k):
        raise KernelError(f"{function} has M, N and K of {m}, {n} and {k}, and none may be zero")
    possible((m, n))
    addend = next(local) if function.endswith(".ACC") else None
    left, right = call.format, _right_format(call, 1 if addend is None else 2, k * n)
    if left.is_float != right.is_float:
        raise call.unknown(f"cannot multiply {left} by {right}")
    if (header.fixpipe or {}).get("c_scale") and not (addend and left.is_float):
        raise call.unknown("takes CScale only with a C of FP32")
    depth = k * left.packed if header.generation is Generation.JUNE else k
    rows, cells = range(m), None
    if is_group_product(header):
        rows, cells = own_rows(m, call.pe.number), share_layout(m)
    sides = [
        Side(False, left, m, depth, slice(rows.start, rows.stop), cells),
        Side(True, right, n, depth, slice(None)),
    ]
    a, b = factors(call, sides, local)
    layout = a.cells or cells or "ND"

    product, format = _product(a.values, b.values.T, left, right)
    if function.endswith(".BIAS"):
        product += next(local).read(format, (1, n))
    if addend is not None:
        product += _addend(call, addend, product, format, layout, local)
    fixpipe.finish(call, product, format, local, layout)
    if call.since(Generation.EARLY) and next(used) < len(call.sources):
        raise call.unknown(f"has no use for {len(call.sources)} local source tiles")
    return Matmul(
        m=len(rows),
        n=n,
        k=depth // left.packed,
        element_bytes=left.size,
        scaled="MX" in function,
        packed=left.packed > 1,
        shared_bytes=a.shared_bytes + b.shared_bytes,
    )


def _drain(call: Call) -> None:
    """ACCCVT gives the accumulator as a tile. Here lb0 seems to count rows, and lb1 columns."""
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


_PRODUCT = Operation(
    _multiply,
    None,
    2,
    ("rounding", "saturate"),
    maskable=False,
    shares=True,
    takes_pairs=True,
    flow="product",
)

OPERATIONS: Mapping[str, Operation] = {
    **dict.fromkeys(FUNCTIONS["CUBE"].values(), _PRODUCT),
    "ACCCVT": Operation(
        _drain,
        None,
        1,
        ("rounding", "saturate"),
        maskable=False,
        takes_pairs=True,
        flow="elements",
        converts=True,
    ),
}
