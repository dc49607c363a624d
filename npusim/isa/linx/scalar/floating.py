"""What each floating-point operation computes, as a Python expression like those for integers.

`{fa}`, `{fb}` and `{fc}` are the operands' values. `fpu` rounds in the mode that CSTATE holds.
Every NaN result is the default quiet one, and no flags are kept.
"""

import math
import struct
from collections.abc import Callable, Mapping
from fractions import Fraction
from math import ceil, floor

import numpy as np

from npusim.isa.linx.encoding.forms import WORD_MASK, ones
from npusim.isa.numerics import formats
from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.rounding import Rounding

FORMATS = tuple(struct.Struct(code) for code in ("<d", "<f", "<e"))
"""The codecs of the first three values of `type`."""
E4M3 = 3
"""The fourth type, `.fb`, which only conversions take."""

_FIRST_SIGNED_TYPE = 4
_MODE_SHIFT, _MODE_MASK = 37, 0b111
_DOWNWARDS, _UPWARDS, _TOWARDS_ZERO = 1, 2, 3
"""The other codes round to nearest even."""
_ROUNDINGS: Mapping[int | None, Rounding] = {
    None: "rint",
    _DOWNWARDS: "floor",
    _UPWARDS: "ceil",
    _TOWARDS_ZERO: "trunc",
}
_BYTE_FORMAT, _BYTE_NAN = formats.FORMATS["e4m3"], 0x7F
_ROOT_BITS = 600
"""Fraction bits that hold the square root of the smallest double, and more than all its digits."""

EXPRESSIONS = {
    "fadd": "fpu.add({fa}, {fb}, {type})",
    "fsub": "fpu.add({fa}, -{fb}, {type})",
    "fmul": "fpu.multiply({fa}, {fb}, {type})",
    "fdiv": "fpu.divide({fa}, {fb}, {type})",
    "fmadd": "fpu.fused({fa}, {fb}, {fc}, {type})",
    "fmsub": "fpu.fused({fa}, {fb}, -{fc}, {type})",
    "fnmadd": "fpu.fused(-{fa}, {fb}, -{fc}, {type})",
    "fnmsub": "fpu.fused(-{fa}, {fb}, {fc}, {type})",
    "fmax": "bits_of(larger({fa}, {fb}), {type})",
    "fmin": "bits_of(-larger(-{fa}, -{fb}), {type})",
    "feq": "int({fa} == {fb})",
    "fne": "int({fa} < {fb} or {fa} > {fb})",
    "flt": "int({fa} < {fb})",
    "fge": "int({fa} >= {fb})",
    "fabs": "{a} & ones((64 >> {type}) - 1)",
    "fsqrt": "fpu.square_root({fa}, {type})",
    "frecip": "fpu.divide(1.0, {fa}, {type})",
    "fexp": "fpu.convert(exponential({fa}), {type})",
    "fcvt": "fpu.convert({fa}, {result_type})",
    "fcvta": "fpu.to_integer({fa}, round_away, {result_type})",
    "fcvtm": "fpu.to_integer({fa}, floor, {result_type})",
    "fcvtn": "fpu.to_integer({fa}, round, {result_type})",
    "fcvtp": "fpu.to_integer({fa}, ceil, {result_type})",
    "fcvtz": "fpu.to_integer({fa}, int, {result_type})",
    "scvtf": "fpu.rounded(sign_extend({a}, 64 >> {type}), {result_type})",
    "ucvtf": "fpu.rounded({a} & ones(64 >> {type}), {result_type})",
}
FROM_INTEGER = ("scvtf", "ucvtf")
TO_FLOAT = ("fcvt", *FROM_INTEGER)


def value_of(bits: int, kind: int) -> float:
    """Read the number in a register's low bits."""
    if kind == E4M3:
        return float(decode(np.array([bits & 0xFF], np.uint8), _BYTE_FORMAT)[0])
    return float(FORMATS[kind].unpack_from(bits.to_bytes(8, "little"))[0])


def bits_of(value: float, kind: int) -> int:
    """Give the nearest number of a format, as a register holds it."""
    try:
        data = FORMATS[kind].pack(math.nan if math.isnan(value) else value)
    except OverflowError:
        data = FORMATS[kind].pack(math.copysign(math.inf, value))
    return int.from_bytes(data, "little")


def _nearest(exact: int | Fraction, kind: int) -> int:
    """Round an exact number to nearest. Going through an odd double avoids rounding twice."""
    try:
        near = float(exact)
    except OverflowError:
        return bits_of(math.inf if exact > 0 else -math.inf, kind)
    if kind and near != exact and bits_of(near, 0) % 2 == 0:
        near = math.nextafter(near, math.inf if exact > near else -math.inf)
    return bits_of(near, kind)


