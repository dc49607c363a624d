"""Happens-before, as a vector clock for each unit of each core."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from npusim.core.op import Core

Clock = Mapping["Agent", int]
"""How many of each agent's ops are known to have ended. A clock is never changed, only replaced."""


class Stamp(NamedTuple):
    """The end of an agent's op number `epoch`, and what had ended before it."""

    agent: "Agent"
    epoch: int
    clock: Clock


class Agent:
    """A unit that starts its ops in order. It does not know that they have ended until it syncs."""

    def __init__(self, core: Core, unit: str) -> None:
        self.core = core
        self.unit = unit
        self.count = 0
        self.clock: Clock = {}

    @property
    def stamp(self) -> Stamp:
        """The end of all its ops so far."""
        return Stamp(self, self.count, self.clock)

    @cached_property
    def seen_unfinished(self) -> "Agent":
        """In a clock, the newest op whose write was seen. Earlier ones may still be running."""
        return Agent(Core(self.core.name, self.core.kind), self.unit)

    def knows(self, stamp: Stamp) -> bool:
        """Whether the agent's later ops come after a stamp."""
        return self.clock.get(stamp.agent, 0) >= stamp.epoch

    def acquire(self, stamp: Stamp) -> None:
        """Put the agent's later ops after a stamp."""
        source, epoch, theirs = stamp
        if self.clock.get(source, 0) < epoch:
            self.clock = join({**self.clock, source: epoch}, theirs)

    def learn(self, clock: Clock) -> None:
        """Put the agent's later ops after all that a clock covers."""
        self.clock = join(dict(clock), self.clock)


def join(ours: dict[Agent, int], theirs: Clock) -> dict[Agent, int]:
    """Raise a clock that is still being made to at least another."""
    for agent, count in theirs.items():
        if ours.get(agent, 0) < count:
            ours[agent] = count
    return ours
