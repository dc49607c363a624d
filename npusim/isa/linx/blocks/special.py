"""What tile blocks do with NaNs, infinities and zeros, by pto-spec's hardware numeric profile."""

import numpy as np

from npusim.isa.numerics.convert import constant, encode
from npusim.isa.numerics.formats import BF16, F16, F32, F64, FORMATS, Array, Format
from npusim.isa.numerics.grids import CODEBOOKS, GRIDS
from npusim.isa.numerics.rounding import Rounding, round_to_integral

PAD_MAX, PAD_MIN = 1, 2

_E8M0, _E6M2 = FORMATS["e8m0"], FORMATS["e6m2"]
_E8M0_BIAS, _NAN_CODE = 127, 0xFF
_MANY_NANS = (F64, F32, F16, BF16, FORMATS["tf32"], FORMATS["hf32"])
"""`encode` gives the other formats their one canonical NaN already."""


def padding(code: int, format: Format) -> Array | int:
    """Give the value of a B.DATR's PadValue. Null is undefined, and is zero here."""
    if code not in (PAD_MAX, PAD_MIN) or (format.name not in GRIDS and format.is_float):
        return 0
    if format.is_float:
        largest = GRIDS[format.name].largest
        return constant(largest if code == PAD_MAX else -largest, format)
    return constant(format.integer_range[code == PAD_MAX], format)


def canonical(stored: Array, format: Format) -> Array:
    """Give results with each NaN as the positive quiet one, whatever the host's arithmetic made."""
    if format not in _MANY_NANS or not (nans := np.isnan(stored)).any():
        return stored
    return np.where(nans, constant(np.nan, format), stored)


def converted(values: Array, target: Format, rounding: Rounding, saturate: bool) -> Array:
    """Encode values. Unsaturated, NaN and infinity give the least signed or greatest unsigned."""
    if target is _E8M0:
        return _exponents(values.astype(np.float64), rounding, saturate)
    if target is _E6M2:
        return _scale_bases(values.astype(np.float64), rounding, saturate)
    if target.is_float:
        return canonical(encode(values, target, rounding, saturate), target)
    if not saturate and not (finite := np.isfinite(values)).all():
        indefinite = target.integer_range[0] if target.kind == "signed" else -1  # which wraps
        values = np.where(finite, values, np.float64(indefinite))
    return encode(values, target, rounding, saturate)


def _exponents(values: Array, rounding: Rounding, saturate: bool) -> Array:
    """E8M0 rounds the logarithm, and not the value."""
    exact = np.log2(np.where(values > 0, values, np.nan))
    if saturate:
        exact = exact.clip(-_E8M0_BIAS, _E8M0_BIAS)
    fits = np.abs(exact) <= _E8M0_BIAS
    codes = np.where(fits, round_to_integral(exact, rounding) + _E8M0_BIAS, _NAN_CODE)
    return codes.astype(np.uint8).view(_E8M0.dtype)


def _scale_bases(values: Array, rounding: Rounding, saturate: bool) -> Array:
    """E6M2 takes the nearest code in every mode. A tie goes to the even code for RNE, else up."""
    finite = CODEBOOKS[_E6M2.name].values[:_NAN_CODE].astype(np.float64)
    midpoints = (finite[:-1] + finite[1:]) / 2
    down, up = (np.searchsorted(midpoints, values, side) for side in ("left", "right"))
    codes = np.where((rounding == "rint") & (down % 2 == 0), down, up)
    invalid = ~(values >= 0) | ((values > finite[-1]) & (not saturate))
    return np.where(invalid, _NAN_CODE, codes).astype(np.uint8)
