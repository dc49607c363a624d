"""Where a value came from, as data, and how its elements and numbers are written."""

from collections.abc import Sequence

import numpy as np

from npusim.core.executed import Indices

_DIGITS = {"f64": 15, "f32": 7, "tf32": 7, "hf32": 7}
"""How many digits of a float are shown. Narrower formats get five."""
_MOST_BOXES = 4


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
