"""The source that the page shows: a text for each `.pto` kernel, or a Linx disassembly."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from npusim.base.location import MAX_QUOTED, Location
from npusim.core.activity import Activity
from npusim.core.result import Result

OP_WIDTH = 120
"""How many characters are shown for each op of a line that is too long."""

_Key = tuple[str | None, int | None, int]
"""A path, a line or an address, and a column if the line has a row for each op, or else 0."""


class Listing:
    """Numbers the rows of all the files in one sequence, and finds the row of a location."""

    def __init__(self, result: Result, activity: Activity) -> None:
        self.files: list[dict[str, Any]] = []
        """Each file's path, what a place in it starts with in a sentence, and its rows."""
        self._rows: dict[_Key, int] = {}
        self._critical: list[float] = []
        places = {id(span.location): span.location for span in activity.spans}.values()
        columns: dict[tuple[str | None, int | None], set[int]] = defaultdict(set)
        for where in places:
            columns[where.path, where.line].add(where.column or 1)
        for path, text in activity.texts.items():
            prefix = f"{PurePath(path).name}:" if result.tasks else "line "
            self._add_file(path, prefix, _text_rows(path, text, columns))
        if activity.code:
            self._add_file(activity.code[0].path or "", "", _code_rows(activity.code))
        for site in result.profile.sites if result.profile else []:
            if (row := self.row(site.location)) is not None:
                self._critical[row] += site.critical
        critical = iter(self._critical)
        for file in self.files:
            file["critical"] = [round(next(critical)) for _ in file["labels"]]

    def _add_file(self, path: str, prefix: str, rows: Iterable[tuple[_Key, str, str]]) -> None:
        labels, texts = [], []
        for key, label, text in rows:
            self._rows[key] = len(self._critical)
            self._critical.append(0)
            labels.append(label)
            texts.append(text)
        self.files.append({"path": path, "prefix": prefix, "labels": labels, "texts": texts})

    def row(self, where: Location) -> int | None:
        """Find the row that shows a location, or the op that a line of a script was compiled to."""
        number = where.line if where.pc is None else where.pc
        keys: list[_Key] = [(where.path, number, where.column or 1), (where.path, number, 0)]
        path, _, line = (where.origin or "").rpartition(":")
        if line.isdecimal() and len(line) < 10:
            keys.append((path, int(line), 0))
        return next((self._rows[key] for key in keys if key in self._rows), None)


def _text_rows(
    path: str, text: str, columns: dict[tuple[str | None, int | None], set[int]]
) -> Iterable[tuple[_Key, str, str]]:
    """Give a row for each line. One that is too long has a row for each of its ops that ran."""
    for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
        if len(line) <= MAX_QUOTED:
            yield (path, number, 0), str(number), line.rstrip()
            continue
        yield (path, number, 0), str(number), f"{line[:OP_WIDTH]}..."
        for column in sorted(columns.get((path, number), ())):
            op = line[column - 1 : column - 1 + OP_WIDTH]
            yield (path, number, column), f"{number}:{column}", op


def _code_rows(code: Iterable[Location]) -> Iterable[tuple[_Key, str, str]]:
    """Give a row for each instruction, and a heading for each function."""
    function = None
    for where in code:
        name = (where.abridged().symbol or "").rsplit("+0x", 1)[0]
        if name and name != function:
            yield (where.path, where.pc, -1), "", f"{name}:"
        function = name
        yield (where.path, where.pc, 0), where.brief, f"  {where.text or '<unknown>'}"
