"""Ideal sync: each op waits for exactly the earlier ops of its core that it conflicts with."""

from collections import defaultdict, deque

from npusim.core.access import AddressSpace
from npusim.core.op import Op


class AutoSync:
    """Keeps the address ranges of one core's unfinished ops, by space, unit and direction."""

    def __init__(self) -> None:
        self._open: dict[AddressSpace, dict[tuple[str, bool], deque[tuple[int, int, Op]]]]
        self._open = defaultdict(lambda: defaultdict(deque))

    def order(self, op: Op) -> list[Op]:
        """Record an op, and return the ops that it must wait for: each unit's last conflicts."""
        ranges = [(each.space, each.kind != "read", *each.extent) for each in op.footprint()]
        earlier = []
        for space, writes, low, high in ranges:
            for (_, wrote), records in self._open[space].items():
                while records and records[0][2].done:
                    records.popleft()
                if writes or wrote:
                    for start, stop, other in reversed(records):
                        if start < high and low < stop:
                            earlier.append(other)
                            break
        for space, writes, low, high in ranges:
            self._open[space][op.unit, writes].append((low, high, op))
        return earlier
