"""The threads of one launch. Those that are active run in lockstep.

A value is a stored array with one row for each thread, or with no such axis if all threads agree.
A pointer's address is either of those too. The last warp is filled up with threads that never run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.access import AccessKind
from npusim.core.op import Site
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Pointer
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.simt.races import RaceCheck
from npusim.isa.pto.simt.undo_log import Cells, UndoLog
from npusim.isa.pto.syntax.tree import Operation

WARP = 32
MAX_THREADS = 2048
SLOTS = 123
"""The 32-bit registers of each thread that can outlive a launch."""
SLOT_TYPES = "i1 i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32"

ThreadStep = Callable[..., Any]
"""A function of the threads and then the op's operands."""
Dims = tuple[int, int, int]


@dataclass
class Registers:
    """What a core keeps from one launch to the next."""

    core: AICore
    dims: Dims | None = None
    slots: dict[int, Array] = field(default_factory=dict)


def slots_for(format: Format) -> int:
    """Count the slots that a value takes."""
    return -(-format.bits // 32)


def section_dims(section: Operation) -> tuple[object, ...]:
    """Read the dimensions of a `pto.section.simt`, in either syntax."""
    return section.group("dims").items or tuple(section.attributes.get(f"dim{x}") for x in "XYZ")


def check_dims(dims: Dims) -> None:
    """Refuse a launch of no threads, or of too many."""
    if min(dims) < 1 or prod(dims) > MAX_THREADS:
        raise KernelError(f"a launch of {list(dims)} must have 1 to {MAX_THREADS} threads")


class Threads:
    """The threads of a running launch, which every SIMT step takes as its first argument."""

    def __init__(
        self, core: AICore, dims: Dims, *, dry: bool, undoable: bool, checked: bool
    ) -> None:
        self.core = core
        self.dims = dims
        self.dry = dry
        """Whether this is a cycles-only run, which moves no data."""
        count = prod(dims)
        self.ids = np.arange(-(-count // WARP) * WARP)
        self.mask = self.ids < count
        self.warps = self.ids.size // WARP
        """How many warps have an active thread."""
        self.steps = 0
        self.max_steps = core.max_steps
        self.issues = 0
        self.gm_rounds = 0
        self.fenced = False
        self.changes = 0
        """A count that grows whenever anything happens that a waiting thread could notice."""
        self.local_sizes: dict[Site, int] = {}
        self.checked = checked
        """Whether the sanitizer is watching. Only then does a dry run log its accesses."""
        self.undo_log = UndoLog(undoable=undoable, checked=checked)
        may_race = checked and not dry and self.warps > 1
        self.races = RaceCheck(core.device.report) if may_race else None

    def activate(self, mask: Array) -> bool:
        """Run only these threads from here on. Returns whether there are any."""
        if mask is not self.mask:
            self.mask, self.warps = mask, int(np.count_nonzero(ballot(mask)))
        return self.warps > 0

    def narrow(self, mask: Array, condition: Array) -> bool:
        """Activate those of some threads for which a condition holds, if there are any."""
        if condition.all():
            return self.activate(mask)
        narrowed = mask & condition
        return self.activate(mask if np.array_equal(narrowed, mask) else narrowed)

    def each(self, value: Array, *element: int) -> Array:
        """Broadcast a value to a row for every thread."""
        shape = (self.ids.size, *element)
        return value if value.shape == shape else np.broadcast_to(value, shape)

    def alone(self, node: Node, step: ThreadStep, operands: Sequence[Any]) -> Any:
        """Run the one op of a launch that stands for the scalar unit."""
        return step(self, *operands)

    def load(self, site: Site, pointer: Pointer, size: int) -> Array:
        """Read each active thread's bytes. The other threads get zeros."""
        loaded = np.zeros(self.ids.size, f"V{size}")
        for cells, threads in self.locate(site, "read", pointer, size):
            loaded[threads] = cells.get()
        return loaded.view(np.uint8).reshape(-1, size)

    def store(self, site: Site, pointer: Pointer, octets: Array) -> None:
        """Write each active thread's bytes. Of threads with one address, the last wins."""
        size = octets.shape[-1]
        for cells, threads in self.locate(site, "write", pointer, size):
            self.changes += cells.put(octets.view(f"V{size}")[threads, 0])

    def locate(
        self, site: Site, kind: AccessKind, pointer: Pointer, size: int
    ) -> list[tuple[Cells, Array]]:
        """Check and record an access: its cells in each buffer, and the threads that name them."""
        space = pointer.space
        self.gm_rounds += not space.on_chip
        if self.dry:
            for allocation in space.allocations if kind != "read" else ():
                allocation.stale = True
            if not self.checked:
                return []
        threads = self.mask.nonzero()[0]
        addresses: Any = self.each(np.asarray(pointer.address))[threads]
        found = self.undo_log.follow(site, kind, pointer._replace(address=addresses), size)
        if self.races and space.on_chip:
            self.races.access(site, kind, found[0][0], threads // WARP)
        return [] if self.dry else [(cells, threads[which]) for cells, which in found]


def ballot(lanes: Array) -> Array:
    """Pack lanes into a word for each warp, with a bit for each lane."""
    return np.packbits(lanes, bitorder="little").view("<i4")
