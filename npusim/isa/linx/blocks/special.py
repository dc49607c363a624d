"""What tile blocks do with NaNs, infinities and zeros, by pto-spec's hardware numeric profile."""

import numpy as np

from npusim.isa.numerics.convert import constant, encode
from npusim.isa.numerics.formats import BF16, F16, F32, F64, FORMATS, Array, Format
from npusim.isa.numerics.rounding import Rounding, round_to_integral

_E8M0 = FORMATS["e8m0"]
_E8M0_BIAS, _E8M0_NAN = 127, 0xFF
_MANY_NANS = (F64, F32, F16, BF16, FORMATS["tf32"], FORMATS["hf32"])
"""`encode` gives the other formats their one canonical NaN already."""


def canonical(stored: Array, format: Format) -> Array:
    """Results with each NaN as the positive quiet one, whatever the host's arithmetic made."""
    if format not in _MANY_NANS or not (nans := np.isnan(stored)).any():
        return stored
    return np.where(nans, constant(np.nan, format), stored)


def converted(values: Array, target: Format, rounding: Rounding, saturate: bool) -> Array:
    """As `encode`. Unsaturated, NaN and infinity give the least signed or greatest unsigned."""
    if target is _E8M0:
        return _exponents(values.astype(np.float64), rounding, saturate)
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
    codes = np.where(fits, round_to_integral(exact, rounding) + _E8M0_BIAS, _E8M0_NAN)
    return codes.astype(np.uint8).view(_E8M0.dtype)
