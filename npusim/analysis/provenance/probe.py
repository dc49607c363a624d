"""Finds the elements that an instruction's results are computed from.

A front end may state them. Otherwise they are found by experiment: the instruction is evaluated
again with some elements of one source spoiled, to see which results change. Spoiling the elements
whose index has a certain bit set, and then the others, tells every result at once what that bit is
in the elements that it depends on. So a tile of 4,096 elements takes 24 experiments.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import permutations

import numpy as np

from npusim.analysis.provenance.record import Mask, Record, distinct
from npusim.base.errors import Error
from npusim.core.executed import Array, Indices

_SAMPLES = 64
"""If this many elements spread over a range each matter, the rest are taken to."""
_EXHAUSTIVE = 1 << 22
"""Every element of a range is tried if their number times the size of the source is below this."""


class Dependencies:
    """Says what the elements of one result of an instruction depend on."""

    def __init__(self, record: Record, number: int) -> None:
        self._record, self._number = record, number

    def of(self, wanted: Indices) -> list[Indices]:
        """List for each source, in order and once each, the elements that the wanted ones need."""
        record = self._record
        if record.depends:
            found = [np.asarray(each) for each in record.depends(self._number, wanted)]
        elif record.evaluate and record.sources:
            found = self._probed(wanted)
        else:
            found = [np.arange(source.stored.size) for source in record.sources]
        found = [distinct(each.reshape(-1)) for each in found]
        return [
            each if source.active is None or not each.size else each[source.active[each]]
            for source, each in zip(record.sources, found, strict=True)
        ]

    def _probed(self, wanted: Indices) -> list[Indices]:
        """Experiment on the real values or, if no one source matters there as in 0 * 0, on ones."""
        found = self._untied(self._real.inputs(wanted), wanted)
        sources = self._record.sources
        if self._record.is_move or any(
            each.size and not source.is_address for source, each in zip(sources, found, strict=True)
        ):
            return found
        ones = [each.stored if each.is_address else np.ones_like(each.stored) for each in sources]
        return _Experiment(self._record, self._number, ones).inputs(wanted)

    def _untied(self, found: list[Indices], wanted: Indices) -> list[Indices]:
        """Add what chose between two equal operands, as a select's mask, by making them differ."""
        stored = [source.stored for source in self._record.sources]
        for (chosen, used), (other, also_used) in permutations(zip(stored, found, strict=True), 2):
            is_rival = other.dtype == chosen.dtype and other.shape in ((), chosen.shape)
            if not (is_rival and chosen.ndim) or chosen.dtype.kind not in "iuf":
                continue
            at = np.setdiff1d(used, also_used)
            if (chosen.flat[at] == np.broadcast_to(other, chosen.shape).flat[at]).any():
                apart = np.where(chosen == other, chosen == 0, chosen).astype(chosen.dtype)
                baseline = [apart if each is chosen else each for each in stored]
                more = _Experiment(self._record, self._number, baseline).inputs(wanted)
                return [np.concatenate(pair) for pair in zip(found, more, strict=True)]
        return found

    @cached_property
    def _real(self) -> "_Experiment":
        """Infinities and NaNs would hide any other change, so ones stand in for them."""
        tame = []
        for source in self._record.sources:
            stored = source.stored
            if (is_odd := source.non_finite()).any():
                stored = np.where(is_odd.reshape(stored.shape), np.ones_like(stored), stored)
            tame.append(stored)
        return _Experiment(self._record, self._number, tame)


