"""MLIR text cut into tokens by one regular expression, with a cursor over them.

A type, an attribute such as `#pto.pipe<PIPE_V>` and a `loc(...)` are one token each. They are most
of a file's bytes and repeat often, so each spelling is looked into only once.
"""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, islice
from typing import NamedTuple

from npusim.base.errors import InputError, LimitError
from npusim.base.location import Location
from npusim.base.text import MAX_FILE_BYTES

MAX_CHARACTERS = MAX_FILE_BYTES
MAX_NESTING = 64
MAX_TYPE_NESTING = 8
END = "\n"
"""The token that stands for the end of the file. No real token is white space."""

_LOOKAHEAD = 4
_BATCH = 4096
_LONGEST_QUOTE = 40
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'


def _balanced(opening: str, plain: str, closing: str) -> str:
    pattern = f"{opening}(?:{plain})*+{closing}"
    for _ in range(MAX_TYPE_NESTING):
        pattern = f"{opening}(?:{plain}|{pattern})*+{closing}"
    return pattern


_ANGLES = _balanced("<", "[^<>]++|(?<=-)>", ">")
_PARENTHESES = _balanced(r"\(", rf'[^()"]++|{_STRING}', r"\)")
_COMMENT = re.compile(rf"({_STRING})|//.*")
_TOKEN = re.compile(
    rf"""(
      %[\w$.-]+(?:\#\d+)?
    | [,:=(){{}}\[\]] | -> | <<< | >>> | <\s*\{{
    | (?:[!\#][\w$.]+|memref|vector|tensor|dense|array|strided|affine_map|(?=<))\s*+{_ANGLES}
    | affine_set\s*+<(?:[^>]++|>=)*+>
    | loc\s*+{_PARENTHESES}
    | [!\#^][A-Za-z_](?:[\w$.]++|-(?!>))*+
    | @?[A-Za-z_][\w$.]*+(?:::@[\w$.]++)*+
    | (?:\+|-[ \t]*+)?(?:0[xX][0-9a-fA-F]+|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|inf\b)
    | @?{_STRING}
    | [@^]\d+
    | \S
    )""",
    re.VERBOSE | re.ASCII,
)


class Piece(NamedTuple):
    """Some whole lines of a file, without the last line end."""

    text: str
    path: str
    line: int


def _lines(text: str) -> Iterator[str]:
    """Split a text at its line ends, without holding all the lines at once."""
    return map(re.Match.group, re.finditer("(?m)^.*", text))


def quoted(token: str) -> str:
    """Quote a token for a message, and shorten it if it is long."""
    if token == END:
        return "the end of the file"
    token = " ".join(token.split())
    return repr(token if len(token) <= _LONGEST_QUOTE else token[:_LONGEST_QUOTE] + "...")


class Tokens:
    """The tokens of one file, and the place that has been reached.

    If the text was joined from `pieces` of other files, locations point into those.
    """

    def __init__(self, text: str, path: str, pieces: Sequence[Piece] = ()) -> None:
        if len(text) > MAX_CHARACTERS:
            raise LimitError(f"{path} is longer than the limit of {MAX_CHARACTERS >> 20} MiB")
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.path = path
        self._pieces = pieces
        self._piece_starts = [*accumulate((p.text.count("\n") + 1 for p in pieces), initial=1)][:-1]
        shared: dict[str, str] = {}  # Unrolled code repeats its lines and tokens many times over.
        self._lines = [shared.setdefault(line, line) for line in _lines(text)]
        if "//" in text:
            text = _COMMENT.sub(r"\1", text)
        text = text.partition("\n{-#")[0]  # Resources for other tools follow this mark.
        self._line_starts = array("q", accumulate((len(s) + 1 for s in _lines(text)), initial=0))
        self._starts = array("q")
        self.all: list[str] = []
        matches = _TOKEN.finditer(text)
        while batch := list(islice(matches, _BATCH)):
            tokens = list(map(re.Match.group, batch))
            self.all += map(shared.setdefault, tokens, tokens)
            self._starts.extend(map(re.Match.start, batch))
        self._starts.append(self._starts[-1] + len(self.all[-1]) if self.all else 0)
        self.all += [END] * _LOOKAHEAD
        self.index = 0
        self._depth = 0

    def peek(self, ahead: int = 0) -> str:
        """Return the next token, or one shortly after it, without moving."""
        return self.all[self.index + ahead]

    def take(self) -> str:
        """Move past the next token and return it."""
        token = self.all[self.index]
        if token == END:
            raise self.error("the file ends in the middle of an op")
        self.index += 1
        return token

    def accept(self, token: str) -> bool:
        """Move past the next token if it is this one."""
        if self.all[self.index] != token:
            return False
        self.index += 1
        return True

    def expect(self, token: str) -> None:
        """Move past a token that has to come next."""
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def separated(self, closing: str) -> Iterator[None]:
        """Step through a list with commas, up to and including its closing bracket."""
        with self.nested():
            while not self.accept(closing):
                yield
                if not self.accept(",") and self.peek() != closing:
                    raise self.unexpected(f"',' or {closing!r}")

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Count one level of brackets or regions."""
        if self._depth >= MAX_NESTING:
            message = f"regions and brackets are nested deeper than the limit of {MAX_NESTING}"
            raise LimitError(message, self.location(self.index - 1))
        self._depth += 1
        yield
        self._depth -= 1

    def location(self, index: int) -> Location:
        """Locate the token with this index in the file."""
        start = self._starts[min(index, len(self._starts) - 1)]
        line = bisect_right(self._line_starts, start)
        path, number = self._origin(line) if self._pieces else (self.path, line)
        return Location(
            path=path,
            line=number,
            column=start - self._line_starts[line - 1] + 1,
            length=len(self.all[index].partition("\n")[0]) or 1,
            text=self._lines[line - 1],
        )

    def span(self, first: int) -> tuple[int, int]:
        """The first and last line of the tokens from this index to the one taken last."""
        starts, last = self._starts, self.index - 1
        top = bisect_right(self._line_starts, starts[first])
        bottom = bisect_right(self._line_starts, starts[last] + len(self.all[last]) - 1)
        return (self._origin(top)[1], self._origin(bottom)[1]) if self._pieces else (top, bottom)

    def _origin(self, line: int) -> tuple[str, int]:
        """Give the file and the line that a line of a joined text came from."""
        number = bisect_right(self._piece_starts, line) - 1
        piece = self._pieces[number]
        return piece.path, piece.line + line - self._piece_starts[number]

    def error(self, message: str, index: int | None = None, hint: str | None = None) -> InputError:
        """Make an error at a token, by default the next."""
        return InputError(message, self.location(self.index if index is None else index), hint=hint)

    def unexpected(self, wanted: str) -> InputError:
        """Make an error that says what should have come next."""
        return self.error(f"expected {wanted}, but found {quoted(self.peek())}")
