"""Names the pattern of an output's wrong elements: where they lie, and what they hold instead.

    >>> want = np.arange(40.0).reshape(5, 8)
    >>> got = np.where(np.arange(5)[:, None] == 3, 2 * want, want)
    >>> patterns(got, want, got != want, 1e-4, 1e-4)
    ['only row 3 is wrong', 'they are the golden times 2']

A relation between the values is tried on a sample of the wrong elements.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.analysis.wording import listed
from npusim.base.text import plural

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_SAMPLES = 512
_FEWEST = 8
"""Fewer wrong elements than this could fit a relation by chance."""
_MOST = 0.8
"""The share of the sample that a relation must explain. A shift cannot explain the edge."""
_CHANCE = 0.01
"""Right rows are worth a word if scattered errors would spare one less often than this."""
_RUNS = 3
_SMALLEST_TILE = 4
_CHUNK = 1 << 20


def patterns(
    got: NDArray[Any], want: NDArray[Any], wrong: Mask, rtol: float, atol: float
) -> list[str]:
    """Describe the elements that are `wrong`, in as many clauses as they show patterns."""
    with np.errstate(all="ignore"):
        relation = next(_Sample(got, want, wrong, rtol, atol).relations(), None)
    places = (_where(wrong, axis) for axis in range(wrong.ndim))
    return list(filter(None, [*places, relation]))


def _where(wrong: Mask, axis: int) -> str | None:
    """Say which indices along an axis have wrong elements, if that is more than chance."""
    hit: Any = wrong.any(axis=tuple(other for other in range(wrong.ndim) if other != axis))
    count, each = int(np.count_nonzero(hit)), wrong.size // hit.size
    errors = int(np.count_nonzero(wrong))
    if count == hit.size or errors == 1:
        return None
    noun = "element" if wrong.ndim == 1 else {1: "column", 2: "row"}.get(wrong.ndim - axis, "slice")
    of = f" of axis {axis}" if noun == "slice" else ""
    first, last = int(hit.argmax()), hit.size - 1 - int(hit[::-1].argmax())
    is_narrow = hit.size * ((last - first + 1) / hit.size) ** (errors - 1) < _CHANCE
    is_dense = hit.size * (1 - errors / (count * each)) ** each < _CHANCE
    if is_dense and (period := _period(hit)):
        part = _span(noun, hit[:period])
        return f"of every {period} {noun}s{of}, only {part} {_is(hit[:period])} wrong"
    if not (is_dense and _run_count(hit) <= _RUNS):
        if not is_narrow:
            return None
        hit = np.zeros_like(hit)
        hit[first : last + 1] = True
    tile = first & -first
    if hit[first:].all() and hit.size - first < tile and tile >= _SMALLEST_TILE:
        tail = f"the ragged tail past a multiple of {tile}"
        return f"only {_span(noun, hit)}{of} {_is(hit)} wrong, {tail}"
    if np.count_nonzero(hit) > hit.size / 2:
        return f"{_span(noun, ~hit)}{of} {_is(~hit)} right"
    return f"only {_span(noun, hit)}{of} {_is(hit)} wrong"


def _edges(chosen: Mask) -> Indices:
    """List where each run of chosen indices starts, and where it has ended, in turn."""
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False))


def _run_count(chosen: Mask) -> int:
    return _edges(chosen).size // 2


def _period(hit: Mask) -> int | None:
    """Find the length after which three or more equal runs repeat, all the way along."""
    starts = _edges(hit)[::2]
    if starts.size < _RUNS:
        return None
    period = int(starts[2] - starts[1])
    return period if np.array_equal(hit[period:], hit[:-period]) else None


def _span(noun: str, chosen: Mask) -> str:
    runs = _edges(chosen).reshape(-1, 2).tolist()
    words = [f"{first} to {end - 1}" if end > first + 1 else str(first) for first, end in runs]
    return f"{noun}{'s' if np.count_nonzero(chosen) > 1 else ''} {listed(words)}"


def _is(chosen: Mask) -> str:
    return "are" if np.count_nonzero(chosen) > 1 else "is"


class _Sample:
    """Some of the wrong elements, spread evenly among them."""

    def __init__(
        self, got: NDArray[Any], want: NDArray[Any], wrong: Mask, rtol: float, atol: float
    ) -> None:
        self._whole_got, self._whole_want, self._wrong = got, want, wrong
        step, flat = -(-np.count_nonzero(wrong) // _SAMPLES) | 1, wrong.reshape(-1)
        chunks = range(0, flat.size, _CHUNK)
        self._at = np.concatenate(
            [start + np.flatnonzero(flat[start : start + _CHUNK])[::step] for start in chunks]
        )
        self._got, self._want = _floats(got.flat[self._at]), _floats(want.flat[self._at])
        self._rounding = 0.51 if got.dtype.kind in "iub" else 0
        self._rtol = rtol
        typical = np.median(np.abs(np.nan_to_num(self._got)))
        self._atol = min(atol, float(rtol * typical))  # or else any small values would match

    def relations(self) -> Iterator[str]:
        """Yield what the wrong elements are in terms of the golden, most telling first."""
        got, want = self._got, self._want
        if got.size > 1 and (same := self._all_the_same()):
            yield f"they are all {same}"
        if np.unique(got).size < _FEWEST / 2 or got.size < _FEWEST:
            return
        if self._is_transposed():
            yield "they are the golden transposed"
        if shift := self._shift():
            yield f"they are the golden shifted {self._direction(shift)}"
        if factor := self._factor(got, want):
            yield f"they are the golden times {factor:.4g}"
        offset = float(np.median(got - want))
        if self._fits(got, want + offset):
            yield f"they are the golden {'plus' if offset > 0 else 'minus'} {abs(offset):.4g}"
        if self._rows_are_scaled():
            yield "each wrong row is the golden's times a factor of its own"

    def _close(self, got: Any, want: Any, rounding: float = 0) -> Mask:
        return np.isclose(got, want, self._rtol, self._atol + rounding)

    def _fits(self, got: Floats, explained: Floats, rounding: float = 0) -> bool:
        return bool(self._close(got, explained, rounding).mean() >= _MOST)

    def _all_the_same(self) -> str | None:
        if np.unique(self._got).size > 1:
            return None
        value, got = self._got[0], self._whole_got
        others = ~np.isnan(got) if np.isnan(value) else got != got.flat[self._at[0]]
        return None if (others & self._wrong).any() else f"{value:.7g}".replace("nan", "NaN")

    def _is_transposed(self) -> bool:
        want = self._whole_want
        if want.ndim < 2:
            return False
        *outer, rows, columns = want.shape
        views = (want, want.reshape(*outer, columns, rows))
        return any(self._fits(self._got, _floats(v.swapaxes(-1, -2).flat[self._at])) for v in views)

    def _shift(self) -> int | None:
        """Find how many places later each element lies than its golden does."""
        want = self._whole_want.reshape(-1)
        for seed in np.linspace(0, self._at.size - _FEWEST, 5, dtype=int)[[2, 1, 3]]:
            shifts = self._at[seed] - self._places_of(self._got[seed])
            for at, value in zip(self._at[seed:][:_FEWEST], self._got[seed:], strict=False):
                shifts = shifts[self._close(value, _floats(want.take(at - shifts, mode="clip")))]
            for shift in shifts[np.abs(shifts).argsort()[:_FEWEST]]:
                if self._fits(self._got, _floats(want.take(self._at - shift, mode="clip"))):
                    return int(shift)
        return None

    def _places_of(self, value: float) -> Indices:
        want = self._whole_want.reshape(-1)
        return np.concatenate(
            [
                start + np.flatnonzero(self._close(value, _floats(want[start : start + _CHUNK])))
                for start in range(0, want.size, _CHUNK)
            ]
        )

    def _direction(self, shift: int) -> str:
        if self._whole_want.ndim < 2:
            return f"{'later' if shift > 0 else 'earlier'} by {plural(abs(shift), 'element')}"
        width = self._whole_want.shape[-1]
        rows = round(shift / width)
        moves = ((rows, "row", "down", "up"), (shift - rows * width, "column", "right", "left"))
        return " and ".join(
            f"{forward if count > 0 else back} by {plural(abs(count), noun)}"
            for count, noun, forward, back in moves
            if count
        )

    def _factor(self, got: Floats, want: Floats) -> float | None:
        factor = float(got @ want / (want @ want))
        rounding = self._rounding * (1 + abs(factor))
        is_new = not self._fits(got, want, rounding)
        return factor if is_new and self._fits(got, factor * want, rounding) else None

    def _rows_are_scaled(self) -> bool:
        width = self._wrong.shape[-1]
        if self._wrong.ndim < 2 or width < _FEWEST:
            return False
        got, want = (each.reshape(-1, width) for each in (self._whole_got, self._whole_want))
        rows = np.unique(self._at // width)
        factors = [
            self._factor(_floats(got[row, :_SAMPLES]), _floats(want[row, :_SAMPLES]))
            for row in rows[:: -(-rows.size // _FEWEST)]
        ]
        return sum(map(bool, factors)) >= _MOST * len(factors)


def _floats(values: Any) -> Floats:
    return np.asarray(values).astype(np.float64)
