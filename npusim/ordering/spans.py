"""Finds where ops start and end within their lines, since several may share one."""

from bisect import bisect_left
from functools import cached_property
from itertools import pairwise

from npusim.isa.pto.program import PtoProgram
from npusim.isa.pto.syntax.tokens import END, Tokens
from npusim.isa.pto.syntax.tree import Operation

Point = tuple[int, int]
"""A line, counted from 1, and an offset in it."""


def is_blank(text: str) -> bool:
    """Whether a piece of a line holds at most a comment."""
    return not text.partition("//")[0].strip()


class Spans:
    """The tokens of one file, as far as they delimit its ops."""

    def __init__(self, program: PtoProgram) -> None:
        self._program = program

    @cached_property
    def _tokens(self) -> Tokens:
        return Tokens(self._program.text, "")

    @cached_property
    def _following(self) -> dict[Operation, Operation]:
        regions = (region for op in self._program.module.root.walk() for region in op.regions)
        return dict(pair for region in regions for pair in pairwise(region.operations))

    def _point(self, token: int) -> Point:
        where = self._tokens.location(token)
        return where.line or 0, (where.column or 1) - 1

    def _token_at(self, point: Point) -> int:
        return bisect_left(range(len(self._tokens.all)), point, key=self._point)

    def _first_token(self, op: Operation) -> int:
        """Step back from an op's name over its results, as in `%a, %b:2 =`."""
        tokens = self._tokens.all
        index = self._token_at((op.location.line or 0, (op.location.column or 1) - 1))
        while op.results and tokens[index - 1] in ("=", ","):
            index -= 4 if tokens[index - 3] == ":" and tokens[index - 2].isdigit() else 2
        return index

    def start(self, op: Operation) -> Point:
        """Find where an op starts, with its results."""
        return self._point(self._first_token(op))

    def end(self, op: Operation) -> Point:
        """Find where an op ends: before the next op, or before the brace that closes its region."""
        tokens, first = self._tokens.all, self._first_token(op)
        stop, depth = self._token_at((op.span[1] + 1, 0)), 0
        if op in self._following and (start := self._first_token(self._following[op])) > first:
            stop = min(stop, start)
        for index in range(first, stop):
            depth += tokens[index].endswith("{") - (tokens[index] == "}")
            if depth < 0 or tokens[index] == END:
                stop = index
                break
        (line, offset), rows = self._point(stop - 1), tokens[stop - 1].split("\n")
        return line + len(rows) - 1, len(rows[-1]) + (offset if len(rows) == 1 else 0)
