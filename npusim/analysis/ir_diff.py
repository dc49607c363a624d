"""Shows what a pass changed in MLIR text, without the noise of renumbered values."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

CONTEXT = 2
MAX_SHOWN = 40
MAX_MATCHED = 4000
"""The longest changed stretch whose lines are matched one by one, which takes quadratic time."""
_VALUE = re.compile(r"%[\w$.-]+")
_DEFINED = re.compile(r"(%[\w$.-]+)(?=(?::\d+)?(?:, %[\w$.:-]+){0,64} = |: )")
_LOCATION = re.compile(r" loc\(.*\)$")

Mark = Literal[" ", "-", "+", "..."]


class Line(NamedTuple):
    """A line of a file."""

    path: str
    number: int
    text: str


class DiffLine(NamedTuple):
    """A line that a pass kept, removed or added. The mark `...` stands for lines left out."""

    mark: Mark
    path: str | None
    line: int | None
    text: str


def ir_diff(
    old: Sequence[Line], new: Sequence[Line], near: Collection[tuple[str | None, int | None]]
) -> list[DiffLine]:
    """List the changes closest to some lines, which are given by path and number.

    Those lines are shown too, whether or not they changed.
    """
    rows = list(_marked(_code(old), _code(new)))
    wanted = [n for n, row in enumerate(rows) if (row.path, row.line) in near]
    changed = [n for n, row in enumerate(rows) if row.mark != " "]
    if not changed:
        return []
    shown: set[int] = set()
    for n in sorted(wanted + changed, key=lambda n: min((abs(n - w) for w in wanted), default=n)):
        around = shown.union(range(max(n - CONTEXT, 0), min(n + CONTEXT + 1, len(rows))))
        if len(around) > MAX_SHOWN:
            break
        shown = around
    return list(_excerpt(rows, sorted(shown)))


def _code(lines: Sequence[Line]) -> list[Line]:
    """Leave out comments, blank lines, indentation and locations."""
    bare = (line._replace(text=_LOCATION.sub("", line.text.strip())) for line in lines)
    return [line for line in bare if line.text and not line.text.startswith(("//", "#loc"))]


def _excerpt(rows: Sequence[DiffLine], shown: Sequence[int]) -> Iterator[DiffLine]:
    for previous, n in zip([-1, *shown], [*shown, len(rows)], strict=True):
        hidden = sum(row.mark != " " for row in rows[previous + 1 : n])
        if hidden or (n > previous + 1 and previous >= 0 and n < len(rows)):
            words = f"{hidden} more changed line{'s' * (hidden > 1)}" if hidden else ""
            yield DiffLine("...", None, None, words)
        if n < len(rows):
            yield rows[n]


def _marked(old: Sequence[Line], new: Sequence[Line]) -> Iterator[DiffLine]:
    """Mark every line. Two that differ only in names are one, if the names mean the same values."""
    before: dict[str, object] = {}
    after: dict[str, object] = {}
    """What each name stands for: a constant's text, the pair that defined it, or None if new."""
    done = 0, 0
    for i, j in [*_matches(old, new), (len(old), len(new))]:
        yield from _changed("-", old[done[0] : i], before)
        yield from _changed("+", new[done[1] : j], after)
        if i == len(old):
            return
        for line, meanings in ((old[i], before), (new[j], after)):
            _define(line, meanings, (i, j))
        ours, theirs = (_VALUE.findall(line.text) for line in (old[i], new[j]))
        if [*map(before.get, ours)] == [*map(after.get, theirs)]:
            yield DiffLine(" ", *new[j])
        else:
            yield from (DiffLine("-", *old[i]), DiffLine("+", *new[j]))
        done = i + 1, j + 1


def _changed(mark: Mark, lines: Sequence[Line], meanings: dict[str, object]) -> Iterator[DiffLine]:
    for line in lines:
        _define(line, meanings, None)
        yield DiffLine(mark, *line)


def _define(line: Line, meanings: dict[str, object], pair: tuple[int, int] | None) -> None:
    _, is_constant, value = line.text.partition(" = arith.constant ")
    for position, name in enumerate(_DEFINED.findall(line.text)):
        meanings[name] = value if is_constant else pair and (pair, position)


def _matches(old: Sequence[Line], new: Sequence[Line]) -> list[tuple[int, int]]:
    """Pair the lines that are equal but for the names of values."""
    a, b = ([_VALUE.sub("%", line.text) for line in lines] for lines in (old, new))
    shorter = min(len(a), len(b))
    head = next((n for n in range(shorter) if a[n] != b[n]), shorter)
    tail = next((n for n in range(shorter - head) if a[-1 - n] != b[-1 - n]), shorter - head)
    middles = a[head : len(a) - tail], b[head : len(b) - tail]
    blocks = [(0, 0, head)]
    if (longer := max(map(len, middles))) <= MAX_MATCHED:
        matcher = SequenceMatcher(None, *middles, autojunk=longer > MAX_MATCHED // 10)
        blocks += [(head + i, head + j, size) for i, j, size in matcher.get_matching_blocks()]
    blocks.append((len(a) - tail, len(b) - tail, tail))
    return [(i + n, j + n) for i, j, size in blocks for n in range(size)]
