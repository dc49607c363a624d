"""Assembly text to a linked ELF. docs/linx-assembly.md describes the syntax."""

import codecs
import re
import struct
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from npusim.base.errors import Error, InputError, LimitError, suggestion
from npusim.base.location import Location
from npusim.isa.linx.encoding.forms import Evaluate
from npusim.isa.linx.encoding.table import table
from npusim.isa.linx.files.expression import SYMBOL, evaluate
from npusim.isa.linx.files.image import Segment, Symbol
from npusim.isa.linx.files.writer import ALIGNMENT, Section, write_elf
from npusim.isa.linx.generation import Generation, generation_named
from npusim.memory.layout import round_up

TEXT_ADDRESS = 0x11000
MAX_STORED_BYTES = 16 << 20
MAX_BSS_BYTES = 1 << 30
MAX_REPEATED_CHARACTERS = 2 << 20

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT_OR_STRING = re.compile(rf"/\*(?s:.*?)(?:\*/|\Z)|{_STRING}?|(?:;|//|(?<!\w)#).*")
"""The `#` of `t#1` starts no comment."""
_IGNORED = (".globl", ".type", ".size", ".file", ".ident")
_LABEL = re.compile(rf"\s*({SYMBOL}):")
_INTEGERS = {".byte": 1, ".short": 2, ".word": 4, ".quad": 8}
_FLOATS = {".float16": "<e", ".float": "<f", ".double": "<d"}
_SYNONYMS = {
    ".half": ".short",
    ".2byte": ".short",
    ".long": ".word",
    ".4byte": ".word",
    ".dword": ".quad",
    ".8byte": ".quad",
    ".space": ".zero",
    ".string": ".asciz",
    ".set": ".equ",
    ".align": ".p2align",
    ".global": ".globl",
}

Emit = Callable[[int, Evaluate], bytes]
"""Makes a line's bytes, given its address, once every symbol has its value."""


class _Repeat(NamedTuple):
    times: int
    lines: list[Location]


@dataclass
class _Section:
    size: int = 0
    labels: dict[str, int] = field(default_factory=dict)
    pieces: list[tuple[int, Emit, Location]] = field(default_factory=list)


def assemble(text: str, generation: str | None = None, path: str = "<text>") -> bytes:
    """Assemble an ELF that starts at `_start`, or else at its first instruction.

    `generation` overrides a `.generation` line. With neither, the encoding is that of 2026-08.
    """
    assembler = _Assembler(generation_named(generation) if generation else None)
    code = _COMMENT_OR_STRING.sub(_uncommented, text)
    for number, line in enumerate(code.split("\n"), 1):
        assembler.read(Location(path=path, line=number, text=line))
    return assembler.link(path)


def _uncommented(found: re.Match[str]) -> str:
    """Keep a string whole, and of a comment only its line breaks."""
    return found[0] if found[0].startswith('"') else "\n" * found[0].count("\n") or " "


