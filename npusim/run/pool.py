"""The physical cores that blocks take turns on."""

from collections import deque

from npusim.core.launch import LaunchState, Occupancy


class CorePool:
    """Keeps which cores of a chip are free, as a bit for each cluster, and who waits for them.

    A cluster is a cube core and two vector cores. The slot of a block that takes one vector core is
    that core's number, and the slot of any other is its cluster's.
    """

    def __init__(self, clusters: int) -> None:
        self._cubes = (1 << clusters) - 1
        self._vectors = [self._cubes, self._cubes]
        self.queues: dict[Occupancy, deque[LaunchState]] = {
            "cluster": deque(),
            "cube": deque(),
            "vector": deque(),
        }
        """The launches with blocks to start, oldest first. Whole clusters are served first, since
        single cores would otherwise never leave one free."""

    def count(self, kind: Occupancy) -> int:
        """Count the blocks of a kind that could start now."""
        if kind == "vector":
            return sum(free.bit_count() for free in self._vectors)
        return self._clusters(kind).bit_count()

    def take(self, kind: Occupancy) -> int:
        """Occupy the lowest free slot of a kind, and return it."""
        free = self._clusters(kind)
        slot = (free & -free).bit_length() - 1
        if kind == "vector":
            slot = 2 * slot + (not self._vectors[0] >> slot & 1)
        self._toggle(kind, slot)
        return slot

    def give_back(self, kind: Occupancy, slot: int) -> None:
        """Free a slot that `take` gave."""
        self._toggle(kind, slot)

    def _clusters(self, kind: Occupancy) -> int:
        first, second = self._vectors
        if kind == "vector":
            return first | second
        return self._cubes if kind == "cube" else self._cubes & first & second

    def _toggle(self, kind: Occupancy, slot: int) -> None:
        if kind == "vector":
            self._vectors[slot % 2] ^= 1 << slot // 2
            return
        self._cubes ^= 1 << slot
        if kind == "cluster":
            self._vectors = [free ^ 1 << slot for free in self._vectors]
