"""Turns the sync ops of a run into happens-before."""

from collections.abc import Sequence

from npusim.analysis.sanitize.clocks import Agent, Clock, Stamp, join
from npusim.core.observer import Notes
from npusim.core.op import SCALAR, Core, Op
from npusim.core.sync import Barrier, Fence, Poll, Signal, Wait

FENCES = "fences"
"""The name of a pseudo-agent whose epoch is that of the scalar unit at its last fence."""


class Order:
    """Keeps the clock of each unit of each running core."""

    def __init__(self) -> None:
        self._agents: dict[Core, dict[str, Agent]] = {}
        self._issues: dict[Op, tuple[Agent, Stamp | None]] = {}
        """Each unfinished op's agent, and what the scalar unit had done by its issue, if any."""
        self._ends: Notes[Stamp] = Notes()
        self._meetings: Notes[Clock] = Notes()

    def agent(self, core: Core, unit: str) -> Agent:
        """Return the agent of one of a core's units, making it on first use."""
        agents = self._agents.get(core) or self._agents.setdefault(core, {})
        return agents.get(unit) or agents.setdefault(unit, Agent(core, unit))

    def issue(self, op: Op) -> None:
        """Record what the scalar unit had done when it issued an op."""
        if op.prelude_of:
            self._issues[op] = self._issues[op.prelude_of]
            return
        agents = self._agents.get(op.core, {})
        agent = agents.get(op.unit) or self.agent(op.core, op.unit)
        scalar = agents.get(SCALAR) or self.agent(op.core, SCALAR)
        self._issues[op] = agent, scalar.stamp if scalar.count and scalar is not agent else None

    def begin(self, op: Op) -> Agent:
        """Order an op after its issue and the ops that it is `after`, and return its agent."""
        agent, issue = self._issues[op]
        if issue:
            agent.acquire(issue)
        return self.follow(op, agent) if op.after else agent

    def follow(self, op: Op, agent: Agent) -> Agent:
        """Order an agent after the ops that one of its own comes `after`, and return it."""
        for earlier in op.after:
            if stamp := self._ends.get(earlier):
                agent.acquire(stamp)
        return agent

    def record(self, op: Op, agent: Agent) -> None:
        """Keep what an agent knows at an op's end, for those that follow the op."""
        self._ends[op] = agent.stamp

    def finish(self, op: Op) -> Agent:
        """End an op, order its agent after whatever it waited for, and return that agent."""
        agent = self.begin(op)
        del self._issues[op]
        agent.count += 1
        if isinstance(op, Wait):
            self._take(op, agent)
        elif isinstance(op, Barrier):
            agent.acquire(agent.stamp)
        elif isinstance(op, Poll) and op.arrival and op.arrival.company:
            agent.learn(self.known_to(op.arrival.company))
        self._ends[op] = agent.stamp
        if op.unit == SCALAR and isinstance(op, Barrier | Fence | Signal):
            self._fence(op, agent)
        return agent

    def _fence(self, op: Op, agent: Agent) -> None:
        """Record that the scalar stores have landed. A signal tells only those that wait for it."""
        fence = Stamp(self.agent(op.core, FENCES), agent.count, {**agent.clock, agent: agent.count})
        self._ends[op] = fence
        if not isinstance(op, Signal):
            agent.clock = {**fence.clock, fence.agent: fence.epoch}

    def retire(self, core: Core) -> None:
        """Forget a core that has ended.

        Its agents live on in the histories, so they get a bare core that holds no buffers.
        """
        bare = Core(core.name, core.kind, rank=core.rank)
        bare.auto_sync, bare.launch, bare.task = core.auto_sync, core.launch, core.task
        for agent in self._agents.pop(core, {}).values():
            agent.core = bare

    def known_to(self, signals: Sequence[Signal]) -> Clock:
        """Join the clocks of the signals that made one token, once for all that wait for it."""
        if signals[0] not in self._meetings:
            clock: dict[Agent, int] = {}
            for signal in signals:
                agent, epoch, theirs = self._ends[signal]
                join(join(clock, theirs), {agent: epoch})
            self._meetings[signals[0]] = clock
        return self._meetings[signals[0]]

    def _take(self, wait: Wait, agent: Agent) -> None:
        """Order an agent after the signals whose token its wait took.

        A buffer id that a pipe hands to itself does not order that pipe's own work.
        """
        if len(wait.signals) > 1:
            agent.learn(self.known_to(wait.signals))
        elif wait.signals:
            stamp = self._ends[wait.signals[0]]
            if not (wait.counter.kind == "buffer" and stamp.agent is agent):
                agent.acquire(stamp)
