"""The AICore's scalar cache, which no flag or barrier makes coherent."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from npusim.analysis.sanitize.clocks import Agent, Stamp
from npusim.analysis.sanitize.history import History
from npusim.analysis.sanitize.op_access import OpAccess
from npusim.analysis.sanitize.races import Verdict
from npusim.analysis.sanitize.shadow import Shadow
from npusim.core.access import Access, overlap
from npusim.core.op import Core
from npusim.core.sync import CACHE_LINE

Report = Callable[[OpAccess, OpAccess, tuple[int, int], Verdict], None]

SHARED_LINE = Verdict(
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
_WRITTEN_BACK = Verdict(
    "warning",
    f"the scalar cache may hold the {CACHE_LINE}-byte line from before that write, "
    "and writing the line back undoes it",
    "change the word in UB and store it with the rest, or wait for that write and put pto.dcci "
    "before the scalar store",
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
    copies: dict[Core, dict[Hashable, OpAccess]] = field(default_factory=dict)
    """The cores that hold the line, each with the writes that its copy has missed."""
    stores: dict[int, _Store] = field(default_factory=dict)
    """The last store to each address."""


class ScalarCaches:
    """Tracks which lines of one space each core's cache holds, assuming that none is evicted."""

    def __init__(self, report: Report, shadow: Shadow) -> None:
        self._report = report
        self._shadow = shadow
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
        if core not in line.copies:
            line.copies[core] = self._in_flight(op_access, number)
        for missed in line.copies[core].values():
            self._use_stale(op_access, missed, number)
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
            del line.copies[core]
            for store in line.stores.values():
                if store.flush is None and store.op_access.agent.core is core:
                    self._write_back(store, stamp)

    def retire(self, core: Core) -> None:
        """Drop the lines of a core that has ended, since it reads none of them again."""
        for number in self._held.pop(core, ()):
            del self._lines[number].copies[core]

    def close(self) -> None:
        """Report the polls that still wait for a cached store when the run ends."""
        for line in self._lines.values():
            for store in line.stores.values():
                self._report_polls(store)

    def _in_flight(self, op_access: OpAccess, number: int) -> dict[Hashable, OpAccess]:
        """Find the uncached writes to a line that may land after an access has fetched it.

        One to the access's own bytes is a plain race, and is reported as that.
        """
        agent, whole = op_access.agent, whole_line(op_access.access, number)
        return {
            _key(write): write
            for write, _, _ in self._shadow.stores(whole, agent.clock, agent)
            if not (write.access.cached or overlap(write.access, op_access.access))
            and not (agent.core.auto_sync and write.agent.core is agent.core)
        }

    def _use_stale(self, op_access: OpAccess, missed: OpAccess, number: int) -> None:
        """Report a load of bytes that a copy has missed, or a store that writes them back."""
        access = op_access.access
        if access.kind == "read":
            if shared := overlap(missed.access, access):
                self._report(missed, op_access, shared, _STALE)
        elif shared := overlap(missed.access, whole_line(access, number)):
            low, high = access.extent
            if shared[0] < low or high < shared[1]:
                self._report(missed, op_access, shared, _WRITTEN_BACK)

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
            self._report(stores[-1].op_access, op_access, whole.extent, SHARED_LINE)

    def _visit(self, op_access: OpAccess, stamp: Stamp, number: int, own: Core | None) -> None:
        """Check an access against the caches other than `own`. A write makes their copies stale."""
        line, writes = self._lines[number], op_access.access.kind != "read"
        if not (line.stores or (writes and line.copies)):
            return
        whole = whole_line(op_access.access, number)
        if not overlap(whole, op_access.access):
            return
        foreign = [store for store in line.stores.values() if store.op_access.agent.core is not own]
        cached = [store for store in foreign if not store.is_flushed_before(op_access.agent)]
        self._meet(cached, op_access, stamp, whole)
        if writes:
            for core, missed in line.copies.items():
                if core is not own:
                    missed.setdefault(_key(op_access), op_access)

    def _share(self, op_access: OpAccess, stamp: Stamp, number: int) -> None:
        """Report unordered stores to one line, which collide even if each is flushed at once."""
        whole = whole_line(op_access.access, number)
        for conflict in self._stores.conflicts(whole, stamp.clock, op_access.agent):
            self._report(conflict.op_access, op_access, conflict.shared, SHARED_LINE)
        self._stores.add(op_access._replace(access=whole), stamp, 0)


def _key(write: OpAccess) -> Hashable:
    return write.location.key, write.access.pattern


def whole_line(access: Access, number: int) -> Access:
    """Widen an access to the cache line of a number."""
    return access._replace(address=number * CACHE_LINE, size=CACHE_LINE, dims=(), offsets=None)
