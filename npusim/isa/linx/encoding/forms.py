"""What a row of the encoding table is, and what a word decodes to."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from npusim.base.errors import InputError, suggestion
from npusim.isa.linx.generation import Generation

WORD_MASK = (1 << 64) - 1

Evaluate = Callable[[str], int]
"""Gives the value of an expression in assembly text."""


def length(first_halfword: int) -> int:
    """Count the bytes that an instruction takes."""
    short = 4 if first_halfword & 1 else 2
    return short + 4 if (first_halfword & 0xE) == 0xE else short


def ones(bits: int) -> int:
    """Make a mask of so many low bits."""
    return (1 << bits) - 1


def sign_extend(value: int, bits: int) -> int:
    """Read the low `bits` bits of `value` as two's complement."""
    sign = 1 << (bits - 1)
    return ((value & (2 * sign - 1)) ^ sign) - sign


def _squeezed(operands: str) -> str:
    """Give operands without the spaces and commas that listings differ in."""
    return "".join(operands.split()).replace(",->", "->").rstrip(",")


@dataclass(frozen=True)
class Operand:
    """An operand is a number in some bits of a word, with a way to write it.

    Its value is `(bits << shift) + bias`, plus the instruction's address if it is `relative`.
    """

    bits: str
    """Its bits, in ranges such as "11:7 31:25", the most significant first."""
    signed: bool = False
    shift: int = 0
    bias: int = 0
    relative: bool = False
    names: Mapping[int, str] | None = None
    """The legal values and their spellings. Without these, it is written as a number."""
    prefix: str = ""
    omitted: int | None = None
    """The value for which neither it nor its prefix is written."""

    @cached_property
    def _pieces(self) -> list[tuple[int, int]]:
        ranges = [[int(bit) for bit in piece.split(":")] for piece in self.bits.split()]
        return [(ends[-1], ends[0] - ends[-1] + 1) for ends in ranges]

    @cached_property
    def width(self) -> int:
        """Count the bits that the operand takes."""
        return sum(width for _, width in self._pieces)

    @cached_property
    def mask(self) -> int:
        """Give the bits of the word that the operand takes."""
        return sum(ones(width) << low for low, width in self._pieces)

    @cached_property
    def pattern(self) -> str:
        """Give a regular expression for the text without spaces, with the value in one group."""
        value = r"[^,\[\]<>#=]+" if self.names is None else r"[\w#.]+?"
        if self.names is not None and self.omitted is not None:
            value = "|".join(re.escape(name) for name in self.names.values())
        pattern = f"{re.escape(self.prefix.replace(' ', ''))}({value})"
        return pattern if self.omitted is None else f"(?:{pattern})?"

    @cached_property
    def _values(self) -> dict[str, int]:
        return {name.lower(): value for value, name in (self.names or {}).items()}

    def _origin(self, pc: int) -> int:
        return (pc >> self.shift) << self.shift if self.relative else 0

    def decode(self, word: int, pc: int) -> int | None:
        """Give the operand's value in a word, or None if that is not a legal one."""
        value = 0
        for low, width in self._pieces:
            value = value << width | ((word >> low) & ones(width))
        if self.signed:
            value = sign_extend(value, self.width)
        value = (value << self.shift) + self.bias
        if self.relative:
            return (value + self._origin(pc)) & WORD_MASK
        return value if self.names is None or value in self.names or value == self.omitted else None

    def encode(self, value: int, pc: int) -> int:
        """Give a value's bits, in their places in the word."""
        what = f"the distance to {value:#x}" if self.relative else str(value)
        number = sign_extend(value - self._origin(pc), 64) - self.bias
        if number % (1 << self.shift):
            raise InputError(f"{what} is not a multiple of {1 << self.shift}")
        lowest = -(1 << (self.width - 1)) if self.signed else 0
        highest = lowest + ones(self.width)
        number >>= self.shift
        if not lowest <= number <= highest:
            first, last = ((end << self.shift) + self.bias for end in (lowest, highest))
            raise InputError(f"{what} is outside the range {first} to {last}")
        word = 0
        for low, width in reversed(self._pieces):
            word |= (number & ones(width)) << low
            number >>= width
        return word

    def show(self, value: int) -> str:
        """Write a value as text."""
        if value == self.omitted:
            return ""
        if self.names is not None:
            return self.prefix + self.names[value]
        return self.prefix + (hex(value) if self.relative else str(value))

    def parse(self, text: str | None, evaluate: Evaluate) -> int:
        """Give the value of what `pattern` captured."""
        if text is None:
            return self.omitted or 0
        if self.names is None:
            return evaluate(text)
        if text.lower() not in self._values:
            hint = suggestion(text, self.names.values())
            raise InputError(f"'{text}' is not allowed here", hint=hint)
        return self._values[text.lower()]


