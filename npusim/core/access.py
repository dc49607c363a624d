"""Footprints: which bytes an op reads and writes."""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from npusim.base.location import Location

AccessKind = Literal["read", "write", "atomic"]
Dims = tuple[tuple[int, int], ...]
"""The repetitions of a strided pattern, as (count, stride in bytes), outermost first."""


class TileName(str):
    """A tile's name, with what tells it from others of that name and on the same bytes."""

    declared: Location
    is_view: bool
    """Whether it is declared as a part of another tile."""

    @classmethod
    def of(cls, text: str, declared: Location, *, is_view: bool) -> "TileName":
        """Name the tile that one line declares."""
        name = cls(text)
        name.declared, name.is_view = declared, is_view
        return name


LIBRARY_SCRATCH = "the library's scratch"
"""The name of bytes that ops use unasked. No kernel can order those uses, and none has to."""


class MappedRange(Protocol):
    """A named range of addresses, such as an argument's buffer."""

    name: str
    base: int
    data: NDArray[np.uint8]
    given: tuple[slice, ...]
    """The parts of an on-chip buffer's `data` that the caller filled before its block started."""


class AddressSpace(Protocol):
    """An address space. Two accesses can collide only if theirs is the same object."""

    name: str
    on_chip: bool
    rank: int

    @property
    def allocations(self) -> Sequence[MappedRange]:
        """The ranges that are mapped in the space, in order of address."""

    def below(self, address: int) -> MappedRange | None:
        """Find the last mapped range that starts at or before an address."""

    def name_of(self, address: int) -> str | None:
        """Name a byte by symbol and offset, in a space that has symbols."""


class Access(NamedTuple):
    """A read, write or atomic update of `size` bytes at `address`, repeated along `dims`."""

    space: AddressSpace
    kind: AccessKind
    address: int
    size: int
    dims: Dims = ()
    name: str | None = None
    """The tile or argument, as the kernel calls it."""
    location: Location | None = None
    """The line inside a compound op, where it differs from the op's own."""
    offsets: NDArray[np.int64] | None = None
    """The offsets at which the whole pattern repeats, in a gather or a masked access."""
    cached: bool = False
    """Whether the access goes through the core's scalar cache."""
    scratch: bool = False
    """Whether a write leaves only an op's working values, which no later op should read."""
    whole_table: bool = False
    """Whether it stands for a gather or a scatter whose indices are not known."""

    @property
    def pattern(self) -> tuple[int, int, Dims]:
        """The address, size and repetitions, which fix the bytes unless there are offsets."""
        return self[2:5]

    @property
    def extent(self) -> tuple[int, int]:
        """The first byte touched, and the one after the last."""
        low, dims, offsets = self.address, self.dims, self.offsets
        low, high = extent(low, self.size, dims) if dims else (low, low + self.size)
        if offsets is None:
            return low, high
        return low + int(offsets.min()), high + int(offsets.max())

    def starts(self) -> NDArray[np.int64]:
        """List the address at which each contiguous run of bytes starts."""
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


@lru_cache(maxsize=1024)
def coalesce(size: int, dims: Dims) -> tuple[int, Dims]:
    """Rewrite a strided pattern as the longest contiguous run, along the fewest dimensions."""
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


def overlap(a: Access, b: Access) -> tuple[int, int] | None:
    """The range from the first to the last byte that two accesses of one space share, if any."""
    if a.offsets is None and b.offsets is None and a.pattern == b.pattern:
        return a.extent
    (a_low, a_high), (b_low, b_high) = a.extent, b.extent
    low, high = max(a_low, b_low), min(a_high, b_high)
    if low >= high:
        return None
    if a.offsets is None and b.offsets is None:
        period = gcd(*[stride for _, stride in a.dims + b.dims])
        if not period:
            return low, high
        if a.size <= (b.address - a.address) % period <= period - b.size:
            return None
    ours, theirs = np.sort(a.starts()), b.starts()
    first = ours.searchsorted(theirs - a.size, "right")
    last = ours.searchsorted(theirs + b.size) - 1
    met = first <= last
    if not met.any():
        return None
    low = np.maximum(ours[first[met]], theirs[met]).min()
    high = np.minimum(ours[last[met]] + a.size, theirs[met] + b.size).max()
    return int(low), int(high)


def start_in(array: NDArray[Any], mapped: MappedRange) -> int:
    """Give the address at which a host array starts, or would, as a range maps the host's bytes."""
    return int(mapped.base + array.ctypes.data - mapped.data.ctypes.data)


def address_of(array: NDArray[Any], space: AddressSpace) -> int | None:
    """Find where a space has an array of the host's mapped, if it has."""
    for mapped in space.allocations:
        start = start_in(array, mapped)
        if 0 <= start - mapped.base <= mapped.data.size - max(array.nbytes, 1):
            return start
    return None


def describe_bytes(space: AddressSpace, low: int, high: int) -> str:
    """Word a range of bytes: by address on chip, elsewhere by offset in its symbol or buffer."""
    if first := space.name_of(low):
        return f"{first} to {space.name_of(high - 1) or hex(high - 1)}"
    mapped = space.below(low)
    if space.on_chip or mapped is None:
        return f"{space.name.upper()} bytes {low} to {high - 1}"
    return f"bytes {low - mapped.base} to {high - 1 - mapped.base} of {mapped.name}"
