"""Happens-before, as a vector clock for each unit of each core."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from npusim.core.op import Core

Clock = Mapping["Agent", int]
"""A vector clock: how many of each agent's ops are known to have ended. It is never mutated."""


class Stamp(NamedTuple):
    """A point in happens-before: the end of an agent's op number `epoch`, with its clock then."""

    agent: "Agent"
    epoch: int
    clock: Clock


class Agent:
    """A unit of a core that starts its ops in order, and has a vector clock.

    It does not know that its own ops have ended until it syncs.
    """

    def __init__(self, core: Core, unit: str) -> None:
        self.core = core
        self.unit = unit
        self.count = 0
        self.clock: Clock = {}

    @property
    def stamp(self) -> Stamp:
        """The stamp that covers all the ops that this agent has ended so far."""
        return tuple.__new__(Stamp, (self, self.count, self.clock))  # twice as fast as a call

    @cached_property
    def seen_unfinished(self) -> "Agent":
        """A second key for this agent in clocks, for the newest op whose write has been seen.

        The pipe's earlier ops may still be running then, so that epoch does not cover them.
        """
        return Agent(Core(self.core.name, self.core.kind), self.unit)

    def knows(self, stamp: Stamp) -> bool:
        """Whether the agent's later ops come after a stamp."""
        return self.clock.get(stamp.agent, 0) >= stamp.epoch

    def acquire(self, stamp: Stamp) -> None:
        """Put the agent's later ops after a stamp."""
        source, epoch, theirs = stamp
        if self.clock.get(source, 0) < epoch:
            ours = self.clock
            small, large = (ours, theirs) if len(ours) < len(theirs) else (theirs, ours)
            self.clock = clock = dict(ours) if theirs is ours else join(dict(large), small)
            clock[source] = max(epoch, theirs.get(source, 0))

    def learn(self, clock: Clock) -> None:
        """Put the agent's later ops after all that a clock covers."""
        self.clock = join(dict(clock), self.clock)


def join(ours: dict[Agent, int], theirs: Clock) -> dict[Agent, int]:
    """Raise each entry of `ours` to at least that of `theirs`, in place, and return it."""
    for agent, count in theirs.items():
        if ours.get(agent, 0) < count:
            ours[agent] = count
    return ours
