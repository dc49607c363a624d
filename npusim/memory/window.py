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


class Window:
    """An operand with any strides, such as a GM view or the bursts of a DMA."""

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

    def accesses(self, kind: AccessKind) -> list[Access]:
        if 0 in self.shape:
            return []
        size, dims = coalesce(self.dtype.itemsize, self.dims)
        return [Access(self._allocation.space, kind, self.address, size, dims, self.name)]


def runs(size: int, dims: Dims) -> int:
    """How many contiguous runs of bytes a strided pattern has."""
    return prod(count for count, _ in coalesce(size, dims)[1])
