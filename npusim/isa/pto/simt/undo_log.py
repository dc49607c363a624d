"""The memory that a launch has accessed: for its footprint, and to take its stores back."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npusim.core.access import Access, AccessKind
from npusim.core.op import Site
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.values import Pointer, require_aligned
from npusim.memory.journal import Journal
from npusim.memory.space import Allocation, Space

_LEAST_BACKLOG = 1 << 16


class Cells(NamedTuple):
    """A run of `size` bytes at each of some offsets in one buffer. Values have a void type."""

    allocation: Allocation
    offsets: Array
    size: int

    def get(self) -> Array:
        """Read the cells."""
        return self._at_every_byte()[self.offsets]

    def put(self, values: Array) -> bool:
        """Fill the cells, and return whether that changed anything."""
        cells = self._at_every_byte()
        before = cells[self.offsets]
        cells[self.offsets] = values
        return cells[self.offsets].tobytes() != before.tobytes()

    def positions(self) -> Array:
        """List the offset of every byte, with a row for each cell."""
        return self.offsets[:, np.newaxis] + np.arange(self.size)

    def _at_every_byte(self) -> Array:
        data = self.allocation.data
        return np.ndarray(data.size - self.size + 1, f"V{self.size}", data, 0, (1,))


class _Offsets:
    """A set of integers. Repeats are dropped in bulk, often enough to bound its size."""

    def __init__(self) -> None:
        self._distinct = np.zeros(0, np.int64)
        self._backlog: list[Array] = []
        self._waiting = 0

    def add(self, offsets: Array) -> None:
        if self._backlog and self._backlog[-1].tobytes() == offsets.tobytes():
            return
        self._backlog.append(offsets)
        self._waiting += offsets.size
        if self._waiting > max(self._distinct.size, _LEAST_BACKLOG):
            self.distinct()

    def distinct(self) -> Array:
        if self._backlog:
            ordered = np.sort(np.concatenate([self._distinct, *self._backlog]))
            self._distinct = ordered[np.diff(ordered, prepend=-1) > 0]
            self._backlog, self._waiting = [], 0
        return self._distinct


class _Use(NamedTuple):
    """One instruction's use of one buffer."""

    site: Site
    kind: AccessKind
    space: Space
    allocation: Allocation
    size: int
    name: str | None


class UndoLog:
    """The record of one launch's accesses. It is told of each before it happens."""

    def __init__(self, *, undoable: bool, checked: bool = False) -> None:
        self._journal = Journal() if undoable else None
        self._uses: dict[_Use, _Offsets] = defaultdict(_Offsets)
        self._outward: dict[_Use, _Offsets] = defaultdict(_Offsets) if checked else self._uses
        """The uses for the footprint. A checked run leaves out reads of its own stores to UB."""
        self._stored: dict[Allocation, Array] = {}

    def follow(
        self, site: Site, kind: AccessKind, pointer: Pointer, size: int
    ) -> list[tuple[Cells, Array | slice]]:
        """Check and log an access. Return its cells in each buffer, and the addresses of those."""
        found = list(_by_buffer(pointer, size))
        for cells, _ in found:
            if kind != "read":
                cells.allocation.require_writable()
                if self._journal:
                    self._journal.save(cells.allocation.data, cells.offsets, size)
            use = _Use(site, kind, pointer.space, cells.allocation, size, pointer.name)
            self._uses[use].add(cells.offsets)
            if self._outward is not self._uses and (offsets := self._not_own(use, cells)).size:
                self._outward[use].add(offsets)
        return found

    def _not_own(self, use: _Use, cells: Cells) -> Array:
        """Note a store to UB, or drop the cells of a read that an earlier one has covered."""
        if not use.space.on_chip:
            return cells.offsets
        if use.allocation not in self._stored:
            self._stored[use.allocation] = np.zeros(use.allocation.data.size, np.bool_)
        stored = self._stored[use.allocation]
        if use.kind != "write":
            return cells.offsets[~stored[cells.positions()].all(axis=1)]
        stored[cells.positions()] = True
        return cells.offsets

    def accesses(self) -> list[Access]:
        """List the bytes that each line accessed."""
        return [
            Access(
                use.space,
                use.kind,
                use.allocation.base,
                use.size,
                name=use.name,
                location=use.site.location,
                offsets=offsets.distinct(),
            )
            for use, offsets in self._outward.items()
        ]

    def contents(self, kind: AccessKind, *, on_chip: bool) -> list[tuple[Cells, Array]]:
        """List the cells in UB, or in GM, that had accesses of one kind, with what they hold."""
        accessed = (
            Cells(use.allocation, offsets.distinct(), use.size)
            for use, offsets in self._uses.items()
            if use.kind == kind and use.space.on_chip == on_chip
        )
        return [(cells, cells.get()) for cells in accessed]

    def undo(self) -> None:
        """Put memory back as it was before the launch."""
        if self._journal:
            self._journal.undo()


def _by_buffer(pointer: Pointer, size: int) -> Iterator[tuple[Cells, Array | slice]]:
    space, addresses = pointer.space, np.asarray(pointer.address)
    if (addresses // size * size != addresses).any():  # NumPy's `%` is several times as slow.
        require_aligned(pointer._replace(address=int(addresses[addresses % size != 0][0])), size)
    low, high = int(addresses.min()), int(addresses.max())
    if space.on_chip or space.below(low) is space.below(high):
        allocation = space.find(low, high + size, pointer.name)
        yield Cells(allocation, addresses - allocation.base, size), slice(None)
        return
    left = np.arange(addresses.size)
    while left.size:
        low = int(addresses[left].min())
        allocation = space.find(low, low + size, pointer.name)
        inside = addresses[left] <= allocation.end - size
        yield Cells(allocation, addresses[left[inside]] - allocation.base, size), left[inside]
        left = left[~inside]
