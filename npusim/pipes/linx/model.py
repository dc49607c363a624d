"""A Linx machine in time: one process for each PE, in step so that they can share a TLSU."""

from collections.abc import Sequence
from random import Random

from simpy import Environment, Event

from npusim.core.block import ENGINES, Block
from npusim.core.inspection import Queues
from npusim.core.launch import Stall, Stream
from npusim.core.load import CoreLoad, Load
from npusim.core.observer import Observer
from npusim.core.op import Core, Op
from npusim.core.options import Options
from npusim.core.path import PathObserver
from npusim.core.result import UnitUse
from npusim.core.rob import NEVER, RobStall
from npusim.core.sync import Poll
from npusim.machines import Machine
from npusim.pipes.linx.engine import Engine
from npusim.pipes.linx.hot import HotTraces
from npusim.pipes.linx.rob import BlockRob, Cluster
from npusim.pipes.model import Process

_LONE_SLACK = 64
"""How many cycles a lone PE may run ahead of the clock, as nothing else is watching it."""
_LONGEST_HEAD_START = 256
"""A seeded schedule starts each of several PEs up to this many cycles late."""


class LinxModel:
    """Each PE's ROB and engines, and the PEs that are waiting for one another."""

    def __init__(
        self, env: Environment, machine: Machine, options: Options, observers: Sequence[Observer]
    ) -> None:
        self.launch_cycles: float = machine["launch.cycles"]
        self._env = env
        self._machine = machine
        self._observers = observers
        self._cluster = Cluster.of(machine)
        self._seed = options.schedule if machine["pes"] > 1 else None
        self._engines: dict[str, list[Engine]] = {name: [] for name in ENGINES}
        self._polls: dict[Poll, Event] = {}
        self._stuck: list[Stall] = []
        self._robs: dict[Core, BlockRob] = {}

    def run(self, stream: Stream) -> Process:
        """Dispatch a PE's blocks, and wait for the last to commit."""
        core, ops = stream
        env = self._env
        if self._seed is not None:
            yield env.timeout(Random(f"{self._seed} {core.name}").randrange(_LONGEST_HEAD_START))
        engines: dict[str, Engine] = {name: self._engine(name) for name in ENGINES}
        rob = self._robs[core] = BlockRob(self._machine, engines, self._cluster, env.now)
        slack = 1 if self._machine["pes"] > 1 else _LONE_SLACK
        horizon = env.now + slack
        path = next((each for each in self._observers if isinstance(each, PathObserver)), None)
        for op in HotTraces(core, rob, path).blocks(ops) if self._machine["pes"] == 1 else ops:
            op.core = core
            core.issued += 1
            if isinstance(op, Block):
                if not rob.admit(op):
                    break
                if op.issued >= horizon:
                    yield env.timeout(op.issued - env.now)
                    horizon = env.now + slack
                rob.dispatch(op)
                self._notify(op)
                if self._polls and op.done and (op.stored or op.work or op.code.drains):
                    self._wake_pollers(op)
            elif rob.finish == NEVER:
                break
            else:
                assert isinstance(op, Poll)
                yield from self._poll(op, rob)
                horizon = env.now + slack
                self._notify(op)
        yield from self._drain(core, rob)

    def _engine(self, name: str) -> Engine:
        """Return a new PE's engine of one kind."""
        engines = self._engines[name]
        if not (engines and name == "tlsu" and self._machine["tlsu.shared"]):
            engines.append(Engine())
        return engines[-1]

    def _poll(self, poll: Poll, rob: BlockRob) -> Process:
        """Decode nothing until a block of another PE has made the condition true."""
        poll.issued = poll.start = poll.end = self._env.now
        if not poll.ready():
            self._polls[poll] = self._env.event()
            poll.cause = writer = yield self._polls[poll]
            # With an L2 and a pool, it is the next block that waits for the data.
            poll.end = self._env.now if self._cluster.memory else writer.end
        for block in poll.after:  # a barrier ends with the last of its PEs' blocks
            if block.end >= poll.end:
                poll.end, poll.cause = block.end, block
        if poll.cause:
            rob.pause(poll.end, poll)

    def _wake_pollers(self, writer: Block) -> None:
        for poll in [poll for poll in self._polls if poll.ready()]:
            self._polls.pop(poll).succeed(writer)

    def _notify(self, op: Op) -> None:
        op.done = op.end != NEVER
        for observer in self._observers:
            observer.issued(op)
            if op.done:
                observer.started(op)
                observer.finished(op)
        op.after, op.cause = (), None

    def _drain(self, core: Core, rob: BlockRob) -> Process:
        if rob.finish == NEVER:
            state = rob.snapshot()
            self._stuck.append(RobStall.of(core, state))
            yield self._env.timeout(max(0, state.cycle - self._env.now))
            yield self._env.event()  # which nothing fires
        yield self._env.timeout(max(0, rob.finish - self._env.now))
        for observer in self._observers:
            observer.retired(core)

    def queues(self, core: Core) -> Queues:
        """Give the blocks in a PE's ROB as it decodes the next."""
        return self._robs[core].in_flight() if core in self._robs else Queues(self._env.now, {})

    def stalls(self) -> list[Stall]:
        """List the PEs whose ROB is stuck, and those that wait for another PE."""
        return self._stuck + [Stall(poll.core, poll.unit, (poll,)) for poll in self._polls]

    def usage(self) -> list[UnitUse]:
        """List each kind of engine that did any work, averaged over the PEs that have their own."""
        return [
            UnitUse(
                name,
                sum(engine.busy for engine in engines) / len(engines),
                sum(engine.stalled for engine in engines) / len(engines),
                sum(engine.blocks for engine in engines),
            )
            for name, engines in self._engines.items()
            if any(engine.blocks for engine in engines)
        ]

    def load(self) -> Load:
        """Give what was counted of memory and of each PE. A shared TLSU is no PE's own work."""
        load, shared = Load([self._cluster.load]), self._machine["tlsu.shared"]
        for core, rob in self._robs.items():
            busy = {name: engine.busy for name, engine in rob.engines.items()}
            works = busy["cube"] or busy["vector"] or (busy["tlsu"] and not shared)
            load.cores[0, core.place] = CoreLoad(
                0, "pe", core.number, bool(works), rob.finish, busy
            )
        return load
