"""The price of each kind of work on the AICore, when it has the machine to itself."""

from functools import cached_property
from math import ceil

from npusim.base.cache import BoundedCache
from npusim.base.errors import UnsupportedError
from npusim.core.work.aicore import Duration, Matmul, ThreadWork, TileWork, Transfer, Work
from npusim.core.work.vector import VectorWork
from npusim.machines import Machine
from npusim.pipes.aicore.repeats import RepeatUnit
from npusim.pipes.aicore.tile_loops import loop_of
from npusim.pipes.aicore.vector_unit import VectorUnitTiming

FRACTAL = 16
"""The cube makes a square of this many rows and columns at a time."""
_PRICES_KEPT = 4096


class Costs(BoundedCache[Work | None, Duration]):
    """Durations by work, each worked out the first time that it is asked for."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(_PRICES_KEPT)
        self._machine = machine

    def __missing__(self, work: Work | None) -> Duration:
        self[work] = duration = self._price(work)
        return duration

    @cached_property
    def _vector_unit(self) -> VectorUnitTiming:
        return VectorUnitTiming(self._machine)

    def _price(self, work: Work | None) -> Duration:
        machine = self._machine
        match work:
            case Duration():
                return work
            case Transfer():
                return self._transfer(work)
            case Matmul():
                return self._matmul(work)
            case TileWork(pattern="scalar_loop"):
                cycles = work.rows * work.cols * machine["scalar.element_cycles"]
                return Duration(cycles, cycles)
            case TileWork(chain=()):
                raise UnsupportedError(f"npusim has no price for the tile op '{work.operation}'")
            case TileWork() if "repeat.startup_cycles" in machine:
                return RepeatUnit(machine).duration(work)
            case TileWork():
                return self._vector_unit.duration(loop_of(work))
            case ThreadWork():
                return self._threads(work)
            case VectorWork():
                return self._vector_unit.duration(work)
            case None:
                return Duration(machine["scalar.access_cycles"], machine["scalar.access_cycles"])
        raise UnsupportedError(f"npusim has no price for work of the type {type(work).__name__}")

    def _transfer(self, work: Transfer) -> Duration:
        """Price a transfer. A short one is bound by latency, and a long one by its path's rate."""
        machine, route = self._machine, f"transfer.{work.source}_{work.target}"
        names = [f"{route}_reshaped"] * work.reshapes + [route, "transfer.other"]
        path = next(name for name in names if f"{name}.bytes" in machine)
        side = "gm" if "gm" in (work.source, work.target) else "on_chip"
        bursts = work.bursts * machine[f"transfer.{side}.burst_cycles"]
        busy = max(work.size / machine[f"{path}.bytes"], bursts)
        latency = machine[f"{path}.latency"]
        issue = machine[f"transfer.{side}.issue_cycles"]
        if side == "on_chip":
            return Duration(latency + issue + busy, issue + busy)
        busy = max(busy, issue)
        first = work.size / machine.get(f"{path}.first_bytes", machine[f"{path}.bytes"])
        return Duration(max(latency + max(first, bursts), busy), busy)

    def _threads(self, work: ThreadWork) -> Duration:
        machine = self._machine
        cycles = work.gm_rounds * machine["simt.gm_latency"]
        if work.issues:
            cycles += machine["vf.startup_cycles"] + machine["vf.drain_cycles"]
            cycles += work.issues / machine["simt.issue_width"]
        return Duration(cycles, cycles)

    def _matmul(self, work: Matmul) -> Duration:
        """Price a product, in which partial fractals cost as much as whole ones."""
        machine = self._machine
        kind = "f4" if work.element.startswith("f4") else work.element
        depth = machine.get(f"cube.macs.{kind}", machine["cube.macs.i8"]) / FRACTAL**2
        steps = ceil(work.m / FRACTAL) * ceil(work.n / FRACTAL) * ceil(work.k / depth)
        steps += work.accumulates * machine["cube.accumulate_cycles"]
        return Duration(steps + machine["cube.startup_cycles"], steps + machine["cube.gap_cycles"])
