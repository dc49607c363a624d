"""The threads of one launch. They run in lockstep, under a mask.

A value is a stored array with one row for each thread, or with no such axis if all threads agree.
A pointer's address is either of those too. The last warp is filled up with threads that never run.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from npusim.core.access import Access, AccessKind
from npusim.core.errors import KernelError
from npusim.core.location import Location
from npusim.core.work import ThreadWork
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.registry import Builders
from npusim.isa.pto.state import AICore
from npusim.isa.pto.values import Pointer, require_aligned
from npusim.memory.space import Allocation, Space

WARP = 32
MAX_THREADS = 2048

Instruction = Callable[..., Any]
"""A function of the threads and then the op's operands."""
Instructions = Builders[Instruction]
Dims = tuple[int, int, int]


@dataclass
class Registers:
    """What a core keeps from one launch to the next."""

    core: AICore
    dims: Dims | None = None
    slots: dict[int, Array] = field(default_factory=dict)


class Threads:
    """Every instruction's first argument."""

    def __init__(self, core: AICore, dims: Dims) -> None:
        count = prod(dims)
        if min(dims) < 1 or count > MAX_THREADS:
            raise KernelError(f"a launch of {list(dims)} must have 1 to {MAX_THREADS} threads")
        self.core = core
        self.dims = dims
        self.dry = False
        """Whether this is a cycles-only run, which moves no data."""
        self.ids = np.arange(-(-count // WARP) * WARP)
        self.mask = self.ids < count
        self.warps = self.ids.size // WARP
        """How many warps have an active thread."""
        self.steps = 0
        self.issues = 0
        self.gm_rounds = 0
        self.undo: list[tuple[Array, Array, Array]] | None = None
        """If stores are to be taken back: each one's memory, positions and old bytes."""
        self.touched: dict[tuple[Location, AccessKind, Space, int, str | None], list[Array]] = {}

    def activate(self, mask: Array) -> bool:
        """Run only these threads from here on. Returns whether there are any."""
        self.mask, self.warps = mask, int(mask.reshape(-1, WARP).any(axis=1).sum())
        return self.warps > 0

    def each(self, value: Array, *element: int) -> Array:
        """A value with a row for every thread."""
        return np.broadcast_to(value, (self.ids.size, *element))

    @property
    def work(self) -> ThreadWork:
        """What has been executed."""
        return ThreadWork(self.issues, self.gm_rounds)

    def load(self, where: Location, pointer: Pointer, size: int) -> Array:
        """Each thread's bytes; zeros for those that are not active."""
        loaded = np.zeros((self.ids.size, size), np.uint8)
        if (place := self.locate(where, "read", pointer, size)) is not None:
            loaded[self.mask] = place[0].data[place[1]]
        return loaded

    def store(self, where: Location, pointer: Pointer, octets: Array) -> None:
        """Write each active thread's bytes. Of threads with one address, the last wins."""
        if (place := self.locate(where, "write", pointer, octets.shape[-1])) is not None:
            data, positions = place[0].data, place[1]
            if self.undo is not None:
                self.undo.append((data, positions, data[positions]))
            data[positions] = octets[self.mask]

    def locate(
        self, where: Location, kind: AccessKind, pointer: Pointer, size: int
    ) -> tuple[Allocation, Array] | None:
        """Check and record an access: its allocation, and each active thread's bytes in that."""
        space, addresses = pointer.space, self.each(np.asarray(pointer.address))[self.mask]
        self.gm_rounds += not space.on_chip
        if self.dry:
            for allocation in space.allocations if kind != "read" else ():
                allocation.stale = True
            return None
        for address in addresses[addresses % size != 0][:1]:
            require_aligned(pointer._replace(address=int(address)), size)
        allocation = space.find(int(addresses.min()), int(addresses.max()) + size, pointer.name)
        if kind != "read":
            allocation.require_writable()
        key = where, kind, space, size, pointer.name
        self.touched.setdefault(key, []).append(addresses)
        return allocation, (addresses - allocation.base)[:, None] + np.arange(size)

    def accesses(self) -> list[Access]:
        """The bytes that each line touched."""
        return [
            Access(space, kind, 0, size, (), name, where, np.unique(np.concatenate(addresses)))
            for (where, kind, space, size, name), addresses in self.touched.items()
        ]
