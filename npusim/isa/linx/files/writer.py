"""Write a linked ELF that ordinary tools can read."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from npusim.isa.linx.files.elf import MAGIC, SYMBOL
from npusim.isa.linx.files.image import ELF_MACHINE, GENERATION_STAMP, Segment, Symbol
from npusim.isa.linx.generation import Generation

ALIGNMENT = 256
"""Each section starts at a multiple of this, in memory and in the file."""

_FILE_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_PROGRAM_HEADER = struct.Struct("<IIQQQQQQ")
_SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
_IDENTITY = MAGIC + bytes([2, 1, 1])  # 64 bits, little-endian, version 1
_EXECUTABLE_FILE, _LOAD = 2, 1
_PROGBITS, _SYMTAB, _STRTAB, _NOBITS = 1, 2, 3, 8
_GLOBAL = 1 << 4
_PERMISSIONS = {".text": (5, 6), ".rodata": (4, 2), ".data": (6, 3), ".bss": (6, 3)}
"""Each section's permissions, as segment flags and as section flags."""


class Section(NamedTuple):
    """One of `.text`, `.rodata`, `.data` and `.bss`, and the symbols in it."""

    name: str
    contents: Segment
    symbols: Sequence[Symbol]


class _Strings(bytearray):
    def add(self, text: str) -> int:
        offset = len(self)
        self.extend(text.encode() + b"\0")
        return offset


def write_elf(sections: Sequence[Section], entry: int, generation: Generation) -> bytes:
    """Lay out the bytes of the file."""
    file = bytearray(_FILE_HEADER.size + len(sections) * _PROGRAM_HEADER.size)
    strings, symbols = _Strings(1), bytearray(SYMBOL.size)
    headers = [bytes(_SECTION_HEADER.size)]

    def append(data: bytes, alignment: int) -> int:
        file.extend(bytes(-len(file) % alignment) + data)
        return len(file) - len(data)

    for index, (name, (address, data, size), labels) in enumerate(sections):
        offset, (access, flags) = append(data, ALIGNMENT), _PERMISSIONS[name]
        place = _FILE_HEADER.size + index * _PROGRAM_HEADER.size
        extent = (offset, address, address, len(data), size, ALIGNMENT)
        _PROGRAM_HEADER.pack_into(file, place, _LOAD, access, *extent)
        kind = _NOBITS if name == ".bss" else _PROGBITS
        fields = (strings.add(name), kind, flags, address, offset, size, 0, 0, ALIGNMENT, 0)
        headers.append(_SECTION_HEADER.pack(*fields))
        for label in labels:
            symbols += SYMBOL.pack(strings.add(label.name), _GLOBAL, 0, index + 1, *label[1:3])

    names = [strings.add(name) for name in (".comment", ".symtab", ".strtab")]
    strings_index = len(headers) + 2
    tables = (
        (_PROGBITS, f"{GENERATION_STAMP}{generation}\0".encode(), (0, 0, 1, 0)),
        (_SYMTAB, bytes(symbols), (strings_index, 1, 8, SYMBOL.size)),
        (_STRTAB, bytes(strings), (0, 0, 1, 0)),
    )
    for title, (kind, data, links) in zip(names, tables, strict=True):
        headers.append(_SECTION_HEADER.pack(title, kind, 0, 0, append(data, 8), len(data), *links))
    offsets = (entry, _FILE_HEADER.size, append(b"".join(headers), 8))
    counts = (_PROGRAM_HEADER.size, len(sections), _SECTION_HEADER.size, len(headers))
    identity = (_IDENTITY, _EXECUTABLE_FILE, ELF_MACHINE, 1)
    _FILE_HEADER.pack_into(
        file, 0, *identity, *offsets, 0, _FILE_HEADER.size, *counts, strings_index
    )
    return bytes(file)
