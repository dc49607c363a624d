"""The wait-for graph of a run in which nothing can move."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from npusim.core.launch import Outcome, Stall
from npusim.core.op import SCALAR, Core, Op
from npusim.core.sync import Counter, Meeting, Peer, Poll, Signal, SyncCore, Wait

Unit = tuple[Core, str]


class WaitGraph:
    """The stalled units, with an edge to each unit that would have to move first."""

    def __init__(self, outcome: Outcome) -> None:
        self.launches = outcome.launches
        self.stalls: dict[Unit, Stall] = {(each.core, each.unit): each for each in outcome.stalls}
        self._cores = {_key(core, core.name): core for core in outcome.cores}
        in_order = outcome.cycles is None  # in functional mode, any wait stops its whole core
        self._issuers = {
            _key(core, core.name): (core, unit)
            for core, unit in self.stalls
            if in_order or unit == SCALAR
        }
        self._blocks = {core.block_key for core in outcome.cores}
        self._queued_in = {op: unit for unit, stall in self.stalls.items() for op in stall.queue}
        self._signals = _by_destination(op for op in self._queued_in if isinstance(op, Signal))
        running = set(outcome.cores)  # an idle engine is stalled too, but is none of these
        self.edges: dict[Unit, list[Unit]] = {
            unit: [each for each in dict.fromkeys(self._awaited(unit)) if each in self.stalls]
            for unit in self.stalls
            if unit[0] in running
        }

    def head(self, unit: Unit) -> Op:
        """The op that a unit is stuck on."""
        return self.stalls[unit].queue[0]

    def queued(self, key: Counter | Meeting) -> list[Signal]:
        """The signals for a counter or a meeting that are issued, and stuck in some queue."""
        return self._signals.get(key, [])

    def waiting(self, counter: Counter) -> list[Wait]:
        """The waits on a counter that their units are stuck on."""
        heads = map(self.head, self.stalls)
        return [op for op in heads if isinstance(op, Wait) and op.counter is counter]

    def meeting(self, op: Op) -> Meeting | None:
        """The meeting that has to be met before an op can go on."""
        if isinstance(op, Wait) and op.counter.last_set:
            return op.counter.last_set.meeting
        return op.arrival.meeting if isinstance(op, Poll) and op.arrival else None

    def absent(self, op: Op) -> list[Peer]:
        """The other cores whose signal an op lacks."""
        if meeting := self.meeting(op):
            arrived = {core.name for core in meeting.arrivals}
            return [peer for peer in meeting.expected if peer.name not in arrived]
        senders = op.counter.senders if isinstance(op, Wait) else ()
        return [Peer(core.name, core.block) for core in senders]

    def issuing(self, peer: Peer, waiter: Core) -> Unit | None:
        """The scalar unit of a waiter's peer, if it is stuck with more of its program to run."""
        return self._issuers.get(_key(waiter, peer.name))

    def left_out(self, peer: Peer, waiter: Core) -> bool:
        """Whether the block of a waiter's peer is running without that peer."""
        is_running = (waiter.launch, waiter.rank, peer.block) in self._blocks
        return is_running and _key(waiter, peer.name) not in self._cores

    def ended_beside(self, core: Core) -> list[SyncCore]:
        """The other cores of a core's block that have issued their whole program."""
        return [
            other
            for key, other in self._cores.items()
            if other.block_key == core.block_key and other is not core
            if isinstance(other, SyncCore) and key not in self._issuers
        ]

    def _awaited(self, unit: Unit) -> list[Unit]:
        op = self.head(unit)
        if op.unit != unit[1]:
            return [(unit[0], op.unit)]  # that pipe's queue is full
        if blocked := [self._queued_in[each] for each in op.after if each in self._queued_in]:
            return blocked
        if isinstance(op, Signal):
            return [(counter.core, str(counter.key[1])) for counter in op.targets if counter.local]
        if isinstance(op, Wait) and op.counter.local:
            queued = self.queued(op.counter)
            return [self._queued_in[signal] for signal in queued] or [(op.core, SCALAR)]
        return self._senders(op)

    def _senders(self, op: Op) -> list[Unit]:
        """List the unit that holds each absent core's queued signal, or else its scalar unit."""
        key = self.meeting(op) or (op.counter if isinstance(op, Wait) else None)
        queued = {signal.core.name: signal for signal in reversed(self.queued(key))} if key else {}
        units = [
            self._queued_in[queued[peer.name]]
            if peer.name in queued
            else self.issuing(peer, op.core)
            for peer in self.absent(op)
        ]
        return [unit for unit in units if unit]

    def roots(self) -> list[list[Unit]]:
        """Find the groups of units that wait for nothing outside them, and hold up the rest."""
        reach = {unit: self._reachable(unit) for unit in self.edges}
        groups: dict[frozenset[Unit], list[Unit]] = {}
        for unit, reached in reach.items():
            if all(unit in reach[other] for other in reached):
                groups.setdefault(frozenset(reached), []).append(unit)
        return list(groups.values())

    def _reachable(self, start: Unit) -> set[Unit]:
        reached, pending = {start}, [start]
        while pending:
            fresh = set(self.edges[pending.pop()]) - reached
            reached |= fresh
            pending += fresh
        return reached

    def culprits(self, group: Sequence[Unit]) -> list[Op]:
        """The ops of a root that are wrong in themselves, rather than merely held up."""
        heads = [self.head(unit) for unit in group if self.head(unit).unit == unit[1]]
        waits = [op for op in heads if isinstance(op, Wait | Poll)]
        doubled = [op for op in heads if isinstance(op, Signal) and _doubled(op)]
        early = [op for op in waits if isinstance(op, Wait) and op.counter.local and too_early(op)]
        between_cores = [op for op in waits if not (isinstance(op, Wait) and op.counter.local)]
        between_cores.sort(key=lacks_slot, reverse=True)
        return [*(early or between_cores or doubled or heads)]


def _key(core: Core, name: str) -> tuple[int, int, str]:
    """Identify the core with a name in another core's launch, since names repeat in each one."""
    return core.launch, core.rank, name


def _by_destination(signals: Iterable[Signal]) -> dict[Counter | Meeting, list[Signal]]:
    found: dict[Counter | Meeting, list[Signal]] = defaultdict(list)
    for signal in signals:
        for destination in filter(None, (*signal.targets, signal.meeting)):
            found[destination].append(signal)
    return found


def too_early(wait: Wait) -> bool:
    """Whether no signal for a wait comes before it in program order."""
    return wait.sets_before + wait.counter.initial <= wait.ticket


def lacks_slot(op: Op) -> bool:
    """Whether an op waits for a free slot in a pipe.

    A full pipe explains why its consumer waits too, so such an op is blamed first.
    """
    return isinstance(op, Wait) and op.counter.kind == "credit"


def _doubled(signal: Signal) -> bool:
    return any(counter.posted > counter.tickets for counter in signal.targets)
