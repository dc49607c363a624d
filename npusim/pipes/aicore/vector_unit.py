"""The vector unit of A5: an out-of-order core that runs one vector function at a time.

Instructions are placed oldest first, each in the first cycle that its operands and a port allow.
Of a long loop only enough iterations are placed to find its steady rate.
"""

from collections import Counter
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from npusim.core.vector_work import Instruction, Loop, Move, Step, VectorWork
from npusim.core.work import Duration
from npusim.machines import Machine

SETTLING = 192
"""A loop is taken to be steady after this many instructions, and is measured over as many."""
MIN_SETTLING_TRIPS = 4

_KINDS = {
    "add": "vadd vadds vsub vsubs vaddc vsubc vaddcs vsubcs vneg vcvt vtrc vaddrelu vsubrelu",
    "multiply": "vmul vmuls vmula vmull vmadd vaxpy vlrelu vprelu vmulscvt",
    "exp": "vexp vexpdif",
    "divide": "vdiv vsqrt vrec vrsqrt",
    "log": "vln",
    "reduce_max": "vcmax vcmin vcgmax vcgmin vcgadd",
    "reduce_sum": "vcadd vcpadd",
    "shuffle": "vselr vsqz vusqz",
    "gather": "vgather vgather2 vgather2_bc vgatherb vscatter",
    "sort": "vbitsort",
    "merge": "vmrgsort4",
    "precise_divide": "precise_divide",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_ONE_PORT = ("reduce_max", "reduce_sum", "shuffle", "gather", "sort", "merge", "precise_divide")


class _Timing(NamedTuple):
    latency: int
    interval: int
    """Cycles for which it holds its port's slow unit; 0 if it does not use that."""
    ports: int


class VectorUnit:
    """A machine's figures for the unit."""

    def __init__(self, machine: Machine) -> None:
        self.figures = machine.section("vf")
        self._timings: dict[tuple[str, int], _Timing] = {}

    def duration(self, work: VectorWork) -> Duration:
        """The next function can start while this one drains."""
        schedule = _Schedule(self)
        schedule.run(work.body, nested=False)
        busy = self.figures["startup_cycles"] + schedule.elapsed
        return Duration(busy + self.figures["drain_cycles"], busy)

    def timing(self, name: str, bits: int) -> _Timing:
        """The figures of a compute instruction. Some kinds have others for 16-bit elements."""
        if (name, bits) not in self._timings:
            kind = _KIND_OF.get(name.removeprefix("vmi."), "simple")
            row = f"{kind}_16" if bits <= 16 and f"{kind}_16.latency" in self.figures else kind
            self._timings[name, bits] = _Timing(
                self.figures[f"{row}.latency"],
                self.figures.get(f"{row}.interval", 0),
                1 if kind in _ONE_PORT else self.figures["ports"],
            )
        return self._timings[name, bits]


class _Port:
    """The cycles in which a compute port issues, writes a result, or has its slow unit busy."""

    def __init__(self) -> None:
        self._issues: set[int] = set()
        self._writes: set[int] = set()
        self._slow: set[int] = set()

    def first_free(self, cycle: int, timing: _Timing) -> int:
        latency, interval, _ = timing
        while True:
            if cycle in self._issues or cycle + latency in self._writes:
                cycle += 1
            elif interval and (cycle in self._slow or cycle + interval - 1 in self._slow):
                cycle += 1
            else:
                return cycle

    def take(self, cycle: int, timing: _Timing) -> None:
        self._issues.add(cycle)
        self._writes.add(cycle + timing.latency)
        self._slow.update(range(cycle, cycle + timing.interval))


class _Schedule:
    """One function, placed so far."""

    def __init__(self, unit: VectorUnit) -> None:
        self._unit = unit
        self._figures = unit.figures
        self._ports = [_Port() for _ in range(unit.figures["ports"])]
        self._accesses: Counter[int] = Counter()
        """How many of each cycle's two UB slots are taken."""
        self._stores: set[int] = set()
        self._ready: dict[int, int] = {}
        self._queue: list[int] = []
        """A heap of the cycles at which waiting instructions leave the shared queue."""
        self._decoded = 0.0
        self._ends = {"load": 0, "store": 0, "": 0}
        self._fences = {"load": 0, "store": 0}
        self._skipped = 0.0

    @property
    def elapsed(self) -> float:
        """Cycles until all that is placed has ended, with those of the iterations left out."""
        return max(self._ends.values()) + self._skipped

    def run(self, body: Sequence[Step], *, nested: bool) -> None:
        """Place some steps."""
        for index, step in enumerate(body):
            if isinstance(step, Loop):
                self._loop(step, nested=nested)
            elif isinstance(step, Move):
                moved = [self._ready.get(source, 0) for source in step.sources]
                self._ready.update(zip(step.results, moved, strict=True))
            elif step.name.endswith("mem_bar"):
                self._fence(step.mode)
            elif step.bits or step.memory:
                paired = _is_load(body[index - 1]) and index > 0 and _is_load(step)
                self._place(step, paired=paired)

    def _loop(self, loop: Loop, *, nested: bool) -> None:
        if nested:
            self._decoded += self._figures["loop_cycles"]
        half = max(MIN_SETTLING_TRIPS, SETTLING // _length(loop.body))
        halfway = 0.0
        for trip in range(min(loop.trips, 2 * half)):
            if trip == half:
                halfway = self.elapsed
            self.run(loop.body, nested=True)
            self._decoded = -(-round(self._decoded, 6) // 1)  # an iteration starts a new cycle
        if loop.trips > 2 * half:
            self._skipped += (self.elapsed - halfway) / half * (loop.trips - 2 * half)

    def _fence(self, mode: str) -> None:
        ends, fences, figures = self._ends, self._fences, self._figures
        if mode != "VLD_VST":
            fences["load"] = ends["store"] + figures["store_to_load_cycles"]
        if mode != "VST_VLD":
            fences["store"] = ends["load"] + figures["load_to_store_cycles"]

    def _place(self, instruction: Instruction, *, paired: bool) -> None:
        figures, ready, memory = self._figures, self._ready, instruction.memory
        operands = max([ready.get(source, 0) for source in instruction.sources], default=0)
        for _ in range(instruction.copies):
            if memory != "load" and len(self._queue) >= figures["queue"]:
                self._decoded = max(self._decoded, heappop(self._queue) + figures["refill_cycles"])
            cycle = max(int(self._decoded), operands, self._fences.get(memory, 0))
            self._decoded += 1 / figures["decode"]
            if memory and instruction.name.removeprefix("vmi.") not in _KIND_OF:
                start, latency = self._access(cycle, memory, paired), figures["access_latency"]
            else:
                timing = self._unit.timing(instruction.name, instruction.bits)
                start, latency = self._compute(cycle, timing), timing.latency
            if memory != "load":
                heappush(self._queue, start)
            self._ends[memory] = max(self._ends[memory], start + latency)
            for result in instruction.results:
                ready[result] = start + max(1, latency - figures["forward_cycles"])

    def _compute(self, cycle: int, timing: _Timing) -> int:
        ports = self._ports[: timing.ports]
        starts = [port.first_free(cycle, timing) for port in ports]
        start = min(starts)
        ports[starts.index(start)].take(start, timing)
        return start

    def _access(self, cycle: int, kind: str, paired: bool) -> int:
        """UB serves two accesses a cycle, of which one may be a store."""
        taken = self._accesses
        while taken[cycle] > 1 or (kind == "store" and cycle in self._stores):
            cycle += 1
        taken[cycle] += 1
        if kind == "store":
            self._stores.add(cycle)
        return cycle


def _is_load(step: Step) -> bool:
    return isinstance(step, Instruction) and step.memory == "load"


def _length(body: Sequence[Step]) -> int:
    """How many instructions the steps run, and at least one."""
    counts = (step.trips * _length(step.body) if isinstance(step, Loop) else 1 for step in body)
    return max(1, sum(counts))
