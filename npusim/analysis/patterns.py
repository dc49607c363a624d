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
    shape = _ragged_edges(wrong) or _triangle(wrong) if wrong.ndim > 1 else None
    places = [shape] if shape else [_where(wrong, axis) for axis in range(wrong.ndim)]
    return list(filter(None, [*places, relation]))


def _matrix(wrong: Mask) -> Mask:
    """Lay the matrices of a batch over each other."""
    return np.asarray(wrong.reshape(-1, *wrong.shape[-2:]).any(axis=0))


def _ragged_edges(wrong: Mask) -> str | None:
    """Recognise the last rows together with the last columns, as tiles ragged in both leave."""
    hit = _matrix(wrong)
    row, column = (int(np.argmax(hit.mean(axis=1 - axis) > _MOST)) for axis in range(2))
    tiles = _tail_of(row, hit.shape[0]), _tail_of(column, hit.shape[1])
    if not all(tiles) or hit[:row, :column].any():
        return None
    rows, columns = (
        _span(noun, np.arange(size) >= first)
        for noun, size, first in zip(("row", "column"), hit.shape, (row, column), strict=True)
    )
    tails = f"the ragged tails past multiples of {tiles[0]} and {tiles[1]}"
    return f"only {rows} and {columns} are wrong, {tails}"


def _tail_of(first: int, size: int) -> int | None:
    """Find a size of tile whose last whole one ends at an index, and leaves less than one more."""
    tile = first & -first
    return tile if size - first < tile and tile >= _SMALLEST_TILE else None


def _triangle(wrong: Mask) -> str | None:
    """Recognise a diagonal, or one side of it, as a wrong causal mask leaves."""
    hit = _matrix(wrong)
    if min(hit.shape) < _FEWEST:
        return None
    errors, on = np.count_nonzero(hit), np.count_nonzero(hit.diagonal())
    if errors == on:
        return "only elements on the diagonal are wrong" if on > _MOST * min(hit.shape) else None
    for side, half in (("above", hit.T), ("below", hit)):
        lower = np.tri(half.shape[0], half.shape[1], 0 if on else -1, np.bool_)
        if errors == np.count_nonzero(half & lower) > _MOST * np.count_nonzero(lower):
            is_most = np.count_nonzero(lower) > _MOST * lower.size  # so it says next to nothing
            where = f"on and {side}" if on else side
            return None if is_most else f"only elements {where} the diagonal are wrong"
    return None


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
    if hit[first:].all() and (tile := _tail_of(first, hit.size)):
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
        shift = self._shift()
        fitting = [f"shifted {self._direction(shift)}"] if shift else []
        if fitting := fitting + self._arithmetic(got, want):  # A ramp is both shifted and offset.
            yield f"they are the golden {', or '.join(fitting)}"
        for noun, axis in (("row", -1), ("column", -2)):
            if change := self._change_of_each_line(axis):
                yield f"each wrong {noun} is the golden's {change} of its own"

    def _close(self, got: Any, want: Any, rounding: float = 0) -> Mask:
        return np.isclose(got, want, self._rtol, self._atol + rounding)

    def _fits(self, got: Floats, explained: Floats, rounding: float = 0) -> bool:
        return bool(self._close(got, explained, rounding).mean() >= _MOST)

    def _all_the_same(self) -> str | None:
        if np.unique(self._got).size > 1:
            is_lost = not np.isfinite(self._got).any()
            is_lost = is_lost and not np.isfinite(_floats(self._whole_got[self._wrong])).any()
            return "infinite or NaN" if is_lost else None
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
        """List the golden's elements that may be close to a value."""
        want = self._whole_want.reshape(-1)
        slack = np.float64(2 * (self._atol + self._rtol * abs(value)))
        return np.flatnonzero((want >= value - slack) & (want <= value + slack))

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

    def _arithmetic(self, got: Floats, want: Floats) -> list[str]:
        """Word the factor or the offset that explains some elements, or the closer of the two."""
        factor, offset = self._factor(got, want), self._offset(got, want)
        found = {f"times {factor:.4g}": factor * want} if factor else {}
        if offset:
            found[f"{'plus' if offset > 0 else 'minus'} {abs(offset):.4g}"] = want + offset
        return sorted(found, key=lambda words: np.nanmedian(np.abs(got - found[words])))[:1]

    def _factor(self, got: Floats, want: Floats) -> float | None:
        """Fit a factor. Between integers, which are rounded, a power of two comes first."""
        known = np.isfinite(got) & np.isfinite(want)
        fitted = float(got[known] @ want[known] / (want[known] @ want[known]))
        power = float(np.copysign(2 ** np.round(np.log2(abs(fitted))), fitted))
        for factor in (power, fitted) if self._rounding else (fitted,):
            rounding = self._rounding * (1 + abs(factor))
            if self._fits(got, factor * want, rounding) and not self._fits(got, want, rounding):
                return factor
        return None

    def _offset(self, got: Floats, want: Floats) -> float | None:
        steps = got - want
        steps = steps[np.isfinite(steps)]
        offset = float(np.median(steps)) if steps.size else 0
        return offset if self._fits(got, want + offset) and not self._fits(got, want) else None

    def _change_of_each_line(self, axis: int) -> str | None:
        """Say if a factor or an offset explains each wrong row, or each column, of a few."""
        shape = self._wrong.shape
        if len(shape) < 2 or shape[axis] < _FEWEST:
            return None
        index: list[Any] = list(np.unravel_index(self._at, shape))
        index[axis] = np.zeros_like(self._at)
        lines = np.unique(np.transpose(index), axis=0)
        pairs = []
        for line in lines[:: -(-len(lines) // _FEWEST)].tolist():
            line[axis] = slice(_SAMPLES)
            pairs.append([_floats(e[tuple(line)]) for e in (self._whole_got, self._whole_want)])
        for words, fit in (("times a factor", self._factor), ("plus an offset", self._offset)):
            fits = (np.unique(got).size >= _FEWEST / 2 and fit(got, want) for got, want in pairs)
            if sum(map(bool, fits)) >= _MOST * len(pairs):
                return words
        return None


def _floats(values: Any) -> Floats:
    return np.asarray(values).astype(np.float64)
