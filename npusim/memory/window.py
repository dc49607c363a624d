"""Strided arrays in simulated memory."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import KernelError, LimitError
from npusim.core.access import Access, AccessKind, Dims, coalesce, extent
from npusim.memory.space import Allocation, Space

MAX_ELEMENTS = 1 << 28
"""The most elements in a window. Zero strides could otherwise ask for any amount of memory."""
MAX_PADDED_BYTES = 1 << 22
"""The most bytes in a padded read, which is more than any on-chip buffer holds."""
MAX_ADDRESS = 1 << 62


class Window:
    """An operand with any strides, such as a GM view or the bursts of a DMA."""

    is_padded = False

    def __init__(
        self,
        space: Space,
        address: int,
        dtype: np.dtype[Any],
        dims: Dims,
        name: str | None = None,
    ) -> None:
        self.space = space
        self.address = address
        self.dtype = dtype
        self.dims = dims
        self.name = name
        self.shape = tuple([count for count, _ in dims])
        self._array: NDArray[Any] | None = None
        self._accesses: dict[AccessKind, Access] = {}
        self._allocation = self._check()

    def _check(self) -> Allocation:
        if self.shape and min(self.shape) <= 0:
            if min(self.shape) < 0:
                raise KernelError(f"an access has the negative shape {self.shape}")
            return Allocation("nothing", self.address, np.empty(0, np.uint8))
        low, high = extent(self.address, self.dtype.itemsize, self.dims)
        allocation = self.space.find(low, high, self.name)
        if prod(self.shape) > MAX_ELEMENTS:
            raise LimitError(f"one access has more than the limit of {MAX_ELEMENTS} elements")
        return allocation

    @property
    def stale(self) -> bool:
        return self._allocation.stale

    def load(self) -> NDArray[Any]:
        if self._array is None:
            data, offset = self._allocation.data, self.address - self._allocation.base
            strides = [stride for _, stride in self.dims] if data.size else None
            self._array = np.ndarray(self.shape, self.dtype, data, offset, strides)
        return self._array

    def store(self, values: Any) -> None:
        self._allocation.require_writable()
        self.load()[...] = values

    def invalidate(self) -> None:
        self._allocation.stale = True

    def addresses(self) -> NDArray[np.int64]:
        """Give the address of each element."""
        return Access(self.space, "read", self.address, 1, self.dims).starts().reshape(self.shape)

    def accesses(self, kind: AccessKind) -> list[Access]:
        if kind not in self._accesses:
            if 0 in self.shape:
                return []
            size, dims = coalesce(self.dtype.itemsize, self.dims)
            space = self._allocation.space
            self._accesses[kind] = Access(space, kind, self.address, size, dims, self.name)
        return [self._accesses[kind]]


class PaddedWindow(Window):
    """A window that is only read, and whose bytes outside every allocation read as zero."""

    is_padded = True

    def _check(self) -> Allocation:
        if min(self.shape, default=0) < 0:
            raise KernelError(f"an access has the negative shape {self.shape}")
        if prod(self.shape) * self.dtype.itemsize > MAX_PADDED_BYTES:
            raise LimitError(f"a padded read has more than the limit of {MAX_PADDED_BYTES} bytes")
        low, high = extent(self.address, self.dtype.itemsize, self.dims)
        if not -MAX_ADDRESS < low <= high < MAX_ADDRESS:
            raise LimitError("a padded read reaches past all addresses")
        self._reached = [a for a in self.space.allocations if a.base < high and low < a.end]
        return Allocation("nothing", self.address, np.empty(0, np.uint8))

    @property
    def stale(self) -> bool:
        return any(allocation.stale for allocation in self._reached)

    def load(self) -> NDArray[Any]:
        size = self.dtype.itemsize
        addresses = Access(self.space, "read", self.address, 1, (*self.dims, (size, 1))).starts()
        data = np.zeros(addresses.size, np.uint8)
        for allocation in self._reached:
            inside = (allocation.base <= addresses) & (addresses < allocation.end)
            data[inside] = allocation.data[addresses[inside] - allocation.base]
        return data.view(self.dtype).reshape(self.shape)

    def accesses(self, kind: AccessKind) -> list[Access]:
        size, dims = coalesce(self.dtype.itemsize, self.dims)
        starts = Access(self.space, kind, self.address, size, dims).starts()
        found = []
        for each in self._reached:
            firsts = starts.clip(each.base, each.end)
            sizes = (starts + size).clip(each.base, each.end) - firsts
            for length in np.unique(sizes[sizes > 0]).tolist():
                chosen = firsts[sizes == length]
                first = Access(each.space, kind, int(chosen[0]), length, name=self.name)
                found.append(first._replace(offsets=chosen - first.address))
        return found


def runs(size: int, dims: Dims) -> int:
    """How many contiguous runs of bytes a strided pattern has."""
    return prod(count for count, _ in coalesce(size, dims)[1])
