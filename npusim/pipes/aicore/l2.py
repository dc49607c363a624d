"""One device's L2 and the HBM behind it: which lines are where, and the bandwidth that cores share.

The state that depends on time is each `Channel.free`, each `Buffer.arrivals` and HBM's load. The
state that depends on order is `L2.evicted` and each `Buffer.ages`. `L2.recent` only summarises
those, and the rest stops changing once every core has touched every buffer.
"""

from collections.abc import Hashable
from math import exp, inf, prod
from typing import NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from npusim.base.cache import BoundedCache
from npusim.core.access import Access, Dims
from npusim.core.load import MemoryLoad
from npusim.core.work.aicore import Transfer
from npusim.machines import Machine
from npusim.pipes.aicore.lines import line_pattern

NEVER = -inf
"""The time at which the last miss of an access is served, if it has none."""
_HITS_KEPT = 4096
_LINES_WORTH_REMEMBERING = 32
_SAMPLE = 64
"""About how many lines of a table are sampled, to estimate the L2 miss rate of a gather."""
_PIPES_A_BLOCK = 6
"""Each of a block's three cores has one pipe that reads GM and one that writes it."""
_MOST_OVERHEAD = 0.25
"""Starting a transfer adds at most this share to its time in HBM."""
_LOAD_CYCLES = 8192
"""HBM's load is averaged over about this long, which is more than any one transfer takes."""


class _Allocation(Protocol):
    base: int
    end: int


class _Mapped(Protocol):
    """What a footprint's global space offers beyond being an `AddressSpace`."""

    def below(self, address: int) -> _Allocation:
        """The allocation that an address lies in."""


class Channel:
    """Bandwidth that serves transfers in the order of their arrival.

    Hardware interleaves transfers, so a short one does not wait for all of the long ones before it.
    It gets at least the share that it would have if `sharers` pipes were all streaming.
    """

    def __init__(self, rate: float, sharers: float = inf) -> None:
        self._rate = rate
        self._sharers = sharers
        self.free = 0.0
        self.busy = 0.0

    def serve(self, time: float, size: float) -> float:
        """Queue a transfer of `size` bytes, and return when its last byte has passed."""
        cycles = size / self._rate
        self.busy += cycles
        self.free = free = (self.free if self.free > time else time) + cycles
        fair = time + cycles * self._sharers
        return fair if fair < free else free


class Hbm(Channel):
    """A channel that answers later the busier it has lately been, even before it is full."""

    def __init__(self, machine: Machine, sharers: float) -> None:
        super().__init__(machine["gm.bytes"], sharers)
        self._start_bytes: float = machine["gm.start_cycles"] * self._rate
        self._load_cost: float = machine["gm.load_cost"]
        self.load = 0.0
        """The share of recent cycles in which it was busy, as of the time `updated`."""
        self.updated = 0.0

    @property
    def slowdown(self) -> float:
        """The factor by which the load lengthens a round trip, and so slows a core's misses."""
        return 1 + self._load_cost * min(self.load, 1) ** 2

    def serve(self, time: float, size: float) -> float:
        size += min(self._start_bytes, size * _MOST_OVERHEAD)
        if time > self.updated:
            self.load *= exp((self.updated - time) / _LOAD_CYCLES)
            self.updated = time
        self.load += size / self._rate / _LOAD_CYCLES
        return super().serve(time, size)


class Buffer:
    """Records when each line of one allocation entered L2, in lines filled and in cycles."""

    def __init__(self, base: int, lines: int) -> None:
        self.base = base
        self.ages = np.zeros(lines, np.int64)
        self.arrivals = np.full(lines, NEVER)
        self.cores: set[Hashable] = set()
        """The physical cores that have touched the buffer."""
        self.is_cached = False
        """Whether any access so far has gone through L2 rather than round it."""


