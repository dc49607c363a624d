"""Which elements of an instruction's sources the elements of a result are computed from."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import gcd, prod
from typing import Any

import numpy as np

from npusim.core.executed import Indices
from npusim.isa.numerics.formats import Array

Shape = tuple[int, ...]
Evaluate = Callable[[Sequence[Array]], Sequence[Array]]
NOTHING: Indices = np.zeros(0, np.int64)


def everything(shape: Shape) -> Indices:
    """List all the flat indices of a shape."""
    return np.arange(prod(shape))


def only(source: int, indices: Indices, count: int) -> list[Indices]:
    """List some elements of one of so many sources."""
    return [indices if each == source else NOTHING for each in range(count)]


def marked(shape: Shape, indices: Indices) -> Array:
    """Make an array that is true at some flat indices."""
    marks = np.zeros(prod(shape), np.bool_)
    marks[indices] = True
    return marks.reshape(shape)


def aligned(result: Shape, indices: Indices, source: Shape) -> Indices:
    """Find the part of a source that lies where some elements do, if both cover the same area.

    For each, that is the same element, the one that is broadcast to it, or those reduced to it.
    """
    if prod(source) == prod(result):
        return indices
    if not prod(source):
        return NOTHING
    rank = max(len(result), len(source))
    result, source = ((1,) * (rank - len(each)) + each for each in (result, source))
    marks = marked(result, indices)
    for axis, (count, size) in enumerate(zip(result, source, strict=True)):
        shared = gcd(count, size)
        groups = marks.reshape(*marks.shape[:axis], shared, -1, *marks.shape[axis + 1 :])
        marks = np.asarray(groups.any(axis + 1)).repeat(size // shared, axis)
    return np.flatnonzero(marks)


def product(result: Shape, indices: Indices, sources: Sequence[Shape]) -> list[Indices]:
    """Find the rows of each left operand, the columns of each right one, and any addend's part."""
    rows, cols = np.divmod(indices, result[1])
    paired = len(sources) // 2 * 2
    found = []
    for left, right in zip(sources[:paired:2], sources[1:paired:2], strict=True):
        found.append(aligned((result[0], 1), np.unique(rows), left))
        found.append(aligned((1, result[1]), np.unique(cols), right))
    return found + [aligned(result, indices, addend) for addend in sources[paired:]]


class Moves:
    """Finds where a move takes each element from, by letting it move the numbers of the bytes.

    `given` has a shape and a type for each source that is moved, and the value of any other.
    """

    def __init__(self, evaluate: Evaluate, given: Sequence[tuple[Shape, np.dtype] | Array]) -> None:
        self._evaluate = evaluate
        self._given = given
        sizes = [prod(each[0]) * each[1].itemsize if type(each) is tuple else 0 for each in given]
        self._starts = np.cumsum([1, *sizes])

    def origins(self, result: int, indices: Indices) -> list[Indices]:
        """List for each source the elements whose bytes make up some elements of a result."""
        numbers, found = self._numbers[result][indices], []
        for each, start, end in zip(self._given, self._starts, self._starts[1:], strict=False):
            own = numbers[(start <= numbers) & (numbers < end)] - start
            found.append(np.unique(own // each[1].itemsize) if own.size else NOTHING)
        return found

    def pads(self, result: int, indices: Indices) -> bool:
        """Whether any of some elements comes from no source."""
        return not self._numbers[result][indices].any(axis=1).all()

    @cached_property
    def _numbers(self) -> list[Array]:
        """The number of the byte that lands in each byte of each result, or 0 for padding."""
        padding = self._move(None)
        numbers = [np.zeros(each.shape, np.int64) for each in padding]
        for shift in range(0, int(self._starts[-1]).bit_length(), 8):
            for total, moved, pad in zip(numbers, self._move(shift), padding, strict=True):
                total |= (moved ^ pad).astype(np.int64) << shift
        return numbers

    def _move(self, shift: int | None) -> list[Array]:
        sources: list[Any] = []
        for each, start, end in zip(self._given, self._starts, self._starts[1:], strict=False):
            if type(each) is not tuple:
                sources.append(each)
                continue
            digits = np.zeros(end - start) if shift is None else np.arange(start, end) >> shift
            sources.append(digits.astype(np.uint8).view(each[1]).reshape(each[0]))
        results = map(np.ascontiguousarray, self._evaluate(sources))
        return [each.reshape(-1).view(np.uint8).reshape(-1, each.itemsize) for each in results]