class _Experiment:
    """Evaluates an instruction on sources that differ from a baseline in one of them."""

    def __init__(self, record: Record, number: int, baseline: list[Array]) -> None:
        self._record, self._number, self._baseline = record, number, baseline
        self._expected = self._outcome(baseline)
        self._spoiled: dict[int, list[Array]] = {}
        self._bits: dict[int, tuple[Indices, Indices, Indices]] = {}

    def inputs(self, wanted: Indices) -> list[Indices]:
        found = []
        for position, source in enumerate(self._record.sources):
            is_plain_scalar = source.stored.size == 1 and not self._record.is_move
            if self._expected is None or is_plain_scalar or not source.stored.size:
                found.append(np.arange(source.stored.size))
            elif source.stored.size == 1:
                matters = source.is_address or self._matters(position, 0, wanted)
                found.append(np.arange(int(matters)))
            else:
                found.append(self._elements(position, wanted))
        return found

    def _elements(self, position: int, wanted: Indices) -> Indices:
        if position not in self._bits:
            self._bits[position] = self._index_bits(position)
        codes, ones, zeros = self._bits[position]
        ones, zeros = ones[wanted], zeros[wanted]
        every_bit = (1 << int(codes[-1]).bit_length()) - 1
        free = every_bit & ~(ones ^ zeros)
        single = np.searchsorted(codes, ones[free == 0]).clip(max=codes.size - 1)
        is_range = (free != 0) & ((ones | zeros) != 0)
        ranges = np.zeros(codes.size, bool)
        for loose, fixed in np.unique([free[is_range], (ones & ~free)[is_range]], axis=1).T:
            ranges |= codes & ~loose == fixed
        ranges[single] = False
        return np.concatenate([single, self._confirmed(position, np.flatnonzero(ranges), wanted)])

    def _index_bits(self, position: int) -> tuple[Indices, Indices, Indices]:
        """Give each element a code, which has the bits of its index along each axis.

        Then find, for each result, the bits that are set and clear in the elements that change it.
        """
        assert self._expected is not None
        shape = self._baseline[position].shape
        padded = [1 << (length - 1).bit_length() for length in shape]
        codes = np.ravel_multi_index(tuple(np.indices(shape)), padded).reshape(-1)
        ones, zeros = np.zeros((2, self._expected.size), np.int64)
        for bit in (1 << number for number in range(int(codes[-1]).bit_length())):
            half = (codes & bit != 0).reshape(shape)
            for found, chosen in (ones, half), (zeros, ~half):
                for changed in self._changes(position, chosen):
                    found |= changed * bit
        return codes, ones, zeros

    def _confirmed(self, position: int, candidates: Indices, wanted: Indices) -> Indices:
        """Keep the elements of a range that matter alone, as not all do in a running sum.

        If the others matter together, as they do past a tie in a sort, all are kept.
        """
        if candidates.size * self._baseline[position].size > _EXHAUSTIVE:
            sample = candidates[np.linspace(0, candidates.size - 1, _SAMPLES).astype(int)]
            if all(self._matters(position, each, wanted) for each in sample):
                return candidates
        alone = np.array([self._matters(position, each, wanted) for each in candidates], bool)
        is_joint = not alone.all() and self._matters(position, candidates[~alone], wanted)
        return candidates if is_joint else candidates[alone]

    def _matters(self, position: int, elements: int | Indices, wanted: Indices) -> bool:
        chosen = np.zeros(self._baseline[position].shape, bool)
        chosen.flat[elements] = True
        return any(changed[wanted].any() for changed in self._changes(position, chosen))

    def _changes(self, position: int, chosen: Mask) -> Iterator[Mask]:
        """For each way to spoil the chosen elements of a source, yield the results that change."""
        stored = self._baseline[position]
        if position not in self._spoiled:
            others = (each for each in self._baseline if each is not stored)
            peers = [e for e in others if e.dtype == stored.dtype and e.shape in ((), stored.shape)]
            self._spoiled[position] = _spoiled(stored) + peers  # Only a peer may compare equal.
        for spoiled in self._spoiled[position]:
            sources = list(self._baseline)
            sources[position] = np.where(chosen, spoiled, stored)
            if (outcome := self._outcome(sources)) is not None:
                yield outcome != self._expected

    def _outcome(self, sources: list[Array]) -> Array | None:
        """Give the result's bits, or None if the instruction refuses, as it may a wild index."""
        assert self._record.evaluate
        stored = self._record.results[self._number].stored
        with suppress(Error, IndexError, ArithmeticError, ValueError), np.errstate(all="ignore"):
            values = np.asarray(self._record.evaluate(sources)[self._number], stored.dtype)
            flat = np.broadcast_to(values, stored.shape).flatten()
            return flat.view(f"u{flat.itemsize}") if flat.dtype.kind in "fV" else flat
        return None


def _spoiled(stored: Array) -> list[Array]:
    """List other values for an array's elements, of which one should change whatever reads it."""
    if stored.dtype.kind == "b":
        return [~stored]
    if stored.dtype.kind in "fV":
        with np.errstate(over="ignore"):
            sizes = np.ldexp(1.5, np.arange(1023, 0, -1)).astype(stored.dtype)
        huge = sizes[np.isfinite(sizes)][0]
        return [np.array(each).astype(stored.dtype) for each in (np.nan, huge, -huge)]
    limits = np.iinfo(stored.dtype)
    noise = np.random.default_rng(0).integers(limits.min, limits.max, stored.shape, stored.dtype)
    extremes = [np.array(each, stored.dtype) for each in (limits.max, limits.min)]
    return [*extremes, noise, stored ^ 1, (stored == 0).astype(stored.dtype)]
