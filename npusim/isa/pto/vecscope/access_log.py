"""The record of one access to UB, and the proof that a batch's iterations are independent."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from npusim.core.op import Site
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.vecscope.registers import Mask, Number, per_row, split


class LiveParts(NamedTuple):
    """The parts of a loaded vector that are used: `LiveLanes`, with the masks' values."""

    parts: int
    """How many equal parts the vector has."""
    terms: tuple[tuple[tuple[Mask, int], ...], ...]
    """A union of intersections of masks, each with the number of lanes that it is read as."""


@dataclass(frozen=True, eq=False, slots=True)
class AccessSite:
    """How one static instruction reaches UB."""

    op: Site
    kind: str
    """As `mem_bar` spells it: `VLD` or `VST`, and `LD` or `ST` for a scalar."""
    alignment: int = 1
    indexed: bool = False
    """Whether each lane or block has an address of its own."""
    register: Value | None = None
    """What a store writes."""

    @property
    def writes(self) -> bool:
        """Whether this is a store."""
        return self.kind.endswith("ST")


class UbAccess(NamedTuple):
    """`size` bytes at each address. An indexed access has an axis of them for each iteration."""

    site: AccessSite
    address: Number
    size: int
    live: Array | LiveParts | None
    """Which of the indexed addresses, or of the equal parts of the bytes, take part."""
    name: str | None

    def pieces(self) -> tuple[Array, int]:
        """Give the first byte of every piece that takes part, and the size of a piece."""
        live = self._live()
        if live is None:
            return np.ravel(self.address), self.size
        if self.site.indexed:
            starts, size = self.address, self.size
        else:
            size = self.size // live.shape[-1]
            starts = per_row(self.address) + np.arange(0, self.size, size)
        starts, live = np.broadcast_arrays(starts, live)
        return starts[live], size

    def ranges(self, iterations: Array) -> tuple[Array, Array, Array]:
        """Give the starts and ends of ranges that cover the bytes, and the iteration of each."""
        live, start = self._live(), self.address
        end = start + self.size
        if self.site.indexed:
            iterations = per_row(iterations)
        elif live is not None:
            size = self.size // live.shape[-1]
            start, end = start + live.argmax(-1) * size, end - live[..., ::-1].argmax(-1) * size
            live = np.asarray(live.any(-1))
        if live is None and np.shape(start) == iterations.shape and not self.site.indexed:
            return start, end, iterations
        *ranges, live = np.broadcast_arrays(start, end, iterations, True if live is None else live)
        start, end, iterations = (each[live] for each in ranges)
        return start, end, iterations

    def signature(self) -> bytes:
        """Give bytes that tell this access from any other."""
        address, live = np.asarray(self.address), np.asarray(self._live(), np.bool_)
        header = id(self.site), self.size, self.name, address.shape, live.shape
        return repr(header).encode() + address.tobytes() + live.tobytes()

    def _live(self) -> Array | None:
        if not isinstance(self.live, LiveParts):
            return self.live
        parts, terms = self.live
        union: list[Array] = []
        for term in terms:
            partial = [live for mask, lanes in term if (live := mask.live(lanes)) is not None]
            if not partial:
                return None
            union.append(reduce(and_, [_coarsened(live, parts) for live in partial]))
        return reduce(or_, union)


def _coarsened(live: Array, parts: int) -> Array:
    """Say which of some equal parts have a live lane."""
    return live if live.shape[-1] == parts else np.asarray(split(live, parts).any(-1))


def independent(logged: Iterable[UbAccess], trips: int) -> bool:
    """Whether no byte that one iteration of a batch writes is accessed by another.

    Ranges that overlap form a cluster. A cluster with a write must belong to one iteration.
    """
    iterations = np.arange(trips)
    accesses = [(access.site.writes, access.ranges(iterations)) for access in logged]
    if not any(writes and len(ranges[0]) for writes, ranges in accesses):
        return True
    flags, ranges = zip(*accesses, strict=True)
    start, end, iteration = (np.concatenate(column) for column in zip(*ranges, strict=True))
    order = start.argsort(kind="stable")
    overlaps = start[order[1:]] < np.maximum.accumulate(end[order[:-1]])
    shared = overlaps & (iteration[order[1:]] != iteration[order[:-1]])
    if not shared.any():
        return True
    cluster = np.concatenate(([0], np.cumsum(~overlaps)))
    writes = np.repeat(flags, [len(each[0]) for each in ranges])[order]
    return not np.isin(cluster[1:][shared], cluster[writes]).any()
