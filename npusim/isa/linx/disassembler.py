"""Listings in the layout of `llvm-objdump -d`, which can be loaded again."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from npusim.base.errors import InputError
from npusim.isa.linx.code import Code, spell
from npusim.isa.linx.files.elf import HOST_MACHINES, machine_of, parse
from npusim.isa.linx.files.image import Image, Segment

Rows = Iterator[tuple[int, str, str]]
"""A row has an address, the digits of the instruction there, and its text."""

_DIGITS_WIDTH = 17


def disassemble(code: Code, function: str | None = None) -> Iterator[str]:
    """Give the lines of a listing of a whole Linx program, or of one function."""

    def rows(part: Segment) -> Rows:
        for pc, word in code.image.words(part.address, part.end):
            instruction = code.decode(pc)
            if instruction is None:
                yield pc, spell(word), "<unknown>"
                continue
            target = instruction.fields.get("target")
            name = None if target is None else code.image.describe(target)
            text = f"{instruction.mnemonic:<13} {instruction.operands}".rstrip()
            yield pc, spell(word), f"{text} <{name}>" if name else text

    return _lines(code.image, f"Linx, {code.generation} encoding", rows, function)


def disassemble_host(data: bytes, path: str, function: str | None = None) -> Iterator[str]:
    """List an x86-64 or AArch64 file, such as the object that wraps a `.pto` kernel."""
    import capstone

    name = HOST_MACHINES[machine_of(data)]
    if name == "x86-64":
        engine = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    else:
        engine = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    engine.skipdata = True

    def rows(part: Segment) -> Rows:
        for pc, size, mnemonic, operands in engine.disasm_lite(part.data, part.address):
            digits = part.data[pc - part.address :][:size].hex(" ")
            yield pc, digits, f"{mnemonic:<13} {operands}".rstrip()

    return _lines(parse(data, path), f"{name} host code", rows, function)


def _lines(
    image: Image, title: str, rows: Callable[[Segment], Rows], function: str | None
) -> Iterator[str]:
    labels = defaultdict(list)
    for symbol in image.symbols:
        labels[symbol.address].append(symbol.name)
    wanted = None if function is None else image.resolve(function, function=True)
    if wanted is not None and image.code_at(wanted) is None:
        raise InputError(f"{image.path} has no code at {wanted:#x}")
    yield f"{image.path}: {title}"
    for part in image.code:
        for pc, digits, text in rows(part):
            if wanted is None or image.function_at(pc) == image.function_at(wanted):
                if pc in labels:
                    yield ""
                    yield from (f"{pc:016x} <{name}>:" for name in labels[pc])
                yield f"{pc:8x}: {digits:<{_DIGITS_WIDTH}}  {text}"
