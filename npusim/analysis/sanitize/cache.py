"""The AICore's scalar cache, which no flag or barrier makes coherent."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from npusim.analysis.sanitize.clocks import Agent, Stamp
from npusim.analysis.sanitize.history import History
from npusim.analysis.sanitize.op_access import OpAccess
from npusim.analysis.sanitize.races import Verdict
from npusim.core.access import Access, overlap
from npusim.core.op import Core
from npusim.core.sync import CACHE_LINE

Report = Callable[[OpAccess, OpAccess, tuple[int, int], Verdict], None]

_SHARED_LINE = Verdict(
    "warning",
    f"a scalar store writes back its whole {CACHE_LINE}-byte cache line, so one write can be lost",
    f"keep each core's scalar stores in their own {CACHE_LINE}-byte lines, or on A5 use pto.st_dev",
)
_UNFLUSHED = Verdict(
    "warning",
    "the scalar store may still be in its core's cache",
    "put pto.dcci after the store and before the sync that follows it, or on A5 use pto.st_dev",
    ordered=True,
)
_STALE = Verdict(
    "warning",
    "the scalar cache may still hold the line from before that write",
    "put pto.dcci before the load, or use pto.ld_dev",
    ordered=True,
)


@dataclass
class _Store:
    """A store that went into a core's cache."""

    op_access: OpAccess
    flush: Stamp | None = None
    """The end of the flush that wrote the store back, once there has been one."""
    polls: dict[Agent, tuple[OpAccess, Stamp]] = field(default_factory=dict)
    """Each agent's first poll before the flush. On a device that poll would go on spinning."""

    def is_flushed_before(self, agent: Agent) -> bool:
        flush = self.flush
        return flush is not None and (flush.agent is agent or agent.knows(flush))


@dataclass
class _Line:
    fresh: set[Core] = field(default_factory=set)
    """The cores whose copy of the line matches memory."""
    stale: dict[Core, OpAccess] = field(default_factory=dict)
    """The cores that hold an older copy, each with the write that it missed."""
    stores: dict[int, _Store] = field(default_factory=dict)
    """The last store to each address."""

    def forget(self, core: Core) -> None:
        self.fresh.discard(core)
        self.stale.pop(core, None)


class ScalarCaches:
    """Tracks which lines of one space each core's cache holds, assuming that none is evicted."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._lines: dict[int, _Line] = {}
        self._numbers: list[int] = []
        self._held: dict[Core, set[int]] = defaultdict(set)
        self._stores = History()

    def bypass(self, op_access: OpAccess, stamp: Stamp) -> None:
        """Check an access that goes straight to memory against the cached lines that it covers."""
        low, high = op_access.access.extent
        first = bisect_left(self._numbers, low // CACHE_LINE)
        for number in self._numbers[first : bisect_left(self._numbers, high / CACHE_LINE)]:
            self._visit(op_access, stamp, number, None)

    def through(self, op_access: OpAccess, stamp: Stamp) -> None:
        """Check and record a scalar load or store that uses the cache."""
        access, core = op_access.access, op_access.agent.core
        number = access.address // CACHE_LINE
        if number not in self._lines:
            self._lines[number] = _Line()
            insort(self._numbers, number)
        line = self._lines[number]
        self._visit(op_access, stamp, number, core)
        self._held[core].add(number)
        missed = line.stale.get(core)
        if missed is None:
            line.fresh.add(core)
        elif access.kind == "read" and (shared := overlap(missed.access, access)):
            self._report(missed, op_access, shared, _STALE)
        if access.kind != "read":
            if replaced := line.stores.get(access.address):
                self._report_polls(replaced)
            line.stores[access.address] = _Store(op_access)
            self._share(op_access, stamp, number)

    def flush(self, address: int | None, stamp: Stamp) -> None:
        """Write back and drop a core's line at an address, or all its lines if that is None."""
        core = stamp.agent.core
        held = self._held[core]
        for number in set(held) if address is None else held & {address // CACHE_LINE}:
            line = self._lines[number]
            held.remove(number)
            line.forget(core)
            for store in line.stores.values():
                if store.flush is None and store.op_access.agent.core is core:
                    self._write_back(store, stamp)

    def retire(self, core: Core) -> None:
        """Drop the lines of a core that has ended, since it reads none of them again."""
        for number in self._held.pop(core, ()):
            self._lines[number].forget(core)

    def close(self) -> None:
        """Report the polls that still wait for a cached store when the run ends."""
        for line in self._lines.values():
            for store in line.stores.values():
                self._report_polls(store)

    def _write_back(self, store: _Store, stamp: Stamp) -> None:
        """Flush a store, which ends the polls for it unless the flush had to wait for them."""
        store.flush = stamp
        for agent, (_, polled) in list(store.polls.items()):
            if stamp.clock.get(agent, 0) < polled.epoch:
                agent.acquire(stamp)
                del store.polls[agent]

    def _report_polls(self, store: _Store) -> None:
        for poll, _ in store.polls.values():
            self._report(store.op_access, poll, store.op_access.access.extent, _UNFLUSHED)

    def _meet(self, stores: list[_Store], op_access: OpAccess, stamp: Stamp, whole: Access) -> None:
        """Check an access against the stores to its line that other caches still hold.

        One flush mends them all, so only one is reported.
        """
        hit = [store for store in stores if overlap(store.op_access.access, op_access.access)]
        if hit and op_access.polling:
            for store in hit:
                if store.flush:
                    op_access.agent.acquire(store.flush)
                else:
                    store.polls.setdefault(op_access.agent, (op_access, stamp))
        elif hit:
            newest = hit[-1].op_access
            self._report(newest, op_access, newest.access.extent, _UNFLUSHED)
        elif stores and op_access.access.kind != "read":
            self._report(stores[-1].op_access, op_access, whole.extent, _SHARED_LINE)

    def _visit(self, op_access: OpAccess, stamp: Stamp, number: int, own: Core | None) -> None:
        """Check an access against the caches other than `own`. A write makes their copies stale."""
        line, writes = self._lines[number], op_access.access.kind != "read"
        if not (line.stores or (writes and line.fresh)):
            return
        whole = _whole_line(op_access.access, number)
        if not overlap(whole, op_access.access):
            return
        foreign = [store for store in line.stores.values() if store.op_access.agent.core is not own]
        cached = [store for store in foreign if not store.is_flushed_before(op_access.agent)]
        self._meet(cached, op_access, stamp, whole)
        if writes:
            line.stale.update({core: op_access for core in line.fresh if core is not own})
            line.fresh &= {own}

    def _share(self, op_access: OpAccess, stamp: Stamp, number: int) -> None:
        """Report unordered stores to one line, which collide even if each is flushed at once."""
        whole = _whole_line(op_access.access, number)
        for conflict in self._stores.conflicts(whole, stamp.clock, op_access.agent):
            self._report(conflict.op_access, op_access, conflict.shared, _SHARED_LINE)
        self._stores.add(op_access._replace(access=whole), stamp, 0)


def _whole_line(access: Access, number: int) -> Access:
    return access._replace(address=number * CACHE_LINE, size=CACHE_LINE, dims=(), offsets=None)
