"""TEPL blocks that compute element by element: on tiles, with a scalar, or to another type."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.operation import Operation
from npusim.isa.linx.blocks.special import canonical, converted
from npusim.isa.linx.generation import Generation
from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import BF16, F16, F32, F64, I64, U64, Array, Format
from npusim.isa.numerics.rounding import add_rounded, round_to_integral
from npusim.isa.tile import elementwise as maths
from npusim.isa.tile.reduce import with_zero_sign

_UNARY = ("abs", "not", "neg", "exp", "log", "recip", "sqrt", "rsqrt", "relu")
_SAME_NAME = ("add", "sub", "mul", "div", "rem", "and", "or", "xor", "shl", "shr")
BINARY = {name.upper(): name for name in _SAME_NAME} | {"MAX": "fmax", "MIN": "fmin"}
EXTREMES = ("fmax", "fmin")
_KEEP_PAYLOADS = ("abs", "neg", *maths.BITWISE)
_ELEMENT_BITS = (8, 16, 32, 64)

_F32_ONE = 0x3F80_0000


def apply(call: Call, name: str, format: Format, *operands: Array) -> Array:
    """Compute a function of stored elements, with pto-spec's special values."""
    if name in ("shl", "shr"):
        value, count = operands
        operands = (value, (count.view(format.raw) % format.bits).view(format.dtype))
    if name in ("div", "rem") and not format.is_float:
        dividend, divisor = np.broadcast_arrays(*operands)
        operands = (dividend, call.where_active(divisor, 1))
        if not operands[1].all():
            raise KernelError("an integer tile is divided by zero")
    result = maths.elementwise(name, format)(*operands)
    if name in EXTREMES:
        result = with_zero_sign(name, result, np.stack(np.broadcast_arrays(*operands)), format, 0)
    return result if name in _KEEP_PAYLOADS else canonical(result, format)


def _elementwise(name: str, count: int, call: Call) -> None:
    call.give(apply(call, name, call.format, *map(call.read, range(count))))


def _with_scalar(name: str, call: Call) -> None:
    call.give(apply(call, name, call.format, call.read(0), call.element(0)))


def _partial(name: str, call: Call) -> None:
    """Sources of different shapes overlap from the first element."""
    union = maths.partial(partial(apply, call, name, call.format), call.typed(0), call.typed(1))
    rows, columns = call.shape()
    if len(union) < rows or union.shape[1] < columns:
        raise KernelError(f"neither source covers the {rows} x {columns} result")
    call.give(union[:rows, :columns])


def _fill(call: Call) -> None:
    call.give(np.broadcast_to(call.element(0), call.shape()))


def give_exp_difference(call: Call, left: Array, right: Array) -> None:
    """Give `exp(left - right)`, with the difference rounded to the result's type first."""
    format, target = call.format, call.second_format
    if target not in (format, F32):
        raise call.unknown(f"cannot turn {format} into {target}")
    operands = (encode(decode(each, format), target) for each in (left, right))
    call.give(apply(call, "exp", target, apply(call, "sub", target, *operands)), target)


def _exp_difference(call: Call) -> None:
    give_exp_difference(call, call.read(0), call.read(1))


def _byte_offsets(call: Call) -> None:
    """TLEA widens indices to 64 bits by their sign, and scales them by the element's size."""
    format, bits = call.format, call.scalar(0)
    if format.is_float or bits not in _ELEMENT_BITS:
        raise call.unknown(f"cannot scale {format} indices for elements of {bits} bits")
    target = I64 if format.kind == "signed" else U64
    call.give(call.read(0).astype(target.dtype) * (bits // 8), target)


def _convert(call: Call) -> None:
    source, target = call.format, call.second_format
    if target.name == "rcpe6m2":
        raise call.unknown(f"cannot make {target}")
    rounding = call.rounding(truncates=source.is_float and not target.is_float)
    values = decode(call.read(0), source)
    if values.shape[1] % target.packed:
        raise UnsupportedError(f"a row of {values.shape[1]} x {target} does not fill whole bytes")
    if source is target and source in (F16, BF16, F32, F64) and _rounds_to_integers(call):
        whole = np.copysign(round_to_integral(values, rounding), values)
        call.give(converted(np.where(np.isfinite(values), whole, values), target, "rint", False))
    else:
        call.give(converted(values, target, rounding, call.saturates), target)


def _rounds_to_integers(call: Call) -> bool:
    """Tell whether a TCVT to the same type obeys its rounding mode, as it does in late code."""
    header = call.header
    if not header.controls.rounding:
        return False
    is_late = call.since(Generation.LATE)
    if is_late and call.rounding() == "odd":
        raise call.unknown("cannot round to an odd integer")
    if call.pe.evidence == "open":
        message = "this TCVT rounds to integers only in late code, and the file may or may not be"
        call.pe.doubt_generation(message, header, Generation.EARLY if is_late else Generation.LATE)
    return is_late


def _scale_and_zero(call: Call, integers: Format) -> tuple[Array, Array]:
    scale = call.element(0, F32, default=_F32_ONE).astype(np.float64)
    if not 0 < scale.item() < np.inf:
        raise KernelError(f"the multiplier must be positive and finite, not {scale.item()}")
    return scale, call.element(1, integers).astype(np.float64)


def _quantize(call: Call) -> None:
    target = call.second_format
    scale, zero = _scale_and_zero(call, target)
    exact = add_rounded(decode(call.read(0), call.format) * scale, zero, "odd")
    call.give(converted(exact, target, call.rounding(), call.saturates), target)


def _dequantize(call: Call) -> None:
    scale, zero = _scale_and_zero(call, call.format)
    call.give(encode((decode(call.read(0), call.format) - zero) * scale, F32, call.rounding()), F32)


_each = partial(Operation, flow="elements")
_conversion = partial(_each, tiles=1, converts=True)

OPERATIONS: Mapping[str, Operation] = {
    **{f"T{name.upper()}": _each(partial(_elementwise, name, 1), 1) for name in _UNARY},
    **{f"T{block}": _each(partial(_elementwise, name, 2), 2) for block, name in BINARY.items()},
    **{f"T{block}S": _each(partial(_with_scalar, name), 1, 1) for block, name in BINARY.items()},
    **{
        f"TPART{name}": _each(partial(_partial, BINARY[name]), 2, maskable=False)
        for name in ("ADD", "MUL", "MAX", "MIN")
    },
    "TFMA": _each(partial(_elementwise, "fma", 3), 3),
    "TEXPDIF": _each(_exp_difference, 2),
    "TEXPANDS": Operation(_fill, 0, registers=1, flow="move"),
    "TLEA": _each(_byte_offsets, 1, registers=1),
    "TCVT": _conversion(_convert, controls=("rounding", "saturate"), takes_pairs=True),
    "TQUANT": _conversion(_quantize, registers=2),
    "TDEQUANT": _conversion(_dequantize, registers=2),
}
