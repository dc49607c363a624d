"""Global memory in time: what caches, other cores and links add to a transfer's own price."""

from collections.abc import Hashable

from npusim.base.cache import BoundedCache
from npusim.core.access import Access, AddressSpace
from npusim.core.op import Core, Op
from npusim.core.work.aicore import Duration, Transfer
from npusim.machines import Machine
from npusim.pipes.aicore.l2 import L2, NEVER, Channel

_SCALAR_LINE_BYTES = 64
_SCALAR_LINES = 256
"""The size of a scalar unit's data cache, which here starts afresh when it is full."""


class GlobalMemory:
    """The memory systems of all the devices in a run."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._first_touch_cycles: float = machine["gm.first_touch_cycles"]
        self.devices: dict[AddressSpace, L2] = {}
        self.links: dict[tuple[int, int], Channel] = {}
        self.scalar_caches: dict[Hashable, tuple[Core, BoundedCache[int, None]]] = {}
        self._scalar_hit = Duration(*[machine["scalar.access_cycles"]] * 2)

    def duration(self, op: Op, work: Transfer, alone: Duration) -> Duration:
        """Time a transfer that takes `alone` when it hits in L2 and no other core is running.

        The first time that a core touches a buffer, this also makes the op start later.
        """
        core, busy = op.core, alone.occupancy
        accesses = [access for access in op.footprint() if not access.space.on_chip]
        if work.target == "scalar" and self._in_scalar_cache(core, accesses[0]):
            return self._scalar_hit
        done, missed, round_trip = op.start + busy, NEVER, 0.0
        for access in accesses:
            l2 = self.devices.get(access.space)
            if l2 is None:
                l2 = self.devices[access.space] = L2(self._machine)
            buffer = l2.buffer(access)
            if core.place not in buffer.cores:
                buffer.cores.add(core.place)
                op.start += self._first_touch_cycles if core.kind != "sdma" else 0
            part = work if len(accesses) == 1 else _part(work, access, accesses)
            moved, fetched = l2.serve(buffer, access, part, op.start, busy)
            if access.space.rank != core.rank:
                crossed = self._link(core, access).serve(op.start, part.size)
                moved = max(moved, fetched, crossed) + self._machine["link.latency"]
            done, missed = max(done, moved), max(missed, fetched)
            round_trip = l2.miss_latency
        start = op.start
        latency = alone.latency + done - start - busy
        if missed <= start:
            return Duration(latency, done - start)
        return Duration(max(latency, missed - start + round_trip), max(done, missed) - start)

    def _in_scalar_cache(self, core: Core, access: Access) -> bool:
        """Say whether a scalar load finds its line in the core's cache, and leave it there."""
        if not access.cached:
            return False
        owner, lines = self.scalar_caches.get(core.place, (None, None))
        if owner is not core or lines is None:  # each block starts with an empty one
            lines = BoundedCache(_SCALAR_LINES)
            self.scalar_caches[core.place] = core, lines
        line = access.address // _SCALAR_LINE_BYTES
        if line in lines:
            return True
        lines[line] = None
        return False

    def _link(self, core: Core, access: Access) -> Channel:
        """Find the one-way link that carries the data of an access to another device."""
        own, peer = core.rank, access.space.rank
        ends = (peer, own) if access.kind == "read" else (own, peer)
        if ends not in self.links:
            self.links[ends] = Channel(self._machine["link.bytes"])
        return self.links[ends]


def _part(work: Transfer, access: Access, accesses: list[Access]) -> Transfer:
    """Give one access its share of a transfer that has several of its kind."""
    return work._replace(size=work.size // sum(other.kind == access.kind for other in accesses))
