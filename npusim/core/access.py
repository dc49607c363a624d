"""Footprints: which bytes an op reads and writes."""

from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from npusim.core.location import Location

AccessKind = Literal["read", "write", "atomic"]
Dims = tuple[tuple[int, int], ...]
"""Repetitions as (count, stride in bytes), outermost first."""


class Place(Protocol):
    """An address space. Two accesses can collide only if theirs is the same object."""

    name: str
    on_chip: bool


class Access(NamedTuple):
    """`size` contiguous bytes at `address`, repeated along each of `dims`."""

    space: Place
    kind: AccessKind
    address: int
    size: int
    dims: Dims = ()
    name: str | None = None
    """The tile or argument, as the kernel calls it."""
    location: Location | None = None
    """The line inside a compound op, where it differs from the op's own."""
    offsets: NDArray[np.int64] | None = None
    """For a gather or a masked access: the whole pattern repeats at each of these offsets."""
    cached: bool = False
    """Whether it goes through the core's scalar cache."""

    @property
    def extent(self) -> tuple[int, int]:
        """The first byte touched, and the one after the last."""
        low, high = extent(self.address, self.size, self.dims)
        if self.offsets is None:
            return low, high
        return low + int(self.offsets.min()), high + int(self.offsets.max())

    def starts(self) -> NDArray[np.int64]:
        """The address of every contiguous run."""
        starts = np.array([self.address]) if self.offsets is None else self.address + self.offsets
        for count, stride in self.dims:
            starts = (starts[:, None] + stride * np.arange(count)).ravel()
        return starts


def extent(address: int, size: int, dims: Dims) -> tuple[int, int]:
    """The half-open range of addresses that a strided pattern lies in."""
    low, high = address, address + size
    for count, stride in dims:
        if stride < 0:
            low += (count - 1) * stride
        else:
            high += (count - 1) * stride
    return low, high


def coalesce(size: int, dims: Dims) -> tuple[int, Dims]:
    """The same bytes as the longest contiguous run, repeated along the fewest dimensions."""
    merged: list[tuple[int, int]] = []
    for count, stride in sorted(dims, key=lambda dim: abs(dim[1])):
        if count == 1 or stride == 0:
            continue
        if not merged and stride == size:
            size *= count
        elif merged and stride == merged[-1][0] * merged[-1][1]:
            merged[-1] = (count * merged[-1][0], merged[-1][1])
        else:
            merged.append((count, stride))
    return size, tuple(reversed(merged))
