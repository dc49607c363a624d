"""Scalar accesses to memory and to devices."""

import struct
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from npusim.core.access import AccessKind
from npusim.isa.linx.host.reservations import Reservations
from npusim.memory.space import Space

PAGE_BITS = 12

_CODECS = {struct.calcsize(code): struct.Struct("<" + code) for code in "BHIQ"}
_UNPACK = {width: codec.unpack_from for width, codec in _CODECS.items()}
_PACK = {width: (codec.pack_into, (1 << (8 * width)) - 1) for width, codec in _CODECS.items()}


class Bus:
    """The bus remembers which allocation each page lies in, so most accesses need no search."""

    def __init__(self, space: Space, devices: Mapping[int, Callable[[int], None]]) -> None:
        self.space = space
        self.devices = devices
        """What a store does at each address that is not memory. A load from one gives zero."""
        self.reservations = Reservations()
        self._pages: dict[int, tuple[memoryview, int]] = {}

    def load(self, address: int, width: int) -> int:
        """Load an unsigned number of 1, 2, 4 or 8 bytes."""
        try:
            view, base = self._pages[address >> PAGE_BITS]
            return _UNPACK[width](view, address - base)[0]
        except (KeyError, struct.error):
            if self._is_device(address):
                return 0
            self._remember(address, width)
            return int.from_bytes(self.read(address, width), "little")

    def store(self, address: int, width: int, value: int) -> None:
        """Store the low bytes of a number."""
        pack, mask = _PACK[width]
        if self.reservations:
            self.reservations.overwrite(address, width)
        try:
            view, base = self._pages[address >> PAGE_BITS]
            pack(view, address - base, value & mask)
        except (KeyError, TypeError, struct.error):
            if self._is_device(address):
                self.devices[address](value & mask)
            else:
                self._remember(address, width)
                self.write(address, (value & mask).to_bytes(width, "little"))

    def read(self, address: int, size: int) -> bytes:
        """Read any number of bytes."""
        return self.space.bytes(address, size).tobytes() if size else b""

    def write(self, address: int, data: bytes) -> None:
        """Write any number of bytes."""
        if data:
            self._writable(address, len(data))[:] = memoryview(data)

    def copy(self, target: int, source: int, size: int) -> None:
        """Copy bytes, as `memmove` does."""
        if size:
            self._writable(target, size)[:] = self.space.bytes(source, size)

    def fill(self, target: int, byte: int, size: int) -> None:
        """Fill bytes, as `memset` does."""
        if size:
            self._writable(target, size)[:] = byte & 0xFF

    def names(self) -> dict[str, Callable[..., Any]]:
        """Give the functions that translated blocks call."""
        plain: dict[str, Callable[..., Any]] = {"load": self.load, "store": self.store}
        atomic = {f"atomic_{name}": function for name, function in plain.items()}
        return {**plain, **atomic, "copy": self.copy, "fill": self.fill}

    def _writable(self, address: int, size: int) -> Any:
        self.space.find(address, address + size).require_writable()
        self.reservations.overwrite(address, size)
        return self.space.bytes(address, size)

    def _is_device(self, address: int) -> bool:
        below = self.space.below(address)
        return address in self.devices and (below is None or below.end <= address)

    def _remember(self, address: int, width: int) -> None:
        allocation, page = self.space.find(address, address + width), address >> PAGE_BITS
        if allocation.base <= page << PAGE_BITS:
            self._pages[page] = allocation.data.data, allocation.base


class BusAccess(NamedTuple):
    """One access that a `Recorder` saw."""

    kind: AccessKind
    stored: bool
    address: int
    size: int
    value: int | None = None
    """What a load gave."""


class Recorder:
    """A recorder stands in for a bus, and notes each access."""

    def __init__(self, bus: Bus) -> None:
        self.bus = bus
        self.accesses: list[BusAccess] = []
        self.changed = False
        """Whether a store may have made a difference."""

    def load(self, address: int, width: int, kind: AccessKind = "read") -> int:
        value = self.bus.load(address, width)
        self.accesses.append(BusAccess(kind, False, address, width, value))
        return value

    def store(self, address: int, width: int, value: int, kind: AccessKind = "write") -> None:
        if not self.changed:
            self.changed = self.bus.load(address, width) != (value & _PACK[width][1])
        self.bus.store(address, width, value)
        self.accesses.append(BusAccess(kind, True, address, width))

    def copy(self, target: int, source: int, size: int) -> None:
        self.bus.copy(target, source, size)
        if size:
            self.accesses.append(BusAccess("read", False, source, size))
            self._overwrote(target, size)

    def fill(self, target: int, byte: int, size: int) -> None:
        self.bus.fill(target, byte, size)
        if size:
            self._overwrote(target, size)

    def names(self) -> dict[str, Callable[..., Any]]:
        """Give the functions that translated blocks call."""
        return {
            "load": self.load,
            "store": self.store,
            "atomic_load": partial(self.load, kind="atomic"),
            "atomic_store": partial(self.store, kind="atomic"),
            "copy": self.copy,
            "fill": self.fill,
        }

    def _overwrote(self, address: int, size: int) -> None:
        self.changed = True
        self.accesses.append(BusAccess("write", True, address, size))
