"""The AICore's scalar cache, which no flag or barrier makes coherent."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from npusim.analysis.sanitize.clocks import Stamp
from npusim.analysis.sanitize.races import Verdict
from npusim.analysis.sanitize.shadow import History, Touch
from npusim.core.access import overlap
from npusim.core.op import Core
from npusim.core.sync import CACHE_LINE

Report = Callable[[Touch, Touch, tuple[int, int], Verdict], None]

_SHARED_LINE = Verdict(
    "warning",
    f"a scalar store writes back its whole {CACHE_LINE}-byte cache line, so one write can be lost",
    f"keep each core's scalar stores in their own {CACHE_LINE}-byte lines, or on A5 use pto.st_dev",
)
_UNFLUSHED = Verdict(
    "warning",
    "the scalar store may still be in its core's cache",
    "put pto.dcci after the store, or on A5 use pto.st_dev",
)
_STALE = Verdict(
    "warning",
    "the scalar cache may still hold the line from before that write",
    "put pto.dcci before the load, or on A5 use pto.ld_dev",
)


@dataclass
class _Line:
    fresh: set[Core] = field(default_factory=set)
    """The cores that hold it as it is in memory."""
    stale: dict[Core, Touch] = field(default_factory=dict)
    """The cores that hold an older copy, and the write that they missed."""
    dirty: dict[int, Touch] = field(default_factory=dict)
    """The stores that have not been written back, by address."""


class ScalarCaches:
    """What all the cores' caches hold of one space. No line is assumed to be evicted."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._lines: dict[int, _Line] = {}
        self._numbers: list[int] = []
        self._held: dict[Core, set[int]] = defaultdict(set)
        self._stores = History()

    def bypass(self, touch: Touch) -> None:
        """An access that goes straight to memory."""
        low, high = touch.access.extent
        first = bisect_left(self._numbers, low // CACHE_LINE)
        for number in self._numbers[first : bisect_left(self._numbers, high / CACHE_LINE)]:
            self._visit(touch, number, None)

    def through(self, touch: Touch, stamp: Stamp) -> None:
        """A scalar load or store that uses the cache."""
        access, core = touch.access, touch.lane.core
        number = access.address // CACHE_LINE
        if number not in self._lines:
            self._lines[number] = _Line()
            insort(self._numbers, number)
        line = self._lines[number]
        self._visit(touch, number, core)
        self._held[core].add(number)
        missed = line.stale.get(core)
        if missed is None:
            line.fresh.add(core)
        elif access.kind == "read" and (shared := overlap(missed.access, access)):
            self._report(missed, touch, shared, _STALE)
        if access.kind != "read":
            line.dirty[access.address] = touch
            self._share(touch, stamp, number)

    def flush(self, core: Core, address: int | None) -> None:
        """`dcci`."""
        held = self._held[core]
        for number in set(held) if address is None else held & {address // CACHE_LINE}:
            line = self._lines[number]
            held.remove(number)
            line.fresh.discard(core)
            line.stale.pop(core, None)
            line.dirty = {at: each for at, each in line.dirty.items() if each.lane.core is not core}

    def _visit(self, touch: Touch, number: int, own: Core | None) -> None:
        """Meet what caches other than `own` hold of a line."""
        line, access = self._lines[number], touch.access
        writes = access.kind != "read"
        if not (line.dirty or (writes and line.fresh)):
            return
        whole = access._replace(address=number * CACHE_LINE, size=CACHE_LINE, dims=(), offsets=None)
        if not overlap(whole, access):
            return
        for store in line.dirty.values():
            if store.lane.core is own:
                continue
            if shared := overlap(store.access, access):
                self._report(store, touch, shared, _UNFLUSHED)
            elif writes:
                self._report(store, touch, whole.extent, _SHARED_LINE)
        if writes:
            line.stale.update({core: touch for core in line.fresh if core is not own})
            line.fresh &= {own}

    def _share(self, touch: Touch, stamp: Stamp, number: int) -> None:
        """Unordered stores to one line collide even if each is flushed at once."""
        whole = touch.access._replace(address=number * CACHE_LINE, size=CACHE_LINE, dims=())
        for conflict in self._stores.conflicts(whole, stamp.clock, touch.lane):
            self._report(conflict.touch, touch, conflict.shared, _SHARED_LINE)
        self._stores.add(touch._replace(access=whole), stamp, 0)
