"""The observer that advances the vector clocks, and passes each access to the checks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from npusim.analysis.sanitize.cache import ScalarCaches
from npusim.analysis.sanitize.clocks import Agent, Stamp
from npusim.analysis.sanitize.counters import CounterChecks
from npusim.analysis.sanitize.dependencies import Dependencies
from npusim.analysis.sanitize.finding_log import FindingLog
from npusim.analysis.sanitize.op_access import Conflict, OpAccess
from npusim.analysis.sanitize.order import FENCES, Order
from npusim.analysis.sanitize.races import (
    UNFENCED_STORE,
    Verdict,
    grade,
    keeps_order,
    overlapping_units,
    overtaken,
    race,
    unchained,
)
from npusim.analysis.sanitize.shadow import Shadow
from npusim.analysis.sanitize.undefined import UndefinedBytes
from npusim.analysis.sanitize.updates import Updates
from npusim.core.access import Access, AddressSpace
from npusim.core.block import Block
from npusim.core.launch import Launch
from npusim.core.observer import Detail, Observer
from npusim.core.op import SCALAR, BlockKey, Core, Op
from npusim.core.result import Result
from npusim.core.sync import CacheFlush, Claim, Poll, Signal, SyncCore, Update, Wait
from npusim.core.work.aicore import Transfer
from npusim.machines import Machine

_CROWD = 256
"""A clock with more entries than this has heard from more cores than a chip has."""


_Placed = Sequence[tuple[OpAccess, Shadow]]
"""An op's accesses, each with the shadow state of its space."""


class _BlockState:
    """The state that is kept only while a block runs."""

    def __init__(self, log: FindingLog) -> None:
        self.cores: dict[Core, bool] = {}
        """The cores that have issued an op, and whether each is still running."""
        self.shadows: dict[AddressSpace, Shadow] = {}
        self.caches: dict[ScalarCaches, None] = {}
        """The caches of the spaces that its cores have loaded lines from."""
        self.counters = CounterChecks(log)


class _GlobalState:
    """What is known of global memory: to one task, or else to the whole run."""

    def __init__(self) -> None:
        self.shadows: dict[AddressSpace, Shadow] = {}
        self.caches: dict[AddressSpace, ScalarCaches] = {}

    def close(self) -> None:
        for caches in self.caches.values():
            caches.close()


