"""Matrix products of stored arrays, through BLAS. Leading axes are batches."""

import numpy as np

from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import FORMATS, Array, Format

MX_GROUP = 32
"""How many values along K share one scale."""

_EXACT_UP_TO = ((np.float32, 2**24), (np.float64, 2**53))


def matmul(left: Array, right: Array, left_format: Format, right_format: Format) -> Array:
    """Multiply `left` (M x K) by `right` (K x N), in f32 for floats and wrapping i32 for integers.

    Packed formats are packed along K on both sides.
    """
    a, b = decode(left, left_format), _decode_columns(right, right_format)
    if left_format.is_float or right_format.is_float:
        return a.astype(np.float32, copy=False) @ b.astype(np.float32, copy=False)
    bound = a.shape[-1] * _magnitude(left_format) * _magnitude(right_format)
    exact = next((dtype for dtype, limit in _EXACT_UP_TO if bound <= limit), np.int64)
    return (a.astype(exact) @ b.astype(exact)).astype(np.int64).astype(np.int32)


def mx_matmul(
    left: Array,
    right: Array,
    left_format: Format,
    right_format: Format,
    left_scales: Array,
    right_scales: Array,
) -> Array:
    """Multiply matrices that have an E8M0 scale for each group along K: M x K/32 and K/32 x N.

    The sum is taken in f64, where no scaled value overflows, and rounded to f32.
    """
    a, b = decode(left, left_format), _decode_columns(right, right_format)
    depth = a.shape[-1]
    a = a * _scale_values(left_scales).repeat(MX_GROUP, axis=-1)[..., :depth]
    b = b * _scale_values(right_scales).repeat(MX_GROUP, axis=-2)[..., :depth, :]
    return (a @ b).astype(np.float32)


def _decode_columns(stored: Array, format: Format) -> Array:
    if format.packed == 1:
        return decode(stored, format)
    return decode(stored.swapaxes(-1, -2), format).swapaxes(-1, -2)


def _scale_values(scales: Array) -> Array:
    return decode(scales, FORMATS["e8m0"]).astype(np.float64)


def _magnitude(format: Format) -> int:
    least, greatest = format.integer_range
    return max(-least, greatest)
