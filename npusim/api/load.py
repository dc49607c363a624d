"""Opens a kernel file with the front end that its content calls for."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from npusim.api.kernel import Kernel
from npusim.core.errors import InputError
from npusim.core.text import decode, read_bytes
from npusim.isa.program import Program
from npusim.machines import Machine, load_machine

ELF_MAGIC = b"\x7fELF"
_LISTING_ROW = re.compile(
    r"^[ \t]*[0-9a-f]+(:[ \t]+[0-9a-f]{2,16}\b| <.+>:$)", re.MULTILINE | re.IGNORECASE
)
"""An instruction or a label, as objdump prints them."""


def load(
    path: str | PathLike[str],
    target: str | PathLike[str] | Machine | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    encoding: str | None = None,
) -> Kernel:
    """Read an ELF, an objdump listing, Linx assembly (`.s`) or a `.pto` file.

    `target` is a preset or a machine file, by default the one that the kernel points to, and
    `settings` changes its figures. `encoding` overrides the detected Linx encoding generation.
    """
    path = Path(path)
    program = _read(path, encoding)
    machine = (
        target if isinstance(target, Machine) else load_machine(target or program.default_target)
    )
    if machine["family"] != program.family:
        hint = f"try {program.default_target}"
        raise InputError(f"{path} cannot run on the machine {machine.name}", hint=hint)
    return Kernel(path, program, machine.changed(settings or {}))


def _read(path: Path, encoding: str | None) -> Program:
    data = read_bytes(path)
    if not data.startswith(ELF_MAGIC):
        text = decode(data)
        if not text.strip():
            raise InputError(f"{path} is empty")
        if "\0" in text:
            raise InputError(f"{path} is not an ELF, an objdump listing or `.pto` text")
        if path.suffix.lower() == ".s":
            from npusim.isa.linx.assembler import assemble

            data = assemble(text, encoding, str(path))
        elif "func.func" in text or not _LISTING_ROW.search(text):
            from npusim.isa.pto.program import PtoProgram

            return PtoProgram(text, str(path))
    from npusim.isa.linx.program import load_program

    return load_program(data, str(path), encoding)
