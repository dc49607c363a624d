"""Which numbers each floating-point format can hold, and the codes of the small formats.

The layouts follow IEEE 754, the OCP 8-bit and Microscaling specifications, and, for HiFloat8
and E1M2, the CPU reference of hw-native-sys/pto-isa. E6M2 and its reciprocal follow
PTO-ISA/pto-spec.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType

import numpy as np

from npusim.isa.numerics.formats import Array


@dataclass(frozen=True)
class Grid:
    """The finite values of a format: evenly spaced within each power of two."""

    mantissa_bits: int
    min_exponent: int
    """The exponent of the least normal value, below which the spacing stops shrinking."""
    largest: float
    overflow: float = math.inf
    """What a value too large becomes when it is not saturated."""
    tapers: tuple[int, ...] = ()
    """The magnitudes of the exponent at each of which one mantissa bit is lost."""

    def spacing(self, values: Array) -> Array:
        """The distance between the two grid points around each value."""
        exponent = np.maximum(np.frexp(values)[1] - 1, self.min_exponent)
        lost = sum(np.abs(exponent) >= taper for taper in self.tapers)
        return np.ldexp(1.0, exponent - self.mantissa_bits + lost)


GRIDS: Mapping[str, Grid] = MappingProxyType(
    {
        "f64": Grid(52, -1022, float(np.finfo(np.float64).max)),
        "f32": Grid(23, -126, (2 - 2**-23) * 2.0**127),
        "tf32": Grid(10, -126, (2 - 2**-10) * 2.0**127),
        "hf32": Grid(11, -126, (2 - 2**-11) * 2.0**127),
        "f16": Grid(10, -14, 65504.0),
        "bf16": Grid(7, -126, (2 - 2**-7) * 2.0**127),
        "e4m3": Grid(3, -6, 448.0, overflow=math.nan),
        "e5m2": Grid(2, -14, 57344.0),
        "e8m0": Grid(0, -127, 2.0**127, overflow=math.nan),
        "hif8": Grid(3, -22, 32768.0, tapers=(4, 8, 16)),
        "e3m2": Grid(2, -2, 28.0, overflow=28.0),
        "e2m3": Grid(3, 0, 7.5, overflow=7.5),
        "e6m2": Grid(2, -48, 1.5 * 2.0**15, overflow=math.nan),
        "e2m1x2": Grid(1, 0, 6.0, overflow=6.0),
        "e1m2x2": Grid(2, 0, 1.75, overflow=1.75),
    }
)


@dataclass(frozen=True)
class Codebook:
    """A format of at most eight bits, defined by the value of each code."""

    magnitude_codes: int
    magnitude: Callable[[int], float]
    """The value of a code without its sign bit."""
    nan: int
    """The code that NaN becomes."""
    signed: bool = True

    @cached_property
    def values(self) -> Array:
        """The f32 value of every code."""
        magnitudes = [self.magnitude(code) for code in range(self.magnitude_codes)]
        negatives = [-magnitude for magnitude in magnitudes] if self.signed else []
        table = np.array(magnitudes + negatives, np.float32)
        if self._nan_replaces_negative_zero:
            table[self.nan] = np.nan
        return table

    @property
    def _nan_replaces_negative_zero(self) -> bool:
        return self.nan == self.magnitude_codes

    @cached_property
    def _ascending(self) -> tuple[Array, Array]:
        codes = np.argsort(self.values[: self.magnitude_codes], kind="stable")
        return codes.astype(np.uint8), self.values[codes]

    def codes(self, values: Array) -> Array:
        """Look up the code of each value, which must lie on the format's grid."""
        order, magnitudes = self._ascending
        codes = order.take(np.searchsorted(magnitudes, np.abs(values)), mode="clip")
        if self.signed:
            negative = values < 0 if self._nan_replaces_negative_zero else np.signbit(values)
            codes = codes | negative * np.uint8(self.magnitude_codes)
        return np.where(np.isnan(values), np.uint8(self.nan), codes)


def _ieee_like(name: str) -> Callable[[int], float]:
    """Make the decoder of an exponent field above a mantissa, with subnormals at exponent zero."""
    grid = GRIDS[name]

    def magnitude(code: int) -> float:
        field, mantissa = divmod(code, 1 << grid.mantissa_bits)
        significand = mantissa + (1 << grid.mantissa_bits if field else 0)
        exponent = max(field - 1, 0) + grid.min_exponent
        value = math.ldexp(significand, exponent - grid.mantissa_bits)
        if value <= grid.largest:
            return value
        return math.nan if mantissa else math.inf

    return magnitude


def _e8m0(code: int) -> float:
    return math.nan if code == 0xFF else math.ldexp(1.0, code - 127)


def _e6m2(code: int) -> float:
    """Decode the base of a HiF4 scale, which has no sign, no zero and no subnormals."""
    return math.nan if code == 0xFF else math.ldexp(1 + (code & 3) / 4, (code >> 2) - 48)


_HIF8_INFINITY = 0x6F
_HIF8_PREFIXES = (("11", 4), ("10", 3), ("01", 2), ("001", 1), ("0001", 0))
"""Each prefix of the seven magnitude bits, and the width of the exponent that follows it."""


def _hif8(code: int) -> float:
    """Decode a prefix, a sign-magnitude exponent with a hidden leading one, and a mantissa."""
    if code == _HIF8_INFINITY:
        return math.inf
    bits = f"{code:07b}"
    for prefix, width in _HIF8_PREFIXES:
        if bits.startswith(prefix):
            field, mantissa = bits[len(prefix) :][:width], bits[len(prefix) + width :]
            exponent = int("1" + field[1:], 2) * (-1 if field[0] == "1" else 1) if width else 0
            return math.ldexp(int("1" + mantissa, 2), exponent - len(mantissa))
    return math.ldexp(1.0, code - 23) if code else 0.0


CODEBOOKS: Mapping[str, Codebook] = MappingProxyType(
    {
        "e4m3": Codebook(128, _ieee_like("e4m3"), nan=0x7F),
        "e5m2": Codebook(128, _ieee_like("e5m2"), nan=0x7E),
        "e8m0": Codebook(256, _e8m0, nan=0xFF, signed=False),
        "hif8": Codebook(128, _hif8, nan=0x80),
        "e3m2": Codebook(32, _ieee_like("e3m2"), nan=0),
        "e2m3": Codebook(32, _ieee_like("e2m3"), nan=0),
        "e6m2": Codebook(256, _e6m2, nan=0xFF, signed=False),
        "rcpe6m2": Codebook(256, lambda code: 1 / _e6m2(code), nan=0xFF, signed=False),
        "e2m1x2": Codebook(8, _ieee_like("e2m1x2"), nan=0),
        "e1m2x2": Codebook(8, _ieee_like("e1m2x2"), nan=0),
    }
)
