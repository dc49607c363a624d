"""Rounding modes: to whole numbers, and to the grid of a floating-point format."""

import math
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Literal

import numpy as np

from npusim.isa.numerics.formats import F32, Array, Format
from npusim.isa.numerics.grids import GRIDS, Grid

Rounding = Literal["rint", "round", "half_up", "floor", "ceil", "trunc", "odd", "hybrid"]
"""A rounding mode.

`rint` breaks ties to even, `round` away from zero and `half_up` upwards. `hybrid` is HiFloat8's own
mode, and means `round` for every other format.
"""


def _ties_away(values: Array) -> Array:
    whole = np.trunc(values)
    return whole + np.copysign(np.abs(values - whole) >= 0.5, values).astype(values.dtype)


def _ties_up(values: Array) -> Array:
    below = np.floor(values)
    return np.copysign(below + (values - below >= 0.5), values)


def _to_odd(values: Array) -> Array:
    whole = np.trunc(values)
    return np.where((whole != values) & (whole % 2 == 0), whole + np.sign(values), whole)


_TO_INTEGRAL: Mapping[Rounding, Callable[[Array], Array]] = MappingProxyType(
    {
        "rint": np.rint,
        "round": _ties_away,
        "half_up": _ties_up,
        "floor": np.floor,
        "ceil": np.ceil,
        "trunc": np.trunc,
        "odd": _to_odd,
        "hybrid": _ties_away,
    }
)


def round_to_integral(values: Array, rounding: Rounding = "rint") -> Array:
    """Round f32 or f64 values to whole numbers of the same type."""
    return _TO_INTEGRAL[rounding](values)


def round_to_grid(values: Array, grid: Grid, rounding: Rounding) -> Array:
    """Round f64 values to a narrower grid. As in IEEE 754, rounding inwards never overflows."""
    spacing = grid.spacing(values)
    rounded = round_to_integral(values / spacing, rounding) * spacing
    too_large = np.abs(rounded) > grid.largest
    if not too_large.any():
        return rounded
    inwards = {"trunc": True, "odd": True, "floor": values > 0, "ceil": values < 0}
    stays_finite = np.isfinite(values) & inwards.get(rounding, False)
    limit = np.where(stays_finite, grid.largest, grid.overflow)
    return np.where(too_large, np.copysign(limit, values), rounded)


def add_rounded(first: Array, second: Array, rounding: Rounding) -> Array:
    """Add two f64 arrays exactly, and round the sum once.

    A sum rounded to `odd` can be rounded again to any narrower format with no double rounding.
    """
    total = np.asarray(first + second)
    if rounding == "rint":
        return total
    second_part = total - first
    error = (first - (total - second_part)) + (second - second_part)  # Knuth's two-sum
    neighbour = np.nextafter(total, np.copysign(np.inf, error))
    outwards = np.signbit(error) == np.signbit(total)
    match rounding:
        case "floor":
            move = error < 0
        case "ceil":
            move = error > 0
        case "trunc":
            move = ~outwards
        case "odd":
            move = total.view(np.uint64) & 1 == 0
        case "half_up":
            move = (error > 0) & (neighbour - total == 2 * error)
        case _:
            move = outwards & (neighbour - total == 2 * error)
    return np.where(move & (np.abs(error) > 0), neighbour, total)


def round_hybrid(values: Array, source: Format) -> Array:
    """Pre-round f64 values as the hybrid mode of HiFloat8 does.

    Values that keep all the format's mantissa bits, and those that overflow, are left for `round`.
    Elsewhere the discarded fraction is compared with a threshold from the source's lowest bits.

    The rule is that of `cvt_float32_to_hifuint8` in the test data generators of Huawei, except
    that a value already on the grid stays there. It has not been checked on hardware.
    """
    grid, magnitude = GRIDS["hif8"], np.abs(values)
    significand, exponent = np.frexp(magnitude)
    low_bits = np.ldexp(significand, GRIDS[source.part or source.name].mantissa_bits + 1)
    if source.bits // source.packed >= F32.bits:
        levels = 1 << 14
        threshold = low_bits % levels
    else:
        levels = 1 << 2
        threshold = low_bits % 2 * 2 + 1
    spacing = grid.spacing(magnitude)
    fraction, whole = np.modf(magnitude / spacing)
    upwards = (fraction > 0) & (fraction * levels >= threshold)
    tapered = np.abs(exponent - 1) >= grid.tapers[0]
    in_range = magnitude < grid.largest + spacing / 2
    return np.where(tapered & in_range, np.copysign((whole + upwards) * spacing, values), values)


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` in f64, such that rounding it to f32 or narrower rounds only once.

    f64 holds the product of narrower floats exactly, and the sum is rounded to odd.
    """
    return add_rounded(a.astype(np.float64) * b, c.astype(np.float64), "odd")


def exact_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """Compute `a * b + c` of f64 values with one rounding. No wider float exists, so it is slow."""
    return np.vectorize(_exact_multiply_add, otypes="d")(a, b, c)


def _exact_multiply_add(a: float, b: float, c: float) -> float:
    from fractions import Fraction

    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c  # Only floats know the sign of a zero.
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
