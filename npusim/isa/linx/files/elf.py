"""Read an ELF, trusting none of its offsets."""

import io
import re
import struct
from collections.abc import Iterator
from typing import Any

from npusim.base.errors import Error, InputError, UnsupportedError
from npusim.isa.linx.files.image import (
    ADDRESS_LIMIT,
    ELF_MACHINE,
    GENERATION_STAMP,
    Image,
    Segment,
    Symbol,
)
from npusim.isa.linx.generation import Generation

MAGIC = b"\x7fELF"
HOST_MACHINES = {62: "x86-64", 183: "AArch64"}
SYMBOL = struct.Struct("<IBBHQQ")

_HEADER_BYTES = 64
_UNDEFINED, _OBJECT, _SECTION_AND_FILE_SYMBOLS = 0, 1, (3, 4)
_MAX_NAME_BYTES = 16 << 10
_EXECUTABLE_SEGMENT, _EXECUTABLE_SECTION = 1, 4


def machine_of(data: bytes) -> int:
    """Read the header's `e_machine`."""
    return int.from_bytes(data[18:20], "little")


def is_host_code(data: bytes) -> bool:
    """Tell whether a file is an ELF for one of the hosts that kernels are launched from."""
    return data.startswith(MAGIC) and machine_of(data) in HOST_MACHINES


def read_elf(data: bytes, path: str) -> Image:
    """Read a linked Linx program."""
    if len(data) < _HEADER_BYTES:
        raise InputError(f"{path} is truncated: it ends inside its ELF header")
    machine = machine_of(data)
    if machine in HOST_MACHINES:
        raise InputError(
            f"{path} is {HOST_MACHINES[machine]} host code, not a Linx kernel",
            hint="pass the .pto that it was compiled from; `npusim disasm` shows the host code",
        )
    if machine != ELF_MACHINE:
        raise UnsupportedError(f"{path} is for ELF machine {machine}; Linx is {ELF_MACHINE}")
    return parse(data, path)


def parse(data: bytes, path: str) -> Image:
    """Read the contents of an ELF for any machine."""
    from elftools.elf.elffile import ELFFile

    try:
        return _image(ELFFile(io.BytesIO(data)), data, path)
    except Error:
        raise
    except Exception as why:  # pyelftools lets errors of any type out of a damaged file
        raise InputError(f"{path} is a truncated or corrupt ELF ({why})") from None


def _image(elf: Any, data: bytes, path: str) -> Image:
    def contents(what: str, offset: int, size: int) -> bytes:
        if offset + size > len(data):
            message = f"{what} ends at byte {offset + size}, but the file has {len(data)}"
            raise InputError(f"{path} is truncated or corrupt: {message}")
        return data[offset : offset + size]

    if elf.elfclass != 64 or not elf.little_endian:
        raise UnsupportedError(f"{path} is not a 64-bit little-endian ELF")
    if elf["e_type"] == "ET_REL" and machine_of(data) == ELF_MACHINE:
        raise UnsupportedError(f"{path} is an object file", hint="link it first")
    contents("the section table", elf["e_shoff"], elf.num_sections() * elf["e_shentsize"])
    segments, executable = [], []
    for header in elf.iter_segments("PT_LOAD"):
        address, size = header["p_vaddr"], header["p_memsz"]
        stored = contents("a segment", header["p_offset"], header["p_filesz"])
        if len(stored) > size or address + size > ADDRESS_LIMIT:
            raise InputError(f"{path} is corrupt: the segment at {address:#x} has an absurd size")
        segments.append(Segment(address, stored, size))
        if header["p_flags"] & _EXECUTABLE_SEGMENT:
            executable.append(Segment(address, stored, len(stored)))
    code, symbols, remarks = [], list[Symbol](), b""
    for section in elf.iter_sections():
        if section["sh_type"] == "SHT_NOBITS":
            continue
        stored = contents("a section", section["sh_offset"], section["sh_size"])
        if section["sh_type"] == "SHT_SYMTAB":
            names = section.stringtable
            symbols += _symbols(stored, contents("a section", names["sh_offset"], names["sh_size"]))
        elif section["sh_flags"] & _EXECUTABLE_SECTION:
            code.append(Segment(section["sh_addr"], stored, len(stored)))
        elif section.name in (".comment", ".note.pto.isa"):
            remarks += stored
    return Image(
        path=path,
        segments=segments,
        code=sorted(part for part in code or executable if part.size),
        symbols=symbols,
        entry=elf["e_entry"],
        generation=_stamped_generation(remarks.decode("latin-1")),
        notes_0_58_3=bool(re.search(rb'"release": ?"0\.58\.3"', remarks)),
    )


def _symbols(table: bytes, strings: bytes) -> Iterator[Symbol]:
    """Unpack the symbols, over which pyelftools takes longer than a small kernel takes to run."""
    for name, info, _, section, address, size in SYMBOL.iter_unpack(table):
        text = strings[name : name + _MAX_NAME_BYTES].partition(b"\0")[0].decode(errors="replace")
        if text and section != _UNDEFINED and (info & 0xF) not in _SECTION_AND_FILE_SYMBOLS:
            yield Symbol(_printable(text), address, size, info & 0xF == _OBJECT)


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)[1:-1]


def _stamped_generation(remarks: str) -> Generation | None:
    """Read the stamp that our assembler leaves."""
    return next((each for each in Generation if GENERATION_STAMP + each in remarks), None)
