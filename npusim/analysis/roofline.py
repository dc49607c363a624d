"""Counts arithmetic, to place a run under its machine's roofs."""

from npusim.core.observer import Detail, Observer
from npusim.core.op import Op
from npusim.core.profile import Roofline, Traffic
from npusim.core.result import Result
from npusim.core.work import linx
from npusim.core.work.aicore import REGISTER_BITS, Matmul, TileWork
from npusim.machines import Machine


class RooflineCounter(Observer):
    """Fills `Result.roofline`. A kernel that multiplies matrices is measured by that alone."""

    needs = Detail.EVERY_OP

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._ranks: set[int] = set()
        self._operations = {"cube": 0.0, "vector": 0.0}
        self._peaks: dict[str, dict[tuple[int, int], float]] = {"cube": {}, "vector": {}}

    def finished(self, op: Op) -> None:
        machine = self._machine
        self._ranks.add(op.core.rank)
        match work := op.work:
            case Matmul():
                macs = machine.section("cube.macs")
                peak = macs.get(work.element, max(macs.values()))
                self._count(op, "cube", 2 * work.m * work.k * work.n, 2 * peak)
            case linx.Matmul():
                peak = (
                    machine["cube.fractal"] ** 2 * machine["cube.depth_bytes"] / work.element_bytes
                )
                self._count(op, "cube", 2 * work.m * work.k * work.n, 2 * peak)
            case TileWork():
                self._count(op, "vector", work.rows * work.cols, REGISTER_BITS / work.bits)

    def _count(self, op: Op, engine: str, operations: float, peak: float) -> None:
        self._operations[engine] += operations
        peaks, place = self._peaks[engine], (op.core.rank, op.core.number)
        peaks[place] = max(peak, peaks.get(place, 0))

    def conclude(self, result: Result) -> None:
        engine, traffic = "cube" if self._operations["cube"] else "vector", result.traffic
        if self._operations[engine] and traffic and result.status == "ok":
            moved = traffic.read_bytes + traffic.written_bytes
            peak = sum(self._peaks[engine].values())
            result.roofline = Roofline(self._operations[engine], moved, peak, *self._rates(traffic))

    def _rates(self, traffic: Traffic) -> tuple[float, float | None]:
        """Give the bytes that memory could serve in a cycle, and those that L2 could."""
        machine, chips = self._machine, len(self._ranks)
        if machine["family"] != "linx":
            read, written = traffic.read_bytes, traffic.written_bytes
            cycles = max(read / machine["l2.read_bytes"], written / machine["l2.write_bytes"])
            return chips * machine["gm.bytes"], chips * (read + written) / cycles
        line = machine["tlsu.line_bytes"] * (1 if machine["tlsu.shared"] else machine["pes"])
        if not machine.section("memory"):
            return line, None
        return machine["memory.bytes_per_cycle"], line * machine["tlsu.requests_per_cycle"]
