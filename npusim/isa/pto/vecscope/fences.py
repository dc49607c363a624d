"""Follows a scope's accesses byte by byte, to find its bytes and the hazards inside it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from npusim.base.finding import Finding, MissingFence
from npusim.base.location import Location
from npusim.core.access import Access, AccessKind
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.vecscope.access_log import AccessSite, UbAccess
from npusim.isa.pto.vecscope.registers import is_register, per_row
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
        """Give the starts and the ends of the unbroken runs, in order."""
        starts, ends = np.sort(np.concatenate(self._starts)), np.sort(np.concatenate(self._ends))
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        starts, ends = np.append(starts[0], starts[gaps + 1]), np.append(ends[gaps], ends[-1])
        self._starts, self._ends = [starts], [ends]
        return starts, ends


class FenceChecker:
    """Takes the accesses of one run of a scope in order, and reports those that lack a fence."""

    def __init__(self, space: Space, report: Callable[[Finding], None] | None) -> None:
        self.space = space
        self.report = report
        size = space.allocations[0].data.size
        self._covered: dict[tuple[AccessSite, str | None], _Ranges] = defaultdict(_Ranges)
        self._stores: dict[AccessSite, int] = {}
        self._writer = np.zeros(size, np.int32)
        """For each byte, the number in `_stores` of the last store to it; 0 for none."""
        self._stamp = np.zeros(size, np.int32)
        """For each byte, how many fences had been passed at its last store."""
        self._fences = 0
        self._ordered: dict[tuple[str, str], int] = {}
        self._loads: dict[Location, int] = {}
        """For each line of a vector load, the last `VST_VLD` fence before its latest run."""
        self._sources: dict[AccessSite, set[Location]] = {}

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
        """List what each instruction wrote, and what it read that the scope had not written."""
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
        if site.kind == "VLD" and self._fences:
            self._loads[site.op.location] = self._ordered.get(("VST", "VLD"), 0)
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
        """Find the stores that an access may overtake. Two of one register stay in order."""
        stores = list(self._stores)
        for number in np.flatnonzero(np.bincount(writers)[1:]).tolist():
            store = stores[number]
            if site.writes and site.register is store.register:
                continue
            fenced_before = self._ordered.get((store.kind, site.kind), 0)
            if store.kind == "VST" and site.writes:
                fenced_before = max(fenced_before, self._fence_of_sources(site))
            if (stamps[writers == number + 1] >= fenced_before).any():
                yield _race(store, site)

    def _fence_of_sources(self, store: AccessSite) -> int:
        """Find the last fence that a store follows because a load of what it stores does."""
        if store not in self._sources:
            self._sources[store] = _lines_behind(store.register)
        sources = self._sources[store]
        return max((fence for line, fence in self._loads.items() if line in sources), default=0)


def _lines_behind(register: Value | None) -> set[Location]:
    """Find the lines whose results a register is computed from, whatever path was taken."""
    pending, seen = [register] if register else [], set()
    while pending:
        owner = pending.pop().owner
        if owner and not owner.regions and owner not in seen:
            seen.add(owner)
            pending += filter(is_register, owner.operands)
    return {owner.location for owner in seen}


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
        fix=MissingFence(f"{store.kind}_{later.kind}", store.op.location, later.op.location),
    )


def _patterns(access: Access, starts: Array, ends: Array) -> Iterator[Access]:
    """Turn runs of bytes into one access for each length of run, strided where it can be."""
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
    """Word the warning about a stream that ends with this store."""
    return Finding(
        "unflushed",
        "warning",
        f"what {site.op.name} stores after the last 32-byte boundary is never flushed",
        (site.op.location,),
        hint="end the stream with pto.vstas or pto.vstar, at the address where it stopped",
    )
