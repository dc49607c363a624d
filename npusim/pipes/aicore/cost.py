"""The price of each kind of work on the AICore."""

from npusim.core.work import Duration, Matmul, TileWork, Transfer, Work
from npusim.machines import Machine


class Costs(dict[Work | None, Duration]):
    """Durations by work, each worked out the first time that it is asked for."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def __missing__(self, work: Work | None) -> Duration:
        self[work] = duration = self._price(work)
        return duration

    def _price(self, work: Work | None) -> Duration:
        machine = self.machine
        match work:
            case Duration():
                return work
            case Transfer():
                path = machine.section(f"transfer.{work.source}_{work.target}")
                path = path or machine.section("transfer.other")
                startup, busy = path["latency"], work.size / path["bytes"]
            case Matmul():
                rate = machine.get(f"cube.macs.{work.element}", machine["cube.macs.i8"])
                startup, busy = machine["cube.startup_cycles"], work.m * work.k * work.n / rate
            case TileWork():
                size = work.rows * work.cols * work.bits / 8
                startup, busy = machine["vector.startup_cycles"], size / machine["vector.bytes"]
            case _:
                startup, busy = 0, machine["scalar.access_cycles"]
        return Duration(startup + busy, busy)
