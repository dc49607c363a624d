"""Calendars of busy cycles, which stand in for a per-cycle arbiter."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from npusim.core.block import Block


class Intervals:
    """A set of cycles, as sorted half-open intervals that do not touch."""

    def __init__(self) -> None:
        self.starts: list[float] = []
        self.ends: list[float] = []
        self._forgotten: float = 0

    def add(self, start: float, end: float) -> slice:
        """Include an interval, and return where those were that it swallowed."""
        first, last = bisect_left(self.ends, start), bisect_right(self.starts, end)
        if first < last:
            start, end = min(start, self.starts[first]), max(end, self.ends[last - 1])
        self.starts[first:last] = [start]
        self.ends[first:last] = [end]
        return slice(first, last)

    def include(self, start: float, end: float) -> None:
        """Include an interval, quickly if it is the usual kind that starts in or after the last."""
        starts, ends = self.starts, self.ends
        if not ends or start > ends[-1]:
            starts.append(start)
            ends.append(end)
        elif start < starts[-1]:
            self.add(start, end)
        elif end > ends[-1]:
            ends[-1] = end

    def forget(self, now: float) -> int:
        """Drop the intervals that ended before `now`, and return how many they were."""
        count = bisect_left(self.ends, now)
        if count:
            self._forgotten += sum(self.ends[:count]) - sum(self.starts[:count])
            del self.starts[:count], self.ends[:count]
        return count

    def restart(self, total: float, intervals: Iterable[tuple[float, float]]) -> None:
        """Hold just some intervals, which are part of a total that is given."""
        self.starts, self.ends, self._forgotten = [], [], 0
        for start, end in intervals:
            self.include(start, end)
        self._forgotten = total - self.total

    @property
    def total(self) -> float:
        """How many cycles were ever included."""
        return self._forgotten + sum(self.ends) - sum(self.starts)


class Grant(NamedTuple):
    """A block's turn on a port."""

    start: float
    end: float
    behind: Block | None
    """The last older block that the block had to give way to."""


class Port:
    """A resource that serves one block in each cycle, the oldest of those that are ready.

    Blocks book in program order and take the cycles that older ones left free. An older block never
    waits for a younger one, so this gives what arbitration in every cycle would.
    """

    def __init__(self) -> None:
        self._busy = Intervals()
        self._owners: list[Block] = []
        """For each busy interval, the block that has its last cycle."""

    @property
    def cycles(self) -> float:
        """The number of cycles that have been booked."""
        return self._busy.total

    def book(self, block: Block, ready: float, cycles: int) -> Grant:
        """Take the first `cycles` free cycles from `ready` on."""
        busy, owners = self._busy, self._owners
        del owners[: busy.forget(block.issued)]
        starts, ends = busy.starts, busy.ends
        index = bisect_right(ends, ready)
        behind = None
        if index < len(starts) and starts[index] <= ready:
            ready, behind = ends[index], owners[index]
            index += 1
        end = ready + cycles
        while index < len(starts) and starts[index] < end:
            end += ends[index] - starts[index]
            behind = owners[index]
            index += 1
        abuts_next = index < len(starts) and starts[index] == end
        owner = owners[index] if abuts_next else block
        owners[busy.add(ready, end)] = [owner]
        block.turns += ((id(self), ready, end),)
        return Grant(ready, end, behind)
