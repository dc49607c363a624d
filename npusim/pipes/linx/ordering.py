"""Memory ordering: a block waits for older ones that touch the same bytes, unless both read."""

from collections import deque

from npusim.core.block import Block
from npusim.core.rob import Entry
from npusim.core.work.linx import Transfer

Region = tuple[int, int, int, int]
"""(low, high, stride, row bytes). With a stride, only so many bytes of each are touched."""

_Accesses = deque[tuple[Region, Entry]]
"""Reads or writes that may not have finished, oldest first."""


def overlap(first: Region, second: Region) -> bool:
    """Say whether two regions may share a byte. Columns of one matrix are told apart."""
    low, high, stride, row_bytes = first
    other_low, other_high, other_stride, other_row_bytes = second
    if high <= other_low or other_high <= low:
        return False
    if stride <= 0 or stride != other_stride:
        return True
    gap = (other_low - low) % stride
    return gap < row_bytes or gap + other_row_bytes > stride


def _regions(block: Block) -> tuple[Region | None, Region | None]:
    """Return what a block reads, and what it writes."""
    work = block.work
    if not isinstance(work, Transfer):
        loaded, stored = block.loaded, block.stored
        return (*loaded, 0, 0) if loaded else None, (*stored, 0, 0) if stored else None
    if work.kind == "move":
        return None, None
    stride = work.stride if work.kind in ("load", "store") else 0
    region = (work.address, work.address + work.span, stride, work.row_bytes)
    only_reads = work.kind in ("load", "gather") and not work.atomic
    return (region, None) if only_reads else (None, region)


def _in_flight(accesses: _Accesses, now: float) -> _Accesses:
    while accesses and accesses[0][1].block.end <= now:
        accesses.popleft()
    return accesses


def _touching(accesses: _Accesses, region: Region, now: float) -> list[Entry]:
    return [entry for other, entry in _in_flight(accesses, now) if overlap(region, other)]


class MemoryOrder:
    """The reads and the writes that one PE has in flight.

    Two scalar blocks are not ordered here, because the scalar core forwards its own stores.
    """

    def __init__(self) -> None:
        self._tile: tuple[_Accesses, _Accesses] = (deque(), deque())
        self._scalar: tuple[_Accesses, _Accesses] = (deque(), deque())

    def admit(self, entry: Entry) -> list[Entry]:
        """Record a block's accesses, and return the older blocks that it must wait for."""
        block = entry.block
        read, written = _regions(block)
        scalar, now = block.unit == "scalar", block.issued
        older: list[Entry] = []
        for reads, writes in (self._tile,) if scalar else (self._tile, self._scalar):
            if read and writes:
                older += _touching(writes, read, now)
            if written and (writes or reads):
                older += _touching(writes, written, now) + _touching(reads, written, now)
        reads, writes = self._scalar if scalar else self._tile
        if read:
            _in_flight(reads, now).append((read, entry))
        if written:
            _in_flight(writes, now).append((written, entry))
        return older
