"""The vector unit of A5: an out-of-order core that runs one vector function at a time.

Instructions are placed oldest first, each in the first cycle that its operands and a port allow.
Of a long loop only enough iterations are placed to find its steady rate.
"""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import zip_longest
from typing import NamedTuple

from npusim.core.work.aicore import Duration
from npusim.core.work.vector import Instruction, Loop, Move, PriceClass, Step, VectorWork
from npusim.machines import Machine
from npusim.pipes.aicore.vector_ports import (
    BufferPorts,
    ComputePort,
    RegisterFile,
    Timing,
    bank_turns,
)

SETTLING = 192
"""A loop is taken to be steady after this many instructions, and is measured over as many."""
MIN_SETTLING_TRIPS = 4

_SHARED_FIGURES = {"convert": "add", "sqrt": "divide"}
"""The price classes that A5 runs as it does another."""
_ON_EVERY_PORT = ("simple", "add", "multiply", "exp", "divide", "log")


class VectorUnitTiming:
    """Prices vector functions with one machine's figures."""

    def __init__(self, machine: Machine) -> None:
        self.figures = machine.section("vf")
        self._timings: dict[tuple[str, int], Timing] = {}

    def duration(self, work: VectorWork) -> Duration:
        """Price a vector function. The next one can start while it drains."""
        schedule = _Schedule(self)
        schedule.run(work.body, _last_reads(work.body), nested=False)
        busy = self.figures["startup_cycles"] + schedule.elapsed
        return Duration(busy + self.figures["drain_cycles"], busy)

    def timing(self, price: PriceClass, bits: int) -> Timing:
        """The figures of a compute instruction. Some kinds have others for 16-bit elements."""
        if (price, bits) not in self._timings:
            kind = _SHARED_FIGURES.get(price, price)
            row = f"{kind}_16" if bits <= 16 and f"{kind}_16.latency" in self.figures else kind
            self._timings[price, bits] = Timing(
                self.figures[f"{row}.latency"],
                self.figures.get(f"{row}.interval", 0),
                self.figures["ports"] if kind in _ON_EVERY_PORT else 1,
            )
        return self._timings[price, bits]


class _Result(NamedTuple):
    ready: int
    """The first cycle in which another instruction can use it."""
    port: ComputePort | None = None
    """Where it can be used a cycle sooner: fast instructions on one port bypass the registers."""


_GIVEN = _Result(0)