class FloatUnit:
    """The operations that round. Python's own doubles serve, unless the mode is a directed one."""

    def __init__(self, *, wraps: bool = False) -> None:
        self._wraps = wraps
        """Whether a finite number wraps when it does not fit an integer, as since 0.58.5."""
        self._direction: int | None = None

    def configure(self, core_state: int) -> None:
        """Take the rounding mode from CSTATE."""
        mode = (core_state >> _MODE_SHIFT) & _MODE_MASK
        self._direction = mode if mode in (_DOWNWARDS, _UPWARDS, _TOWARDS_ZERO) else None

    def _directs(self, *operands: float) -> bool:
        """Tell whether a result needs exact arithmetic. With a zero or an infinity, it is exact."""
        return bool(self._direction) and all(0 < abs(each) < math.inf for each in operands)

    def rounded(self, exact: int | Fraction, kind: int) -> int:
        """Round an exact number. Adding one to its bits moves one step away from zero."""
        if kind == E4M3:
            return self.convert(float(exact), kind)
        bits = _nearest(exact, kind)
        if self._direction is None or (near := value_of(bits, kind)) == exact:
            return bits
        outwards = self._direction == (_UPWARDS if exact > 0 else _DOWNWARDS)
        if (near > exact) == (exact > 0):
            return bits if outwards else bits - 1
        return bits + 1 if outwards else bits

    def convert(self, value: float, kind: int) -> int:
        """Round a double to a format. E4M3 has no infinity, and overflows to NaN."""
        if kind == E4M3:
            stored = encode(np.array([value]), _BYTE_FORMAT, _ROUNDINGS[self._direction])
            return _BYTE_NAN if np.isnan(stored[0]) else int(stored.view(np.uint8)[0])
        return self.rounded(Fraction(value), kind) if self._directs(value) else bits_of(value, kind)

    def to_integer(self, value: float, rounding: Callable[[float], int], kind: int) -> int:
        """Round a number to an integer type. NaN gives zero, and an infinity saturates."""
        if math.isnan(value):
            return 0
        bits = 64 >> (kind % _FIRST_SIGNED_TYPE)
        lowest = -(1 << (bits - 1)) if kind >= _FIRST_SIGNED_TYPE else 0
        if self._wraps and math.isfinite(value):
            return (lowest + ((rounding(value) - lowest) & ones(bits))) & WORD_MASK
        return rounding(min(max(value, lowest), lowest + ones(bits))) & WORD_MASK

    def add(self, left: float, right: float, kind: int) -> int:
        """Round `left + right`."""
        if self._direction:
            return self.fused(left, 1.0, right, kind)
        return bits_of(left + right, kind)

    def multiply(self, left: float, right: float, kind: int) -> int:
        """Round `left * right`."""
        if self._directs(left, right):
            return self.rounded(Fraction(left) * Fraction(right), kind)
        return bits_of(left * right, kind)

    def divide(self, left: float, right: float, kind: int) -> int:
        """Round `left / right`, also where Python would raise."""
        if self._directs(left, right):
            return self.rounded(Fraction(left) / Fraction(right), kind)
        return bits_of(left / right if right else left * math.copysign(math.inf, right), kind)

    def fused(self, left: float, right: float, addend: float, kind: int) -> int:
        """Round `left * right + addend`, once."""
        if not (math.isfinite(left) and math.isfinite(right)):
            return bits_of(left * right + addend, kind)
        if not math.isfinite(addend):
            return bits_of(addend, kind)
        if exact := Fraction(left) * Fraction(right) + Fraction(addend):
            return self.rounded(exact, kind)
        if self._direction == _DOWNWARDS:  # where terms that cancel give -0
            return bits_of(-(-left * right - addend), kind)
        return bits_of(left * right + addend, kind)

    def square_root(self, value: float, kind: int) -> int:
        """Round a square root, which is NaN below zero."""
        if value < 0 or not self._directs(value):
            return bits_of(math.sqrt(value) if value >= 0 else math.nan, kind)
        scaled = int(Fraction(value) * 4**_ROOT_BITS)
        root = math.isqrt(scaled)
        return self.rounded(Fraction(root | (root * root != scaled), 2**_ROOT_BITS), kind)


def exponential(value: float) -> float:
    """Raise e to a power, giving infinity where that overflows."""
    try:
        return math.exp(value)
    except OverflowError:
        return math.inf


def larger(left: float, right: float) -> float:
    """Pick the larger operand. A number beats a NaN, and +0 beats -0."""
    numbers = [value for value in (left, right) if not math.isnan(value)]
    return max(numbers, key=lambda value: (value, math.copysign(1, value)), default=math.nan)


def round_away(value: float) -> int:
    """Round to nearest, with ties away from zero."""
    return int(value) + int(2 * math.modf(value)[0])


NAMES: Mapping[str, Callable[..., object]] = {
    function.__name__: function
    for function in (value_of, bits_of, exponential, larger, round_away, floor, ceil)
}
"""What the expressions refer to."""
