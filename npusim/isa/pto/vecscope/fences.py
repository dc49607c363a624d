"""Follows a scope's accesses byte by byte, to find its bytes and the hazards inside it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from npusim.base.finding import Finding
from npusim.core.access import Access, AccessKind
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.vecscope.access_log import AccessSite, UbAccess
from npusim.isa.pto.vecscope.registers import (
    per_row,
)
from npusim.isa.pto.vecscope.unit import Entry
from npusim.memory.space import Space

_CLASSES = {"V": ("VLD", "VST"), "S": ("LD", "ST")}
FENCES: dict[str, tuple[tuple[str, str], ...]] = {
    f"{first}{second}_ALL": tuple((a, b) for a in _CLASSES[first] for b in _CLASSES[second])
    for first in _CLASSES
    for second in _CLASSES
}
FENCES |= {
    "_".join(pair): (pair,)
    for pairs in FENCES.values()
    for pair in pairs
    if "ST" in pair[0] + pair[1]
}
"""Each kind of `mem_bar`, and the (earlier, later) kinds of access that it orders."""


class _Ranges:
    """A set of bytes."""

    def __init__(self) -> None:
        self._starts: list[Array] = []
        self._ends: list[Array] = []

    def add(self, starts: Array, size: int) -> None:
        self._starts.append(starts)
        self._ends.append(starts + size)

    def runs(self) -> tuple[Array, Array]:
        """Where each unbroken run starts and ends, in order."""
        starts, ends = np.sort(np.concatenate(self._starts)), np.sort(np.concatenate(self._ends))
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        starts, ends = np.append(starts[0], starts[gaps + 1]), np.append(ends[gaps], ends[-1])
        self._starts, self._ends = [starts], [ends]
        return starts, ends


class FenceChecker:
    """Is fed the accesses of one run of a scope, in order."""

    def __init__(self, space: Space, report: Callable[[Finding], None] | None) -> None:
        self.space = space
        self.report = report
        size = space.allocations[0].data.size
        self._covered: dict[tuple[AccessSite, str | None], _Ranges] = defaultdict(_Ranges)
        self._stores: dict[AccessSite, int] = {}
        self._writer = np.zeros(size, np.int32)
        """For each byte, the number in `_stores` of the last store to it; 0 for none."""
        self._stamp = np.zeros(size, np.int32)
        """And how many fences had been passed by then."""
        self._fences = 0
        self._ordered: dict[tuple[str, str], int] = {}

    def feed(self, log: Iterable[Entry]) -> None:
        """Take the next accesses and fences."""
        for ranges in self._covered.values():
            ranges.runs()  # Merging them keeps a long scope's record small.
        for entry in log:
            if isinstance(entry, str):
                self._fences += 1
                self._ordered.update(dict.fromkeys(FENCES[entry], self._fences))
            else:
                self._follow(UbAccess(*entry))

    def accesses(self) -> list[Access]:
        """What each instruction wrote, and what it read that the scope had not written."""
        found: list[Access] = []
        for (site, name), ranges in self._covered.items():
            kind: AccessKind = "write" if site.writes else "read"
            access = Access(self.space, kind, 0, 0, name=name, location=site.op.location)
            found += _patterns(access, *ranges.runs())
        return found

    def _follow(self, access: UbAccess) -> None:
        site = access.site
        starts, size = access.pieces()
        index = (per_row(starts) + np.arange(size)).ravel()
        writers = self._writer[index]
        if writers.any():
            if self.report:
                for finding in self._hazards(site, writers, self._stamp[index]):
                    self.report(finding)
            if not site.writes:
                starts, size = index[writers == 0], 1
        if starts.size:
            self._covered[site, access.name].add(starts, size)
        if site.writes:
            self._writer[index] = self._stores.setdefault(site, len(self._stores) + 1)
            self._stamp[index] = self._fences

    def _hazards(self, site: AccessSite, writers: Array, stamps: Array) -> Iterator[Finding]:
        """Hardware orders two accesses by itself only if they use the same register."""
        stores = list(self._stores)
        for number in np.flatnonzero(np.bincount(writers)[1:]).tolist():
            store = stores[number]
            if site.writes and site.register is store.register:
                continue
            fenced_before = self._ordered.get((store.kind, site.kind), 0)
            if (stamps[writers == number + 1] >= fenced_before).any():
                yield _race(store, site)


def _race(store: AccessSite, later: AccessSite) -> Finding:
    verb = "overwrites" if later.writes else "reads"
    return Finding(
        "race",
        "warning",
        f"{later.op.name} {verb} bytes of UB that {store.op.name} at "
        f"{store.op.location.brief} stored earlier in the same vector scope, "
        "with no fence between them",
        (later.op.location.labelled(verb), store.op.location.labelled("stores")),
        hint=f'put pto.mem_bar "{store.kind}_{later.kind}" between them',
    )


def _patterns(access: Access, starts: Array, ends: Array) -> Iterator[Access]:
    """Runs of bytes as one access for each length of run, strided where it can be."""
    sizes = ends - starts
    for size in sorted(set(sizes.tolist())):
        same = starts[sizes == size]
        strides = np.diff(same)
        run = access._replace(address=int(same[0]), size=size)
        if not strides.size:
            yield run
        elif (strides == strides[0]).all():
            yield run._replace(dims=((same.size, int(strides[0])),))
        else:
            yield run._replace(offsets=same - same[0])


def unflushed_tail(site: AccessSite) -> Finding:
    """The warning about a stream that this store ended."""
    return Finding(
        "unflushed",
        "warning",
        f"what {site.op.name} stores after the last 32-byte boundary is never flushed",
        (site.op.location,),
        hint="end the stream with pto.vstas or pto.vstar, at the address where it stopped",
    )