class Sanitizer(Observer):
    """Checks each op's footprint against the earlier ones that nothing orders it after."""

    needs = Observer.needs | Detail.INNER_CHECKS

    def __init__(self, machine: Machine, *, values: bool = True) -> None:
        self._overlapping = overlapping_units(machine)
        self._log = log = FindingLog()
        self._blocks: dict[BlockKey, _BlockState] = defaultdict(lambda: _BlockState(log))
        self._block_of: dict[Core, _BlockState] = {}
        self._globals: dict[str | None, _GlobalState] = defaultdict(_GlobalState)
        self._dependencies = Dependencies(log)
        self._undefined = UndefinedBytes(log, values=values)
        self._order = Order()
        self._updates = Updates()
        self._serial = 0
        self._serials: dict[Op, int] = {}
        """The serial number of each op that has not finished."""

    def submitted(self, launch: Launch) -> None:
        self._dependencies.order.add(launch)

    def completed(self, launch: Launch) -> None:
        self._globals.pop(launch.label, _GlobalState()).close()

    def issued(self, op: Op) -> None:
        self._serial += 1
        block = self._block_of.get(op.core) or self._block(op.core)
        if isinstance(op, Block):  # it has already run, and its PE keeps it in order
            agent = self._order.follow(op, self._order.agent(op.core, SCALAR))
            self._check(op, agent, self._serial)
            agent.count += 1
            if op.work or op.code.drains:  # another PE may take its tile, or meet it
                self._order.record(op, agent)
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
        agent = self._order.finish(op)
        if isinstance(op, Wait):
            if op.counter.limit is not None:
                known = self._order.known_to(op.signals)
                self._block(op.core).counters.taken(op, agent.stamp, known)
        elif isinstance(op, Signal):
            self._block_of[op.core].counters.sent(op)
        elif isinstance(op, Poll):
            self._observe(op, agent)
        elif isinstance(op, Update):
            self._updates.add(op, agent.stamp)
        elif isinstance(op, CacheFlush):
            for caches in self._block(op.core).caches:
                caches.flush(op.address, agent.stamp)

    def retired(self, core: Core) -> None:
        block = self._block(core)
        for caches in block.caches:
            caches.retire(core)
        self._order.retire(core)
        block.cores[core] = False
        del self._block_of[core]
        if not any(block.cores.values()):
            block.counters.close(block.cores)
            del self._blocks[core.block_key]

    def conclude(self, result: Result) -> None:
        for state in self._globals.values():
            state.close()
        result.findings += self._log.findings()

    def _block(self, core: Core) -> _BlockState:
        if core not in self._block_of:
            self._block_of[core] = block = self._blocks[core.block_key]
            block.cores[core] = True
        return self._block_of[core]

    def _shadow(self, space: AddressSpace, core: Core) -> Shadow:
        if space.on_chip:
            shadows = (self._block_of.get(core) or self._block(core)).shadows
        else:
            shadows = self._globals[core.task].shadows
        return shadows.get(space) or shadows.setdefault(space, Shadow(space, self._log))

    def _observe(self, poll: Poll, agent: Agent) -> None:
        """Order a poll after the writes that it saw, unless a meeting says whom it waited for."""
        if poll.arrival and poll.arrival.company:
            return
        for access in poll.watched:
            shadow = self._shadow(access.space, agent.core)
            self._receive(agent, shadow.stores(access, agent.clock, agent, every=True))
            if agent.core.task:
                self._dependencies.observe(access, agent)
            if poll.accepts:
                for clock in self._updates.needed(access, poll.accepts):
                    agent.learn(clock)
            else:
                self._receive(
                    agent, shadow.updates.conflicts(access, agent.clock, agent, every=True)
                )

    def _receive(self, agent: Agent, writes: Iterable[Conflict]) -> None:
        """Order an agent after the writes that it has seen. The newest often knows of the rest."""
        for _, stamp, _ in sorted(writes, key=lambda each: -each.op_access.serial):
            source = stamp.agent
            agent.acquire(
                stamp._replace(agent=source.seen_unfinished) if self._overlaps(source) else stamp
            )

    def _overlaps(self, agent: Agent) -> bool:
        return agent.unit in self._overlapping and not agent.core.auto_sync

    def _check(self, op: Op, agent: Agent, serial: int) -> None:
        footprint = op.footprint()
        is_prefetch = isinstance(op.work, Transfer) and op.work.target == "l2"
        if not footprint or is_prefetch:
            return
        scalar, loops = _scalar_role(op)
        site, trip, unit, core = op.site, op.trip, op.documented_unit, agent.core
        placed = []
        for access in footprint:
            polling = loops and access.kind == "read"
            fields = access, site, agent, serial, trip, scalar, polling, unit, None
            placed.append((tuple.__new__(OpAccess, fields), self._shadow(access.space, core)))
        ignored = agent if keeps_order(op.work) or not self._overlaps(agent) else None
        if core.auto_sync:
            self._insert_sync(op, placed)
        if not isinstance(op, Claim):
            self._find_races(op, placed, footprint, ignored)
        stamp = Stamp(agent, agent.count + 1, agent.clock)
        for position, (op_access, shadow) in enumerate(placed):
            history = shadow.history(op, op_access.access)
            history.add(op_access, stamp, position)
            if op.unit == SCALAR and history is shadow.writes:
                shadow.has_scalar_stores = True
            if core.task and not op_access.access.space.on_chip:
                self._dependencies.check(op_access, stamp, position)
        if not isinstance(op, Claim):
            self._follow_contents(op, placed, stamp, footprint)

    def _insert_sync(self, op: Op, placed: _Placed) -> None:
        """Model ideal sync: order an op after its conflicts inside its own core."""
        for op_access, shadow in placed:
            for conflict in shadow.conflicts(op, op_access, op_access.agent):
                if conflict.op_access.agent.core is op_access.agent.core:
                    op_access.agent.acquire(conflict.stamp)

    def _find_races(
        self, op: Op, placed: _Placed, footprint: Sequence[Access], ignored: Agent | None
    ) -> None:
        for op_access, shadow in placed:
            if conflicts := shadow.conflicts(op, op_access, ignored):
                self._judge(op_access, unchained(op_access, footprint, conflicts), op)
            if shadow.has_scalar_stores and not (op_access.scalar or op.core.auto_sync):
                self._find_unfenced_stores(op_access, shadow)

    def _judge(self, op_access: OpAccess, conflicts: Sequence[Conflict], op: Op) -> None:
        """Grade and report the conflicts of an access.

        A scalar that reads what another core wrote may act on it, so it is then ordered after that
        write.
        """
        agent = op_access.agent
        for other, stamp, shared in conflicts:
            seen_unfinished = agent.clock.get(other.agent.seen_unfinished, 0)
            if stamp.epoch != seen_unfinished and (verdict := grade(other, op_access, op.work)):
                if stamp.epoch < seen_unfinished:
                    verdict = overtaken(other)
                self._report(other, op_access, shared, verdict)
        if op_access.scalar and op_access.access.kind != "write" and not isinstance(op, Update):
            foreign = [each for each in conflicts if each.op_access.agent.core is not agent.core]
            writes = [each for each in foreign if each.op_access.access.kind != "read"]
            is_plain = op_access.access.kind == "read" and not op_access.polling
            self._receive(agent, _last_written(writes) if is_plain else writes)

    def _find_unfenced_stores(self, op_access: OpAccess, shadow: Shadow) -> None:
        """Report scalar stores to the same bytes that precede a pipe's op with no fence between."""
        clock, core = op_access.agent.clock, op_access.agent.core
        scalar = self._order.agent(core, SCALAR)
        issued, fenced = clock.get(scalar, 0), clock.get(self._order.agent(core, FENCES), 0)
        if issued > fenced:
            earlier = shadow.writes.conflicts(
                op_access.access, {**clock, scalar: fenced}, op_access.agent
            )
            for other, stamp, shared in earlier:
                if other.agent is scalar and stamp.epoch <= issued and not other.access.cached:
                    self._report(other, op_access, shared, UNFENCED_STORE)

    def _follow_contents(
        self, op: Op, placed: _Placed, stamp: Stamp, footprint: Sequence[Access]
    ) -> None:
        caches = self._globals[op.core.task].caches
        for op_access, shadow in placed:
            access = op_access.access
            if access.space.on_chip:
                if access.kind == "read":
                    shadow.tiles.read(op_access)
                else:
                    shadow.tiles.write(op_access, footprint, op.work)
            elif access.cached:
                if access.space not in caches:
                    caches[access.space] = ScalarCaches(self._report, shadow)
                self._block(op.core).caches[caches[access.space]] = None
                caches[access.space].through(op_access, stamp)
            elif access.space in caches:
                caches[access.space].bypass(op_access, stamp)
        self._undefined.follow(op, [(each, shadow.bytes) for each, shadow in placed])

    def _report(
        self, old: OpAccess, new: OpAccess, shared: tuple[int, int], verdict: Verdict
    ) -> None:
        overtook = old.agent.core is new.agent.core and old.serial > new.serial
        first, second = (new, old) if overtook else (old, new)
        places = first.location, second.location
        self._log.add(
            "race",
            verdict.severity,
            places,
            new.serial,
            lambda: race(first, second, shared, verdict),
            directed=not isinstance(verdict.fix, str),  # Each direction needs its own sync.
        )


def _last_written(writes: Sequence[Conflict]) -> list[Conflict]:
    """Keep the writes that a racing load may have seen: all atomics, and the last of the others.

    What a writer had itself seen of a crowd in that way is left out, or each block would inherit a
    clock with all those before it.
    """
    atomics = [each for each in writes if each.op_access.access.kind == "atomic"]
    plain = (each for each in writes if each.op_access.access.kind == "write")
    last = {each.shared: each for each in sorted(plain, key=lambda each: each.op_access.serial)}
    for place, (other, stamp, _) in last.items():
        if len(stamp.clock) > _CROWD:
            own = {a: n for a, n in stamp.clock.items() if a.core is other.agent.core}
            last[place] = Conflict(other, stamp._replace(clock=own), place)
    return [*atomics, *last.values()]


def _scalar_role(op: Op) -> tuple[bool, bool]:
    """Whether an op's accesses count as scalar ones, and whether they may be polling."""
    if isinstance(op, Block):
        scalar = op.code.engine == "scalar"
        return scalar, scalar and op.code.branches and not op.code.stores
    core, trip = op.core, op.trip
    spins = trip is not None and isinstance(core, SyncCore) and core.may_spin(trip, op)
    return spins or op.unit == SCALAR, spins
