"""Reads a CSV of measured cycle counts, as people and spreadsheets save it."""

import csv
import io
import math
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from npusim.api.job import Job, entry_from
from npusim.base.errors import InputError, LimitError, suggestion
from npusim.base.location import Location
from npusim.base.text import read_text

MAX_ROWS = 2000
COLUMNS = ("kernel", "cycles", "arguments", "blocks", "entry")
_REQUIRED = COLUMNS[:2]
_ALIASES = {"args": "arguments"}
_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 20
_GROUPED = re.compile(r"\d{1,3}([.,])\d{3}(\1\d{3})*")
_SPACING = re.compile(r"(?<=\d)[\s'\u2019_](?=\d{3})")


class Measurement(NamedTuple):
    """One row of the CSV: a job, its measured cycles, and the row's place in the file."""

    job: Job
    cycles: float
    location: Location


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_measurements(path: Path) -> list[Measurement]:
    """Read the rows under the header.

    Kernels and argument files are found from the CSV's folder.
    """
    text = read_text(path).replace("\0", "")
    delimiter, header = _find_header(text, path)
    columns = _columns(header.cells, Location(path=str(path), line=header.line))
    measurements = []
    for line, cells in _rows(text, delimiter, path):
        if line <= header.line or cells == header.cells:
            continue
        location = Location(path=str(path), line=line)
        try:
            if any(cells[len(columns) :]):
                hint = "put quotes round a number that has thousands separators"
                raise InputError("this row has more cells than the header", hint=hint)
            row = dict.fromkeys(COLUMNS, "") | dict(zip(columns, cells, strict=False))
            cycles = _number("cycles", row["cycles"], delimiter)
            measurements.append(Measurement(_job(row, path.parent, delimiter), cycles, location))
        except InputError as error:
            raise error.at(location) from None
        if len(measurements) > MAX_ROWS:
            raise LimitError(f"{path} has more than the limit of {MAX_ROWS} rows")
    return measurements


def _rows(text: str, delimiter: str, path: Path) -> Iterator[_Row]:
    """Yield the rows of a CSV text that are neither blank nor comments."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip().removeprefix("\ufeff") for cell in row]
            if any(cells) and not cells[0].startswith("#"):
                yield _Row(reader.line_num, cells)
    except csv.Error as why:
        where = Location(path=str(path), line=reader.line_num)
        raise InputError(f"this is not a CSV file: {why}", where) from None


def _find_header(text: str, path: Path) -> tuple[str, _Row]:
    """Find the delimiter and the early row that together give the most names of columns.

    `csv.Sniffer` cannot do this: it gives up on a title row, and can split at decimal commas.
    """
    top = "\n".join(text.split("\n", _LINES_BEFORE_HEADER)[:_LINES_BEFORE_HEADER])
    candidates = [(each, row) for each in _DELIMITERS for row in _rows(top, each, path)]

    def likeness(candidate: tuple[str, _Row]) -> int:
        return sum(suggestion(_name(cell), COLUMNS) is not None for cell in candidate[1].cells)

    best = max(candidates, key=likeness, default=None)
    if best is None or not likeness(best):
        hint = f"start the file with a row such as {','.join(COLUMNS)}"
        raise InputError(f"{path} has no header row", hint=hint)
    return best


def _name(cell: str) -> str:
    return _ALIASES.get(cell.lower(), cell.lower())


def _columns(cells: list[str], where: Location) -> list[str]:
    """Check the header and return its names.

    Unknown columns are ignored unless they look misspelt.
    """
    names = [_name(cell) for cell in cells]
    while not names[-1]:
        names.pop()
    absent = [column for column in COLUMNS if column not in names]
    for name in names:
        if name in COLUMNS and names.count(name) > 1:
            raise InputError(f"there are two columns named '{name}'", where)
        if name not in COLUMNS and (hint := suggestion(name, absent)):
            raise InputError(f"there is no column named '{name}'", where, hint=hint)
    for column in _REQUIRED:
        if column in absent:
            raise InputError(f"the header has no column named '{column}'", where)
    return names


def _job(row: dict[str, str], folder: Path, delimiter: str) -> Job:
    if not row["kernel"]:
        raise InputError("this row names no kernel")
    try:
        args = shlex.split(row["arguments"].replace("\\", "/"))
    except ValueError:
        raise InputError("the arguments have a quote that is never closed") from None
    blocks = _number("blocks", row["blocks"] or "1", delimiter)
    if not blocks.is_integer():
        raise InputError(f"blocks must be a whole number, not '{row['blocks']}'")
    options = {"blocks": int(blocks), "entry": entry_from(row["entry"] or None), "timing": True}
    return Job(kernel=row["kernel"].replace("\\", "/"), folder=folder, args=args, options=options)


def _number(column: str, written: str, delimiter: str) -> float:
    """Parse a positive number, with thousands separators and a decimal mark in any style."""
    text = _SPACING.sub("", written)
    if grouped := _GROUPED.fullmatch(text):
        if grouped[1] == "." and not grouped[2] and delimiter != ";":
            hint = f"write {text.replace('.', '')}, or another number of decimals"
            raise InputError(f"'{written}' may be thousands or a fraction", hint=hint)
        text = text.replace(grouped[1], "")
    elif "," in text and "." in text:
        text = text.replace(min(",.", key=text.index), "")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError(f"{column} must be a number above 0, not '{written}'")
    return number