class _Assembler:
    """An assembler places every line in a first pass, and `link` encodes them in a second."""

    def __init__(self, override: Generation | None) -> None:
        self.override = override
        self.generation = override or Generation.AUGUST
        self.sections = {name: _Section() for name in (".text", ".rodata", ".data", ".bss")}
        self.section = self.sections[".text"]
        self.constants: dict[str, int] = {}
        self.location = Location()
        self.repeat: _Repeat | None = None
        self.repeated_characters = 0
        self.directives: dict[str, Callable[[str], None]] = {
            ".section": self._switch,
            ".generation": self._choose_generation,
            **dict.fromkeys(_IGNORED, lambda _: None),
            ".equ": self._equate,
            ".rept": self._begin_repeat,
            ".endr": self._end_repeat,
            ".zero": lambda text: self._place(self._count(text)),
            ".balign": lambda text: self._align(self._count(text)),
            ".p2align": lambda text: self._align(1 << min(self._count(text), 32)),
            ".ascii": partial(self._string, b""),
            ".asciz": partial(self._string, b"\0"),
            **{name: partial(self._integers, size) for name, size in _INTEGERS.items()},
            **{name: partial(self._floats, code) for name, code in _FLOATS.items()},
        }

    def read(self, location: Location) -> None:
        """Take the line at a location."""
        line = location.text or ""
        if '"' not in line:
            line = line.replace("\N{FULLWIDTH COMMA}", ",")
        try:
            if self.repeat and line.strip().lower() != ".endr":
                self.repeat.lines.append(location)
            else:
                self.location = location
                self._statement(line)
        except Error as error:
            raise error.at(location) from None

    def _statement(self, line: str) -> None:
        start = 0
        while label := _LABEL.match(line, start):
            self._require_new(label[1])
            self.section.labels[label[1]] = self.section.size
            start = label.end()
        statement = line[start:].strip()
        if not statement:
            return
        word = statement.split()[0]
        operands = statement.removeprefix(word).lstrip()
        name = _SYNONYMS.get(word.lower(), word.lower())
        if name in self.sections:
            self._switch(name)
        elif name in self.directives:
            self.directives[name](operands)
        elif name.startswith("."):
            hint = suggestion(name, [*self.directives, *self.sections])
            raise InputError(f"there is no directive '{word}'", hint=hint)
        else:
            self._instruction(word, operands)

    def link(self, path: str) -> bytes:
        if self.repeat:
            raise InputError("this .rept has no .endr", self.location)
        if not self.sections[".text"].size:
            raise InputError(f"{path} holds no instructions")
        bases, address, symbols = {}, TEXT_ADDRESS, dict(self.constants)
        for name, section in self.sections.items():
            bases[name] = address
            symbols |= {label: address + offset for label, offset in section.labels.items()}
            address += round_up(section.size, ALIGNMENT)
        linked = [
            self._linked(name, bases[name], symbols)
            for name, section in self.sections.items()
            if section.size or section.labels
        ]
        return write_elf(linked, symbols.get("_start", TEXT_ADDRESS), self.generation)

    def _linked(self, name: str, base: int, symbols: dict[str, int]) -> Section:
        section = self.sections[name]
        data = bytearray(0 if name == ".bss" else section.size)
        for offset, emit, location in section.pieces:
            scope = ChainMap({".": base + offset}, symbols)
            try:
                piece = emit(base + offset, partial(evaluate, symbols=scope))
            except Error as error:
                raise error.at(location) from None
            data[offset : offset + len(piece)] = piece
        labels, end = [], section.size
        for label, offset in reversed(section.labels.items()):
            labels.append(Symbol(label, base + offset, end - offset))
            end = end if labels[-1].local else offset
        return Section(name, Segment(base, bytes(data), section.size), labels[::-1])

    def _place(self, size: int, emit: Emit | None = None) -> None:
        in_bss = self.section is self.sections[".bss"]
        if emit is not None:
            if in_bss:
                raise InputError(".bss holds only zeros", hint="use .zero, or move this to .data")
            self.section.pieces.append((self.section.size, emit, self.location))
        self.section.size += size
        limit = MAX_BSS_BYTES if in_bss else MAX_STORED_BYTES
        if self.section.size > limit:
            raise LimitError(f"this section grows past the limit of {limit >> 20} MiB")

    def _instruction(self, mnemonic: str, operands: str) -> None:
        rows = table(self.generation)
        size = rows.size(mnemonic)
        if self.section.size % 2:
            raise InputError("an instruction needs an even address", hint="add `.balign 2`")

        def emit(pc: int, value: Evaluate) -> bytes:
            return rows.encode(mnemonic, operands, pc, value).to_bytes(size, "little")

        self._place(size, emit)

    def _require_new(self, name: str) -> None:
        if name in self.constants or any(name in each.labels for each in self.sections.values()):
            raise InputError(f"'{name}' is already defined")

    def _count(self, text: str) -> int:
        count = evaluate(text, self.constants)
        if count < 0:
            raise InputError(f"a size cannot be {count}")
        return count

    def _switch(self, name: str) -> None:
        if name not in self.sections:
            raise InputError(f"the sections are {', '.join(self.sections)}, not '{name}'")
        self.section = self.sections[name]

    def _choose_generation(self, name: str) -> None:
        if self.sections[".text"].size:
            raise InputError(".generation must come before the first instruction")
        self.generation = self.override or generation_named(name)

    def _equate(self, text: str) -> None:
        definition = re.fullmatch(rf"({SYMBOL})\s*,(.*)", text)
        if definition is None:
            raise InputError(".equ takes a name, a comma and a value")
        self._require_new(definition[1])
        self.constants[definition[1]] = evaluate(definition[2], self.constants)

    def _begin_repeat(self, text: str) -> None:
        self.repeat = _Repeat(self._count(text), [])

    def _end_repeat(self, _: str) -> None:
        if self.repeat is None:
            raise InputError("this .endr has no .rept")
        (count, lines), self.repeat = self.repeat, None
        self.repeated_characters += count * sum(len(line.text or "") + 1 for line in lines)
        if self.repeated_characters > MAX_REPEATED_CHARACTERS:
            raise LimitError(f".rept makes more than {MAX_REPEATED_CHARACTERS:,} characters")
        for line in lines * min(count, MAX_REPEATED_CHARACTERS):
            self.read(line)
            if self.repeat:
                raise InputError("one .rept cannot stand inside another", line)

    def _align(self, boundary: int) -> None:
        if boundary.bit_count() != 1 or boundary > ALIGNMENT:
            raise InputError(f"an alignment must be a power of two up to {ALIGNMENT}")
        self._place(-self.section.size % boundary)

    def _bytes(self, data: bytes) -> None:
        self._place(len(data), lambda *_: data)

    def _string(self, ending: bytes, text: str) -> None:
        escapes = re.findall(r"\\(x[0-9a-fA-F]{2}|.)", text)
        known = all(len(escape) > 1 or escape in '0nrt"\\' for escape in escapes)
        if not re.fullmatch(_STRING, text) or not known:
            raise InputError(r"expected one quoted string, with the escapes \0 \n \r \t \" \\ \xHH")
        escaped = re.sub(r"\\(.)", lambda m: r"\x00" if m[1] == "0" else m[0], text[1:-1])
        self._bytes(codecs.decode(escaped.encode(), "unicode_escape").encode("latin-1") + ending)

    def _integers(self, size: int, text: str) -> None:
        for item in text.split(","):
            self._place(size, partial(_integer, size, item))

    def _floats(self, code: str, text: str) -> None:
        self._bytes(b"".join(_float(code, item) for item in text.split(",")))


def _float(code: str, text: str) -> bytes:
    try:
        return struct.pack(code, float(text))
    except (ValueError, OverflowError):
        raise InputError(f"'{text.strip()}' is not a number of this format") from None


def _integer(size: int, text: str, _pc: int, value: Evaluate) -> bytes:
    number = value(text)
    try:
        return number.to_bytes(size, "little", signed=number < 0)
    except OverflowError:
        raise InputError(f"{number} does not fit in {8 * size} bits") from None
