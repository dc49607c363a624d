"""Global memory in time: which lines are in L2, and the L2 and HBM bandwidth that cores share."""

from functools import lru_cache
from math import prod
from typing import Protocol, cast

import numpy as np
from numpy.typing import NDArray

from npusim.base.cache import BoundedCache
from npusim.core.access import Access, AddressSpace, Dims
from npusim.core.op import Op
from npusim.core.work.aicore import Transfer
from npusim.machines import Machine

_PATTERNS_KEPT = 256
_HITS_KEPT = 4096
_LINES_WORTH_REMEMBERING = 32
_SAMPLE = 64
"""About how many lines of a table are sampled, to estimate the L2 miss rate of a gather."""


class _Allocation(Protocol):
    base: int
    end: int


class _Mapped(Protocol):
    """What a footprint's global space offers beyond being an `AddressSpace`."""

    def below(self, address: int) -> _Allocation:
        """The allocation that an address lies in."""


class _Channel:
    """Bandwidth that serves requests in the order of their arrival."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._free = 0.0

    def serve(self, time: float, size: float) -> float:
        """Queue a request of `size` bytes, and return when its last byte has passed."""
        self._free = max(self._free, time) + size / self._rate
        return self._free


class _Buffer:
    """Records when each line of one allocation entered L2, in lines filled and in cycles."""

    def __init__(self, lines: int) -> None:
        self.ages = np.zeros(lines, np.int64)
        self.arrivals = np.zeros(lines, np.float64)


class _Device:
    """One device's L2, which replaces its oldest line, and the HBM behind it."""

    def __init__(self, machine: Machine) -> None:
        self._line: int = machine["l2.line"]
        self._capacity: int = max(1, machine["l2.size"] // self._line)
        self._warm_size: int = machine["l2.warm_size"]
        self._miss_rate: float = machine["gm.core_bytes"]
        self._reads = _Channel(machine["l2.read_bytes"])
        self._writes = _Channel(machine["l2.write_bytes"])
        self._hbm = _Channel(machine["gm.bytes"])
        self._buffers: dict[_Allocation, _Buffer] = {}
        self._recent = BoundedCache[tuple[int, int, Dims], tuple[int, float]](_HITS_KEPT)
        """The patterns that have hit, each with the age of its oldest line and its last arrival."""
        self._evicted = 0
        """The greatest age of a line that is not in L2.

        Those in L2 have the next `capacity` ages.
        """

    def finish(self, access: Access, size: int, start: float, busy: float) -> float:
        """Work out when an access ends that would take `busy` cycles with L2 to itself."""
        channel = self._reads if access.kind == "read" else self._writes
        end = max(start + busy, channel.serve(start, size))
        oldest, arrival = self._recent.get((access.address, access.size, access.dims), (0, 0))
        if oldest > self._evicted and access.offsets is None:
            return max(end, arrival) if access.kind != "write" else end
        return max(end, self._look_up(access, size, start, busy, end))

    def _look_up(self, access: Access, size: int, start: float, busy: float, end: float) -> float:
        """Bring an access's absent lines into L2, and return when it ends.

        `end` is when it would end if every line hit.
        """
        allocation = cast("_Mapped", access.space).below(access.address)
        buffer = self._buffers.get(allocation) or self._open(allocation)
        lines = self._lines(access, size, access.address - allocation.base)
        if lines is None:
            sample = buffer.ages[:: buffer.ages.size // _SAMPLE + 1]
            missing = float(np.mean(sample <= self._evicted))
            return self._fetch(start, busy, size, missing, size * missing)
        absent = lines[buffer.ages[lines] <= self._evicted]
        fetched, arrival = absent.size * self._line, float(buffer.arrivals[lines].max())
        if access.kind != "write":
            end = max(
                end, arrival, self._fetch(start, busy, size, absent.size / lines.size, fetched)
            )
        elif absent.size and self._evicted > self._capacity:
            end = max(end, self._hbm.serve(start, fetched))  # a full L2 has to write back
        if absent.size:
            self._evicted += absent.size
            buffer.ages[absent] = self._evicted + self._capacity
            buffer.arrivals[absent] = end
        elif lines.size >= _LINES_WORTH_REMEMBERING:
            oldest = int(buffer.ages[lines].min())
            self._recent[access.address, access.size, access.dims] = oldest, arrival
        return end

    def _fetch(self, start: float, busy: float, size: int, share: float, fetched: float) -> float:
        """Work out when a read ends that misses L2 by `share`, and takes `fetched` from HBM."""
        if not share:
            return start
        own = busy * (1 - share) + max(busy, size / self._miss_rate) * share
        return max(start + own, self._hbm.serve(start, fetched))

    def _open(self, allocation: _Allocation) -> _Buffer:
        size = allocation.end - allocation.base
        buffer = self._buffers[allocation] = _Buffer(size // self._line + 1)
        if size <= self._warm_size:
            buffer.ages[:] = self._evicted + self._capacity
        return buffer

    def _lines(self, access: Access, size: int, offset: int) -> NDArray[np.int64] | None:
        """List the lines that an access touches.

        A gather gets None, since timing must not depend on its addresses.
        """
        named = access.size * prod([count for count, _ in access.dims])
        if access.offsets is not None or named > 2 * size:
            return None
        first, within = divmod(offset, self._line)
        return _line_pattern(within, access.size, access.dims, self._line) + first


class GlobalMemory:
    """The memory systems of all the devices in a run."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._devices: dict[AddressSpace, _Device] = {}
        self._links: dict[tuple[int, int], _Channel] = {}

    def delay(self, op: Op, work: Transfer, busy: float) -> float:
        """Work out the cycles that L2 misses and other cores add to a transfer of `busy` cycles."""
        accesses = [access for access in op.footprint() if not access.space.on_chip]
        end = op.start + busy
        for access in accesses:
            if access.space not in self._devices:
                self._devices[access.space] = _Device(self._machine)
            alike = sum(other.kind == access.kind for other in accesses)
            device = self._devices[access.space]
            size = work.size // alike
            moved = device.finish(access, size, op.start, busy)
            if access.space.rank != op.core.rank:
                moved = max(moved, self._link(op, access).serve(op.start, size))
                moved += self._machine["link.latency"]
            end = max(end, moved)
        return end - (op.start + busy)

    def _link(self, op: Op, access: Access) -> _Channel:
        """Find the one-way link that carries the data of an access to another device."""
        own, peer = op.core.rank, access.space.rank
        ends = (peer, own) if access.kind == "read" else (own, peer)
        if ends not in self._links:
            self._links[ends] = _Channel(self._machine["link.bytes"])
        return self._links[ends]


@lru_cache(_PATTERNS_KEPT)
def _line_pattern(offset: int, size: int, dims: Dims, line: int) -> NDArray[np.int64]:
    """List the distinct lines under a strided pattern that starts `offset` bytes into line 0."""
    starts = np.array([offset])
    for count, stride in dims:
        starts = (starts[:, None] + stride * np.arange(count)).ravel()
    inside = np.append(np.arange(0, size, line), size - 1)
    return np.unique((starts[:, None] + inside) // line)
