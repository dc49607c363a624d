"""Memory ordering: a block waits for older ones that touch the same bytes, unless both read."""

from collections import deque
from typing import NamedTuple

from npusim.core.block import Block, Transfer
from npusim.core.rob import Entry


class Region(NamedTuple):
    """The bytes from `low` up to `high`; with a stride, only the first `row_bytes` of each."""

    low: int
    high: int
    stride: int = 0
    row_bytes: int = 0

    def overlaps(self, other: "Region") -> bool:
        """Whether the two may share a byte. Columns of one matrix are told apart."""
        if self.high <= other.low or other.high <= self.low:
            return False
        if self.stride <= 0 or self.stride != other.stride:
            return True
        gap = (other.low - self.low) % self.stride
        return gap < self.row_bytes or gap + other.row_bytes > self.stride


def _regions(block: Block) -> tuple[Region | None, Region | None]:
    """What a block reads, and what it writes."""
    work = block.work
    if not isinstance(work, Transfer):
        loaded, stored = block.loaded, block.stored
        return Region(*loaded) if loaded else None, Region(*stored) if stored else None
    if work.kind == "move":
        return None, None
    stride = work.stride if work.kind in ("load", "store") else 0
    region = Region(work.address, work.address + work.span, stride, work.row_bytes)
    return (region, None) if work.kind in ("load", "gather") else (None, region)


class _InFlight:
    """Reads or writes that may not have finished, oldest first."""

    def __init__(self) -> None:
        self._accesses: deque[tuple[Region, Entry]] = deque()

    def add(self, region: Region, entry: Entry) -> None:
        self._drop_finished(entry.block.issued)
        self._accesses.append((region, entry))

    def touching(self, region: Region, now: float) -> list[Entry]:
        self._drop_finished(now)
        low, high = region.low, region.high
        return [
            entry
            for other, entry in self._accesses
            if other.low < high and low < other.high and region.overlaps(other)
        ]

    def _drop_finished(self, now: float) -> None:
        accesses = self._accesses
        while accesses and accesses[0][1].block.end <= now:
            accesses.popleft()


class MemoryOrder:
    """The accesses that one PE has in flight.

    Two scalar blocks are not ordered here, because the scalar core forwards its own stores.
    """

    def __init__(self) -> None:
        self._tile = (_InFlight(), _InFlight())
        self._scalar = (_InFlight(), _InFlight())

    def admit(self, entry: Entry) -> list[Entry]:
        """Record a block's accesses, and return the older blocks that it must wait for."""
        block = entry.block
        read, written = _regions(block)
        scalar, now = block.unit == "scalar", block.issued
        older: list[Entry] = []
        for reads, writes in [self._tile] if scalar else [self._tile, self._scalar]:
            if read:
                older += writes.touching(read, now)
            if written:
                older += writes.touching(written, now) + reads.touching(written, now)
        reads, writes = self._scalar if scalar else self._tile
        if read:
            reads.add(read, entry)
        if written:
            writes.add(written, entry)
        return older
