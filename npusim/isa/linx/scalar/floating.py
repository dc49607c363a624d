"""What each floating-point operation computes, as a Python expression like those for integers.

`{fa}`, `{fb}` and `{fc}` are the operands' values. Results round to nearest even, every NaN
result is the default quiet one, and no flags are kept.
"""

import math
import struct
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from npusim.isa.linx.encoding.forms import WORD_MASK, sign_extend

if TYPE_CHECKING:
    from fractions import Fraction

FORMATS = tuple(struct.Struct(code) for code in ("<d", "<f", "<e"))
"""By `type`. No public source says what the fourth, `.fb`, is."""

_FIRST_SIGNED_TYPE = 4

EXPRESSIONS = {
    "fadd": "bits_of({fa} + {fb}, {type})",
    "fsub": "bits_of({fa} - {fb}, {type})",
    "fmul": "bits_of({fa} * {fb}, {type})",
    "fdiv": "bits_of(divide({fa}, {fb}), {type})",
    "fmadd": "fused({fa}, {fb}, {fc}, {type})",
    "fmsub": "fused({fa}, {fb}, -{fc}, {type})",
    "fnmadd": "fused(-{fa}, {fb}, -{fc}, {type})",
    "fnmsub": "fused(-{fa}, {fb}, {fc}, {type})",
    "fmax": "bits_of(larger({fa}, {fb}), {type})",
    "fmin": "bits_of(-larger(-{fa}, -{fb}), {type})",
    "feq": "int({fa} == {fb})",
    "fne": "int({fa} < {fb} or {fa} > {fb})",
    "flt": "int({fa} < {fb})",
    "fge": "int({fa} >= {fb})",
    "fabs": "{a} & (1 << (64 >> {type}) - 1) - 1",
    "fsqrt": "bits_of(square_root({fa}), {type})",
    "frecip": "bits_of(divide(1.0, {fa}), {type})",
    "fexp": "bits_of(exponential({fa}), {type})",
    "fcvt": "bits_of({fa}, {result_type})",
    "fcvta": "to_integer({fa}, round_away, {result_type})",
    "fcvtm": "to_integer({fa}, floor, {result_type})",
    "fcvtn": "to_integer({fa}, round, {result_type})",
    "fcvtp": "to_integer({fa}, ceil, {result_type})",
    "fcvtz": "to_integer({fa}, int, {result_type})",
    "scvtf": "rounded(sign_extend({a}, 64 >> {type}), {result_type})",
    "ucvtf": "rounded({a} & (1 << (64 >> {type})) - 1, {result_type})",
}
FROM_INTEGER = ("scvtf", "ucvtf")
TO_FLOAT = ("fcvt", *FROM_INTEGER)


def value_of(bits: int, kind: int) -> float:
    """The number in a register's low bits."""
    return float(FORMATS[kind].unpack_from(bits.to_bytes(8, "little"))[0])


def bits_of(value: float, kind: int) -> int:
    """The nearest number of a format, as a register holds it."""
    try:
        data = FORMATS[kind].pack(math.nan if math.isnan(value) else value)
    except OverflowError:
        data = FORMATS[kind].pack(math.copysign(math.inf, value))
    return int.from_bytes(data, "little")


def rounded(exact: "int | Fraction", kind: int) -> int:
    """`bits_of` an exact number. Going through an odd double avoids rounding twice."""
    try:
        near = float(exact)
    except OverflowError:
        return bits_of(math.inf if exact > 0 else -math.inf, kind)
    if kind and near != exact and bits_of(near, 0) % 2 == 0:
        near = math.nextafter(near, math.inf if exact > near else -math.inf)
    return bits_of(near, kind)


def fused(left: float, right: float, addend: float, kind: int) -> int:
    """`left * right + addend`, rounded once."""
    from fractions import Fraction

    if not (math.isfinite(left) and math.isfinite(right)):
        return bits_of(left * right + addend, kind)
    if not math.isfinite(addend):
        return bits_of(addend, kind)
    exact = Fraction(left) * Fraction(right) + Fraction(addend)
    return rounded(exact, kind) if exact else bits_of(left * right + addend, kind)


def divide(dividend: float, divisor: float) -> float:
    """As IEEE 754 has it, where Python would raise."""
    return dividend / divisor if divisor else dividend * math.copysign(math.inf, divisor)


def square_root(value: float) -> float:
    """NaN below zero."""
    return math.sqrt(value) if value >= 0 else math.nan


def exponential(value: float) -> float:
    """Infinite where it overflows."""
    try:
        return math.exp(value)
    except OverflowError:
        return math.inf


def larger(left: float, right: float) -> float:
    """A number beats a NaN, and +0 beats -0."""
    numbers = [value for value in (left, right) if not math.isnan(value)]
    return max(numbers, key=lambda value: (value, math.copysign(1, value)), default=math.nan)


def round_away(value: float) -> int:
    """To nearest, with ties away from zero."""
    return int(value) + int(2 * math.modf(value)[0])


def to_integer(value: float, rounding: Callable[[float], int], kind: int) -> int:
    """Saturates, and turns NaN into zero."""
    if math.isnan(value):
        return 0
    bits = 64 >> kind % _FIRST_SIGNED_TYPE
    lowest = sign_extend(1 << bits - 1, bits) if kind >= _FIRST_SIGNED_TYPE else 0
    highest = lowest + (1 << bits) - 1
    return rounding(min(max(value, lowest), highest)) & WORD_MASK


NAMES: Mapping[str, Callable[..., object]] = {
    function.__name__: function
    for function in (
        *(value_of, bits_of, rounded, fused, divide, square_root, exponential, larger),
        *(to_integer, round_away, math.floor, math.ceil),
    )
}
"""What the expressions refer to."""
