"""Happens-before between the tasks of one chip, as vector clocks over chains of tasks.

A task continues a chain whose last task it comes after, or else starts one. A stream is so one
chain, however long, and a clock has about as many entries as the graph is wide.
"""

from collections.abc import Sequence
from typing import NamedTuple

from npusim.analysis.sanitize.clocks import Agent, join
from npusim.core.launch import Launch
from npusim.core.op import Core


class _Past:
    """The tasks that have ended before some start. Tasks with the same dependencies share one."""

    def __init__(self, clock: dict[Agent, int]) -> None:
        self.clock = clock
        """The epoch of the last such task on each chain."""
        self.untried = iter(clock)
        """The chains that a task may still be able to continue."""


class Place(NamedTuple):
    """Where a task stands in the order. Its epoch is its number, counted from 1."""

    past: _Past
    chain: Agent
    epoch: int

    def is_after(self, other: "Place") -> bool:
        """Whether the other task has ended before this one starts."""
        return self.past.clock.get(other.chain, 0) >= other.epoch


class TaskOrder:
    """Places each task as it is submitted."""

    def __init__(self) -> None:
        self.places: list[Place] = []
        self._tails: dict[Agent, int] = {}
        self._host = _Past({})
        """What the host has waited for, which precedes all that it submits from then on."""
        self._pasts: dict[tuple[int, ...], _Past] = {}

    def add(self, launch: Launch) -> None:
        """Place the next task."""
        if launch.awaited:
            self._host, self._pasts = self._past_of(launch.awaited), {}
        after = tuple(launch.after)
        if after not in self._pasts:
            self._pasts[after] = self._past_of(after)
        past = self._pasts[after]
        open_chains = (chain for chain in past.untried if self._tails[chain] == past.clock[chain])
        chain = next(open_chains, None) or Agent(Core("tasks", "chain"), "chain")
        self._tails[chain] = epoch = launch.number + 1
        self.places.append(Place(past, chain, epoch))

    def _past_of(self, numbers: Sequence[int]) -> _Past:
        places = [self.places[number] for number in numbers]
        clock = {place.chain: place.epoch for place in sorted(places, key=lambda p: p.epoch)}
        for past in dict.fromkeys([self._host, *(place.past for place in places)]):
            join(clock, past.clock)
        return _Past(clock)