@dataclass(frozen=True, eq=False)
class Form:
    """A form is one row of the table."""

    mnemonic: str
    match: int
    """The word with every operand zero."""
    syntax: str
    """How the operands are written, such as "{left}, {imm}, ->{dest}"."""
    operands: Mapping[str, Operand]
    """The operands by name, which may be more than `syntax` names."""
    operation: str
    """What it does: `c.add`, `add`, `addi` and `hl.addi` are all "add"."""
    implied: Mapping[str, int] = field(default_factory=dict)
    """Fields that take no bits."""
    generations: Collection[Generation] = tuple(Generation)

    @cached_property
    def size(self) -> int:
        """Count the bytes in a word of this form."""
        return length(self.match)

    @cached_property
    def written(self) -> dict[str, Operand]:
        """Give the operands that `syntax` names, in order."""
        return {name: self.operands[name] for name in re.findall(r"{(\w+)}", self.syntax)}

    @cached_property
    def mask(self) -> int:
        """Give the bits that must equal those of `match`."""
        return ones(8 * self.size) - sum(operand.mask for operand in self.written.values())

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        parts = re.split(r"{(\w+)}", _squeezed(self.syntax))
        parts[::2] = map(re.escape, parts[::2])
        parts[1::2] = [self.operands[name].pattern for name in parts[1::2]]
        return re.compile("".join(parts), re.IGNORECASE)

    def decode(self, word: int, pc: int) -> dict[str, int] | None:
        """Give the fields of a word, or None if it is not of this form."""
        if (word & self.mask) != self.match:
            return None
        fields = dict(self.implied)
        for name, operand in self.written.items():
            value = operand.decode(word, pc)
            if value is None:
                return None
            fields[name] = value
        return fields

    def show(self, fields: Mapping[str, int]) -> str:
        """Write the operands as text."""
        shown = {name: operand.show(fields[name]) for name, operand in self.written.items()}
        return self.syntax.format_map(shown)

    def assemble(self, text: str, pc: int, evaluate: Evaluate) -> int | None:
        """Give the word for these operands, or None if they are not written as this form's are."""
        found = self._pattern.fullmatch(_squeezed(text))
        if found is None:
            return None
        word = self.match
        for operand, part in zip(self.written.values(), found.groups(), strict=True):
            word |= operand.encode(operand.parse(part, evaluate), pc)
        return word


@dataclass(frozen=True, slots=True)
class Instruction:
    """An instruction is a decoded word.

    Registers are in the fields `dest`, `dest2`, `left`, `right`, `third`, `data` and `data2`.
    The second operand is `right` or `imm`, changed by `modifier` and then `shift`; `target` is
    an address. A 64-bit SIMT instruction has no fields here: `simt/` reads its `word`.
    """

    pc: int
    word: int
    size: int
    mnemonic: str
    operands: str
    operation: str
    fields: Mapping[str, int]

    def __str__(self) -> str:
        return f"{self.mnemonic} {self.operands}".rstrip()
