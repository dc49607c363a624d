"""Compares an output with its golden."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.core.finding import Finding, Table

SHOWN = 5
"""How many of the first mismatches are listed."""


def compare(
    name: str, got: NDArray[Any], want: NDArray[Any], rtol: float, atol: float
) -> Finding | None:
    """The first and the worst elements that are not within `atol + rtol * |want|`."""
    with np.errstate(all="ignore"):
        if got.dtype.kind in "iub" and want.dtype.kind in "iub":
            wrong = got != want  # exact, as f64 would round 64-bit integers
            error = np.abs(got.astype(np.float64) - want)
            if rtol or atol:
                wrong &= error > atol + rtol * np.abs(want.astype(np.float64))
        else:
            got, want = got.astype(np.float64), want.astype(np.float64)
            wrong = ~np.isclose(got, want, rtol=rtol, atol=atol, equal_nan=True)
            error = np.abs(got - want)
    places = np.flatnonzero(wrong)
    if not places.size:
        return None
    worst = places[np.argmax(np.nan_to_num(error.flat[places], nan=np.inf))]
    listed = [("first" if n == 0 else "", place) for n, place in enumerate(places[:SHOWN])]
    rows = tuple(
        (
            label,
            str([int(i) for i in np.unravel_index(place, got.shape)]),
            *(_digits(array.flat[place].item()) for array in (got, want, error)),
        )
        for label, place in [*listed, ("worst", worst)]
    )
    message = (
        f"{places.size} of {got.size} elements of {name} differ from the golden "
        f"(rtol {rtol:g}, atol {atol:g})"
    )
    table = Table("Mismatches", ("", "index", "got", "golden", "error"), rows)
    return Finding("mismatch", "error", message, tables=(table,))


def _digits(value: float) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)
