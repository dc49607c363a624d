"""The L2 behind the TLSU, and the memory behind that. All PEs share them.

A transfer takes the L2's tag port for its requests, and the memory port for the lines that miss.
"""

import math
from typing import NamedTuple

from npusim.core.block import Block, Extent
from npusim.core.load import MemoryLoad
from npusim.core.rob import NEVER, Entry
from npusim.core.work.linx import Transfer
from npusim.machines import Machine
from npusim.memory.layout import blocks as pieces
from npusim.pipes.linx.cache import Cache, line_numbers, lines_touched, merged_requests
from npusim.pipes.linx.engine import Engine
from npusim.pipes.linx.port import Grant

_REMEMBERED_STORES = 1024


class Service(NamedTuple):
    """A block's turn on its port, and when its results arrive."""

    grant: Grant
    end: float


class Memory:
    """Serves tile transfers, and the scalar loads that miss the scalar core's own cache."""

    def __init__(self, machine: Machine, load: MemoryLoad) -> None:
        self._load = load
        self._tlsu = machine.section("tlsu")
        self._line: int = self._tlsu["line_bytes"]
        self._rate: float = machine["memory.bytes_per_cycle"]
        self._latency: int = machine["memory.latency"]
        self._spread: int = machine["memory.spread_cycles"]
        self._l2 = Cache(self._tlsu["cache_bytes"] // self._line)
        self._l1 = Cache(machine["scalar.cache_bytes"] // self._line)
        self._stores: dict[int, Entry] = {}
        """The latest scalar store to each of some recent addresses."""

    def transfer(self, block: Block, work: Transfer, tlsu: Engine, ready: float) -> Service:
        """Serve a load, store, gather or scatter."""
        cycles = pieces(self._requests(work), self._tlsu["requests_per_cycle"])
        grant = tlsu.ports["tags"].book(block, ready, max(cycles, 1))
        self._load.l2_cycles += max(cycles, 1)
        lines, writes = line_numbers(work, self._line), work.kind in ("store", "scatter")
        end, size = grant.end, work.rows * work.row_bytes
        if work.atomic or not writes:
            end = (
                self._fetch(block, lines, 0 if writes else size, tlsu, grant)
                + self._tlsu["load_latency"]
            )
        if work.atomic or writes:
            taken = self._write(block, lines, size, tlsu, grant)
            end = max(end, taken + self._tlsu["store_latency"])
        return Service(grant, end)

    def _requests(self, work: Transfer) -> int:
        if work.kind in ("load", "store"):
            if 0 <= work.stride <= work.row_bytes:
                return lines_touched(work.address, 1, work.span, 0, self._line)
            return lines_touched(work.address, work.rows, work.row_bytes, work.stride, self._line)
        if work.atomic:  # Lanes may name one address, so they take turns.
            return work.rows
        return merged_requests(work, self._tlsu["gather_lanes"], self._line)

    def _fetch(
        self, block: Block, lines: set[int], size: int, tlsu: Engine, lookup: Grant
    ) -> float:
        """Return when all the lines are in the L2, for a read of `size` bytes."""
        missing = self._l2.missing(lines)
        # Blocks are settled in program order, so a fill may lie further ahead than a miss would.
        alone = math.ceil(len(lines) * self._line / self._rate) + self._latency + self._spread
        arrival = max(lookup.end, min(self._l2.arrival(lines), lookup.start + alone))
        if missing:
            count = len(missing)
            self._load.missed_bytes += size * count / len(lines)
            sent = self._carry(block, count * self._line, tlsu, lookup)
            # The expected maximum of so many uniform draws stands in for random latency.
            slowest = self._spread * (count - 1) // (count + 1)
            filled = sent + self._latency + slowest
            self._l2.fill(missing, filled)
            arrival = max(arrival, filled)
        return arrival

    def _write(
        self, block: Block, lines: set[int], size: int, tlsu: Engine, lookup: Grant
    ) -> float:
        """Return when the L2 has taken the data, which it then writes back in its own time."""
        self._l2.fill(self._l2.missing(lines))
        written = self._carry(block, size, tlsu, lookup)
        return max(lookup.end, written - int(self._tlsu["cache_bytes"] / self._rate))

    def _carry(self, block: Block, size: int, tlsu: Engine, lookup: Grant) -> float:
        """Book the memory port, and return when the last byte has crossed it."""
        if not size:
            return lookup.end
        cycles = math.ceil(size / self._rate)
        self._load.hbm_bytes += size
        self._load.hbm_cycles += cycles
        grant = tlsu.ports["memory"].book(block, lookup.start, cycles)
        if grant.behind is not None and grant.end > lookup.end:
            block.cause = grant.behind
        return max(grant.end, lookup.end)

    def scalar_load(self, extent: Extent, ready: float) -> float:
        """Return when a block's loads can hit. Only the ends of what it reads are looked up."""
        lines = self._ends(extent)
        missing = self._l1.missing(lines)
        if missing and ready != NEVER:
            absent = self._l2.missing(missing)
            arrival = ready + self._tlsu["load_latency"] + (self._latency if absent else 0)
            self._l2.fill(absent, arrival)
            self._l1.fill(missing, arrival)
        return self._l1.arrival(lines)

    def scalar_store(self, extent: Extent, entry: Entry) -> None:
        """Record a block's stores. They do not wait for their lines."""
        self._l1.fill(self._l1.missing(self._ends(extent)))
        stores = self._stores
        stores.pop(extent[0], None)
        stores[extent[0]] = entry
        if len(stores) > _REMEMBERED_STORES:
            del stores[next(iter(stores))]

    def other_writer(self, block: Block, extent: Extent) -> Entry | None:
        """Return the block of another PE whose store a load sees, once that has committed."""
        writer = self._stores.get(extent[0])
        if writer is None or writer.block.core is block.core or writer.commit == NEVER:
            return None
        return writer

    def _ends(self, extent: Extent) -> set[int]:
        return {extent[0] // self._line, (extent[1] - 1) // self._line}