class _Rows(NamedTuple):
    """The lines of one access in its buffer, and what its shape costs."""

    lines: NDArray[np.int64]
    stretch: float
    """The factor by which unaligned rows lengthen it everywhere."""
    in_hbm: float
    """The further factor by which short rows lengthen it in HBM."""


class _Hit(NamedTuple):
    """A read that found all its lines, and so does again until the oldest of them is evicted."""

    oldest: int
    arrival: float
    stretch: float


class L2:
    """A cache that replaces its oldest line, and writes lines back to HBM."""

    def __init__(self, machine: Machine) -> None:
        self._line: int = machine["l2.line"]
        self._capacity: int = max(1, machine["l2.size"] // self._line)
        self._warm_size: int = machine["l2.warm_size"]
        self._same_line_cycles: float = machine["l2.same_line_cycles"]
        self._gm = machine.section("gm")
        sharers = _PIPES_A_BLOCK * machine["cores"]
        self.reads = Channel(machine["l2.read_bytes"], sharers)
        self.writes = Channel(machine["l2.write_bytes"], sharers)
        self.contended = Channel(machine["l2.contended_bytes"])
        self.hbm = Hbm(machine, sharers)
        self.buffers: dict[_Allocation, Buffer] = {}
        self.recent = BoundedCache[tuple[int, int, Dims], _Hit](_HITS_KEPT)
        self.evicted = 0
        """The greatest age of a line that is not in L2. Those in L2 have the next `capacity`."""
        self._working_set = 0
        """The lines of all the buffers that go through L2."""
        self._load = MemoryLoad()

    def load(self) -> MemoryLoad:
        """Give the bytes that have been moved, and how long L2 and HBM were busy with them."""
        load = self._load
        load.l2_cycles, load.hbm_cycles = max(self.reads.busy, self.writes.busy), self.hbm.busy
        load.buffer_bytes = self._working_set * self._line
        return load

    @property
    def miss_latency(self) -> float:
        """The cycles from when HBM serves a line until a core has it, under the present load."""
        return self._gm["latency"] * self.hbm.slowdown

    def buffer(self, access: Access) -> Buffer:
        """Find the record of the allocation that an access lies in."""
        allocation = cast("_Mapped", access.space).below(access.address)
        buffer = self.buffers.get(allocation)
        if buffer is None:
            size = allocation.end - allocation.base
            buffer = self.buffers[allocation] = Buffer(allocation.base, size // self._line + 1)
            if size <= self._warm_size:
                buffer.ages[:] = self.evicted + self._capacity
        return buffer

    def serve(
        self, buffer: Buffer, access: Access, work: Transfer, start: float, busy: float
    ) -> tuple[float, float]:
        """Time an access that would hold its pipe for `busy` cycles with L2 to itself.

        Returns when L2 is done with it, and when HBM has served the last line that it needs.
        """
        if access.kind == "read" and access.offsets is None and not work.uncached:
            hit = self.recent.get(access.pattern)
            if hit and hit.oldest > self.evicted:
                self._load.read_bytes += work.size if work.target != "l2" else 0
                served = self.reads.serve(start, work.size * hit.stretch)
                return max(start + busy * hit.stretch, served), hit.arrival
        if not (work.uncached or buffer.is_cached):
            buffer.is_cached = True
            self._working_set += buffer.ages.size
        channel = self.reads if access.kind == "read" else self.writes
        rows = self._rows(buffer, access, work.size)
        stretch = rows.stretch if rows else 1
        size, busy = work.size * stretch, busy * stretch
        done = max(start + busy, channel.serve(start, size))
        if rows is None:
            sample = buffer.ages[:: buffer.ages.size // _SAMPLE + 1]
            share = 1 if work.uncached else float(np.mean(sample <= self.evicted))
            self._count(access, work, share, work.size * share)
            return done, self._fetch(start, busy, share, size * share, 1)
        if work.uncached or access.kind != "read":
            done = max(done, self._take_turn(start, buffer.arrivals[rows.lines]))
        if work.uncached:
            self._count(access, work, 1, work.size)
            missed = self._fetch(start, busy, 1, size, rows.in_hbm)
            buffer.arrivals[rows.lines] = max(done, missed)
            return done, missed
        return self._look_up(buffer, access, work, rows, start, busy, done)

    def _count(self, access: Access, work: Transfer, missing: float, in_hbm: float) -> None:
        """Count an access of which the share `missing` is not in L2. A prefetch is no read."""
        load = self._load
        load.hbm_bytes += in_hbm
        load.uncached_bytes += work.size * work.uncached
        if access.kind != "read":
            load.written_bytes += work.size
        elif work.target != "l2":
            load.read_bytes += work.size
            load.missed_bytes += work.size * missing

    def _rows(self, buffer: Buffer, access: Access, size: int) -> _Rows | None:
        """Find the lines of an access that moves `size` bytes.

        A gather gets None, since timing must not depend on its addresses. It misses as often as
        its table is absent.
        """
        named = access.size * prod([count for count, _ in access.dims])
        if access.offsets is not None or not 0 < named <= 2 * size:
            return None
        gm = self._gm
        first, within = divmod(access.address - buffer.base, self._line)
        pattern = line_pattern(within, access.size, access.dims, self._line, gm["alignment"])
        return _Rows(
            pattern.lines + first,
            1 + pattern.splits * gm["split_cost"],
            1 + pattern.unused * gm["short_row_cost"],
        )

    def _look_up(
        self,
        buffer: Buffer,
        access: Access,
        work: Transfer,
        rows: _Rows,
        start: float,
        busy: float,
        done: float,
    ) -> tuple[float, float]:
        """Bring absent lines into L2. `done` is when the access would end if every line hit."""
        lines, ages = rows.lines, buffer.ages[rows.lines]
        absent = lines[ages <= self.evicted]
        filled, missed = absent.size * self._line * rows.stretch, NEVER
        share, in_hbm = absent.size / lines.size, 1.0
        if access.kind != "write":
            missed = self._fetch(start, busy, share, filled, rows.in_hbm)
        elif (in_hbm := self._written_back()) and filled:
            done = max(done, self.hbm.serve(start, filled * rows.in_hbm * in_hbm))
        self._count(access, work, share, absent.size * self._line * in_hbm)
        if absent.size:
            self.evicted += absent.size
            buffer.ages[absent] = self.evicted + self._capacity
        if access.kind != "read":
            buffer.arrivals[lines] = max(done, missed)
            return done, missed
        arrival = float(buffer.arrivals[lines].max())
        if absent.size:
            buffer.arrivals[absent] = max(done, missed)
        elif lines.size >= _LINES_WORTH_REMEMBERING:
            self.recent[access.pattern] = _Hit(int(ages.min()), arrival, rows.stretch)
        return done, max(missed, arrival)

    def _take_turn(self, start: float, arrivals: NDArray[np.float64]) -> float:
        """Work out when an access ends that must follow any other still at work on its lines."""
        previous = float(arrivals.max())
        if previous <= start:
            return start
        served = self.contended.serve(start, arrivals.size * self._line)
        return max(served, previous + self._same_line_cycles)

    def _fetch(self, start: float, busy: float, share: float, size: float, in_hbm: float) -> float:
        """Work out when HBM has served an access of which `share`, or `size` bytes, misses."""
        if not share:
            return NEVER
        served = self.hbm.serve(start, size * in_hbm)
        rate = self._gm["core_bytes"] / self.hbm.slowdown
        return max(start + busy * (1 - share) + max(busy * share, size / rate), served)

    def _written_back(self) -> float:
        """Work out the share of newly written lines that L2 cannot keep, and HBM is charged for.

        A kernel is timed as one of a series, so its writes push out those of the one before. The
        share that stays is an empirical rule, from the vendor's streaming examples.
        """
        return max(1 - (self._capacity / self._working_set) ** 2, 0)
