"""Keeps track of the script's line behind each op, from the front end to the findings."""

import linecache
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npusim.base.finding import Finding
from npusim.base.location import Location

_FUNCTION = re.compile(r"\s*func\.func\b[^@]*@([\w.$-]+)")
_OP = re.compile(r'\s*(?:%[^=]*=\s*)?"?([a-z]+\.[\w.]+)')
_HEADER = re.compile(r"func\.func\b[^@\n]*@([\w.$-]+)\s*\((\s*%[^{]*)")
_VALUE = re.compile(r"%[\w.$-]+")
_ALIAS = re.compile(r"^#\w+ = loc\(.*$", re.MULTILINE)
_PYTHON_LINE = re.compile(r"(.*\.py):(\d{1,9})(?::\d+)?")


def located_text(module: Any) -> str:
    """Print an MLIR module with each op's `loc(...)` on the op's own line."""
    if not hasattr(module, "operation"):
        return str(module)
    return module.operation.get_asm(enable_debug_info=True, use_local_scope=True)


def restore(source: str, lowered: str) -> str:
    """Give the ops that `ptoas` printed the locations that they had, since it prints none.

    Its passes keep a function's ops in order. So where a function has as many ops of a name as
    before, they are the same ops. The others get no location, which is better than a wrong one.
    """
    before, after = source.split("\n"), _with_names(source, lowered).split("\n")
    known = _ops_by_name(before)
    for key, indices in _ops_by_name(after).items():
        if len(indices) != len(known[key]):
            continue
        for old, new in zip(known[key], indices, strict=True):
            _, mark, place = before[old].rpartition(" loc(")
            is_whole = place.endswith(")") and not after[new].endswith("{")
            if mark and is_whole and " loc(" not in after[new]:
                after[new] += mark + place
    return "\n".join([*after, *_ALIAS.findall(source)])


def _with_names(source: str, lowered: str) -> str:
    """Give parameters their names back. PyPTO's say by their names what they are to be given."""
    known = {name: _VALUE.findall(listed) for name, listed in _HEADER.findall(source)}

    def renamed(function: str) -> str:
        header, taken = _HEADER.match(function), set(_VALUE.findall(function))
        pairs = (
            zip(_VALUE.findall(header[2]), known.get(header[1], ()), strict=False) if header else ()
        )
        names = {new: old for new, old in pairs if old not in taken}
        return _VALUE.sub(lambda use: names.get(use[0], use[0]), function)

    return "".join(map(renamed, re.split(r"(?=func\.func\b)", lowered)))


def _ops_by_name(lines: list[str]) -> dict[tuple[str, str], list[int]]:
    """List the lines of the `pto` ops of each name in each function."""
    ops, function = defaultdict(list), ""
    for index, line in enumerate(lines):
        if header := _FUNCTION.match(line):
            function = header[1]
        elif (op := _OP.match(line)) and op[1].startswith("pto."):
            ops[function, op[1]].append(index)
    return ops


def in_script(finding: Finding) -> Finding:
    """Move a finding's places to the Python lines that they came from, where those are known."""
    places = finding.locations
    if (moved := tuple(map(_in_script, places))) == places:
        return finding
    tables = [
        replace(table, rows=tuple(tuple(reworded(c, places) for c in row) for row in table.rows))
        for table in finding.tables
    ]
    moved = tuple(replace(each, label=reworded(each.label, places)) for each in moved)
    message, hint = reworded(finding.message, places), reworded(finding.hint, places)
    return replace(finding, message=message, hint=hint, locations=moved, tables=tuple(tables))


def reworded(text: Any, places: Sequence[Location]) -> Any:
    """Replace each `line N` in a text about one kernel with a place that names its file."""
    paths = {place.path for place in places}
    if not isinstance(text, str) or len(paths) != 1:
        return text
    by_line, path = {place.line: place for place in places}, paths.pop()

    def name(words: re.Match[str]) -> str:
        line = int(words[1])
        place = _in_script(by_line.get(line, Location(path=path, line=line)))
        return f"{Path(place.path or '').name}:{place.line}"

    return re.sub(r"\bline (\d{1,9})\b", name, text)


def _in_script(place: Location) -> Location:
    found = _PYTHON_LINE.fullmatch(place.origin or "")
    text = linecache.getline(found[1], int(found[2])).rstrip() if found else ""
    if not (found and text):
        return place
    path, indent = Path(found[1]).absolute(), len(text) - len(text.lstrip())
    return Location(
        path=str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path),
        line=int(found[2]),
        column=indent + 1,
        length=len(text) - indent,
        text=text,
        origin=f"{place.path}:{place.line}",
        label=place.label,
    )
