"""Ideal sync: each op waits for exactly the earlier ops of its core that it conflicts with."""

from collections import defaultdict, deque

from npusim.core.access import AddressSpace
from npusim.core.op import Op


class AutoSync:
    """Keeps the address ranges of one core's unfinished ops, by space, direction and unit."""

    def __init__(self) -> None:
        self._open: dict[tuple[AddressSpace, bool], dict[str, deque[tuple[int, int, Op]]]]
        self._open = defaultdict(lambda: defaultdict(deque))

    def order(self, op: Op) -> list[Op]:
        """Record an op, and return the ops that it must wait for: each unit's last conflicts."""
        extents, issued, earlier = op.extents(), op.issued, []
        for space, writes, low, high in extents:
            for wrote in (True, False) if writes else (True,):
                for records in self._open[space, wrote].values():
                    for start, stop, other in reversed(records):
                        if other.left <= issued:
                            break
                        if start < high and low < stop:
                            earlier.append(other)
                            break
        for space, writes, low, high in extents:
            records = self._open[space, writes][op.unit]
            while records and records[0][2].left <= issued:
                records.popleft()
            records.append((low, high, op))
        return earlier
