"""What the instructions of an A5 vector function compete for: ports and registers."""

from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count, islice
from math import gcd
from typing import NamedTuple

BANK_GROUPS = 8
"""Neighbouring blocks of A5's UB lie in this many groups in turn. Each group has two banks."""


def bank_turns(memory: str, block_stride: int) -> int:
    """Count the cycles in which UB serves eight blocks at a stride, by the vendor's rules.

    In a cycle, a group takes one write, or one read from each of its banks.
    """
    if memory == "store":
        return gcd(block_stride, BANK_GROUPS)
    return max(1, gcd(block_stride, 2 * BANK_GROUPS) // 2)


class Timing(NamedTuple):
    """How long an instruction of one price class takes, and on how many ports it can run."""

    latency: int
    interval: int
    """Cycles for which it holds its port's slow unit; 0 if it does not use that."""
    ports: int


class ComputePort:
    """Issues one instruction and writes one result a cycle."""

    def __init__(self) -> None:
        self._issues: set[int] = set()
        self._writes: set[int] = set()
        self._slow: set[int] = set()

    def first_free(self, cycle: int, timing: Timing) -> int:
        """The first cycle from this one on in which an instruction could issue."""
        latency, interval, _ = timing
        issues, writes, slow = self._issues, self._writes, self._slow
        while cycle in issues or cycle + latency in writes or (interval and cycle in slow):
            cycle += 1
        return cycle

    def take(self, cycle: int, timing: Timing) -> None:
        """Issue an instruction."""
        self._issues.add(cycle)
        self._writes.add(cycle + timing.latency)
        idle = (each for each in count(cycle) if each not in self._slow)
        self._slow.update(list(islice(idle, timing.interval)))


class BufferPorts:
    """UB's ports. In one cycle they serve a load and a store, or two neighbouring loads."""

    def __init__(self) -> None:
        self._next_load = 0
        self._stores: set[int] = set()
        self._kept: int | None = None

    def load(self, cycle: int, *, before_load: bool) -> int:
        """When a load issues, in order. One that follows it at once shares the cycle."""
        if self._kept is not None:
            cycle, self._kept = max(cycle, self._kept), None
            return cycle
        cycle = max(cycle, self._next_load)
        while before_load and cycle in self._stores:
            cycle += 1
        self._next_load = cycle + 1
        if before_load:
            self._stores.add(cycle)
            self._kept = cycle
        return cycle

    def store(self, cycle: int) -> int:
        """When a store issues."""
        while cycle in self._stores:
            cycle += 1
        self._stores.add(cycle)
        return cycle


class RegisterFile:
    """The physical registers. Each result takes one, which is free after its last read."""

    def __init__(self, size: int, release_cycles: int) -> None:
        self._free = [0] * size
        """A heap of the cycles from which the registers that hold no live value can be taken."""
        self._release_cycles = release_cycles
        self._last_uses: dict[int, int] = {}

    def take(self, results: Iterable[int]) -> int:
        """The first cycle in which there is room. Spills are not modelled, so it never runs out."""
        cycle = 0
        for result in results:
            self.release([result])
            if self._free:
                cycle = self._last_uses[result] = heappop(self._free)
        return cycle

    def use(self, values: Iterable[int], cycle: int) -> None:
        """Note that an instruction that reads or writes some values issues in a cycle."""
        for value in values:
            if value in self._last_uses:
                self._last_uses[value] = max(self._last_uses[value], cycle)

    def release(self, values: Iterable[int]) -> None:
        """Free the registers of values that no later instruction reads."""
        for value in values:
            if value in self._last_uses:
                heappush(self._free, self._last_uses.pop(value) + self._release_cycles)
