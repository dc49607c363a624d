"""Finds races by happens-before, and the other mistakes that a lucky schedule would hide."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from npusim.analysis.sanitize.cache import ScalarCaches
from npusim.analysis.sanitize.clocks import Lane, Stamp
from npusim.analysis.sanitize.contents import Contents
from npusim.analysis.sanitize.counters import CounterChecks
from npusim.analysis.sanitize.history import History
from npusim.analysis.sanitize.finding_log import Ledger
from npusim.analysis.sanitize.order import FENCES, Order
from npusim.analysis.sanitize.races import (
    UNFENCED_STORE,
    Verdict,
    grade,
    overtaken,
    race,
    unchained,
)
from npusim.analysis.sanitize.op_access import Conflict, Touch
from npusim.analysis.sanitize.updates import Updates
from npusim.core.access import Access, Place
from npusim.core.block import Block
from npusim.core.observer import Observer
from npusim.core.op import SCALAR, Core, Op
from npusim.core.result import Result
from npusim.core.sync import CacheFlush, Claim, Poll, Signal, SyncCore, Update, Wait
from npusim.core.work.aicore import Transfer
from npusim.machines import Machine

_OVERLAPPING_UNITS = frozenset({"V", "M", "MTE1", "MTE2", "MTE3", "FIX"})
"""Pipes whose next op can start before the last has ended. A5's V is not one."""


class _Shadow:
    """What is known about one space."""

    def __init__(self, ledger: Ledger) -> None:
        self.reads = History()
        self.writes = History()
        self.updates = History()
        """Those of signals. They are many, and do not conflict with each other."""
        self.contents = Contents(ledger)
        self.has_scalar_stores = False

    def history(self, op: Op, access: Access) -> History:
        """Where an access belongs."""
        if isinstance(op, Update):
            return self.updates
        return self.reads if access.kind == "read" else self.writes

    def rivals(self, op: Op, access: Access) -> tuple[History, ...]:
        """What an access can conflict with."""
        if isinstance(op, Update):
            return self.writes, self.reads
        if access.kind == "read":
            return self.writes, self.updates
        return self.writes, self.updates, self.reads


_Placed = Sequence[tuple[Touch, _Shadow]]
"""An op's touches, each with what is known about its space."""


class _BlockState:
    """What is kept only while a block runs."""

    def __init__(self, ledger: Ledger) -> None:
        self.cores: dict[Core, bool] = {}
        """Those that have issued an op, and whether each is still running."""
        self.shadows: dict[Place, _Shadow] = defaultdict(lambda: _Shadow(ledger))
        self.counters = CounterChecks(ledger)


