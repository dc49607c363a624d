"""Quantisation to integers, and to MX formats with one power-of-two scale for each group."""

from typing import Literal, NamedTuple

import numpy as np

from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import FORMATS, Array, Format
from npusim.isa.numerics.grids import GRIDS
from npusim.isa.tile.matmul import MX_GROUP

ScaleRule = Literal["ocp", "nv"]
"""A rule for choosing a group's scale.

`ocp` aligns the largest value with the format's top exponent, so it may be clipped. `nv` rounds the
scale up, so it never is.
"""

_E8M0 = FORMATS["e8m0"]


class MxQuantized(NamedTuple):
    """The quantised elements, and each group's scale, maximum and multiplier."""

    elements: Array
    exponents: Array
    """Each group's shared scale, as an E8M0 byte."""
    maxima: Array
    """Each group's greatest magnitude, in f32."""
    multipliers: Array
    """The reciprocal of each group's scale, in f32."""


def quantize(values: Array, scale: Array, offset: Array | float, target: Format) -> Array:
    """Compute `values * scale + offset`, rounded to nearest even and saturated."""
    return encode(values * scale + offset, target, saturate=True)


def dequantize(values: Array, scale: Array, offset: Array | float) -> Array:
    """Compute `(values - offset) * scale` in f32."""
    return (values.astype(np.float32) - offset) * scale


def mx_quantize(
    stored: Array, source: Format, target: Format, axis: int = 1, rule: ScaleRule = "ocp"
) -> MxQuantized:
    """Quantise a 2-D tile in groups of 32 along an axis; the last group may be shorter."""
    values = decode(stored, source)
    length = values.shape[axis]
    maxima = np.maximum.reduceat(np.abs(values), np.arange(0, length, MX_GROUP), axis=axis)
    exponents = _shared_exponents(maxima, target, rule)
    multipliers = 1 / decode(exponents, _E8M0)
    scaled = values * multipliers.take(np.arange(length) // MX_GROUP, axis=axis)
    largest = GRIDS[target.name].largest
    elements = encode(np.clip(scaled, -largest, largest), target)
    return MxQuantized(elements, exponents, maxima, multipliers)


def _shared_exponents(maxima: Array, target: Format, rule: ScaleRule) -> Array:
    largest = GRIDS[target.name].largest
    finite = np.minimum(maxima, np.finfo(np.float32).max)
    if rule == "nv":
        scales = encode(finite * np.float32(1 / largest), _E8M0, "ceil")
    else:
        scales = encode(finite / 2.0 ** np.floor(np.log2(largest)), _E8M0, "floor")
    return scales.view(np.uint8)
