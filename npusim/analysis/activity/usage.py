"""Works out in which cycles each unit of each physical core was busy.

The totals are those that the timing models give `Result.units`, which keep no intervals.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from npusim.core.activity import Interval, UnitTrack
from npusim.core.block import Block
from npusim.core.op import SCALAR, Core, Op
from npusim.core.result import Span
from npusim.machines import Machine

Place = tuple[int, str, int]
"""A physical core, as `Core.place` gives it."""

_SHARED: Place = (0, "shared", 0)
_UNIT_ORDER = ("S", "scalar", "MTE2", "tlsu", "MTE1", "M", "V", "cube", "vector", "FIX", "MTE3")


class _Unit:
    """The intervals of one unit so far. They may overlap."""

    def __init__(self, place: Place, unit: str, name: str) -> None:
        self.place, self.unit, self.name = place, unit, name
        self.drained = 0.0
        self.running: list[Interval] = []
        self.waiting: list[Interval] = []
        self.issuing: list[Interval] = []
        """The time of a scalar unit's own instructions, which are not ops."""
        self.ports: dict[Hashable, list[Interval]] = defaultdict(list)

    def track(self, core: str) -> UnitTrack:
        """Merge the intervals. A Linx engine is as busy as its busiest port or its decoder."""
        if self.ports:
            busy = max(map(union, self.ports.values()), key=length)
        elif self.unit == "scalar":
            busy = max(union(self.running), union(self.issuing), key=length)
        else:
            busy = union([*self.running, *self.issuing])
        running = union([*busy, *self.running])
        return UnitTrack(core, self.unit, self.name, busy, running, union(running + self.waiting))


class Usage:
    """Numbers the units of a run's physical cores, and gathers the intervals of each."""

    def __init__(self, machine: Machine) -> None:
        self._is_linx = machine["family"] == "linx"
        if self._is_linx:
            sharers = machine["pes"] if machine["decode.shared"] else 1
            self._step_cycles: float = sharers / machine["decode.width"]
        else:
            self._step_cycles = machine["scalar.step_cycles"]
        self._shares_tlsu = self._is_linx and machine["pes"] > 1 and machine["tlsu.shared"]
        self._numbers: dict[tuple[Place, str], int] = {}
        self._units: list[_Unit] = []
        self._names: dict[Place, set[str]] = defaultdict(set)
        self._order: dict[Place, tuple[int, bool, int, str, int]] = {_SHARED: (0, False, -1, "", 0)}
        self._steps: dict[Core, int] = {}

    def number(self, core: Core, unit: str) -> int:
        """Give the number of the track that a core's unit is drawn on."""
        if self._is_linx and unit == SCALAR:
            unit = "scalar"
        place = _SHARED if self._shares_tlsu and unit == "tlsu" else core.place
        if (place, unit) not in self._numbers:
            self._numbers[place, unit] = len(self._units)
            self._units.append(_Unit(place, unit, core.unit_name(unit)))
        return self._numbers[place, unit]

    def add_core(self, core: Core) -> None:
        """Give a core a row, even if it turns out to have nothing to do."""
        self._names[core.place].add(core.track)
        slot = 0 if core.task else core.slot
        self._order[core.place] = core.rank, core.kind == "sdma", slot, core.kind, core.number
        self.number(core, SCALAR)

    def retire(self, core: Core) -> None:
        """Forget a core that has ended."""
        self._steps.pop(core, None)

    def add_issue(self, op: Op) -> None:
        """Count the scalar instructions that led up to an op."""
        core = op.core
        issuing = self._units[self.number(core, SCALAR)].issuing
        if isinstance(op, Block):
            steps = op.code.instructions if op.unit == "scalar" else 0
        elif self._is_linx or op.prelude_of:
            steps = 0
        else:
            steps, self._steps[core] = core.steps - self._steps.get(core, 0) + 1, core.steps
        if cycles := steps * self._step_cycles:
            start = max(op.issued - cycles, issuing[-1][1] if issuing else 0)
            issuing.append((start, start + cycles))

    def add_span(self, number: int, span: Span, op: Op) -> None:
        """Count the time in which an op waited and worked."""
        unit = self._units[number]
        if span.end > span.start:
            (unit.waiting if span.is_wait else unit.running).append((span.start, span.end))
        if isinstance(op, Block):
            idle, ready = span.issued, span.start
            for port, start, end in op.turns:
                unit.ports[port].append((start, end))
        else:  # a pipe keeps its order, so an op holds it up only once those before have ended
            idle = max(span.issued, unit.drained)
            ready = min(max((earlier.end for earlier in op.after), default=0), span.start)
            unit.drained = max(unit.drained, span.end)
        if ready > idle:
            unit.waiting.append((idle, ready))

    def tracks(self, used: set[int]) -> dict[int, UnitTrack]:
        """Give the tracks by their numbers, in reading order.

        An SDMA channel is left out if it has no track among the `used`, as it was never rung.
        """
        if self._is_linx:
            self._add_idle_engines()
        rung = {self._units[number].place for number in used}
        names = self._core_names()
        kept = [
            (n, u) for n, u in enumerate(self._units) if u.place[1] != "sdma" or u.place in rung
        ]
        kept.sort(key=lambda each: (self._order[each[1].place], _rank(each[1].unit)))
        return {number: unit.track(names[unit.place]) for number, unit in kept}

    def _add_idle_engines(self) -> None:
        """Give every PE each engine that any has used, since its mean is over them all."""
        engines = {unit.unit for unit in self._units if unit.place != _SHARED}
        for place in self._names:
            idle = (engine for engine in engines if (place, engine) not in self._numbers)
            self._units += [_Unit(place, engine, engine) for engine in idle]

    def _core_names(self) -> dict[Place, str]:
        """Name each core as findings do, unless blocks took turns on the cores."""
        takes_turns = any(len(names) > 1 for names in self._names.values())
        has_ranks = any(rank for rank, _, _ in self._names)
        names = {_SHARED: "all PEs"}
        for place, known in self._names.items():
            rank, kind, number = place
            physical = f"rank {rank} " * has_ranks + f"{kind} {number}"
            names[place] = physical if takes_turns and kind != "sdma" else min(known)
        return names


def _rank(unit: str) -> tuple[int, str]:
    return (_UNIT_ORDER.index(unit) if unit in _UNIT_ORDER else len(_UNIT_ORDER)), unit


def union(intervals: Iterable[Interval]) -> list[Interval]:
    """Merge intervals into sorted ones that do not touch."""
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if not merged or start > merged[-1][1]:
            merged.append((start, end))
        elif end > merged[-1][1]:
            merged[-1] = merged[-1][0], end
    return merged


def length(intervals: Iterable[Interval]) -> float:
    """Add up the lengths of intervals."""
    return sum(end - start for start, end in intervals)