class _Schedule:
    """Places the instructions of one vector function, in program order."""

    def __init__(self, unit: VectorUnitTiming) -> None:
        self._unit = unit
        self._figures = figures = unit.figures
        self._ports = [ComputePort() for _ in range(figures["ports"])]
        self._buffer = BufferPorts()
        self._registers = RegisterFile(figures["registers"], figures["release_cycles"])
        self._results: dict[int, _Result] = {}
        self._queue: list[int] = []
        """A heap of the cycles at which waiting instructions leave the shared queue."""
        self._slot = 0
        """The next decode slot, of which each cycle has several."""
        self._width: int = figures["decode"]
        self._ends = {"load": 0, "store": 0, "": 0}
        self._fences = {"load": 0, "store": 0, "": 0}
        self._next_fence = 0
        self._next_loop = 0
        """The first decode slot in which another inner loop can start."""
        self._skipped = 0.0

    @property
    def elapsed(self) -> float:
        """Cycles until all that is placed has ended, with those of the iterations left out."""
        return max(self._ends.values()) + self._skipped

    def run(self, body: Sequence[Step], last_reads: list[list[int]], *, nested: bool) -> None:
        """Place some steps. Instructions on masks alone are taken to be free."""
        for step, following, dead in zip_longest(body, body[1:], last_reads):
            if isinstance(step, Loop):
                self._slot = max(self._slot, self._next_loop)
                self._loop(step)
                self._next_loop = self._slot + nested * self._figures["loop_cycles"] * self._width
            elif isinstance(step, Move):
                moved = [self._results.get(source, _GIVEN) for source in step.sources]
                self._results.update(zip(step.results, moved, strict=True))
            elif step.price == "fence":
                self._fence(step.mode)
            elif step.bits or step.memory:
                before_load = isinstance(following, Instruction) and following.memory == "load"
                for later in reversed(range(step.copies)):
                    self._place(step, before_load=before_load or later > 0)
            self._registers.release(dead)

    def _loop(self, loop: Loop) -> None:
        half = max(MIN_SETTLING_TRIPS, SETTLING // _length(loop.body))
        halfway, last_reads = 0.0, _last_reads(loop.body)
        for trip in range(min(loop.trips, 2 * half)):
            if trip == half:
                halfway = self.elapsed
            self.run(loop.body, last_reads, nested=True)
            self._slot += -self._slot % self._width  # an iteration starts a new cycle
        if loop.trips > 2 * half:
            self._skipped += (self.elapsed - halfway) / half * (loop.trips - 2 * half)

    def _fence(self, mode: str) -> None:
        """Place a `mem_bar`. Each waits for the one before it, even with no access between them."""
        ends, fences, figures = self._ends, self._fences, self._figures
        start = max(self._slot // self._width, self._next_fence)
        if mode != "VLD_VST":
            fences["load"] = max(start, ends["store"]) + figures["store_to_load_cycles"]
        if mode != "VST_VLD":
            last_load = ends["load"] - figures["load_latency"]
            fences["store"] = max(start, last_load) + figures["load_to_store_cycles"]
        ends["fence"] = max(fences.values())
        self._next_fence = ends["fence"] + figures["fence_gap_cycles"]

    def _place(self, instruction: Instruction, *, before_load: bool) -> None:
        figures, memory, port = self._figures, instruction.memory, None
        if memory != "load" and len(self._queue) >= figures["queue"]:
            room = heappop(self._queue) + figures["refill_cycles"]
            self._slot = max(self._slot, room * self._width)
        if instruction.bits:
            self._slot = max(self._slot, self._registers.take(instruction.results) * self._width)
        cycle = max(self._slot // self._width, self._fences[memory])
        self._slot += 1
        operands = [self._results.get(source, _GIVEN) for source in instruction.sources]
        if instruction.price in ("load", "store"):
            cycle = max([cycle, *[operand.ready for operand in operands]])
            latency = figures[f"{memory}_latency"]
            for later in reversed(range(bank_turns(memory, instruction.block_stride))):
                if memory == "load":
                    start = self._buffer.load(cycle, before_load=before_load and not later)
                else:
                    start = self._buffer.store(cycle)
        else:
            timing = self._unit.timing(instruction.price, instruction.bits)
            latency = timing.latency
            start, port = self._compute(cycle, operands, timing)
        self._registers.use((*instruction.sources, *instruction.results), start)
        if memory != "load":
            heappush(self._queue, start)
        self._ends[memory] = max(self._ends[memory], start + latency)
        result = _Result(start + max(2, latency - figures["forward_cycles"]), port)
        self._results.update(dict.fromkeys(instruction.results, result))

    def _compute(
        self, cycle: int, operands: Sequence[_Result], timing: Timing
    ) -> tuple[int, ComputePort | None]:
        """When an instruction issues, and the port that it bypasses to, if it is a fast one."""
        is_fast, starts = not timing.interval, []
        for port in self._ports[: timing.ports]:
            ready = [each.ready - (is_fast and each.port is port) for each in operands]
            starts.append(port.first_free(max([cycle, *ready]), timing))
        start = min(starts)
        port = self._ports[starts.index(start)]
        port.take(start, timing)
        return start, port if is_fast else None


def _last_reads(body: Sequence[Step]) -> list[list[int]]:
    """For each step, the values of this body that no later step of it reads."""
    made = {result for step in body if isinstance(step, Instruction) for result in step.results}
    last = {value: at for at, step in enumerate(body) for value in _reads(step) if value in made}
    dead: list[list[int]] = [[] for _ in body]
    for value, at in last.items():
        dead[at].append(value)
    return dead


def _reads(step: Step) -> Iterator[int]:
    if isinstance(step, Loop):
        for inner in step.body:
            yield from _reads(inner)
    else:
        yield from step.sources


def _length(body: Sequence[Step]) -> int:
    """How many instructions the steps run, and at least one."""
    counts = (step.trips * _length(step.body) if isinstance(step, Loop) else 1 for step in body)
    return max(1, sum(counts))
