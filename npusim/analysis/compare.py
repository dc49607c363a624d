"""Compares an output with its golden."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.base.finding import Finding, Table

SHOWN = 5
"""How many of the first mismatches are listed."""
_CHUNK = 1 << 20
"""How many elements are compared at a time, so that their f64 copies stay small."""
_SMALL_CHUNK = 1 << 14


class Census(NamedTuple):
    """What the values of a golden are like."""

    nonzero: int
    """How many are finite and not zero."""
    faint: int
    """How many of those a zero would pass for."""
    nans: int
    largest: float


class _Mismatch(NamedTuple):
    place: int
    error: np.float64


def compare(
    name: str,
    got: NDArray[Any],
    want: NDArray[Any],
    rtol: float,
    atol: float,
    locate: Callable[[int], str] | None = None,
) -> Finding | None:
    """List the first and the worst elements that are not within `atol + rtol * |want|`.

    `locate` says where in memory an element lies, from its offset in bytes.
    """
    count = 0
    first: list[_Mismatch] = []
    worst: list[_Mismatch] = []
    for start in range(0, got.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        wrong, error = _judge(got.flat[part], want.flat[part], rtol, atol)
        places = np.flatnonzero(wrong)
        if places.size:
            count += places.size
            first += [_Mismatch(start + at, error[at]) for at in places[:SHOWN]]
            at = places[np.argmax(error[wrong])]
            worst.append(_Mismatch(start + at, error[at]))
    if not count:
        return None
    labelled = [("first" if n == 0 else "", each) for n, each in enumerate(first[:SHOWN])]
    labelled.append(("worst", worst[np.argmax([each.error for each in worst])]))
    rows = tuple(
        (
            label,
            str([int(index) for index in np.unravel_index(place, got.shape)]),
            *map(_digits, (got.flat[place], want.flat[place], error)),
        )
        for label, (place, error) in labelled
    )
    message = (
        f"{count} of {got.size} elements of {name} differ from the golden "
        f"(rtol {rtol:g}, atol {atol:g})"
    )
    if locate:
        message += f", the first at {locate(int(first[0].place) * got.itemsize)}"
    table = Table("Mismatches", ("", "index", "got", "golden", "error"), rows)
    return Finding("mismatch", "error", message, tables=(table,))


def wrong_elements(
    got: NDArray[Any], want: NDArray[Any], rtol: float, atol: float
) -> NDArray[np.bool_]:
    """Mark the elements that are not within the tolerance."""
    parts = (slice(start, start + _CHUNK) for start in range(0, got.size, _CHUNK))
    marks = [_judge(got.flat[part], want.flat[part], rtol, atol)[0] for part in parts]
    return np.concatenate(marks).reshape(got.shape)


def agree(got: NDArray[Any], want: NDArray[Any], rtol: float, atol: float) -> bool:
    """Whether every element is within the tolerance. It stops soon after one that is not."""
    parts = (slice(start, start + _SMALL_CHUNK) for start in range(0, got.size, _SMALL_CHUNK))
    return not any(_judge(got.flat[part], want.flat[part], rtol, atol)[0].any() for part in parts)


def take_census(want: NDArray[Any], rtol: float, atol: float) -> Census:
    """Count the values of a golden that tell a right output from an empty one."""
    nonzero = faint = nans = 0
    largest = 0.0
    for start in range(0, want.size, _CHUNK):
        with np.errstate(all="ignore"):
            sizes = np.abs(want.reshape(-1)[start : start + _CHUNK].astype(np.float64))
            values = sizes[np.isfinite(sizes) & (sizes > 0)]
            faint += int(np.count_nonzero(values <= atol + rtol * values))
        nonzero += values.size
        nans += int(np.count_nonzero(np.isnan(sizes)))
        largest = max(largest, float(values.max(initial=0)))
    return Census(nonzero, faint, nans, largest)


def _judge(
    got: NDArray[Any], want: NDArray[Any], rtol: float, atol: float
) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """Find which elements are wrong, and by how much. An error of NaN counts as the worst."""
    with np.errstate(all="ignore"):
        wide_got, wide_want = got.astype(np.float64), want.astype(np.float64)
        if got.dtype.kind in "iub" and want.dtype.kind in "iub" and not (rtol or atol):
            wrong = got != want  # exact, as f64 would round 64-bit integers
        else:
            wrong = ~np.isclose(wide_got, wide_want, rtol=rtol, atol=atol, equal_nan=True)
        return wrong, np.abs(wide_got - wide_want)


def _digits(value: Any) -> str:
    return str(value) if value.dtype.kind in "iub" else f"{float(value):.7g}"
