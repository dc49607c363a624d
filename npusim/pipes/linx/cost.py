"""What a tile block's work asks of its engine."""

import math
from typing import NamedTuple

import numpy as np

from npusim.core.block import Block
from npusim.core.work.linx import LaneProgram, Matmul, Sweep, Transfer
from npusim.machines import Machine
from npusim.memory.layout import blocks as pieces
from npusim.pipes.linx.lanes import body_cycles

_REMEMBERED = 4096
"""The most demands that are cached, so that memory stays flat whatever a kernel does."""


class Demand(NamedTuple):
    """A block takes one port of its engine for `cycles`, and ends `latency` after the last."""

    port: str
    cycles: int
    latency: int


def lines_touched(address: int, rows: int, row_bytes: int, stride: int, line: int) -> int:
    """The sum, over the rows, of the aligned lines that each one lies in."""
    if row_bytes == 0:
        return 0
    period = line // math.gcd(stride, line)
    total = 0
    for row in range(min(rows, period)):
        offset = (address + row * stride) % line
        total += pieces(offset + row_bytes, line) * pieces(rows - row, period)
    return total


class Costs:
    """Prices the work of tile blocks on one machine."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._tlsu = machine.section("tlsu")
        self._cube = machine.section("cube")
        self._known: dict[object, Demand] = {}

    def demand(self, block: Block) -> Demand:
        """The port that a tile block needs, and for how long."""
        work, key = block.work, (block.unit, block.work)
        if isinstance(work, Transfer):
            return self._transfer(work)
        demand = self._known.get(key)
        if demand is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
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
                return Demand("lanes", cycles, self._machine["vector.sweep_latency"])
            case LaneProgram() as work:
                return Demand("lanes", *body_cycles(work, self._machine))
        return Demand("idle", 1, 0)

    def _matmul(self, work: Matmul) -> Demand:
        cube = self._cube
        rows, columns = pieces(work.m, cube["fractal"]), pieces(work.n, cube["fractal"])
        k_bytes = work.k * work.element_bytes
        steps = rows * columns * pieces(k_bytes, cube["depth_bytes"])
        if work.scaled:
            steps *= cube["scaled_steps"]
        fetches = pieces((work.m + work.n) * k_bytes, cube["port_bytes"])
        return Demand("multiply", max(steps, fetches), cube["latency"])

    def _transfer(self, work: Transfer) -> Demand:
        tlsu = self._tlsu
        if work.kind == "move":
            cycles = pieces(work.rows * work.row_bytes, tlsu["move_bytes"])
            return Demand("read", cycles, tlsu["move_latency"])
        if work.kind == "gather":  # The next one starts only when this one's data is in.
            return Demand("read", self._merged_requests(work) + tlsu["load_latency"], 0)
        if work.kind == "scatter":
            return Demand("write", self._merged_requests(work) + tlsu["store_latency"], 0)
        line = tlsu["line_bytes"]
        requests = lines_touched(work.address, work.rows, work.row_bytes, work.stride, line)
        if 0 <= work.stride < line:  # Rows that lie in one line share a request, but not a cycle.
            requests = max(work.rows, lines_touched(work.address, 1, work.span, 0, line))
        if work.kind == "load":
            return Demand("read", requests, tlsu["load_latency"])
        # A store reads the whole tile before it writes any of it.
        return Demand("write", requests, requests + tlsu["store_latency"])

    def _merged_requests(self, work: Transfer) -> int:
        """One request for each different line among the lanes that are looked up together."""
        if work.addresses is None or not work.addresses.size:
            return work.rows
        lanes = min(self._tlsu["gather_lanes"], work.addresses.size)
        lines = work.addresses.ravel() // self._tlsu["line_bytes"]
        padded = np.concatenate([lines, np.full(-lines.size % lanes, lines[-1])])
        batches = np.sort(padded.reshape(-1, lanes))
        return len(batches) + int(np.count_nonzero(batches[:, 1:] != batches[:, :-1]))
