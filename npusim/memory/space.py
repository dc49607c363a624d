"""Address spaces and their bounds."""

from bisect import bisect_right, insort

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import InputError, KernelError

Bytes = NDArray[np.uint8]
PAGE = 4096


class Allocation:
    """A mapped range of addresses, and the host bytes behind it."""

    space: "Space"
    """The space that mapped the range. A peer's window also appears in other devices' spaces."""
    stale = False
    """Whether a cycles-only run has skipped a write to the range."""
    given: tuple[slice, ...] = ()
    """The parts of an on-chip buffer's `data` that the caller filled before its block started."""

    def __init__(self, name: str, base: int, data: Bytes) -> None:
        self.name = name
        self.base = base
        self.end = base + data.size
        self.data = data

    def require_writable(self) -> None:
        """Refuse a store to an array that the caller made read-only."""
        if not self.data.flags.writeable:
            raise InputError(f"the kernel writes to {self.name}, which is a read-only array")


class Space:
    """An address space: global memory, or one on-chip buffer."""

    def __init__(self, name: str, *, on_chip: bool = False, rank: int = 0) -> None:
        self.name = name
        self.rank = rank
        """The device whose global memory this is."""
        self.on_chip = on_chip
        self.allocations: list[Allocation] = []
        self.high_water = 0
        """The address after the highest byte that any op has named."""
        self._bases: list[int] = []

    @classmethod
    def buffer(cls, name: str, size: int, data: Bytes | None = None) -> "Space":
        """Make an on-chip buffer of zeros that starts at address 0.

        It may reuse another's `data`.
        """
        space = cls(name, on_chip=True)
        if data is None:
            space.reserve(name.upper(), 0, size)
        else:
            data.fill(0)
            space.map(name.upper(), 0, data)
        return space

    def map(self, name: str, base: int, data: Bytes) -> Allocation:
        """Make host bytes appear at an address."""
        allocation = Allocation(name, base, data)
        allocation.space = self
        other = self.below(allocation.end - 1)
        if other is not None and base < other.end:
            raise InputError(f"{name} at {base:#x} overlaps {other.name} at {other.base:#x}")
        self.expose(allocation)
        return allocation

    def expose(self, allocation: Allocation) -> None:
        """Make an allocation reachable from here, whichever space it belongs to."""
        insort(self.allocations, allocation, key=lambda each: each.base)
        insort(self._bases, allocation.base)

    def reserve(self, name: str, base: int, size: int) -> Allocation:
        """Map zeros. The host commits their pages only as they are touched."""
        return self.map(name, base, np.zeros(size, np.uint8))

    def below(self, address: int) -> Allocation | None:
        """Find the last allocation that starts at or before an address."""
        index = bisect_right(self._bases, address)
        return self.allocations[index - 1] if index else None

    def name_of(self, address: int) -> str | None:
        """Name a byte by symbol and offset, in a space that has symbols."""
        return None

    def find(self, low: int, high: int, name: str | None = None) -> Allocation:
        """Find the allocation that holds the bytes from `low` up to `high`, or raise a fault."""
        allocation = self.below(low)
        if allocation is None or high > allocation.end:
            raise self._out_of_bounds(low, high, name)
        if high > self.high_water:
            self.high_water = high
        return allocation

    def bytes(self, address: int, size: int) -> Bytes:
        """Return a view of contiguous bytes, with its bounds checked."""
        allocation = self.find(address, address + size)
        offset = address - allocation.base
        return allocation.data[offset : offset + size]

    def _out_of_bounds(self, low: int, high: int, name: str | None) -> KernelError:
        subject = f"the access to {name}" if name else "the access"
        if not self.on_chip:
            subject += f" at {low:#x}"
        near = next((each for each in self.allocations if self._is_near(each, low, high)), None)
        if near is None:
            message = f"{subject} ({high - low} bytes) is outside all mapped memory"
        else:
            message = (
                f"{subject} covers bytes {low - near.base} to {high - near.base - 1} "
                f"of {near.name}, which holds {near.data.size} bytes"
            )
        return KernelError(message, kind="out-of-bounds")

    def _is_near(self, allocation: Allocation, low: int, high: int) -> bool:
        """Whether a bad access looks like an overrun of this allocation, not a wild address."""
        reach = max(allocation.data.size, PAGE)
        return self.on_chip or (allocation.base - PAGE < high and low < allocation.end + reach)

    def __repr__(self) -> str:
        return self.name
