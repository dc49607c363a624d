"""The global memory that the tasks of one chip share."""

from bisect import bisect_right, insort
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import InputError
from npusim.memory.host import HostArrays, Mapped, overlapping, require_bytes
from npusim.memory.space import Allocation, Space
from npusim.memory.tensors import array_at

Named = tuple[str, NDArray[Any]]


class ChipMemory:
    """Maps arrays once for all tasks, so that those which overlap in the host overlap in GM."""

    def __init__(self) -> None:
        self.space = Space("gm")
        self._host = HostArrays(self.space)
        self._starts: list[int] = []
        """The host address of each buffer, in order."""
        self._buffers: dict[int, Allocation] = {}

    def add(self, named: Sequence[Named]) -> None:
        """Make a buffer for each group of overlapping arrays, under the name of its first."""
        fresh = [(name, array) for name, array in named if array.size and not self._holder(array)]
        starts = [array.ctypes.data for _, array in fresh]
        for group in overlapping(starts, [array.nbytes for _, array in fresh]):
            name, start = fresh[min(group)][0], starts[group[0]]
            arrays = [fresh[index][1] for index in group]
            end = max(array.ctypes.data + array.nbytes for array in arrays)
            if (other := self._below(end - 1)) and start < other[0] + other[1].data.size:
                raise InputError(
                    f"{name} overlaps {other[1].name} in part, which is in GM already",
                    hint="give the whole buffer to Device.name before the run",
                )
            writable = any(array.flags.writeable for array in arrays)
            data = array_at(arrays, start, [end - start], np.dtype(np.uint8), writable=writable)
            self._host.attach(name, data)
            self._buffers[start] = self.space.allocations[-1]
            insort(self._starts, start)

    def place(self, array: NDArray[Any]) -> Mapped:
        """Find the address of an array that has been added."""
        if not array.size:
            return Mapped(0, array)
        holder = self._holder(array)
        assert holder is not None
        return Mapped(holder[1].base + array.ctypes.data - holder[0], array)

    def _below(self, address: int) -> tuple[int, Allocation] | None:
        index = bisect_right(self._starts, address)
        return (start := self._starts[index - 1], self._buffers[start]) if index else None

    def _holder(self, array: NDArray[Any]) -> tuple[int, Allocation] | None:
        start = array.ctypes.data
        found = self._below(start)
        return found if found and start + array.nbytes <= found[0] + found[1].data.size else None


def require_shareable(name: str, array: NDArray[Any]) -> None:
    """Refuse an array that a kernel could only see through a copy."""
    require_bytes(name, array)
    if array.dtype.byteorder == ">" or not array.flags.c_contiguous:
        raise InputError(
            f"{name} is not contiguous and little-endian, and tasks share arrays by address",
            hint="pass the whole array, or a contiguous copy",
        )


def allocation_of(array: NDArray[Any]) -> NDArray[Any]:
    """Find the largest dense array that an array is a view of."""
    whole = array
    while isinstance(array.base, np.ndarray):
        array = array.base
        if array.flags.forc and array.nbytes >= whole.nbytes:
            whole = array
    return whole
