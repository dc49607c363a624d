"""Conversion between formats, rounded once.

A *stored* array has its format's `dtype`. Its *values* have a type that NumPy computes in: f32
for every float narrower than that, and bytes for 4-bit integers. Packed formats hold the
even-indexed value in the low half, so their values are twice as long on the last axis.

Overflow and NaN are ordinary results here; callers turn NumPy's warnings off.
"""

from functools import cache
from typing import Any

import numpy as np

from npusim.isa.numerics.formats import BF16, F16, F32, F64, FORMATS, Array, Format
from npusim.isa.numerics.grids import CODEBOOKS, GRIDS
from npusim.isa.numerics.rounding import (
    Rounding,
    add_rounded,
    round_hybrid,
    round_to_grid,
    round_to_integral,
)

_TABLE_BEATS_CAST = 2048
"""From this many elements on, a lookup widens f16 faster than NumPy's cast."""
_F64_PAYLOAD_BITS = 52
_NAN_PAYLOAD_BITS = {"f32": 23, "f16": 10, "bf16": 7, "e5m2": 2}
"""The narrower formats that have more than one NaN of each sign."""


def convert(
    stored: Array,
    source: Format,
    target: Format,
    rounding: Rounding = "rint",
    saturate: bool = False,
) -> Array:
    """Convert stored elements to a new array of another format; see `encode` for the rules."""
    values = decode(stored, source)
    if rounding == "hybrid" and "hif8" in (target.name, target.part) and source.is_float:
        values = round_hybrid(values.astype(np.float64), source)
    result = encode(values, target, rounding, saturate)
    return result.copy() if result is stored else result


def decode(stored: Array, format: Format) -> Array:
    """Give the exact values of stored elements: the same array, if NumPy computes in its type."""
    if format is F16:
        if stored.size < _TABLE_BEATS_CAST:
            return stored.astype(np.float32)
        return _f16_values().take(stored.view(np.uint16), mode="wrap")
    if format is BF16:
        return stored.astype(np.float32)
    if format.part:
        part = FORMATS[format.part]
        return decode(np.ascontiguousarray(stored).view(part.dtype), part)
    if format.name in CODEBOOKS:
        codes = stored.view(np.uint8)
        codes = unpack_nibbles(codes) if format.packed > 1 else codes
        return CODEBOOKS[format.name].values.take(codes, mode="wrap")
    if format.packed > 1:
        nibbles = unpack_nibbles(stored)
        return (nibbles << 4).view(np.int8) >> 4 if format.kind == "signed" else nibbles
    return stored


def encode(
    values: Array, format: Format, rounding: Rounding = "rint", saturate: bool = False
) -> Array:
    """Store integer, f32 or f64 values in a format: the same array, if it has that type already.

    Saturation clamps to the finite range and turns NaN into zero. Without it integers wrap (NaN
    and infinity give zero) and floats overflow to infinity, or to NaN in a format that has none.
    """
    if format.part:
        parts = encode(values, FORMATS[format.part], rounding, saturate)
        return np.ascontiguousarray(parts).view(format.dtype)
    if format.is_float:
        return _to_float(values, format, rounding, saturate)
    if format.bits == 1:
        return values != 0
    integers = _to_integer(values, format, rounding, saturate)
    return pack_nibbles(integers) if format.packed > 1 else integers


def constant(number: float, format: Format) -> Array:
    """Store a Python number as an array with no axes. Integer formats wrap and truncate."""
    if format.packed > 1:
        return encode(np.full(format.packed, float(number)), format).reshape(())
    if format.is_float:
        if number != number and format.name in _NAN_PAYLOAD_BITS:
            return _narrowed_nan(number, format)
        return np.asarray(encode(np.array(number, np.float64), format))
    if isinstance(number, float):
        return np.asarray(encode(np.array(number), format, "trunc"))
    return np.array(int(number) % (1 << format.bits), format.raw).view(format.dtype)


def scalar(stored: Array, format: Format) -> Any:
    """Turn one stored element into a Python number. `constant` gives a NaN all its bits back."""
    number = decode(stored, format).item()
    if number == number or format.name not in _NAN_PAYLOAD_BITS:
        return number
    bits, width = stored.view(format.raw).item(), _NAN_PAYLOAD_BITS[format.name]
    sign, payload = bits >> format.bits - 1, bits % (1 << width)
    wide = sign << 63 | 0x7FF << _F64_PAYLOAD_BITS | payload << _F64_PAYLOAD_BITS - width
    return np.array(wide, np.uint64).view(np.float64).item()


