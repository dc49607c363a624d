"""The caller's NumPy arrays as buffers in global memory."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from npusim.base.errors import InputError, LimitError
from npusim.core.options import MAX_BLOCKS
from npusim.memory.space import Bytes, Space

FIRST_ADDRESS = 0x12_0000_0000
SPACING = 1 << 32
"""Buffers lie this far apart, so that an overrun faults instead of landing in a neighbour."""
RANK_SPACING = 1 << 44
"""Devices' buffers start this far apart, so that each device has addresses of its own."""


class Mapped(NamedTuple):
    """An argument that already has its place in global memory."""

    address: int
    array: NDArray[Any]


class DeviceArgument:
    """A kernel argument that the host has to set up on each device, such as a window."""

    whole: NDArray[Any] | None = None
    """The one array that holds the argument's values for all the ranks, if there is one."""

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """List the caller's arrays in the argument, under names made from the parameter's."""
        return {}

    def checkpoint(self) -> Callable[[], None]:
        """Save the argument's state other than its arrays, and return a function to restore it."""
        return lambda: None

    def stand_in(self, host: "HostArrays", use: str | None) -> int | None:
        """Map a throwaway copy for a rehearsal and return its address, unless zeros will do."""
        return None


class PerBlock(DeviceArgument):
    """A number or an array for each block: a list, or an array with a row for each."""

    def __init__(self, values: Iterable[Any]) -> None:
        values = as_argument(values)
        if not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
            raise InputError("PerBlock needs a value for each block")
        self.whole = values if isinstance(values, np.ndarray) else None
        self.values = [as_argument(each) for each in islice(values, MAX_BLOCKS + 1)]
        if len(self.values) > MAX_BLOCKS:
            raise LimitError(f"there are values for more blocks than the limit of {MAX_BLOCKS}")

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        numbered = enumerate(self.values)
        return {f"{name} of block {n}": a for n, a in numbered if isinstance(a, np.ndarray)}

    def __repr__(self) -> str:
        return f"PerBlock of {len(self.values)} blocks"


def as_argument(value: Any) -> Any:
    """View a tensor with DLPack or the array interface as an array. Leave all else as it is."""
    if isinstance(value, np.ndarray | np.generic):
        return value
    if hasattr(value, "__dlpack__"):
        from npusim.memory.tensors import from_tensor

        return from_tensor(value)
    is_array = hasattr(value, "__array_interface__") or isinstance(value, bytearray | memoryview)
    return np.asarray(value) if is_array else value


class HostArrays:
    """Maps arrays into a space. Those that overlap in the host overlap there too.

    An array that is not C-contiguous or not little-endian is seen through a copy that is.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self._kept: list[Bytes] = []
        self._copies: list[tuple[NDArray[Any], NDArray[Any]]] = []

    def map(self, named: Sequence[tuple[str, NDArray[Any]]]) -> list[int]:
        """Map the arrays and return the address of each."""
        flat = [self._as_bytes(name, array) for name, array in named]
        self._kept += flat
        starts = [data.ctypes.data for data in flat]
        addresses = [0] * len(flat)
        for group in overlapping(starts, [data.size for data in flat]):
            origin, base = starts[group[0]], self._free_address()
            size = max(starts[index] + flat[index].size for index in group) - origin
            writable = all(flat[index].flags.writeable for index in group)
            name = " and ".join(named[index][0] for index in sorted(group))
            self.space.map(
                name, base, as_strided(flat[group[0]], (size,), (1,), writeable=writable)
            )
            for index in group:
                addresses[index] = base + starts[index] - origin
        return addresses

    def attach(self, name: str, data: Bytes) -> int:
        """Map bytes at an address of their own, whatever they overlap in the host."""
        return self.space.map(name, self._free_address(), data).base

    def write_back(self) -> None:
        """Update the arrays that were seen through copies."""
        for array, copy in self._copies:
            array[...] = copy

    def _free_address(self) -> int:
        end = max((allocation.end for allocation in self.space.allocations[-1:]), default=0)
        first = FIRST_ADDRESS + self.space.rank * RANK_SPACING
        return max(first, (end // SPACING + 2) * SPACING)

    def _as_bytes(self, name: str, array: NDArray[Any]) -> Bytes:
        require_bytes(name, array)
        if array.dtype.byteorder == ">" or not array.flags.c_contiguous:
            native = array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else array.dtype
            copy = array.astype(native, order="C")
            copy.flags.writeable = array.flags.writeable
            if array.flags.writeable:
                self._copies.append((array, copy))
            array = copy
        return np.asarray(array).reshape(-1).view(np.uint8)


def require_bytes(name: str, array: NDArray[Any]) -> None:
    """Refuse an array of Python objects."""
    if array.dtype.hasobject:
        raise InputError(f"{name} holds Python objects, which have no bytes to give a kernel")


def overlapping(starts: list[int], sizes: list[int]) -> list[list[int]]:
    """Group the indices of ranges that overlap.

    Each group is in order of address, and the groups are in the caller's order.
    """
    groups: list[list[int]] = []
    reach = 0
    for index in sorted(range(len(starts)), key=lambda index: starts[index]):
        if starts[index] >= reach:
            groups.append([])
        groups[-1].append(index)
        reach = max(reach, starts[index] + sizes[index])
    return sorted(groups, key=min)
