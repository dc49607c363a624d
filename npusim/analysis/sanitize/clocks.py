"""Happens-before, as a vector clock for each unit of each core."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from npusim.core.op import Core

Clock = Mapping["Lane", int]
"""How many of each lane's ops are known to have ended. A clock is never changed, only replaced."""


class Stamp(NamedTuple):
    """The end of a lane's op number `epoch`, and what had ended before it."""

    lane: "Lane"
    epoch: int
    clock: Clock


class Lane:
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
    def glimpsed(self) -> "Lane":
        """In a clock, the newest op whose write was seen. Earlier ones may still be running."""
        return Lane(Core(self.core.name, self.core.kind), self.unit)

    def knows(self, stamp: Stamp) -> bool:
        """Whether the lane's later ops come after a stamp."""
        return self.clock.get(stamp.lane, 0) >= stamp.epoch

    def acquire(self, stamp: Stamp) -> None:
        """Put the lane's later ops after a stamp."""
        source, epoch, theirs = stamp
        if self.clock.get(source, 0) < epoch:
            self.clock = join({**self.clock, source: epoch}, theirs)

    def learn(self, clock: Clock) -> None:
        """Put the lane's later ops after all that a clock covers."""
        self.clock = join(dict(clock), self.clock)


def join(ours: dict[Lane, int], theirs: Clock) -> dict[Lane, int]:
    """Raise a clock that is still being made to at least another."""
    for lane, count in theirs.items():
        if ours.get(lane, 0) < count:
            ours[lane] = count
    return ours