def _narrowed_nan(number: float, format: Format) -> Array:
    """Keep a NaN's sign and the top of its payload, which a cast would make quiet."""
    bits, width = (
        np.array(number, np.float64).view(np.uint64).item(),
        _NAN_PAYLOAD_BITS[format.name],
    )
    payload = bits % (1 << _F64_PAYLOAD_BITS) >> _F64_PAYLOAD_BITS - width or 1 << width - 1
    exponent = (1 << format.bits - 1) - (1 << width)
    narrow = bits >> 63 << format.bits - 1 | exponent | payload
    return np.array(narrow, format.raw).view(format.dtype)


def extremes(format: Format) -> tuple[float, float]:
    """The least and the greatest value of a format, which are infinite where it has infinities."""
    if not format.is_float:
        return format.integer_range
    grid = GRIDS[format.part or format.name]
    greatest = max(grid.largest, grid.overflow)
    return -greatest, greatest


def finite_range(format: Format) -> tuple[float, float, float]:
    """The least and the greatest finite value, and how far past them rounding alone can reach."""
    if not format.is_float:
        return *format.integer_range, 1
    grid = GRIDS.get(format.part or format.name, GRIDS["e6m2"])
    return -grid.largest, grid.largest, float(grid.spacing(np.array(grid.largest)))


def unpack_nibbles(packed: Array) -> Array:
    """Split each byte in two along the last axis, low nibble first."""
    codes = np.atleast_1d(packed).view(np.uint8)
    pairs = np.stack((codes & 0xF, codes >> 4), axis=-1)
    return pairs.reshape(*codes.shape[:-1], 2 * codes.shape[-1])


def pack_nibbles(codes: Array) -> Array:
    """Join neighbours along the last axis into bytes; an odd last code gets a zero partner."""
    nibbles = codes.astype(np.uint8) & 0xF
    packed = nibbles[..., 0::2].copy()
    packed[..., : codes.shape[-1] // 2] |= nibbles[..., 1::2] << 4
    return packed


def repack_nibbles(packed: Array, axis: int) -> Array:
    """Repack a matrix of 4-bit values from pairs along `axis` to pairs along the other axis."""
    if axis:
        return pack_nibbles(unpack_nibbles(packed).T).T
    return pack_nibbles(unpack_nibbles(packed.T).T)


@cache
def _f16_values() -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _to_float(values: Array, format: Format, rounding: Rounding, saturate: bool) -> Array:
    grid = GRIDS[format.name]
    if values.dtype.kind != "f":
        values = _integers_to_f64(values, rounding if format is F64 else "odd")
    if saturate:
        largest = min(grid.largest, float(np.finfo(values.dtype).max))
        values = np.where(np.isnan(values), 0, np.clip(values, -largest, largest))
    from_f32 = values.dtype == np.float32
    exact = format is F64 or (format is F32 and from_f32)
    # ml_dtypes narrows f64 by way of f32, which would round twice.
    cast_rounds_once = format is F32 or format is F16 or (format is BF16 and from_f32)
    if not exact and not (rounding == "rint" and cast_rounds_once):
        values = round_to_grid(values.astype(np.float64), grid, rounding)
    if format.name not in CODEBOOKS:
        return values.astype(format.dtype, copy=False)
    codes = CODEBOOKS[format.name].codes(values)
    return pack_nibbles(codes) if format.packed > 1 else codes.view(format.dtype)


def _integers_to_f64(integers: Array, rounding: Rounding) -> Array:
    if integers.itemsize < F64.size:
        return integers.astype(np.float64)
    low = integers & 0xFFFF_FFFF
    return add_rounded((integers - low).astype(np.float64), low.astype(np.float64), rounding)


def _to_integer(values: Array, format: Format, rounding: Rounding, saturate: bool) -> Array:
    least, greatest = format.integer_range
    if values.dtype.kind != "f":
        if saturate and values.dtype.kind != "b":
            held = np.iinfo(values.dtype)
            values = np.clip(values, max(least, held.min), min(greatest, held.max))
        return values.astype(format.dtype, copy=False)
    whole = round_to_integral(values, rounding)
    dtype = np.dtype(np.int8) if format.packed > 1 else format.dtype
    if whole.size == 0 or (least <= float(whole.min()) and float(whole.max()) <= greatest):
        return whole.astype(dtype)
    whole = whole.astype(np.float64)
    wrapped = _low_64_bits(whole).astype(dtype)
    if not saturate:
        return wrapped
    return np.where(whole <= least, least, np.where(whole >= greatest, greatest, wrapped))


def _low_64_bits(whole: Array) -> Array:
    magnitude = np.fmod(np.where(np.isfinite(whole), np.abs(whole), 0), 2.0**64).astype(np.uint64)
    return np.where(whole < 0, -magnitude, magnitude)
