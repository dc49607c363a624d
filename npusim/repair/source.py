"""Adds and removes ops in a kernel's file, and leaves every other byte as it was saved."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from npusim.isa.pto.program import PtoProgram
from npusim.isa.pto.syntax.tree import Operation
from npusim.ordering.spans import Spans, is_blank

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class SyncOp(NamedTuple):
    """A sync op that a repair adds or removes."""

    line: int
    """Its line: in the repaired text if it was added, and in the original if it was removed."""
    text: str
    origin: int
    """The original's line that it stood on, or that of the op which it now stands beside."""


class Edited(NamedTuple):
    """A file after its edits."""

    data: bytes
    text: str
    added: list[SyncOp]
    removed: list[SyncOp]
    origins: list[int]
    """The original line of each line, from the first. An added line has that of its neighbour."""


class Source:
    """A file's lines, and the edits to them. An op that shares its line is edited within it."""

    def __init__(self, data: bytes, program: PtoProgram) -> None:
        self._spans = Spans(program)
        self._mark = next(filter(data.startswith, _MARKS), b"")
        self._codec = _MARKS.get(self._mark) or _codec_of(data)
        self._errors = "surrogatepass" if "16" in self._codec else "surrogateescape"
        self.text = data[len(self._mark) :].decode(self._codec, self._errors)
        """The text with its own line ends, and without a byte-order mark."""
        self.lines = _LINE.findall(self.text)
        self._above: dict[int, list[str]] = defaultdict(list)
        self._below: dict[int, list[str]] = defaultdict(list)
        self._splices: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
        self._removed: list[SyncOp] = []

    def add_before(self, op: Operation, text: str) -> None:
        """Put a new op before an old one."""
        line, offset = self._spans.start(op)
        if self.lines[line - 1][:offset].strip():
            self._splices[line].append((offset, offset, f"{text} "))
        else:
            self._above[line].append(self._indent(line) + text)

    def add_after(self, op: Operation, text: str) -> None:
        """Put a new op after an old one, and after those that have been put there already."""
        line, offset = self._spans.end(op)
        if is_blank(self.lines[line - 1][offset:]):
            self._below[line].append(self._indent(self._spans.start(op)[0]) + text)
        else:
            self._splices[line].append((offset, offset, f" {text}"))

    def remove(self, op: Operation) -> None:
        """Take an op out. If that leaves only a comment on its line, the comment goes too."""
        (first, start), (last, end) = self._spans.start(op), self._spans.end(op)
        parts = []
        for line in range(first, last + 1):
            content = self.lines[line - 1].rstrip("\r\n")
            low, high = start if line == first else 0, end if line == last else len(content)
            parts.append(content[low:high].strip())
            if content[:low].strip():
                low = len(content[:low].rstrip())
            else:
                low, high = len(self._indent(line)), len(content) - len(content[high:].lstrip())
            self._splices[line].append((low, high, ""))
        self._removed.append(SyncOp(first, " ".join(parts), first))

    def edited(self) -> Edited:
        """Apply the edits."""
        lines, origins, added = list[str](), list[int](), list[SyncOp]()
        for number, line, new in self._edited_lines():
            lines.append(line)
            origins.append(number)
            added += (SyncOp(len(lines), each.strip(), number) for each in new)
        text = "".join(lines)
        data = self._mark + text.encode(self._codec, self._errors)
        return Edited(data, text, added, sorted(self._removed, key=lambda op: op.line), origins)

    def _edited_lines(self) -> Iterator[tuple[int, str, list[str]]]:
        for number, line in enumerate(self.lines, 1):
            ending = line[len(line.rstrip("\r\n")) :] or "\n"
            yield from ((number, each + ending, [each]) for each in self._above.get(number, ()))
            splices = sorted(self._splices.get(number, ()), key=lambda splice: splice[:2])
            parts, done = list[str](), 0
            for low, high, text in splices:
                parts += line[done:low], text
                done = max(done, high)
            line = "".join([*parts, line[done:]])
            if not (splices and is_blank(line)):
                yield number, line, [text for *_, text in splices if text]
            yield from ((number, each + ending, [each]) for each in self._below.get(number, ()))

    def _indent(self, line: int) -> str:
        content = self.lines[line - 1].rstrip("\r\n")
        return content[: len(content) - len(content.lstrip())]


def _codec_of(data: bytes) -> str:
    try:
        data.decode()
    except UnicodeDecodeError:
        return "gb18030"
    return "utf-8"
