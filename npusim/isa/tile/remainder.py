"""Remainders as a vector unit works them out: divide, round, multiply and subtract.

Every step is rounded, so a large quotient loses the remainder: 1e8 by 3 leaves 0 in f32.
"""

from collections.abc import Callable

import numpy as np

from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import F32, I32, Array, Format

Whole = Callable[[Array], Array]
"""Rounds a quotient to a whole number: `np.floor` or `np.trunc`."""


def stepwise(a: Array, b: Array, whole: Whole) -> Array:
    """Compute `a - whole(a / b) * b` in the floats' own type."""
    return a - whole(a / b) * b


def widened(a: Array, b: Array, whole: Whole, format: Format) -> Array:
    """Compute a stepwise remainder of narrow floats in f32, and round it towards zero."""
    return encode(stepwise(decode(a, format), decode(b, format), whole), format, "trunc", True)


def with_sign_of(remainder: Array, divisor: Array) -> Array:
    """Add the divisor to each remainder of the other sign."""
    return np.where(remainder * divisor < 0, remainder + divisor, remainder)


def through_f32(integers: Array) -> Array:
    """Round 32-bit integers to the 24 bits that an f32 holds."""
    return encode(integers.astype(F32.dtype), I32, "rint", True)


def of_i32_in_f32(a: Array, b: Array, multiplier: Array) -> Array:
    """Compute an i32 remainder from an f32 quotient, which is multiplied by `multiplier`."""
    divisor = b.astype(F32.dtype)
    quotient = encode(a.astype(F32.dtype) / divisor, I32, "floor", True)
    rest = (through_f32(a) - quotient * multiplier).astype(F32.dtype)
    return encode(with_sign_of(rest, divisor), I32, "trunc", True)
