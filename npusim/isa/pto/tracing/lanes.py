"""What the instructions of vector scopes and of SIMT code share. Both work on many lanes."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from npusim.core.executed import Indices
from npusim.core.op import Site
from npusim.core.task import Flow
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.tracing.dependence import NOTHING, Evaluate, Moves, aligned, everything
from npusim.isa.pto.tracing.frame import Frame, Move, Reported
from npusim.isa.pto.tracing.variables import Cells, Typed


class LaneInstruction(Reported):
    """An instruction whose dependences follow from its flow.

    In a move, the sources that are `fixed` decide what goes where. Those of them that are `by_lane`
    do so for their own lane, and the numbers among the others are what the rest is filled with.
    """

    sources: Sequence[Typed]
    results: Sequence[Typed]
    flow: Flow | None = None
    fixed: Collection[int] = ()
    by_lane: Collection[int] = ()
    lanes = 0
    """How many lanes those are read as, if not as many as they have."""
    mask: int | None = None
    """The source whose lanes, where they are off, make an aligned result zero."""

    def __init__(self, site: Site, frame: Frame, evaluate: Evaluate | None = None) -> None:
        super().__init__(site, frame)
        self.evaluate = evaluate

    @property
    def is_move(self) -> bool:  # type: ignore[override]
        return self.flow in ("move", "gather")

    @property
    def depends(self) -> Any:  # type: ignore[override]
        if self.flow is None or self.evaluate is None:
            return None
        if self.flow == "count":
            return self._counted
        arrays = [each.load() for each in self.results]
        arrays += [each.load() for n, each in enumerate(self.sources) if self._is_data(n)]
        if self.is_move:
            return None if any(each.dtype == np.bool_ for each in arrays) else self._moved
        return self._aligned if len({each.shape for each in arrays if each.ndim}) < 2 else None

    def _is_data(self, number: int) -> bool:
        return not (self.sources[number].is_address or number in self.fixed or number == self.mask)

    def _aligned(self, result: int, indices: Indices) -> list[Indices]:
        shape, computed = self.results[result].load().shape, indices
        if self.mask is not None:
            lanes = self.sources[self.mask].load()
            computed = indices[lanes[indices * lanes.size // shape[0]]]
        return [
            NOTHING
            if source.is_address or not (own := indices if n == self.mask else computed).size
            else aligned(shape, own, source.load().shape)
            for n, source in enumerate(self.sources)
        ]

    def _counted(self, result: int, indices: Indices) -> list[Indices]:
        """Any active sample could fall into a bin. The bins come first, and the mask third."""
        _, samples, mask, *others = (each.load() for each in self.sources)
        active = np.flatnonzero(mask[np.arange(samples.size) * mask.size // samples.size])
        return [indices, active, *(everything(each.shape) for each in (mask, *others))]

    @cached_property
    def _moves(self) -> Moves:
        assert self.evaluate is not None
        arrays = enumerate(each.load() for each in self.sources)
        given = [(each.shape, each.dtype) if self._is_data(n) else each for n, each in arrays]
        return Moves(self.evaluate, given)

    def _moved(self, result: int, indices: Indices) -> list[Indices]:
        found, size = self._moves.origins(result, indices), self.results[result].load().size
        for number in self.fixed:
            array = self.sources[number].load()
            if number in self.by_lane:
                lanes = (self.lanes or array.size,)
                found[number] = aligned(lanes, aligned((size,), indices, lanes), (array.size,))
            elif array.ndim or array.dtype == np.bool_ or self._moves.pads(result, indices):
                found[number] = everything(array.shape)
        return found


class HeldStores:
    """The stores of an op that runs at its start, and holds them back until its end.

    They are reported as they run. Implicit moves then put the old values back and publish the new,
    so that an op which reads too early is seen to get what it really gets.
    """

    def __init__(self, site: Site, frame: Frame) -> None:
        self._site = site
        self._frame = frame
        self._stores: list[tuple[Cells, Cells]] = []
        """The cells of each store, and a copy of what they held before."""
        self._latest: list[Cells] = []
        """A copy of what the same cells held once the op had run."""
        self._held: list[Array] = []
        """Which cells of each store have been taken back."""

    def save(self, stores: Sequence[Cells]) -> None:
        """Copy what some cells hold, before an instruction stores to them."""
        self._stores += zip(stores, self._copy(stores), strict=True)

    def ran(self) -> None:
        """Copy what the op has stored."""
        self._latest = self._copy([cells for cells, _ in self._stores])

    def taken_back(self) -> None:
        """Report the old values that memory holds again."""
        sources, results = [], []
        for (cells, old), new in zip(self._stores, self._latest, strict=True):
            now = cells.in_memory()
            self._held.append(~_same(now, new.load()))
            is_back = self._held[-1] & _same(now, old.load())
            sources.append(old.holding(now, is_back))
            results.append(cells.holding(now, is_back))
        self._move(sources[::-1], results[::-1])

    def published(self) -> None:
        """Report the op's own values, which memory holds from now on."""
        sources, results = [], []
        for (cells, _), new, held in zip(self._stores, self._latest, self._held, strict=True):
            sources.append(new.holding(new.load(), held))
            results.append(cells.holding(new.load(), held))
        self._move(sources, results)

    def _copy(self, stores: Sequence[Cells]) -> list[Cells]:
        sources = [each.holding(each.in_memory(), each.active()) for each in stores]
        copies = [each.copied() for each in sources]
        self._move(sources, copies)
        return copies

    def _move(self, sources: Sequence[Cells], results: Sequence[Cells]) -> None:
        for source, result in zip(sources, results, strict=True):
            if (live := source.active()) is None or live.any():
                Move(self._site, self._frame, [source], [result]).report()


def _same(first: Array, second: Array) -> Array:
    raw = f"u{first.itemsize}"
    return np.asarray(first.view(raw) == second.view(raw))
