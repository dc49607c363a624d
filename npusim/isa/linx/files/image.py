"""A program as its file lays it out, whichever kind of file that was."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import NamedTuple

from npusim.base.errors import InputError, suggestion
from npusim.isa.linx.encoding.forms import length
from npusim.isa.linx.generation import Generation

ELF_MACHINE = 261
GENERATION_STAMP = "npusim asm, Linx encoding "
"""How the assembler records the generation, in the ELF's `.comment`."""
ADDRESS_LIMIT = 1 << 56

_LISTED_NAMES = 8


class Segment(NamedTuple):
    """`size` bytes of memory, which start with `data` and go on with zeros."""

    address: int
    data: bytes
    size: int

    @property
    def end(self) -> int:
        return self.address + self.size


class Symbol(NamedTuple):
    """A named address. Its size is 0 if the file does not say."""

    name: str
    address: int
    size: int = 0
    is_data: bool = False
    """Whether it is known to be a variable. Bare-metal programs keep some among their code."""

    @property
    def local(self) -> bool:
        """Tell whether it is one of the compiler's own labels."""
        return self.name.startswith((".L", "$"))


@dataclass(frozen=True, kw_only=True)
class Image:
    """Memory contents, code and symbols."""

    path: str
    segments: Sequence[Segment]
    code: Sequence[Segment]
    """The parts that hold instructions, by address."""
    symbols: Sequence[Symbol]
    entry: int
    generation: Generation | None = None
    """The generation that the file states, if it does."""
    notes_0_58_3: bool = False
    """Whether it has that release's identity note, which a later compiler may have kept."""
    has_data: bool = True

    @cached_property
    def _code_starts(self) -> list[int]:
        return [part.address for part in self.code]

    @cached_property
    def _functions(self) -> list[Symbol]:
        named = [s for s in self.symbols if not s.local and self.code_at(s.address)]
        return sorted(named, key=lambda symbol: symbol.address)

    @cached_property
    def variables(self) -> list[Symbol]:
        """List the globals that have a size, by address."""
        named = (s for s in self.symbols if s.size and not s.local)
        sized = [s for s in named if s.is_data or not self.code_at(s.address)]
        return sorted(sized, key=lambda symbol: symbol.address)

    def variable_before(self, address: int) -> Symbol | None:
        """Find the last global that starts at or before an address."""
        index = bisect_right(self.variables, address, key=lambda symbol: symbol.address)
        return self.variables[index - 1] if index else None

    def variable_at(self, address: int) -> str | None:
        """Name the global that holds an address."""
        symbol = self.variable_before(address)
        return demangle(symbol.name) if symbol and address < symbol.address + symbol.size else None

    def describe_data(self, address: int) -> str | None:
        """Spell an address inside a global as `table+0x1c`."""
        symbol, name = self.variable_before(address), self.variable_at(address)
        return f"{name}+{address - symbol.address:#x}" if symbol and name else None

    def code_at(self, pc: int) -> Segment | None:
        """Find the stretch of code that holds an address."""
        index = bisect_right(self._code_starts, pc)
        return self.code[index - 1] if index and pc < self.code[index - 1].end else None

    def word_at(self, pc: int) -> int | None:
        """Read the instruction word at an address, or None if no whole one lies there."""
        part = self.code_at(pc)
        if part is None:
            return None
        offset = pc - part.address
        size = length(part.data[offset])
        data = part.data[offset : offset + size]
        return int.from_bytes(data, "little") if len(data) == size else None

    def words(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yield the address and word of each instruction in a range."""
        while start < end and (word := self.word_at(start)) is not None:
            yield start, word
            start += length(word)

    def stretches(self) -> Iterator[tuple[int, int]]:
        """Yield where each run of instructions starts and ends, leaving out the variables."""
        marks = self._functions
        for part in self.code:
            start = part.address
            for symbol, following in zip_longest(marks, marks[1:]):
                if symbol.is_data and start <= symbol.address < part.end:
                    yield start, symbol.address
                    start = min(following.address, part.end) if following else part.end
            yield start, part.end

    def all_words(self) -> Iterator[tuple[int, int]]:
        """Yield the address and word of each instruction in the file."""
        for start, end in self.stretches():
            yield from self.words(start, end)

    def function_at(self, pc: int) -> Symbol | None:
        """Find the last symbol in code at or before an address that holds code."""
        index = bisect_right(self._functions, pc, key=lambda symbol: symbol.address)
        return self._functions[index - 1] if index and self.code_at(pc) else None

    def describe(self, pc: int) -> str | None:
        """Spell an address in code as `function+0x1c`."""
        function = self.function_at(pc)
        if function is None:
            return None
        offset = pc - function.address
        return demangle(function.name) + (f"+{offset:#x}" if offset else "")

    def find(self, name: str, *, function: bool = False) -> Symbol:
        """Find a symbol by its name, its demangled name, or the last part of that."""
        symbols = [s for s in self.symbols if not function or self.code_at(s.address)]
        plain = _plain(name)
        found = (
            [s for s in symbols if s.name == name]
            or [s for s in symbols if demangle(s.name) == plain]
            or [s for s in symbols if demangle(s.name).endswith("::" + plain)]
        )
        if not found:
            known = [demangle(s.name) for s in symbols if not s.local]
            what = "function" if function else "symbol"
            hint = suggestion(name, known) or _some_of(known)
            raise InputError(f"{self.path} has no {what} '{name}'", hint=hint)
        if len({symbol.address for symbol in found}) > 1:
            choices = ", ".join(f"{s.address:#x} ({s.name[:60]})" for s in found[:5])
            raise InputError(f"'{name}' names several symbols", hint=f"use one of {choices}")
        return found[0]

    def resolve(self, place: int | str, *, function: bool = False) -> int:
        """Give the address that a number or a symbol stands for."""
        if not isinstance(place, str):
            return int(place)
        if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}|[1-9][0-9]{0,19}", place):
            return int(place, 0)
        return self.find(place, function=function).address


def _some_of(names: Sequence[str]) -> str | None:
    distinct = [name[:60] for name in dict.fromkeys(names)]
    more = ", ..." if len(distinct) > _LISTED_NAMES else ""
    return f"it has {', '.join(distinct[:_LISTED_NAMES])}{more}" if distinct else None


@lru_cache(maxsize=1024)
def demangle(name: str) -> str:
    """Extract a C++ symbol's qualified name, up to its first template arguments or parameters."""
    if name.startswith("_ZZ"):
        return _local_static(name)
    start = re.match(r"_Z(N[rVK]*)?L?", name)
    if start is None:
        return name
    parts, rest = [], name[start.end() :]
    while digits := re.match(r"L?([0-9]{1,4})", rest):
        end = digits.end() + int(digits[1])
        parts.append(rest[digits.end() : end])
        rest = rest[end:] if start[1] else ""
    return "::".join(parts) or name


def is_local_static(name: str) -> bool:
    """Tell whether a C++ symbol names a static variable of a function."""
    return name.startswith("_ZZ") and demangle(name) != name


def _local_static(name: str) -> str:
    """Read `_ZZ4mainE5table` as `main::table`. A second one of that name would end in `_0`."""
    for length_field in re.finditer(r"E([0-9]{1,4})", name):
        end = length_field.end() + int(length_field[1])
        if end <= len(name) and re.fullmatch(r"(_[0-9])?", name[end:]):
            function = demangle("_Z" + name.removeprefix("_Z").lstrip("Z"))
            return f"{function}::{name[length_field.end() : end]}"
    return name


def _plain(signature: str) -> str:
    """Shorten `void ns::kernel<half>(half*)` to `ns::kernel`."""
    words = re.split(r"[<(]", signature)[0].split()
    return words[-1].lstrip("*&") if words else signature
