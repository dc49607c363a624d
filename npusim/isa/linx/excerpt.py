"""An excerpt without words as a program: it can be checked, and not run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NoReturn

from npusim.base.errors import Error, InputError
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.base.text import plural
from npusim.core.observer import Detail
from npusim.core.options import Options
from npusim.isa.linx.code import unknown_code
from npusim.isa.linx.encoding import names, simt_syntax
from npusim.isa.linx.encoding.table import table
from npusim.isa.linx.files.excerpt import Statement, read_excerpt
from npusim.isa.linx.generation import NEWEST, Generation, generation_named
from npusim.isa.linx.lint import Outline, hazards
from npusim.isa.program import Parameter
from npusim.machines import Machine

_TILE_STARTS = ("BSTART.TLSU", "BSTART.TMA", "BSTART.TEPL", "BSTART.CUBE")
_DESCRIPTORS = ("B.DATR", "B.DIM", "C.B.DIM", "C.B.DIMI")
_SEPARATORS = re.compile(r"[._]")
_TARGET_NAME = re.compile(r"\s<.*>$")
_STRIDE = re.compile(r"\[\s*\w+\s*,\s*(?!zero\b)\w|stride=(?!zero\b)")
_TYPES = frozenset(name.upper() for name in names.DTYPES.values())
_LISTED_LINES = 10
_UNKNOWN, _UNREAD, _READ = range(3)
"""How much of a statement a generation knows: nothing, its mnemonic, or its operands too."""


class Excerpt:
    """Its generation is the one that knows most of its lines, unless the user names one."""

    family = "linx"

    def __init__(
        self, text: str, path: str, encoding: str | None = None, refusal: Error | None = None
    ) -> None:
        """`refusal` is the assembler's, for a text that may have been meant for it."""
        self._path, self._refusal = path, refusal
        self._statements = list(read_excerpt(text, path))
        self._code = [each for each in self._statements if each.mnemonic]
        if not self._code:
            raise refusal or InputError(f"{path} holds no Linx instructions")
        choices = [generation_named(encoding)] if encoding else [Generation.AUGUST, *Generation]
        grades = {choice: _grades(self._code, choice) for choice in dict.fromkeys(choices)}
        self.generation = max(grades, key=lambda choice: sum(grades[choice]))
        self._grades = grades[self.generation]
        self.default_target = f"linx-{self.generation}"
        self.other_target = None

    def check(self, machine: Machine) -> list[Finding]:
        findings = hazards(list(_outlines(self._statements)), self.generation, machine)
        if unknown := self._graded(_UNKNOWN):
            first = unknown[0]
            text = f"`{first.mnemonic} {' '.join(first.operands.split())}".rstrip() + "`"
            places = [each.location for each in unknown]
            findings += unknown_code(text, self.generation, places).findings
        message = "this excerpt has no words, so only the lines that it shows were checked"
        if lines := [*dict.fromkeys(str(each.location.line) for each in self._graded(_UNREAD))]:
            listed = ", ".join(lines[:_LISTED_LINES]) + (", ..." if lines[_LISTED_LINES:] else "")
            message += f"; of {plural(len(lines), 'line')} ({listed}), only the mnemonics"
        where, hint = (Location(path=self._path),), "check the ELF or a whole listing as well"
        if self._refusal:
            hint = f"it does not assemble: {self._refusal}"
        return [*findings, Finding("unverified", "note", message, where, hint)]

    def _graded(self, grade: int) -> list[Statement]:
        return [each for each, own in zip(self._code, self._grades, strict=True) if own == grade]

    def launch(
        self, machine: Machine, args: Sequence[Any], options: Options, detail: Detail = Detail.NONE
    ) -> NoReturn:
        self._refuse()

    def parameters(self, options: Options) -> list[Parameter]:
        self._refuse()

    def symbol(self, name: str) -> Parameter | None:
        self._refuse()

    def default_arguments(
        self, machine: Machine, options: Options, given: Mapping[int, Any] | None = None
    ) -> list[Any]:
        self._refuse()

    def _refuse(self) -> NoReturn:
        hint = "a run needs objdump's column of raw words; `npusim check` can do without it"
        message = "this line has no instruction word"
        raise self._refusal or InputError(message, self._code[0].location, hint=hint)


def _grades(statements: Sequence[Statement], generation: Generation) -> list[int]:
    known: dict[tuple[str, str], int] = {}
    for mnemonic, operands, _ in statements:
        if (mnemonic, operands) not in known:
            known[mnemonic, operands] = _grade(mnemonic, operands, generation)
    return [known[mnemonic, operands] for mnemonic, operands, _ in statements]


def _grade(mnemonic: str, operands: str, generation: Generation) -> int:
    """Grade a statement. Nobody shortens a tile block's first line, which names its operation."""
    if _assembles(mnemonic, _TARGET_NAME.sub("", operands), generation):
        return _READ
    if _SEPARATORS.sub("", mnemonic.upper()) in _tile_operations():
        return _READ if generation is NEWEST else _UNKNOWN
    if mnemonic.upper() in _TILE_STARTS:
        return _UNKNOWN
    if mnemonic.lower().startswith(("v.", "l.")) and simt_syntax.knows(mnemonic):
        return _UNREAD
    return _UNREAD if mnemonic.lower() in _mnemonics(generation) else _UNKNOWN


@cache
def _mnemonics(generation: Generation) -> frozenset[str]:
    return frozenset(form.mnemonic.lower() for form in table(generation).forms)


def _assembles(mnemonic: str, operands: str, generation: Generation) -> bool:
    """Tell whether a line assembles. A label or a hexadecimal address is taken to be in reach."""

    def value(text: str) -> int:
        return int(text) if re.fullmatch(r"-?[0-9]{1,20}", text) else 0

    try:
        table(generation).encode(mnemonic, operands, 0, value)
    except Error:
        return False
    return True


@cache
def _tile_operations() -> frozenset[str]:
    """List the names that begin a whole block's row, without their dots and underscores."""
    fields = (form.written.get("function") for form in table(NEWEST).forms)
    spellings = (name for field in fields if field for name in (field.names or {}).values())
    return frozenset(_SEPARATORS.sub("", name) for name in spellings)


def _outlines(statements: Sequence[Statement]) -> Iterator[Outline]:
    """Gather each tile block. A TMOV that names no type is bare even if no more of it is shown."""
    for index, (mnemonic, operands, location) in enumerate(statements):
        words = re.findall(r"[\w.]+", operands.upper())
        dtype = next((word for word in words if word in _TYPES), None)
        if mnemonic.upper() in _TILE_STARTS and words:
            commands = list(_header(statements, index + 1))
            shown = {each.mnemonic.upper() for each in commands}
            moves = words[0] == "TMOV" and shown.isdisjoint(_DESCRIPTORS)
            bare = moves and (dtype is None or "B.IOT" in shown)
            bound = [each.operands for each in commands if each.mnemonic.upper() == "B.IOR"]
            yield Outline(location, words[0], dtype, bare, any(map(_STRIDE.search, bound)))
        elif mnemonic.upper() in ("TLOAD", "TSTORE"):
            yield Outline(location, mnemonic.upper(), dtype, False, bool(_STRIDE.search(operands)))


def _header(statements: Sequence[Statement], start: int) -> Iterator[Statement]:
    while start < len(statements) and statements[start].mnemonic.upper().startswith(("B.", "C.B.")):
        yield statements[start]
        start += 1
