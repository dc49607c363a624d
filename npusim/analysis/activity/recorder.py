"""Keeps a timeline with the context of each op, and the ops at which a failed run stopped."""

from collections import defaultdict
from collections.abc import Iterable

from npusim.analysis.activity.usage import Usage
from npusim.analysis.timeline import Timeline
from npusim.base.location import Location
from npusim.core.activity import Activity, SpanContext, SpanKind
from npusim.core.block import BlockCore
from npusim.core.launch import Stall
from npusim.core.op import Core, Op, Trip, iteration
from npusim.core.result import Result
from npusim.core.sync import Poll, Signal
from npusim.machines import Machine

_BEFORE, _AFTER = 2000, 24
"""How many instructions of its function are listed before and after a Linx block that ran."""


class _Running:
    """What is known of a core that has not ended."""

    def __init__(self, follows: int | None) -> None:
        self.follows = follows
        """The span whose end let the core's block start."""
        self.last: int | None = None
        """The core's span that ends last."""
        self.queues: dict[str, dict[Op, bool]] = defaultdict(dict)
        """The ops of each unit that have not ended, and whether each has started."""
        self.drained: dict[str, float] = defaultdict(float)
        """When the ops of each unit so far have ended."""
        self.is_stalled = False
        self.trip: Trip | None = None
        self.iteration = ""
        """The wording of `trip`, which the ops of one iteration share."""


class Recorder(Timeline):
    """Fills `Result.activity`."""

    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self._machine = machine
        self._usage = Usage(machine)
        self._contexts: list[SpanContext] = []
        self._cores: dict[Core, _Running] = {}
        self._ends: dict[int | None, int] = {}
        """The span with which each launch's latest core ended."""
        self._last: int | None = None
        """The span with which the kernel ends. An SDMA engine may outlive it."""
        self._texts: dict[str, set[str]] = defaultdict(set)
        self._pe: BlockCore | None = None

    def dispatched(self, core: Core) -> None:
        self._cores[core] = _Running(self._ends.get(core.follows))
        self._usage.add_core(core)
        if isinstance(core, BlockCore):
            self._pe = core
        elif core.source:
            path, text = core.source
            self._texts[path].add(text)

    def issued(self, op: Op) -> None:
        if op.core not in self._cores:  # an SDMA channel
            self.dispatched(op.core)
        self._cores[op.core].queues[op.unit][op] = False
        self._usage.add_issue(op)

    def started(self, op: Op) -> None:
        self._cores[op.core].queues[op.unit][op] = True

    def finished(self, op: Op) -> None:
        super().finished(op)
        core, spans = self._cores[op.core], self._spans
        del core.queues[op.unit][op]
        core.drained[op.unit] = max(core.drained[op.unit], op.end)
        if spans[-1].cause is None and core.follows is not None:
            spans[-1] = spans[-1]._replace(cause=core.follows)
        if core.last is None or op.end >= spans[core.last].end:
            core.last = len(spans) - 1
        kind: SpanKind = "wait" if spans[-1].is_wait else "work"
        self._add_context(op, "signal" if isinstance(op, Signal) else kind)
        self._usage.add_span(self._contexts[-1].track, spans[-1], op)

    def _add_context(self, op: Op, kind: SpanKind) -> None:
        core = self._cores[op.core]
        if op.trip is not core.trip:
            core.trip, core.iteration = op.trip, iteration(op.trip)
        track = self._usage.number(op.core, op.unit)
        self._contexts.append(SpanContext(track, op.core.name, core.iteration, kind))

    def retired(self, core: Core) -> None:
        self._usage.retire(core)
        last = self._cores.pop(core).last
        if last is not None and core.kind != "sdma":
            self._ends[core.launch] = last
            if self._last is None or self._spans[last].end >= self._spans[self._last].end:
                self._last = last

    def stalled(self, stall: Stall) -> None:
        self._cores[stall.core].is_stalled = stall.core.kind != "sdma"  # which only idles
        if isinstance(stall.core, BlockCore) and isinstance(poll := stall.queue[0], Poll):
            self.issued(poll)  # which a PE would have reported only at its end

    def conclude(self, result: Result) -> None:
        for core, running in self._cores.items():
            if running.is_stalled:
                self._add_stuck(core, result.cycles or 0)
            else:
                self._add_cut(core)
        tracks = self._usage.tracks({context.track for context in self._contexts})
        position = {number: position for position, number in enumerate(tracks)}
        places = [span.location for span in self._spans]
        places += [where for finding in result.findings for where in finding.locations]
        result.activity = Activity(
            self._spans,
            [context._replace(track=position[context.track]) for context in self._contexts],
            list(tracks.values()),
            self._critical_path() if result.status == "ok" else [],
            {path: min(texts) for path, texts in self._texts.items() if len(texts) == 1},
            _disassembly(self._pe, places) if self._pe else [],
            _capacities(self._machine),
        )

    def _add_cut(self, core: Core) -> None:
        """Add a span for each op that a core's units were working on when an error came."""
        for queue in self._cores[core].queues.values():
            for op in [op for op, has_started in queue.items() if has_started]:
                self._spans.append(self._span(op))
                self._add_context(op, "cut")
                self._usage.add_span(self._contexts[-1].track, self._spans[-1], op)

    def _add_stuck(self, core: Core, now: float) -> None:
        """Add a span for the oldest op of each unit, from when the unit has nothing else to do."""
        running = self._cores[core]
        for op in [next(iter(queue)) for queue in running.queues.values() if queue]:
            start = max(op.issued, running.drained[op.unit])
            self._spans.append(self._span(op)._replace(start=start, end=max(start, now)))
            self._add_context(op, "stuck")

    def _critical_path(self) -> list[int]:
        path, index = [], self._last
        while index is not None:
            path.append(index)
            index = self._spans[index].cause
        return path[::-1]


def _disassembly(pe: BlockCore, places: Iterable[Location]) -> list[Location]:
    """List the functions that some addresses lie in, as far as a little past the last of each."""
    listed: dict[int | None, Location] = {}
    for pc in sorted({where.pc for where in places if where.pc is not None}, reverse=True):
        if pc not in listed:
            listed.update((where.pc, where) for where in pe.around(pc, _BEFORE, _AFTER))
    return sorted(listed.values(), key=lambda where: where.pc or 0)


def _capacities(machine: Machine) -> dict[str, int]:
    if machine["family"] == "linx":
        return {"tile file": machine["tiles.bytes"]}
    return {name.upper(): size for name, size in machine.section("buffers").items()}
