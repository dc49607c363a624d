"""Elementwise arithmetic on stored arrays.

Operands broadcast as in NumPy. Integers wrap. Floats narrower than f32 are computed in f32 and
rounded to nearest even. No public source defines integer division by zero; it gives zero here.
"""

from collections.abc import Callable, Mapping
from functools import cache
from types import MappingProxyType

import numpy as np

from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import F32, F64, Array, Format
from npusim.isa.numerics.rounding import fused_multiply_add
from npusim.isa.tile.masks import compare

Function = Callable[..., Array]


def _divide(a: Array, b: Array) -> Array:
    """Integer quotients are truncated towards zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(a: Array, b: Array) -> Array:
    """A negative power of an integer is truncated towards zero."""
    if a.dtype.kind != "i":
        return np.power(a, b)
    return np.power(a, np.where(b < 0, b & 1, b)) * ((b >= 0) | (np.abs(a) == 1))


def _fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    return fused_multiply_add(a, b, c) if a.dtype == np.float32 else a * b + c


def _relu(a: Array) -> Array:
    return np.maximum(a, 0)


ARITHMETIC: Mapping[str, Function] = MappingProxyType(
    {
        "abs": np.abs,
        "neg": np.negative,
        "relu": _relu,
        "exp": np.exp,
        "log": np.log,
        "sqrt": np.sqrt,
        "rsqrt": lambda a: 1 / np.sqrt(a),
        "recip": lambda a: _divide(np.ones((), a.dtype), a),
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "div": _divide,
        "rem": np.remainder,  # takes the sign of the divisor
        "fmod": np.fmod,  # takes the sign of the dividend
        "pow": _power,
        "max": np.maximum,  # NaN wins
        "min": np.minimum,
        "fmax": np.fmax,  # NaN loses
        "fmin": np.fmin,
        "prelu": lambda a, slope: np.where(a > 0, a, a * slope),
        "expdif": lambda a, b: np.exp(a - b),
        "absdif": lambda a, b: np.maximum(a, b) - np.minimum(a, b),
        "addrelu": lambda a, b: _relu(a + b),
        "subrelu": lambda a, b: _relu(a - b),
        "addc": lambda a, b, c: a + b + c,
        "subc": lambda a, b, c: a - b + c,
        "muladd": lambda a, b, c: a * b + c,
        "fma": _fused_multiply_add,
    }
)
"""Functions of values, by name."""

BITWISE: Mapping[str, Function] = MappingProxyType(
    {
        "not": np.invert,
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
        "shl": np.left_shift,  # a count outside the width shifts every bit out
        "shr": np.right_shift,  # arithmetic for signed formats, logical for the rest
    }
)
"""Functions of bit patterns, by name."""


@cache
def elementwise(name: str, format: Format) -> Function:
    """The function `name`, taking and returning stored arrays of `format`."""
    if name in BITWISE:
        return _on_bits(BITWISE[name], format)
    function = ARITHMETIC[name]
    if format is F32 or format is F64 or (not format.is_float and format.packed == 1):
        dtype = format.dtype
        return lambda *operands: function(*operands).astype(dtype, copy=False)
    return lambda *operands: encode(function(*[decode(x, format) for x in operands]), format)


def _on_bits(function: Function, format: Format) -> Function:
    if not format.is_float:
        return lambda *operands: function(*operands).astype(format.dtype, copy=False)
    return lambda *operands: function(*[x.view(format.raw) for x in operands]).view(format.dtype)


def partial(function: Function, first: Array, second: Array, neither: Array | int = 0) -> Array:
    """Apply `function` where two tiles overlap, and copy the tile that is alone elsewhere."""
    rows, cols = np.minimum(first.shape, second.shape)
    result = np.full(np.maximum(first.shape, second.shape), neither, first.dtype)
    for tile in (first, second):
        result[: tile.shape[0], : tile.shape[1]] = tile
    result[:rows, :cols] = function(first[:rows, :cols], second[:rows, :cols])
    return result


def partial_arg(
    name: str, first: tuple[Array, Array], second: tuple[Array, Array], format: Format
) -> tuple[Array, Array]:
    """The partial `max` or `min` of two (values, indices) pairs. A tie goes to the second."""
    (values0, indices0), (values1, indices1) = first, second
    rows, cols = np.minimum(values0.shape, values1.shape)
    beats = {"max": "gt", "min": "lt"}[name]
    wins = compare(beats, values0[:rows, :cols], values1[:rows, :cols], format)

    def choose(a: Array, b: Array) -> Array:
        return np.where(wins, a, b)

    return partial(choose, values0, values1), partial(choose, indices0, indices1)