class Sanitizer(Observer):
    """Checks each op's footprint against the earlier ones that nothing orders it after."""

    def __init__(self, machine: Machine) -> None:
        self._overlapping = _OVERLAPPING_UNITS
        if machine["generation"] == "a5":
            self._overlapping -= {"V"}
        self._ledger = ledger = Ledger()
        self._blocks: dict[tuple[int, int], _BlockState] = defaultdict(lambda: _BlockState(ledger))
        self._shadows: dict[Place, _Shadow] = defaultdict(lambda: _Shadow(ledger))
        self._caches: dict[Place, ScalarCaches] = {}
        self._order = Order()
        self._updates = Updates()
        self._serial = 0
        self._serials: dict[Op, int] = {}
        """Of the ops that have not finished."""

    def issued(self, op: Op) -> None:
        self._serial += 1
        block = self._block(op.core)
        block.cores[op.core] = True
        if isinstance(op, Block):  # it has already run, and its PE keeps it in order
            lane = self._order.follow(op, self._order.lane(op.core, SCALAR))
            self._check(op, lane, self._serial)
            lane.count += 1
            if op.work:  # another PE may take its tile
                self._order.record(op, lane)
            return
        self._serials[op] = self._serial
        self._order.issue(op)
        if isinstance(op, Signal):
            block.counters.set_issued(op)

    def started(self, op: Op) -> None:
        if op in self._serials:
            self._check(op, self._order.begin(op), self._serials[op])

    def finished(self, op: Op) -> None:
        if self._serials.pop(op, None) is None:
            return
        lane = self._order.finish(op)
        if isinstance(op, Wait):
            if op.counter.limit is not None:
                known = self._order.known_to(op.signals)
                self._block(op.core).counters.taken(op, lane.stamp, known)
        elif isinstance(op, Signal):
            self._block(op.core).counters.sent(op)
        elif isinstance(op, Poll):
            self._observe(op, lane)
        elif isinstance(op, Update):
            self._updates.add(op, lane.stamp)
        elif isinstance(op, CacheFlush):
            for caches in self._caches.values():
                caches.flush(op.address, lane.stamp)

    def retired(self, core: Core) -> None:
        block = self._block(core)
        for caches in self._caches.values():
            caches.retire(core)
        self._order.retire(core)
        block.cores[core] = False
        if not any(block.cores.values()):
            block.counters.close(block.cores)
            del self._blocks[core.rank, core.block]

    def conclude(self, result: Result) -> None:
        for caches in self._caches.values():
            caches.close()
        result.findings += self._ledger.findings()

    def _block(self, core: Core) -> _BlockState:
        return self._blocks[core.rank, core.block]

    def _shadow(self, space: Place, core: Core) -> _Shadow:
        return (self._block(core).shadows if space.on_chip else self._shadows)[space]

    def _observe(self, poll: Poll, lane: Lane) -> None:
        """A poll follows the writes that it saw, unless a meeting says whom it waited for."""
        if poll.arrival and poll.arrival.company:
            return
        for access in poll.watched:
            shadow = self._shadow(access.space, lane.core)
            self._receive(lane, shadow.writes.conflicts(access, lane.clock, lane))
            if poll.accepts:
                for stamp in self._updates.needed(access, poll.accepts):
                    lane.acquire(stamp)
            else:
                self._receive(lane, shadow.updates.conflicts(access, lane.clock, lane))

    def _receive(self, lane: Lane, writes: Iterable[Conflict]) -> None:
        """Order a lane after the writes that it has seen. The newest often knows of the rest."""
        for _, stamp, _ in sorted(writes, key=lambda each: -each.touch.serial):
            source = stamp.lane
            lane.acquire(stamp._replace(lane=source.glimpsed) if self._overlaps(source) else stamp)

    def _overlaps(self, lane: Lane) -> bool:
        return lane.unit in self._overlapping and not lane.core.auto_sync

    def _check(self, op: Op, lane: Lane, serial: int) -> None:
        footprint = op.footprint()
        is_prefetch = isinstance(op.work, Transfer) and op.work.target == "l2"
        if not footprint or is_prefetch:
            return
        scalar, loops = _scalar_role(op)
        trip, unit = op.trip, op.documented_unit
        touches = [
            Touch(each, op.site, lane, serial, trip, scalar, loops and each.kind == "read", unit)
            for each in footprint
        ]
        placed = [(touch, self._shadow(touch.access.space, lane.core)) for touch in touches]
        if lane.core.auto_sync:
            self._insert_sync(op, placed)
        if not isinstance(op, Claim):
            self._find_races(op, placed, footprint)
        stamp = Stamp(lane, lane.count + 1, lane.clock)
        for position, (touch, shadow) in enumerate(placed):
            history = shadow.history(op, touch.access)
            history.add(touch, stamp, position)
            shadow.has_scalar_stores |= op.unit == SCALAR and history is shadow.writes
            if not isinstance(op, Claim):
                self._follow_contents(touch, shadow, stamp, footprint)

    def _insert_sync(self, op: Op, placed: _Placed) -> None:
        """Under ideal sync, each conflict inside a core is an edge rather than a race."""
        for touch, shadow in placed:
            for conflict in self._conflicts(op, touch, shadow):
                if conflict.touch.lane.core is touch.lane.core:
                    touch.lane.acquire(conflict.stamp)

    def _find_races(self, op: Op, placed: _Placed, footprint: Sequence[Access]) -> None:
        for touch, shadow in placed:
            if conflicts := self._conflicts(op, touch, shadow):
                self._judge(touch, unchained(touch, footprint, conflicts), op)
            if shadow.has_scalar_stores and not (touch.scalar or op.core.auto_sync):
                self._find_unfenced_stores(touch, shadow)

    def _conflicts(self, op: Op, touch: Touch, shadow: _Shadow) -> list[Conflict]:
        access, lane = touch.access, touch.lane
        ignored = None if self._overlaps(lane) else lane
        found: list[Conflict] = []
        for history in shadow.rivals(op, access):
            found += history.conflicts(access, lane.clock, ignored)
        return found

    def _judge(self, touch: Touch, conflicts: Sequence[Conflict], op: Op) -> None:
        """A scalar that reads what another core wrote may act on it, and so follows that write."""
        lane = touch.lane
        for other, stamp, shared in conflicts:
            glimpsed = lane.clock.get(other.lane.glimpsed, 0)
            if stamp.epoch != glimpsed and (verdict := grade(other, touch, op.work)):
                if stamp.epoch < glimpsed:
                    verdict = overtaken(other)
                self._report(other, touch, shared, verdict)
        if touch.scalar and touch.access.kind != "write" and not isinstance(op, Update):
            foreign = [each for each in conflicts if each.touch.lane.core is not lane.core]
            self._receive(lane, [each for each in foreign if each.touch.access.kind != "read"])

    def _find_unfenced_stores(self, touch: Touch, shadow: _Shadow) -> None:
        """The scalar stores that come before a pipe's op in the program, but after any fence."""
        clock, core = touch.lane.clock, touch.lane.core
        scalar = self._order.lane(core, SCALAR)
        issued, fenced = clock.get(scalar, 0), clock.get(self._order.lane(core, FENCES), 0)
        if issued > fenced:
            earlier = shadow.writes.conflicts(touch.access, {**clock, scalar: fenced}, touch.lane)
            for other, stamp, shared in earlier:
                if other.lane is scalar and stamp.epoch <= issued and not other.access.cached:
                    self._report(other, touch, shared, UNFENCED_STORE)

    def _follow_contents(
        self, touch: Touch, shadow: _Shadow, stamp: Stamp, footprint: Sequence[Access]
    ) -> None:
        access = touch.access
        if access.space.on_chip:
            if access.kind == "read":
                shadow.contents.read(touch)
            else:
                shadow.contents.write(touch, footprint)
        elif access.cached:
            if access.space not in self._caches:
                self._caches[access.space] = ScalarCaches(self._report)
            self._caches[access.space].through(touch, stamp)
        elif access.space in self._caches:
            self._caches[access.space].bypass(touch, stamp)

    def _report(self, old: Touch, new: Touch, shared: tuple[int, int], verdict: Verdict) -> None:
        overtook = old.lane.core is new.lane.core and old.serial > new.serial
        first, second = (new, old) if overtook else (old, new)
        places = first.location, second.location
        self._ledger.add(
            "race",
            verdict.severity,
            places,
            new.serial,
            lambda: race(first, second, shared, verdict),
        )


def _scalar_role(op: Op) -> tuple[bool, bool]:
    """Whether an op's accesses count as scalar ones, and whether they may be polling."""
    if isinstance(op, Block):
        scalar = op.code.engine == "scalar"
        return scalar, scalar and op.code.branches and not op.code.stores
    core, trip = op.core, op.trip
    spins = trip is not None and isinstance(core, SyncCore) and core.may_spin(trip, op.unit)
    return spins or op.unit == SCALAR, spins
