"""The AICore in time: the pipes of every running core, and what they share."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Sequence
from math import inf
from random import Random

from simpy import Environment

from npusim.core.inspection import Queues
from npusim.core.launch import Stall, Stream
from npusim.core.load import CoreLoad, Load
from npusim.core.observer import Observer
from npusim.core.op import SCALAR, Core, Op
from npusim.core.options import Options
from npusim.core.path import PathObserver
from npusim.core.replay import signals_of
from npusim.core.result import UnitUse
from npusim.core.sync import SyncCore
from npusim.machines import Machine
from npusim.pipes.aicore.cost import Costs
from npusim.pipes.aicore.memory import GlobalMemory
from npusim.pipes.aicore.pipe import Handlers, Pipe
from npusim.pipes.aicore.scalar import ScalarUnit
from npusim.pipes.aicore.starts import BlockStarts
from npusim.pipes.model import Process

_FEW_STEPS = 1000
"""A block with no op for a pipe has had no work, unless its scalar code ran longer than this."""


class AICoreModel:
    """Keeps the pipes that can move and those that sleep, and says how long each op takes."""

    def __init__(
        self, env: Environment, machine: Machine, options: Options, observers: Sequence[Observer]
    ) -> None:
        self.env = env
        self.now = 0.0
        """The time of the current event as it was asked for; `env.now` has rounding errors."""
        self.observers = observers
        self.path = next((each for each in observers if isinstance(each, PathObserver)), None)
        self.values = options.values
        self.launch_cycles: float = machine["launch.cycles"]
        self.step_cycles: float = machine["scalar.step_cycles"]
        self.queue_depth: int = machine["scalar.queue_depth"]
        self.flag_cycles: float = machine["sync.flag_cycles"]
        self.cross_core_cycles: float = machine["sync.cross_core_cycles"]
        self.handlers = Handlers()
        self.ready: deque[Pipe] = deque()
        self.sleepers: dict[Hashable, list[Pipe]] = {}
        self.last_writer: Op | None = None
        """The op that last woke the polls."""
        self.costs = Costs(machine)
        self.memory = GlobalMemory(machine)
        self.starts = BlockStarts(machine)
        self.random = None if options.schedule is None else Random(options.schedule)
        self._running: dict[Core, ScalarUnit] = {}
        self._totals: dict[str, UnitUse] = {}
        self._places: dict[str, set[tuple[int, int]]] = defaultdict(set)
        self._load = Load()

    def sleep(self, pipe: Pipe, key: Hashable) -> bool:
        """Leave a pipe until the next `wake(key)`. Returns False, for its handler to pass on."""
        self.sleepers.setdefault(key, []).append(pipe)
        return False

    def wake(self, key: Hashable) -> None:
        """Let the pipes that sleep on a key try again."""
        self.ready.extend(self.sleepers.pop(key))

    def settle(self, pipe: Pipe) -> None:
        """Advance a pipe, and then all that it wakes, as far as they can go at this moment."""
        pipe.advance()
        ready = self.ready
        while ready:
            ready.popleft().advance()

    def run(self, stream: Stream) -> Process:
        """Execute a stream, ending when all its ops have."""
        self.now = self.env.now
        scalar = self._running[stream.core] = ScalarUnit(self, stream)
        self.settle(scalar)
        end = yield scalar.ended
        yield self.env.timeout(max(0, end - self.env.now))
        self._account(stream.core)
        for observer in self.observers:
            observer.retired(stream.core)

    def _account(self, core: Core) -> None:
        pipes = self._running.pop(core).pipes.values()
        if core.kind == "sdma" and not any(pipe.ops for pipe in pipes):
            return  # a channel that was never rung would only dilute the average
        for pipe in pipes:
            name = core.unit_name(pipe.unit)
            _, busy, stalled, ops = self._totals.get(name, UnitUse(name, 0, 0, 0))
            self._totals[name] = UnitUse(
                name, busy + pipe.busy, stalled + pipe.stalled, ops + pipe.ops
            )
            self._places[name].add((core.rank, core.number))
        if self.path and core.kind != "sdma":
            self._add_load(core, pipes)

    def _add_load(self, core: Core, pipes: Collection[Pipe]) -> None:
        fresh = CoreLoad(core.launch, core.kind, core.slot)
        load = self._load.cores.setdefault((core.launch, core.place), fresh)
        for pipe in pipes:
            name = core.unit_name(pipe.unit)
            load.busy[name] = load.busy.get(name, 0) + pipe.busy
        if any(pipe.ops for pipe in pipes if pipe.unit != SCALAR) or core.steps > _FEW_STEPS:
            load.blocks, load.end = load.blocks + 1, self.env.now

    def queues(self, core: Core) -> Queues:
        """Give the queue of each of a core's pipes."""
        pipes = self._running[core].pipes.values() if core in self._running else ()
        return Queues(self.now, {pipe.unit: tuple(pipe.queue) for pipe in pipes})

    def stalls(self) -> list[Stall]:
        """List every pipe that still has work."""
        stalls = []
        for core, scalar in self._running.items():
            scalar.restore()
            for counter in core.counters if isinstance(core, SyncCore) else ():
                for ticket, token in counter.tokens.items():
                    counter.tokens[ticket] = signals_of(token, core)
            if scalar.held is not None:
                stalls.append(Stall(core, SCALAR, (scalar.held,)))
            busy = [pipe for pipe in scalar.pipes.values() if pipe.queue]
            stalls += [Stall(core, pipe.unit, tuple(pipe.queue)) for pipe in busy]
        pipes = [pipe for scalar in self._running.values() for pipe in scalar.pipes.values()]
        end = max([pipe.drained for pipe in pipes], default=0)
        if end > self.env.now and self.env.peek() == inf:  # Pipes run ahead of the clock.
            self.env.run(end)
        return stalls

    def usage(self) -> list[UnitUse]:
        """End the run, and average each kind of pipe's use over the physical cores that used it."""
        for core in list(self._running):
            self._account(core)
        return [
            UnitUse(name, busy / len(self._places[name]), stalled / len(self._places[name]), ops)
            for name, busy, stalled, ops in sorted(self._totals.values())
            if busy
        ]

    def load(self) -> Load:
        """Give what was counted of memory and of each core. This comes after `usage`."""
        self._load.memories = [l2.load() for l2 in self.memory.devices.values()]
        return self._load
