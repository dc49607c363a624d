"""What each integer operation computes, as a Python expression.

Registers hold unsigned 64-bit numbers. `{a}`, `{b}` and `{c}` are the operands, `{sa}`, `{sb}` and
`{sc}` the same as signed numbers, `{wa}`, `{wb}` and `{wc}` their signed low words, and `{M}` is
64 ones. Other names are the instruction's fields, or the functions below.
"""

from collections.abc import Callable, Mapping

from npusim.isa.linx.encoding.forms import WORD_MASK, ones, sign_extend

LOW_WORD = 0xFFFF_FFFF


def signed(expression: str, bits: int = 64) -> str:
    """Give an expression for the low bits of another, as a signed number."""
    sign = 1 << (bits - 1)
    low = expression if bits == 64 else f"(({expression}) & {ones(bits):#x})"
    return f"(({low} ^ {sign:#x}) - {sign:#x})"


def _wrapped(expression: str) -> str:
    """Keep the low 64 bits of an expression."""
    return f"({expression}) & {{M}}"


def _word(expression: str) -> str:
    """Keep the low 32 bits of an expression, sign-extended."""
    return _wrapped(signed(expression, 32))


CONDITIONS = {
    "eq": "{a} == {b}",
    "ne": "{a} != {b}",
    "lt": "{sa} < {sb}",
    "ge": "{sa} >= {sb}",
    "ltu": "{a} < {b}",
    "geu": "{a} >= {b}",
    "and": "({a} & {b}) != 0",
    "or": "({a} | {b}) != 0",
}

_SINGLE = {
    "mov": "{b}",
    "addtpc": _wrapped("{pc} + {b}"),
    "add": _wrapped("{a} + {b}"),
    "sub": _wrapped("{a} - {b}"),
    "and": "{a} & {b}",
    "or": "{a} | {b}",
    "xor": "{a} ^ {b}",
    "sll": _wrapped("{a} << ({b} & 63)"),
    "srl": "{a} >> ({b} & 63)",
    "sra": _wrapped("{sa} >> ({b} & 63)"),
    "mul": _wrapped("{a} * {b}"),
    "mulu": _wrapped("{a} * {b}"),
    "madd": _wrapped("{a} * {b} + {c}"),
    "div": _wrapped("quotient({sa}, {sb})"),
    "divu": "quotient({a}, {b})",
    "rem": _wrapped("remainder({sa}, {sb})"),
    "remu": "remainder({a}, {b})",
    "addw": _word("{a} + {b}"),
    "subw": _word("{a} - {b}"),
    "andw": _word("{a} & {b}"),
    "orw": _word("{a} | {b}"),
    "xorw": _word("{a} ^ {b}"),
    "sllw": _word("{a} << ({b} & 31)"),
    "srlw": _word("({a} & LOW_WORD) >> ({b} & 31)"),
    "sraw": _word("{wa} >> ({b} & 31)"),
    "mulw": _word("{a} * {b}"),
    "muluw": _word("{a} * {b}"),
    "maddw": _word("{a} * {b} + {c}"),
    "divw": _word("quotient({wa}, {wb})"),
    "divuw": _word("quotient({a} & LOW_WORD, {b} & LOW_WORD)"),
    "remw": _word("remainder({wa}, {wb})"),
    "remuw": _word("remainder({a} & LOW_WORD, {b} & LOW_WORD)"),
    "max": "{a} if {sa} > {sb} else {b}",
    "min": "{a} if {sa} < {sb} else {b}",
    "maxu": "{a} if {a} > {b} else {b}",
    "minu": "{a} if {a} < {b} else {b}",
    "csel": "{a} if {c} else {b}",
    "bxu": "extract({a}, {first}, {count})",
    "bxs": _wrapped("sign_extend(extract({a}, {first}, {count}), {count})"),
    "bic": "insert({a}, 0, {first}, {count})",
    "bis": "insert({a}, {M}, {first}, {count})",
    "bcnt": "extract({a}, {first}, {count}).bit_count()",
    "clz": "{count} - extract({a}, {first}, {count}).bit_length()",
    "ctz": "trailing_zeros(extract({a}, {first}, {count}) | 1 << {count})",
    "rev": "reverse_bytes(extract({a}, {first}, {count}), {count})",
    "bfi": "insert({a}, {b}, {first}, ({count} - {first}) % 64 + 1)",  # `count` is the last bit
    "bfi.bytes": "insert({a}, {b}, 8 * {first}, 8 * {count})",
    "hl.miadd": _wrapped("{a} + {b} * {count}"),
    "hl.misub": _wrapped("{a} - {b} * {count}"),
    **{f"cmp.{name}": f"1 if {condition} else 0" for name, condition in CONDITIONS.items()},
}

_DOUBLE = {
    "hl.mul": "halves({sa} * {sb}, 64)",
    "hl.mulu": "halves({a} * {b}, 64)",
    "hl.madd": "halves({sa} * {sb} + {sc}, 64)",
    "hl.maddw": "halves({wa} * {wb} + {wc}, 32)",
    "hl.ccat": "halves(({a} << 64 | {b}) >> {count}, 64)",
    "hl.ccatw": "halves((({a} & LOW_WORD) << 32 | ({b} & LOW_WORD)) >> {count}, 32)",
    **{
        f"hl.{first}{kind}": f"{_SINGLE[first + kind]}, {_SINGLE[second + kind]}"
        for first, second in (("div", "rem"), ("rem", "div"))
        for kind in ("", "u", "w", "uw")
    },
}

EXPRESSIONS = _SINGLE | _DOUBLE

ATOMICS = {"swap": "mov", "smax": "max", "smin": "min", "umax": "maxu", "umin": "minu"}
"""The operation that an atomic applies, where it has another name."""


def quotient(dividend: int, divisor: int) -> int:
    """Divide, rounding towards zero. Division by zero gives zero."""
    if divisor == 0:
        return 0
    magnitude = abs(dividend) // abs(divisor)
    return magnitude if (dividend < 0) == (divisor < 0) else -magnitude


def remainder(dividend: int, divisor: int) -> int:
    """Give what `quotient` leaves."""
    return dividend - quotient(dividend, divisor) * divisor


def extract(value: int, first: int, count: int) -> int:
    """Extract a bit field, which wraps round from bit 63 to bit 0."""
    return ((value | value << 64) >> first) & ones(count)


def insert(value: int, bits: int, first: int, count: int) -> int:
    """Replace a bit field of `value`."""
    changes = ((extract(value, first, count) ^ bits) & ones(count)) << first
    return (value ^ changes ^ (changes >> 64)) & WORD_MASK


def trailing_zeros(value: int) -> int:
    """Find the position of the lowest one."""
    return (value & -value).bit_length() - 1


def reverse_bytes(value: int, bits: int) -> int:
    """Reverse a field's bytes. A field that is no whole number of bytes gives zero."""
    return 0 if bits % 8 else int.from_bytes(value.to_bytes(bits // 8, "little"), "big")


def halves(value: int, bits: int) -> tuple[int, int]:
    """Split a number into its low and high half, each extended to a register."""
    return sign_extend(value, bits) & WORD_MASK, sign_extend(value >> bits, bits) & WORD_MASK


_FUNCTIONS = (
    quotient,
    remainder,
    extract,
    insert,
    trailing_zeros,
    reverse_bytes,
    halves,
    sign_extend,
    ones,
)
NAMES: Mapping[str, Callable[..., object] | int] = {
    "LOW_WORD": LOW_WORD,
    **{function.__name__: function for function in _FUNCTIONS},
}
"""What the expressions refer to."""
