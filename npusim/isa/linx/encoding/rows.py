"""Shorthand for the table: the usual operands of each length, and families of rows."""

from collections.abc import Collection, Iterator, Mapping

from npusim.isa.linx.encoding.forms import Form, Operand, length
from npusim.isa.linx.encoding.names import DESTINATIONS, SOURCES, numbered
from npusim.isa.linx.generation import Generation

Rows = Iterator[Form]


def source(low: int) -> Operand:
    """Describe a register that is read."""
    return Operand(f"{low + 4}:{low}", names=SOURCES)


def destination(low: int) -> Operand:
    """Describe a register that is written."""
    return Operand(f"{low + 4}:{low}", names=DESTINATIONS)


def signed(bits: str, shift: int = 0) -> Operand:
    """Describe a two's complement immediate."""
    return Operand(bits, signed=True, shift=shift)


def label(bits: str, *, signed: bool = True) -> Operand:
    """Describe an address in code, counted in halfwords from the instruction."""
    return Operand(bits, signed=signed, shift=1, relative=True)


def optional(bits: str, names: str, prefix: str = "") -> Operand:
    """Describe a choice of words, numbered from 0, which is left out when it is 0."""
    return Operand(bits, names=numbered(names), prefix=prefix, omitted=0)


def long(match: int, prefix: int = 0) -> int:
    """Make the 48-bit word that puts a prefix before a 32-bit one."""
    return match << 16 | prefix << 4 | 0xE


def _usual(offset: int) -> dict[str, Operand]:
    modifier = f"{offset + 26}:{offset + 25}"
    return {
        "dest": destination(offset + 7),
        "left": source(offset + 15),
        "right": source(offset + 20),
        "third": source(offset + 27),
        "modifier": optional(modifier, "- .sw .uw .neg"),
        "shift": Operand(f"{offset + 31}:{offset + 27}", prefix="<<", omitted=0),
    }


_USUAL: Mapping[int, Mapping[str, Operand]] = {
    2: {"left": source(6), "right": source(11), "dest": destination(11), "imm": signed("15:11")},
    4: _usual(0),
    6: _usual(16) | {"dest2": destination(11)},
    8: {},
}
_FUNCTION_STEP = {2: 1 << 4, 4: 1 << 12, 6: 1 << 28, 8: 1 << 44}


def family(
    mnemonics: str,
    match: int,
    syntax: str = "",
    does: str | None = None,
    *,
    spelt: str = "{}",
    step: int | None = None,
    implied: Mapping[str, int] | None = None,
    only: Collection[Generation] = tuple(Generation),
    **operands: Operand,
) -> Rows:
    """Give a row for each of `mnemonics`, with the function field counting up; a dash skips one.

    `spelt` and `does` turn the word into the mnemonic and the operation, as `str.format` does.
    """
    size = length(match)
    every = {**_USUAL[size], **operands}
    for code, name in numbered(mnemonics).items():
        word = match + code * (step or _FUNCTION_STEP[size])
        operation = (does or "{}").format(name)
        yield Form(spelt.format(name), word, syntax, every, operation, implied or {}, only)
