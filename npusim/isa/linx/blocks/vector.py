"""TEPL blocks that do arithmetic: elementwise, with a scalar, expanding, reducing, converting."""

from collections.abc import Callable, Mapping
from functools import partial, reduce

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.isa.linx.blocks.call import Call, Operation
from npusim.isa.linx.blocks.indexed import PREDICATE
from npusim.isa.linx.blocks.special import canonical, converted
from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import BF16, F16, F32, F64, U32, Array, Format
from npusim.isa.numerics.rounding import add_rounded
from npusim.isa.tile import elementwise as maths
from npusim.isa.tile.masks import compare
from npusim.isa.tile.reduce import with_zero_sign

_UNARY = ("abs", "not", "neg", "exp", "log", "recip", "sqrt", "rsqrt", "relu")
_SAME_NAME = ("add", "sub", "mul", "div", "rem", "and", "or", "xor", "shl", "shr")
_BINARY = {name.upper(): name for name in _SAME_NAME} | {"MAX": "fmax", "MIN": "fmin"}
_EXTREMES = ("fmax", "fmin")
_KEEP_PAYLOADS = ("abs", "neg", *maths.BITWISE)
_COMPARISONS = ("eq", "ne", "lt", "gt", "le", "ge")
_AXES = {"ROW": 1, "COL": 0}
"""The axis that a reduction removes and an expansion restores."""

_F32_ONE = 0x3F80_0000


def _apply(name: str, format: Format, *operands: Array) -> Array:
    if name in ("shl", "shr"):
        value, count = operands
        operands = (value, (count.view(format.raw) % format.bits).view(format.dtype))
    if name in ("div", "rem") and not format.is_float and not operands[1].all():
        raise KernelError("an integer tile is divided by zero")
    result = maths.elementwise(name, format)(*operands)
    if name in _EXTREMES:
        result = with_zero_sign(name, result, np.stack(np.broadcast_arrays(*operands)), format, 0)
    return result if name in _KEEP_PAYLOADS else canonical(result, format)


def _elementwise(name: str, count: int, call: Call) -> None:
    call.give(_apply(name, call.format, *map(call.read, range(count))))


def _with_scalar(name: str, call: Call) -> None:
    call.give(_apply(name, call.format, call.read(0), call.element(0)))


def _partial(name: str, call: Call) -> None:
    """Sources of different shapes overlap from the first element."""
    union = maths.partial(partial(_apply, name, call.format), call.typed(0), call.typed(1))
    rows, columns = call.shape()
    if len(union) < rows or union.shape[1] < columns:
        raise KernelError(f"neither source covers the {rows} x {columns} result")
    call.give(union[:rows, :columns])


def _compare(right: Callable[[Call], Array], call: Call) -> None:
    mode = call.header.attributes.compare if call.header.attributes else 0
    if mode >= len(_COMPARISONS):
        raise KernelError(f"the comparison mode {mode} is reserved")
    flags = compare(_COMPARISONS[mode], call.read(0), right(call), call.format)
    call.write(flags, PREDICATE, call.pitch())


def _select(otherwise: Callable[[Call], Array], call: Call) -> None:
    call.give(np.where(call.read(0, PREDICATE), call.read(1), otherwise(call)))


def _fill(call: Call) -> None:
    call.give(np.broadcast_to(call.element(0), call.shape()))


def _vector(call: Call, index: int, axis: int) -> Array:
    """The one row or column that is expanded. Without a descriptor, its rows fill its tile."""
    tile, (rows, columns) = call.source(index), call.shape()
    if axis == 0:
        return call.view(tile, tile.seen_as(call.format, (1, columns)))
    pitch = _column_pitch(call, tile.data.size, call.format, call.result_size, call.second_format)
    return call.view(tile, tile.seen_as(call.format, (rows, 1), pitch))


