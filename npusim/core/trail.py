"""Where a value came from, as data, and how its elements and numbers are written."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from npusim.base.location import Location
from npusim.core.executed import Array, Indices
from npusim.core.result import Result

_DIGITS = {"f64": 15, "f32": 7, "tf32": 7, "hf32": 7}
"""How many digits of a float are shown. Narrower formats get five."""
_MOST_BOXES = 4


class Iteration(NamedTuple):
    """A loop, and its iteration counted from 0."""

    loop: Location
    number: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Operand:
    """The elements of one source that a step's value was computed from."""

    name: str
    format: str
    index: tuple[int, ...]
    """The element that is followed, or else the one that matters most."""
    value: int | float
    count: int
    elements: str
    """All the elements as slices, such as `%t[5,0:500]`."""
    least: int | float
    greatest: int | float
    made_by: str | None
    """The inputs or the lines that the elements were moved from, unless the next steps say."""
    is_followed: bool


@dataclass(frozen=True, slots=True)
class Step:
    """One instruction that a value passed through, or the input at which the path ends."""

    name: str
    """The op, or at the end an element such as `x[21,77]`, or `never written`."""
    location: Location
    core: str
    value: int | float
    format: str
    kind: Literal["op", "constant", "input", "unwritten"] = "op"
    variable: str = ""
    """The tile, register or argument that holds the value."""
    index: tuple[int, ...] = ()
    block: int = 0
    iterations: tuple[Iteration, ...] = ()
    """The loops round the instruction, outermost first."""
    operands: tuple[Operand, ...] = ()
    origin: str | None = None
    """Who gave an ELF an input, such as `the program's file`."""


@dataclass(frozen=True, eq=False)
class Input:
    """The elements of one argument or symbol that a value depends on."""

    name: str
    shape: tuple[int, ...]
    elements: Indices
    """Their flat indices, in order. A scalar has none."""
    text: str

    @property
    def mask(self) -> Array:
        """An array of the argument's shape, which is True at those elements."""
        mask = np.full(self.shape, not self.shape)
        mask.flat[self.elements] = True
        return mask


class Trail(list[Step]):
    """The steps of one path from an element back to an input, newest first."""

    element: str
    format: str
    value: int | float
    inputs: list[Input]
    """All that the value was computed from, by this path or any other."""
    address_inputs: list[Input]
    """All that chose the places from which those were read, such as sizes and index tables."""
    result: Result | None = None
    """The run's result, unless the question was about a moment before its end."""


def number_text(value: float, format: str) -> str:
    """Write a number with about the digits that its format has."""
    return str(int(value)) if isinstance(value, int) else f"{value:.{_DIGITS.get(format, 5)}g}"


def element_text(name: str, index: Sequence[int]) -> str:
    """Write an element as the command line takes it, such as `q[21,77]`."""
    return f"{name}[{','.join(map(str, index))}]" if index else name


def span_text(name: str, shape: Sequence[int], indices: Indices) -> str:
    """Write sorted flat indices as a few of NumPy's slices, such as `r[0,496:500] r[1,0:496]`."""
    if not shape:
        return name
    boxes = _boxes(np.stack(np.unravel_index(indices, shape), axis=1))
    shown = " ".join(f"{name}[{box}]" for box in boxes[:_MOST_BOXES])
    return shown if len(boxes) <= _MOST_BOXES else f"{shown} ... ({indices.size:,} elements)"


def _boxes(points: Indices) -> list[str]:
    """Cover points, in order, by slices. It stops soon after there are too many to show."""
    if points.shape[1] == 1:
        return _slices(points[:, 0])
    leading, starts = np.unique(points[:, 0], return_index=True)
    rests = np.split(points[:, 1:], starts[1:])
    boxes: list[str] = []
    first = 0
    while first < len(rests) and len(boxes) <= _MOST_BOXES:
        last = first + 1
        while last < len(rests) and np.array_equal(rests[last], rests[first]):
            last += 1
        inner = _boxes(rests[first])
        boxes += [f"{outer},{each}" for outer in _slices(leading[first:last]) for each in inner]
        first = last
    return boxes


def _slices(numbers: Indices) -> list[str]:
    gaps = np.diff(numbers)
    if numbers.size > 2 and gaps[0] > 1 and (gaps == gaps[0]).all():
        return [f"{numbers[0]}:{numbers[-1] + 1}:{gaps[0]}"]
    runs = np.split(numbers, np.flatnonzero(gaps != 1)[: _MOST_BOXES + 1] + 1)[: _MOST_BOXES + 1]
    return [f"{run[0]}:{run[-1] + 1}" if run.size > 1 else str(run[0]) for run in runs]
