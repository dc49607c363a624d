"""The vector unit while it runs one scope: its special registers and its way into UB."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.special_registers import SpecialRegisters
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, Pointer, require_aligned
from npusim.isa.pto.ir.scf import loop_range
from npusim.isa.pto.vecscope.access_log import AccessSite, LiveParts, UbAccess
from npusim.isa.pto.vecscope.registers import (
    NotBatchableError,
    Number,
    join,
    per_row,
    reinterpret,
    split,
)
from npusim.memory.journal import Journal

Entry = tuple[AccessSite, Number, int, Any, str | None] | str
"""An entry of the log: the fields of a `UbAccess`, or the kind of a `mem_bar`."""
MAX_LOG = 1 << 14
STEPS_PER_INSTRUCTION = 20
"""The steps that an instruction counts for in an `scf.while`, which cannot be batched."""


_NOTHING = np.zeros(0, np.bool_)


class HeldPage(NamedTuple):
    """A scope's stores to one page of UB, which wait for the end of its time."""

    target: Array
    values: Array
    written: Array

    def publish(self) -> None:
        """Store the bytes that the scope wrote, and leave the others as they are by now."""
        np.copyto(self.target, self.values, where=self.written)


class VectorUnit:
    """The unit that runs a scope, and every step's first argument. Offsets and sizes are bytes."""

    def __init__(self, core: AICore, drain: Callable[[list[Entry]], None]) -> None:
        self.core = core
        self.special = core.state(SpecialRegisters)
        self.space = core.space("ub")
        self.data = self.space.allocations[0].data
        self._held: Journal | None = None
        """The old bytes under the scope's stores, if those are to be taken back."""
        self._written = _NOTHING
        """A flag for each byte of UB that a held store has written."""
        self.log: list[Entry] = []
        self.drain = drain
        """A function that takes the log whenever it is full."""
        self.path: list[int] = []
        """Every trip count and branch so far."""
        self.step_limit = core.max_steps
        self.batch: Journal | None = None
        """The old bytes under a batch's stores, while one runs."""
        self.unbatchable: set[Hashable] = set()
        self.unflushed: dict[int, AccessSite] = {}
        """The end of each unaligned stream that has bytes left to write, and its last store."""

    def hold_stores(self) -> None:
        """Keep what `take_back` needs from now on."""
        self._held, self._written = Journal(), np.zeros(self.data.size, np.bool_)

    def take_back(self) -> list[HeldPage]:
        """Put UB back as it was, and return the stores that have been held."""
        assert self._held is not None
        data, pages = self.data, self._held.changed(self.data)
        stores = [HeldPage(data[page], data[page].copy(), self._written[page]) for page in pages]
        self._held.undo()
        return stores

    def loop(self, lower: int, upper: int, step: int, cost: int) -> range:
        """Enter a loop whose body has `cost` instructions."""
        indices, trips = loop_range(lower, upper, step)
        self.path.append(trips)
        self._spend(trips * cost)
        return indices

    def repeat(self, condition: int, cost: int) -> bool:
        """Decide whether an `scf.while` of `cost` instructions goes on."""
        self.path.append(again := bool(condition))
        self._spend(cost * STEPS_PER_INSTRUCTION)
        return again

    def branch(self, arm: int) -> int:
        """Take the region of a branch that has this number."""
        self.path.append(arm)
        return arm

    def fence(self, kind: str) -> None:
        """Pass a `mem_bar`."""
        self._record(kind)

    def load(
        self,
        site: AccessSite,
        buffer: Buffer,
        offset: Number,
        size: int,
        wanted: LiveParts | None = None,
    ) -> Array:
        """Read contiguous bytes. Those that are not wanted may lie past the end of UB."""
        pointer = buffer.pointer
        address = pointer.address + offset
        inside = self._admit((site, address, size, wanted, pointer.name))
        if not inside:
            return self.data.take(per_row(address) + np.arange(size), mode="clip")
        if type(address) is int:
            return self.data[address : address + size].copy()
        return _windows(self.data, size)[address]

    def store(
        self,
        site: AccessSite,
        buffer: Buffer,
        offset: Number,
        vector: Array,
        live: Array | None = None,
    ) -> None:
        """Write contiguous bytes, or those of their equal parts that are live."""
        pointer, octets = buffer.pointer, reinterpret(vector, np.uint8)
        address, size = pointer.address + offset, octets.shape[-1]
        inside = self._admit((site, address, size, live, pointer.name))
        if live is None:
            self._put(address, octets)
            return
        parts = split(octets, live.shape[-1])
        if inside and type(address) is not int and live.ndim == octets.ndim > 1:
            whole = live.all(-1)
            self._put(address[whole], octets[whole])
            address, parts, live = address[~whole], parts[~whole], live[~whole]
        self._put_live(per_row(address) + np.arange(0, size, parts.shape[-1]), parts, live)

    def gather(
        self, site: AccessSite, buffer: Buffer, offsets: Array, size: int, live: Array | None = None
    ) -> Array:
        """Read `size` bytes from each offset, and join them. Those that are not live are zero."""
        pointer = buffer.pointer
        addresses = per_row(pointer.address) + offsets
        self._admit((site, addresses, size, live, pointer.name))
        if live is None:
            return join(_windows(self.data, size)[addresses])
        return join(_windows(self.data, size)[addresses * live] * per_row(live))

    def scatter(
        self,
        site: AccessSite,
        buffer: Buffer,
        offsets: Array,
        vector: Array,
        live: Array | None = None,
    ) -> None:
        """Write an equal part of a vector to each offset. Of equal offsets the last wins."""
        pointer = buffer.pointer
        addresses = per_row(pointer.address) + offsets
        parts = split(reinterpret(vector, np.uint8), offsets.shape[-1])
        self._admit((site, addresses, parts.shape[-1], live, pointer.name))
        self._put_live(addresses, parts, True if live is None else live)

    def _spend(self, steps: int) -> None:
        self.special.steps += steps
        if self.special.steps > self.step_limit:
            self.core.exhausted()

    def _put_live(self, addresses: Array, parts: Array, live: Array | bool) -> None:
        if not np.shape(live) == addresses.shape == parts.shape[:-1]:
            addresses, live, _ = np.broadcast_arrays(addresses, live, parts[..., 0])
            parts = np.broadcast_to(parts, (*addresses.shape, parts.shape[-1]))
        self._put(addresses[live], parts[live])

    def _put(self, address: Number, octets: Array) -> None:
        size = octets.shape[-1]
        if type(address) is int and octets.ndim > 1:
            raise NotBatchableError("the iterations store to the same bytes")
        self._write(self.data, address, size, octets, self._held)
        if self._held:
            self._write(self._written, address, size, True)

    def _write(
        self,
        array: Array,
        address: Number,
        size: int,
        values: Array | bool,
        held: Journal | None = None,
    ) -> None:
        if held:
            held.save(array, address, size)
        if self.batch:
            self.batch.save(array, address, size)
        if type(address) is int:
            array[address : address + size] = values
        else:
            _windows(array, size)[address] = values

    def _admit(self, entry: tuple[AccessSite, Number, int, Any, str | None]) -> bool:
        """Check and record an access. Returns whether even its inactive bytes lie inside UB."""
        site, address, size, _, _ = entry
        if type(address) is int:
            low = high = all_bits = address
        else:
            low, high, all_bits = address.min(), address.max(), np.bitwise_or.reduce(address, None)
        inside = low >= 0 and high + size <= self.data.size
        if all_bits % site.alignment or not inside:
            self._check_live(UbAccess(*entry))
        elif high + size > self.space.high_water and not site.indexed:
            self.space.high_water = int(high + size)
        self._record(entry)
        return inside

    def _check_live(self, access: UbAccess) -> None:
        starts, size = access.pieces()
        if not starts.size:
            return
        alignment = access.site.alignment
        aligned = starts if access.site.indexed else np.ravel(access.address)
        for address in aligned[aligned % alignment != 0][:1]:
            require_aligned(Pointer(self.space, int(address), access.name), alignment)
        self.space.find(int(starts.min()), int(starts.max()) + size, access.name)

    def _record(self, entry: Entry) -> None:
        self.log.append(entry)
        if len(self.log) > MAX_LOG and self.batch is None:
            self.drain(self.log)
            self.log = []


def _windows(data: Array, size: int) -> Array:
    """Make a view whose row `i` is the `size` bytes from address `i`."""
    return np.ndarray((data.size - size + 1, size), data.dtype, data, 0, (1, 1))
