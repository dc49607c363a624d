"""Cuts what MLIR prints after each pass into modules and functions, without parsing their ops.

A dump is a series of sections, with anything else that the compiler printed between them:

    // -----// IR Dump After CSE (cse) //----- //
    func.func @k(...) {
      ...
    }

`stages.py` puts the sections together again.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from npusim.base.errors import LimitError
from npusim.base.location import Location
from npusim.isa.pto.syntax.tokens import MAX_NESTING, Piece

MAX_SECTIONS = 200_000
_HEADER = re.compile(r"// (?:-----//|\*\*\*) IR Dump (After|Before) (.{0,1000}).*\n?")
_TITLE = re.compile(
    r"(?:[^'{]*::)?+(?P<type>[^\s(]*?)(?P<failed> Failed)?"
    r"(?: \((?P<flag>[^'()]*)\)|: (?P<new>[\w-]+).*?)?"
    r"(?: \('(?P<op>[\w.]+)' operation(?:: @(?P<symbol>.*))?\))?(?: //-----.*| \*\*\*.*|\s*)"
)
_OPENING = re.compile(r'\s*(?:(?:builtin\.)?(module)\b|"builtin\.(module)"|"?func\.func\b)')
_ALIAS = re.compile(r"([#!][\w$.-]+)\s*=")
_NAME = re.compile(r'\s*func\.func\s+(?:\w+\s+)?@("[^"]*"|[\w$.-]+)')
_GENERIC_NAME = re.compile(r'sym_name = ("[^"]*")')
_INERT = re.compile(r'"(?:[^"\\]++|\\.)*+"?|//.*')
_GOES_ON = re.compile(r"\s*(?:attributes\b|\{(?!-#)|->)")


Key = str | int
"""What a unit is called in its module: a function's name, or else its position."""


@dataclass
class Unit:
    """A function, whose one part is its text, or a module, whose parts also include units."""

    name: str | None
    """The function's name, or None for a module."""
    parts: dict[Key, "Unit | Piece"] = field(default_factory=dict)

    def pieces(self) -> Iterator[Piece]:
        """Yield all its text, in order."""
        for part in self.parts.values():
            yield from part.pieces() if isinstance(part, Unit) else [part]

    def modules(self) -> Iterator[tuple[tuple[Key, ...], "Unit"]]:
        """Yield this module and those inside it, each with the keys that lead there."""
        yield (), self
        for key, part in self.parts.items():
            if isinstance(part, Unit) and part.name is None:
                yield from (((key, *keys), inner) for keys, inner in part.modules())


class Section(NamedTuple):
    """What one pass printed."""

    name: str
    """The pass's flag, such as `cse`, or else the name of its class."""
    location: Location
    body: Piece
    is_before: bool = False
    """Whether it shows the pass's input."""
    has_failed: bool = False
    function: str | None = None
    """The function that the pass ran on, if the section shows the whole module around it."""

    def read(self) -> tuple[Unit | None, dict[str, Piece]]:
        """Give the module or function that the section starts with, and the aliases around it."""
        lines, at = self.body.text.split("\n"), 0
        unit, aliases = None, {}
        while at < len(lines):
            if unit is None and _OPENING.match(lines[at]):
                unit, at = _unit(self.body, lines, at, 0)
                continue
            if alias := _ALIAS.match(lines[at]):
                aliases[alias[1]] = _piece(self.body, lines, at, at + 1)
            elif unit and lines[at].strip():
                break
            at += 1
        return unit, aliases


def sections(text: str, path: str) -> Iterator[Section]:
    """Cut a text at the headers of its dumps."""
    headers, line, counted = list(islice(_HEADER.finditer(text), MAX_SECTIONS + 1)), 1, 0
    if len(headers) > MAX_SECTIONS:
        raise LimitError(f"{path} has more 'IR Dump' headers than the limit of {MAX_SECTIONS:,}")
    ends = [*(header.start() for header in headers[1:]), len(text)]
    for header, end in zip(headers, ends, strict=False):
        line, counted = line + text.count("\n", counted, header.start()), header.start()
        words = header[0].rstrip()
        location = Location(path=path, line=line, column=1, length=len(words), text=words)
        title = _TITLE.fullmatch(header[2])
        found = title.groupdict() if title else {"type": header[2].partition(" //")[0]}
        yield Section(
            found.get("flag") or found.get("new") or found["type"],
            location,
            Piece(text[header.end() : end], path, line + 1),
            is_before=header[1] == "Before",
            has_failed=bool(found.get("failed")),
            function=(found.get("symbol") or "").strip('"') or None
            if found.get("op") == "func.func"
            else None,
        )


def _piece(body: Piece, lines: list[str], start: int, end: int) -> Piece:
    return Piece("\n".join(lines[start:end]), body.path, body.line + start)


def _unit(body: Piece, lines: list[str], start: int, nesting: int) -> tuple[Unit, int]:
    """Read the op that starts on a line, and give the line after it. Its brackets show its end."""
    opening = _OPENING.match(lines[start])
    is_module = bool(opening and opening.lastindex) and nesting < MAX_NESTING
    unit, depth, at, rest = Unit(None), 0, start, start
    while at < len(lines):
        if is_module and at > start and _OPENING.match(lines[at]):
            if rest < at:
                unit.parts[len(unit.parts)] = _piece(body, lines, rest, at)
            inner, at = _unit(body, lines, at, nesting + 1)
            is_new = inner.name and inner.name not in unit.parts
            unit.parts[inner.name if inner.name and is_new else len(unit.parts)] = inner
            rest = at
            continue
        depth += _opened(lines[at])
        at += 1
        if depth <= 0 and not (at < len(lines) and _GOES_ON.match(lines[at])):
            break
    unit.parts[len(unit.parts)] = last = _piece(body, lines, rest, at)
    if not is_module:
        name = _NAME.match(last.text) or _GENERIC_NAME.search(last.text)
        unit.name = name[1].strip('"') if name else ""
    return unit, at


def _opened(line: str) -> int:
    """Count the brackets that a line opens, less those that it closes."""
    if '"' in line or "//" in line:
        line = _INERT.sub("", line)
    return line.count("{") + line.count("(") - line.count("}") - line.count(")")
