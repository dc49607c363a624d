"""The vector unit while it runs one scope: its special registers and its way into UB."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, Pointer, require_aligned
from npusim.isa.pto.ops.scalar.control import loop_range
from npusim.isa.pto.vecscope.access_log import Port, Touch, Wanted
from npusim.isa.pto.vecscope.registers import (
    NotBatchableError,
    Number,
    join,
    per_row,
    reinterpret,
    split,
)

Entry = tuple[Port, Number, int, Any, str | None] | str
"""The fields of a `Touch`, or the kind of a `mem_bar`."""
MAX_LOG = 1 << 14
STEPS_PER_INSTRUCTION = 20
"""In an `scf.while`, which can be neither batched nor refused before it has run."""


@dataclass
class SpecialRegisters:
    """What one core's vector unit keeps from scope to scope."""

    core: AICore
    address: int = 0
    """AR: how many bytes a stream of `vstur` has stored."""
    squeezed: int = 0
    """SQZN: how many bytes the last `vsqz` kept."""
    merged: tuple[int, ...] = (0, 0, 0, 0)
    """VMS4_SR: how many records the last merge took from each list."""
    steps: int = 0


class VectorUnit:
    """Every instruction's first argument. Offsets and sizes are in bytes."""

    def __init__(self, core: AICore, drain: Callable[[list[Entry]], None]) -> None:
        self.core = core
        self.special = core.state(SpecialRegisters)
        self.space = core.space("ub")
        self.data = self.space.allocations[0].data
        self.written: Array | None = None
        """For a private copy of UB: which bytes have been stored."""
        self.log: list[Entry] = []
        self.drain = drain
        """Takes the log whenever it is full."""
        self.path: list[int] = []
        """Every trip count and branch so far."""
        self.step_limit = core.max_steps
        self.undo: list[tuple[Array, Number, Array]] | None = None
        """During a batch: each array that was stored to, with the rows and their old contents."""
        self.unbatchable: set[Hashable] = set()
        self.unflushed: dict[int, Port] = {}
        """The end of each unaligned stream that has bytes left to write, and its last store."""

    def detach(self) -> None:
        """Work on a private copy of UB from now on."""
        self.data = self.data.copy()
        self.written = np.zeros(self.data.size, np.bool_)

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
        self, port: Port, buffer: Buffer, offset: Number, size: int, wanted: Wanted | None = None
    ) -> Array:
        """Contiguous bytes. Those that are not wanted may lie past the end of UB."""
        pointer = buffer.pointer
        address = pointer.address + offset
        inside = self._admit((port, address, size, wanted, pointer.name))
        if not inside:
            return self.data.take(per_row(address) + np.arange(size), mode="clip")
        if type(address) is int:
            return self.data[address : address + size].copy()
        return _windows(self.data, size)[address]

    def store(
        self, port: Port, buffer: Buffer, offset: Number, vector: Array, live: Array | None = None
    ) -> None:
        """Contiguous bytes, or those of their equal parts that are live."""
        pointer, octets = buffer.pointer, reinterpret(vector, np.uint8)
        address, size = pointer.address + offset, octets.shape[-1]
        inside = self._admit((port, address, size, live, pointer.name))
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
        self, port: Port, buffer: Buffer, offsets: Array, size: int, live: Array | None = None
    ) -> Array:
        """`size` bytes from each offset, joined. Those that are not live are zero."""
        pointer = buffer.pointer
        addresses = per_row(pointer.address) + offsets
        self._admit((port, addresses, size, live, pointer.name))
        if live is None:
            return join(_windows(self.data, size)[addresses])
        return join(_windows(self.data, size)[addresses * live] * per_row(live))

    def scatter(
        self, port: Port, buffer: Buffer, offsets: Array, vector: Array, live: Array | None = None
    ) -> None:
        """An equal part of a vector to each offset. Of equal offsets the last wins."""
        pointer = buffer.pointer
        addresses = per_row(pointer.address) + offsets
        parts = split(reinterpret(vector, np.uint8), offsets.shape[-1])
        self._admit((port, addresses, parts.shape[-1], live, pointer.name))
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
        self._write(self.data, address, size, octets)
        if self.written is not None:
            self._write(self.written, address, size, True)

    def _write(self, array: Array, address: Number, size: int, values: Array | bool) -> None:
        if self.undo is None and type(address) is int:
            array[address : address + size] = values
            return
        windows = _windows(array, size)
        if self.undo is not None:
            old = windows[address]
            self.undo.append((windows, address, old.copy() if type(address) is int else old))
        windows[address] = values

    def _admit(self, entry: tuple[Port, Number, int, Any, str | None]) -> bool:
        """Check and record an access. Returns whether even its inactive bytes lie inside UB."""
        port, address, size, _, _ = entry
        if type(address) is int:
            low = high = all_bits = address
        else:
            low, high, all_bits = address.min(), address.max(), np.bitwise_or.reduce(address, None)
        inside = low >= 0 and high + size <= self.data.size
        if all_bits % port.alignment or not inside:
            self._check_live(Touch(*entry))
        elif high + size > self.space.high_water and not port.indexed:
            self.space.high_water = int(high + size)
        self._record(entry)
        return inside

    def _check_live(self, touch: Touch) -> None:
        starts, size = touch.pieces()
        if not starts.size:
            return
        alignment = touch.port.alignment
        aligned = starts if touch.port.indexed else np.ravel(touch.address)
        for address in aligned[aligned % alignment != 0][:1]:
            require_aligned(Pointer(self.space, int(address), touch.name), alignment)
        self.space.find(int(starts.min()), int(starts.max()) + size, touch.name)

    def _record(self, entry: Entry) -> None:
        self.log.append(entry)
        if len(self.log) > MAX_LOG and self.undo is None:
            self.drain(self.log)
            self.log = []


def _windows(data: Array, size: int) -> Array:
    """A view whose row `i` is the `size` bytes from address `i`."""
    return np.ndarray((data.size - size + 1, size), data.dtype, data, 0, (1, 1))
