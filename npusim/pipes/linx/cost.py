"""What a tile block's work asks of its engine."""

from typing import NamedTuple

from npusim.base.cache import BoundedCache
from npusim.core.block import Block
from npusim.core.work.linx import LaneProgram, Matmul, Sweep, Transfer
from npusim.machines import Machine
from npusim.memory.layout import blocks as pieces
from npusim.pipes.linx.cache import Cache, line_numbers, lines_touched, merged_requests
from npusim.pipes.linx.lanes import body_cycles

_REMEMBERED = 4096
"""The most demands that are cached, so that memory stays flat whatever a kernel does."""


class Demand(NamedTuple):
    """A block takes one port of its engine for `cycles`, and ends `latency` after the last."""

    port: str
    cycles: int
    latency: int


class Costs:
    """Prices the work of tile blocks on one machine."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._tlsu = machine.section("tlsu")
        self._cube = machine.section("cube")
        self._gathered = Cache(self._tlsu["cache_bytes"] // self._tlsu["line_bytes"])
        self._known: dict[object, Demand] = BoundedCache(_REMEMBERED)

    def demand(self, block: Block) -> Demand:
        """Return the port that a tile block needs, and for how long."""
        work, key = block.work, (block.unit, block.code.pipe, block.work)
        if isinstance(work, Transfer):
            return self._transfer(work)
        demand = self._known.get(key)
        if demand is None:
            demand = self._known[key] = self._compute(block)
        return demand

    def _compute(self, block: Block) -> Demand:
        match block.work:
            case Matmul() as work:
                return self._matmul(work)
            case Sweep() as work if block.unit == "cube":
                cycles = pieces(work.written_bytes, self._cube["port_bytes"])
                return Demand("drain", cycles, self._cube["drain_latency"])
            case Sweep() as work:
                size = max(work.read_bytes, work.written_bytes)
                cycles = pieces(size, self._machine["vector.sweep_bytes"])
                port = block.code.pipe if self._machine["vector.pipes"] else "lanes"
                return Demand(port, cycles, self._machine["vector.sweep_latency"])
            case LaneProgram() as work:
                return Demand("lanes", *body_cycles(work, self._machine))
        return Demand("idle", 1, 0)

    def _matmul(self, work: Matmul) -> Demand:
        """The cube is as slow as the slowest of its steps, local operands and shared operands."""
        cube = self._cube
        fractals = pieces(work.m, cube["fractal"]) * pieces(work.n, cube["fractal"])
        k_bytes = work.k * work.element_bytes
        depth = (work.packed and cube["packed_depth_bytes"]) or cube["depth_bytes"]
        steps = max(fractals, cube["chain_cycles"]) * pieces(k_bytes, depth)
        if work.scaled:
            steps *= cube["scaled_steps"]
        local = (work.m + work.n) * k_bytes
        if pool_rate := self._machine.get("shared.bytes_per_cycle"):
            local -= work.shared_bytes
            steps = max(steps, pieces(work.shared_bytes, pool_rate))
        return Demand("multiply", max(steps, pieces(local, cube["port_bytes"])), cube["latency"])

    def _transfer(self, work: Transfer) -> Demand:
        tlsu = self._tlsu
        if work.kind == "move":
            cycles = pieces(work.rows * work.row_bytes, tlsu["move_bytes"])
            return Demand("read", cycles, tlsu["move_latency"])
        if work.kind in ("gather", "scatter"):
            return self._indexed(work)
        line = tlsu["line_bytes"]
        requests = lines_touched(work.address, work.rows, work.row_bytes, work.stride, line)
        if 0 <= work.stride < line:  # Rows that lie in one line share a request, but not a cycle.
            requests = max(work.rows, lines_touched(work.address, 1, work.span, 0, line))
        if work.kind == "load":
            return Demand("read", requests, tlsu["load_latency"])
        # A store reads the whole tile before it writes any of it.
        return Demand("write", requests, requests + tlsu["store_latency"])

    def _indexed(self, work: Transfer) -> Demand:
        """A scatter, and a gather that misses the cache, keep the port until memory answers."""
        tlsu = self._tlsu
        requests = merged_requests(work, tlsu["gather_lanes"], tlsu["line_bytes"])
        if work.kind == "scatter":
            return Demand("write", requests + tlsu["store_latency"], 0)
        missing = self._gathered.missing(line_numbers(work, tlsu["line_bytes"]))
        if not missing:
            return Demand("read", requests, tlsu["load_latency"])
        self._gathered.fill(missing)
        return Demand("read", requests + tlsu["load_latency"], 0)
