"""The AICore in time: each core's scalar unit runs its stream and issues ops to the pipes."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from random import Random
from typing import Any

from simpy import Environment, Event

from npusim.core.launch import Stall, Stream
from npusim.core.observer import Observer
from npusim.core.op import SCALAR, Core, Op
from npusim.core.options import Options
from npusim.core.result import UnitUse
from npusim.core.sync import Barrier, Signal, Wait
from npusim.core.work import Duration, Transfer
from npusim.machines import Machine
from npusim.pipes.aicore.autosync import AutoSync
from npusim.pipes.aicore.cost import Costs
from npusim.pipes.aicore.pipe import Pipe
from npusim.pipes.model import Process

MAX_STRETCH = 4
"""Under a seeded schedule, an op takes up to this many times its nominal duration."""


class AICoreModel:
    """The pipes of every running core, and what they share."""

    def __init__(
        self, env: Environment, machine: Machine, options: Options, observers: Sequence[Observer]
    ) -> None:
        self.env = env
        self.observers = observers
        self.values = options.values
        self.launch_cycles: float = machine["launch.cycles"]
        self.flag_cycles: float = machine["sync.flag_cycles"]
        self.cross_core_cycles: float = machine["sync.cross_core_cycles"]
        self._machine = machine
        self._costs = Costs(machine)
        self._random = None if options.schedule is None else Random(options.schedule)
        self._gm_free: dict[int, float] = defaultdict(float)
        self._sleepers: dict[Hashable, Event] = {}
        self._pipes: dict[Core, dict[str, Pipe]] = {}
        self._totals: dict[str, UnitUse] = {}
        self._places: dict[str, set[tuple[int, int, int]]] = defaultdict(set)

    def sleep(self, key: Hashable) -> Event:
        """An event that fires at the next `wake(key)`."""
        if key not in self._sleepers:
            self._sleepers[key] = self.env.event()
        return self._sleepers[key]

    def wake(self, key: Hashable, value: Any = None) -> None:
        """Resume whatever sleeps on a key."""
        if key in self._sleepers:
            self._sleepers.pop(key).succeed(value)

    def duration(self, op: Op) -> Duration:
        """How long an op takes from its start, given what else uses global memory."""
        work = op.work
        latency, occupancy = self._costs[work]
        delay = 0.0
        if isinstance(work, Transfer) and "gm" in (work.source, work.target):
            begin = max(self._gm_free[op.core.rank], op.start)
            self._gm_free[op.core.rank] = served = begin + work.size / self._machine["gm.bytes"]
            delay = max(0, served - op.start - occupancy)
        if self._random:
            delay += latency * (MAX_STRETCH - 1) * self._random.random() ** 2
        return Duration(latency + delay, occupancy + delay)

    def run(self, stream: Stream) -> Process:
        """The scalar unit. It runs ahead of simulated time, stamping each op with its issue."""
        core, ops = stream
        env, scalar = self.env, Pipe(self, core, SCALAR)
        pipes = self._pipes[core] = {SCALAR: scalar}
        auto = AutoSync() if core.auto_sync else None
        step_cycles, depth = (
            self._machine["scalar.step_cycles"],
            self._machine["scalar.queue_depth"],
        )
        counted, reply = 0, None
        while True:
            try:
                op = ops.send(reply)
            except StopIteration:
                break
            reply = None
            spent = (core.steps - counted + 1) * step_cycles
            counted = core.steps
            scalar.busy += spent
            scalar.free += spent
            pipe = pipes.get(op.unit) or pipes.setdefault(op.unit, Pipe(self, core, op.unit))
            op.core, op.trip, op.cause = core, core.trip, scalar.last
            if len(pipe.queue) >= depth:
                yield from self._make_room(scalar, pipe, op)
            op.issued = scalar.free = max(scalar.free, env.now)
            if pipe is scalar and isinstance(op, Barrier):
                op.after = _newest(pipes)
            elif auto and not isinstance(op, Signal | Wait):
                op.after = [*op.after, *auto.order(op)]
            for observer in self.observers:
                observer.issued(op)
            pipe.queue.append(op)
            if pipe is scalar:
                reply = yield from scalar.execute()
                scalar.free = max(scalar.free, op.end)
            elif len(pipe.queue) == 1:
                env.process(pipe.serve())
        yield from self._drain(core)

    def _make_room(self, scalar: Pipe, pipe: Pipe, op: Op) -> Process:
        scalar.queue.append(op)
        op.cause = oldest = pipe.queue[0]
        yield self.sleep(oldest)
        scalar.queue.pop()

    def _drain(self, core: Core) -> Process:
        pipes = self._pipes[core]
        for op in _newest(pipes):
            while not op.done:
                yield self.sleep(op)
        end = max(max(pipe.free, pipe.drained) for pipe in pipes.values())
        yield self.env.timeout(max(0, end - self.env.now))
        self._account(core)
        for observer in self.observers:
            observer.retired(core)

    def _account(self, core: Core) -> None:
        for pipe in self._pipes.pop(core).values():
            name = core.unit_name(pipe.unit)
            _, busy, stalled, ops = self._totals.get(name, UnitUse(name, 0, 0, 0))
            self._totals[name] = UnitUse(
                name, busy + pipe.busy, stalled + pipe.stalled, ops + pipe.ops
            )
            self._places[name].add((core.rank, core.slot, core.index))

    def stalls(self) -> list[Stall]:
        """Every pipe that still has work."""
        pipes = [pipe for pipes in self._pipes.values() for pipe in pipes.values()]
        return [Stall(pipe.core, pipe.unit, tuple(pipe.queue)) for pipe in pipes if pipe.queue]

    def usage(self) -> list[UnitUse]:
        """Each kind of pipe, averaged over the physical cores that used it. This ends the run."""
        for core in list(self._pipes):
            self._account(core)
        return [
            UnitUse(name, busy / len(self._places[name]), stalled / len(self._places[name]), ops)
            for name, busy, stalled, ops in sorted(self._totals.values())
            if busy
        ]


def _newest(pipes: dict[str, Pipe]) -> list[Op]:
    """The op most recently issued to each pipe."""
    newest = [pipe.queue[-1] if pipe.queue else pipe.last for pipe in pipes.values()]
    return [op for op in newest if op is not None]
