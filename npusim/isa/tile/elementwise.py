"""Elementwise arithmetic on stored arrays.

Operands broadcast as in NumPy. Integers wrap. Floats narrower than f32 are computed in f32 and
rounded to nearest even. No public source defines integer division by zero; it gives zero here.
"""

from collections.abc import Callable, Mapping
from functools import cache
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np

from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import F32, F64, Array, Format
from npusim.isa.numerics.rounding import exact_multiply_add, fused_multiply_add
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
    """Compute `a * b + c`, such that a float result is rounded only once."""
    if a.dtype.kind != "f":
        return a * b + c
    return exact_multiply_add(a, b, c) if a.dtype == np.float64 else fused_multiply_add(a, b, c)


def _relu(a: Array) -> Array:
    return np.maximum(a, 0)


class Row(NamedTuple):
    """One elementwise function."""

    function: Function
    domain: Literal["numbers", "floats", "integers"] = "numbers"
    """The formats that it is defined for."""
    on_bits: bool = False
    """Whether it works on bit patterns rather than on values."""


FUNCTIONS: Mapping[str, Row] = MappingProxyType(
    {
        "abs": Row(np.abs),
        "neg": Row(np.negative),
        "relu": Row(_relu),
        "exp": Row(np.exp, "floats"),
        "log": Row(np.log, "floats"),
        "sqrt": Row(np.sqrt, "floats"),
        "rsqrt": Row(lambda a: 1 / np.sqrt(a), "floats"),
        "recip": Row(lambda a: _divide(np.ones((), a.dtype), a)),
        "add": Row(np.add),
        "sub": Row(np.subtract),
        "mul": Row(np.multiply),
        "div": Row(_divide),
        "rem": Row(np.remainder),  # takes the sign of the divisor
        "fmod": Row(np.fmod),  # takes the sign of the dividend
        "pow": Row(_power),
        "max": Row(np.maximum),  # NaN wins
        "min": Row(np.minimum),
        "fmax": Row(np.fmax),  # NaN loses
        "fmin": Row(np.fmin),
        "prelu": Row(lambda a, slope: np.where(a > 0, a, a * slope)),
        "expdif": Row(lambda a, b: np.exp(a - b), "floats"),
        "absdif": Row(lambda a, b: np.maximum(a, b) - np.minimum(a, b)),
        "addrelu": Row(lambda a, b: _relu(a + b)),
        "subrelu": Row(lambda a, b: _relu(a - b)),
        "addc": Row(lambda a, b, c: a + b + c),
        "subc": Row(lambda a, b, c: a - b + c),
        "muladd": Row(lambda a, b, c: a * b + c),
        "fma": Row(_fused_multiply_add),
        "not": Row(np.invert, on_bits=True),
        "and": Row(np.bitwise_and, on_bits=True),
        "or": Row(np.bitwise_or, on_bits=True),
        "xor": Row(np.bitwise_xor, on_bits=True),
        # A count outside the width shifts every bit out. Signed formats shift in their sign.
        "shl": Row(np.left_shift, "integers", on_bits=True),
        "shr": Row(np.right_shift, "integers", on_bits=True),
    }
)
ARITHMETIC = {name: row.function for name, row in FUNCTIONS.items() if not row.on_bits}
"""The functions of values, by name."""
BITWISE = {name: row.function for name, row in FUNCTIONS.items() if row.on_bits}
"""The functions of bit patterns, by name."""


def is_defined(name: str, format: Format) -> bool:
    """Whether a format is in the domain of the function `name`."""
    return FUNCTIONS[name].domain in ("numbers", "floats" if format.is_float else "integers")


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
    name: str,
    first: tuple[Array, Array],
    second: tuple[Array, Array],
    format: Format,
    *,
    first_if_nan: bool = False,
) -> tuple[Array, Array]:
    """Take the partial `max` or `min` of two (values, indices) pairs. A tie goes to the first."""
    (values0, indices0), (values1, indices1) = first, second
    rows, cols = np.minimum(values0.shape, values1.shape)
    holds, loses = {"max": ("ge", "lt"), "min": ("le", "gt")}[name]
    both = values0[:rows, :cols], values1[:rows, :cols]
    wins = ~compare(loses, *both, format) if first_if_nan else compare(holds, *both, format)

    def choose(a: Array, b: Array) -> Array:
        return np.where(wins, a, b)

    return partial(choose, values0, values1), partial(choose, indices0, indices1)
