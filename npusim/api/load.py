"""Opens a kernel file with the front end that its content calls for."""

from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from npusim.api.kernel import Kernel
from npusim.base.errors import InputError, LimitError
from npusim.base.text import MAX_FILE_BYTES, as_path, decode, read_bytes
from npusim.isa.program import Program
from npusim.machines import Machine, load_machine

_ELF_MAGIC = b"\x7fELF"
_ASSEMBLY_SUFFIXES = (".s", ".asm")


def load(
    path: str | PathLike[str],
    target: str | PathLike[str] | Machine | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    encoding: str | None = None,
) -> Kernel:
    """Read an ELF, an objdump listing, Linx assembly or a `.pto` file.

    `target` is a preset or a machine file, by default the one that the kernel points to, and
    `settings` changes its figures. `encoding` overrides the detected Linx encoding generation.
    """
    path = as_path(path, "a kernel")
    if not isinstance(encoding, str | None):
        raise InputError(f"encoding must be a name, not {encoding!r}")
    source = read_bytes(path)
    return _place(path, source, partial(_read, source, path, encoding), target, settings)


def loads(
    text: str,
    target: str | PathLike[str] | Machine | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    name: str = "kernel.pto",
) -> Kernel:
    """Read `.pto` text as `load` reads a file. Findings and results call the text `name`."""
    from npusim.isa.pto.program import PtoProgram

    if not (isinstance(text, str) and isinstance(name, str)):
        raise InputError("a kernel's text and its name must be strings")
    if len(text) > MAX_FILE_BYTES:
        raise LimitError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    source = text.encode(errors="replace")
    return _place(Path(name), source, partial(PtoProgram, decode(source), name), target, settings)


def _place(
    path: Path,
    source: bytes,
    read: Callable[[], Program],
    target: str | PathLike[str] | Machine | None,
    settings: Mapping[str, Any] | None,
) -> Kernel:
    """Put a program on the machine that the caller asks for, or else on its own."""
    program = read()
    chosen = program.default_target if target is None else target
    machine = chosen if isinstance(chosen, Machine) else load_machine(chosen)
    if machine["family"] != program.family:
        hint = f"try {program.default_target}"
        raise InputError(f"{path} cannot run on the machine {machine.name}", hint=hint)
    machine = machine if settings is None else machine.changed(settings)
    other_target = program.other_target if target is None else None
    return Kernel(path, program, machine, other_target, read, source)


def _read(data: bytes, path: Path, encoding: str | None) -> Program:
    """Read a file with the front end that fits it, importing only that one to save time."""
    if data.startswith(_ELF_MAGIC):
        return _linx(data, path, encoding)
    text, suffix = decode(data), path.suffix.lower()
    if not text.strip():
        raise InputError(f"{path} is empty")
    if "\0" in text:
        raise InputError(f"{path} is not an ELF, an objdump listing or `.pto` text")
    if "func.func" not in text:
        if program := _linx_text(data, text, path, encoding):
            return program
        if suffix == ".elf":
            hint = "a web page or a Git LFS pointer may have been saved in its place"
            raise InputError(f"{path} is not an ELF: it starts with {text[:24]!r}", hint=hint)
    from npusim.isa.pto.program import PtoProgram

    return PtoProgram(text, str(path))


def _linx_text(data: bytes, text: str, path: Path, encoding: str | None) -> Program | None:
    """Read a listing, an excerpt of one or assembly, if the text is any of these."""
    from npusim.isa.linx.files.excerpt import is_excerpt
    from npusim.isa.linx.files.listing import has_words

    if has_words(text):
        return _linx(data, path, encoding)
    is_source, refusal = path.suffix.lower() in _ASSEMBLY_SUFFIXES, None
    if not is_excerpt(text):
        if not (is_source or "BSTART" in text):
            return None
        from npusim.isa.linx.assembler import assemble

        try:
            return _linx(assemble(text, encoding, str(path)), path, encoding)
        except InputError as error:
            if is_source:
                raise
            refusal = error
    from npusim.isa.linx.excerpt import Excerpt

    return Excerpt(text, str(path), encoding, refusal)


def _linx(data: bytes, path: Path, encoding: str | None) -> Program:
    from npusim.isa.linx.program import load_program

    return load_program(data, str(path), encoding)
