"""Counts arithmetic and memory traffic, to place a run under its machine's roof."""

from npusim.core.observer import Detail, Observer
from npusim.core.op import Op
from npusim.core.profile import Roofline
from npusim.core.result import Result
from npusim.core.work import linx
from npusim.core.work.aicore import REGISTER_BITS, Matmul, TileWork, Transfer
from npusim.machines import Machine


class RooflineCounter(Observer):
    """Fills `Result.roofline`. A kernel that multiplies matrices is measured by that alone."""

    needs = Detail.EVERY_OP

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._bytes = 0.0
        self._operations = {"cube": 0.0, "vector": 0.0}
        self._peaks: dict[str, dict[tuple[int, int], float]] = {"cube": {}, "vector": {}}

    def finished(self, op: Op) -> None:
        machine = self._machine
        match work := op.work:
            case Transfer() if "gm" in (work.source, work.target):
                self._bytes += work.size
            case linx.Transfer() if work.kind != "move":
                self._bytes += work.rows * work.row_bytes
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
        engine = "cube" if self._operations["cube"] else "vector"
        if self._operations[engine] and self._bytes:
            is_linx = self._machine["family"] == "linx"
            bandwidth = self._machine["tlsu.line_bytes" if is_linx else "gm.bytes"]
            peak = sum(self._peaks[engine].values())
            result.roofline = Roofline(self._operations[engine], self._bytes, peak, bandwidth)