def _column_pitch(call: Call, size: int, format: Format, full_size: int, full: Format) -> int:
    """The pitch of a one-column tile that has as many physical rows as the full-shape tile."""
    if call.pe.inferred["column_pitch"] == "dense":
        return 1
    rows = full_size // max(1, (call.pitch() or call.shape()[1]) * full.size)
    return max(1, size // max(1, rows * format.size))


def _expand(axis: int, call: Call) -> None:
    call.give(np.broadcast_to(_vector(call, 0, axis), call.shape()))


def _expand_with(name: str, axis: int, call: Call) -> None:
    call.give(_apply(name, call.format, call.read(0), _vector(call, 1, axis)))


def _expand_exp_difference(axis: int, call: Call) -> None:
    """The difference is rounded to the result's type before the exponential."""
    format, target = call.format, call.second_format
    if target not in (format, F32):
        raise KernelError(f"{call.header.function} cannot turn {format} into {target}")
    operands = (encode(decode(x, format), target) for x in (call.read(0), _vector(call, 1, axis)))
    call.give(_apply("exp", target, _apply("sub", target, *operands)), target)


def _fold(name: str, stored: Array, format: Format, axis: int) -> Array:
    """In index order, rounding each step to the format, as pto-spec requires."""
    if stored.shape[axis] == 0:
        raise KernelError("a reduction has no elements to reduce")
    function = maths.ARITHMETIC[name]
    if isinstance(function, np.ufunc) and (format in (F64, F32, F16, BF16) or not format.is_float):
        result = function.accumulate(stored, axis, stored.dtype).take([-1], axis)
    else:
        result = reduce(maths.elementwise(name, format), np.split(stored, stored.shape[axis], axis))
    if name in _EXTREMES:
        result = with_zero_sign(name, result, stored, format, axis)
    return canonical(result, format)


def _give_reduced(call: Call, values: Array, format: Format, axis: int) -> None:
    pitch = call.pitch()
    if axis == 1:
        pitch = _column_pitch(call, call.result_size, format, call.source(0).data.size, call.format)
    call.write(values, format, pitch)


def _reduce(name: str, axis: int, call: Call) -> None:
    _give_reduced(call, _fold(name, call.read(0), call.format, axis), call.format, axis)


def _locate(name: str, axis: int, call: Call) -> None:
    """The index of the first extreme value."""
    stored, format = call.read(0), call.format
    found = compare("eq", stored, _fold(name, stored, format, axis), format)
    _give_reduced(call, found.argmax(axis, keepdims=True).astype(U32.dtype), U32, axis)


def _convert(call: Call) -> None:
    source, target = call.format, call.second_format
    rounding = call.rounding(truncates=source.is_float and not target.is_float)
    values = decode(call.read(0), source)
    if values.shape[1] % target.packed:
        raise UnsupportedError(f"a row of {values.shape[1]} x {target} does not fill whole bytes")
    call.give(converted(values, target, rounding, call.saturates), target)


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


def _along(axis_name: str, axis: int) -> dict[str, Operation]:
    operations: dict[str, Operation] = {
        "SUM": partial(_reduce, "add", axis),
        "PROD": partial(_reduce, "mul", axis),
        "EXPAND": partial(_expand, axis),
        "EXPANDEXPDIF": partial(_expand_exp_difference, axis),
    }
    for name in ("MAX", "MIN"):
        operations[name] = partial(_reduce, _BINARY[name], axis)
        operations[f"ARG{name}"] = partial(_locate, _BINARY[name], axis)
    for name in ("ADD", "SUB", "MUL", "DIV", "MAX", "MIN"):
        operations[f"EXPAND{name}"] = partial(_expand_with, _BINARY[name], axis)
    return {f"T{axis_name}{name}": operation for name, operation in operations.items()}


OPERATIONS: Mapping[str, Operation] = {
    **{f"T{name.upper()}": partial(_elementwise, name, 1) for name in _UNARY},
    **{f"T{block}": partial(_elementwise, name, 2) for block, name in _BINARY.items()},
    **{f"T{block}S": partial(_with_scalar, name) for block, name in _BINARY.items()},
    **{f"TPART{name}": partial(_partial, _BINARY[name]) for name in ("ADD", "MUL", "MAX", "MIN")},
    **{block: each for axis in _AXES.items() for block, each in _along(*axis).items()},
    "TFMA": partial(_elementwise, "fma", 3),
    "TCMP": partial(_compare, lambda call: call.read(1)),
    "TCMPS": partial(_compare, lambda call: call.element(0)),
    "TSEL": partial(_select, lambda call: call.read(2)),
    "TSELS": partial(_select, lambda call: call.element(0)),
    "TEXPANDS": _fill,
    "TCVT": _convert,
    "TQUANT": _quantize,
    "TDEQUANT": _dequantize,
}
