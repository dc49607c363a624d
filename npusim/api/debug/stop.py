"""A moment of a run: just before an instruction, or just after it."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from npusim.api.debug.memory import values_of
from npusim.api.debug.names import Names, Subject
from npusim.base.errors import InputError
from npusim.base.location import Location, LocationKey
from npusim.core.executed import Array, Instruction
from npusim.core.inspection import Inspector, Queues, RunState
from npusim.core.observer import Detail, Notes
from npusim.core.op import Core, Op


class Stop:
    """Where a core stands. `stop["%sq"]` copies a value, and the copy stays valid."""

    step: int
    """How many instructions the core has started, with this one."""
    passes: int
    """How many times the core has run this instruction before."""
    memo: dict[object, bool]
    """What breakpoints remember of this core in this run."""
    callers: tuple["Stop", ...]
    """The calls, scopes and launches that the instruction is inside, outermost first."""

    def __init__(self, tracker: "Tracker", instruction: Instruction, is_after: bool) -> None:
        self.instruction = instruction
        self.is_after = is_after
        """Whether the instruction has written its results."""
        self.number = tracker.reports - 1
        """How many reports of instructions came before this one. It is the same in each run."""
        self._tracker = tracker
        self._kept: dict[str, Array] | None = None
        self._kept_cycle: float | None = None

    @property
    def name(self) -> str:
        """The instruction's name, such as `pto.tmul`."""
        return self.instruction.site.name

    @property
    def location(self) -> Location:
        """The instruction's line or address."""
        return self.instruction.site.location

    @property
    def core(self) -> str:
        """The core's name, such as `block 2 vector 0` or `pe1`."""
        return self.instruction.core.name

    @property
    def block(self) -> int:
        """The number of the core's block."""
        return self.instruction.core.block

    @property
    def iterations(self) -> tuple[int, ...]:
        """The iteration of each loop, outermost first. Where none is known, it is the pass."""
        numbers, trip = [], self.instruction.trip
        while trip:
            _, number, trip = trip
            numbers.append(number)
        return tuple(reversed(numbers)) or (self.passes,)

    @property
    def iteration(self) -> int:
        """The iteration of the innermost loop, from 0."""
        return self.iterations[-1]

    @property
    def cycle(self) -> int | None:
        """The time that the core has reached, or None in functional mode."""
        cycle = self.queues().cycle if self._kept is None else self._kept_cycle
        return None if cycle is None else round(cycle)

    @property
    def names(self) -> Names:
        """What each name means here."""
        return Names(self._tracker.subject, self.instruction)

    @property
    def running(self) -> list[Core]:
        """The cores of the blocks that have started and not ended."""
        return self._tracker.state.cores

    def queues(self) -> Queues:
        """Give the ops that the core has issued and not finished."""
        self._require_current("the queues")
        return self._tracker.state.queues(self.instruction.core)

    def __getitem__(self, name: str) -> Array:
        """Copy a tile's valid region, a register, a scalar, an argument or a piece of memory."""
        if not isinstance(name, str):
            raise InputError(f"a stop takes a name such as '%sq', not {name!r:.60}")
        for spelling in (name, f"%{name}"):
            if self._kept and spelling in self._kept:
                return self._kept[spelling].copy()
        self._require_current(name)
        return np.array(values_of(self.names.require(name)))

    def __contains__(self, name: str) -> bool:
        if self._kept is not None:
            return name in self._kept or f"%{name}" in self._kept
        return self.names.find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.names.all() if self._kept is None else self._kept)

    def leave(self) -> None:
        """Keep the instruction's own operands and its time, since the run is about to go on."""
        self._kept_cycle = self.cycle if self._tracker.subject.options.timed else None
        names, instruction = self.names, self.instruction
        operands = (*instruction.sources, *(instruction.results if self.is_after else ()))
        found = (names.visible.get(each.name) for each in operands if not each.is_address)
        self._kept = {each.name: np.array(values_of(each)) for each in found if each}

    def _require_current(self, what: str) -> None:
        if self._kept is not None:
            kept = ", ".join(self._kept) or "its place"
            hint = f"read it inside the loop: the stop has kept only {kept}"
            raise InputError(f"the run has gone on, so this stop cannot give {what}", hint=hint)

    def __repr__(self) -> str:
        when = "after" if self.is_after else "before"
        return f"<Stop {when} {self.name} at {self.location.brief} on {self.core}>"


class _History:
    """What a core has done so far."""

    def __init__(self) -> None:
        self.steps = 0
        self.memo: dict[object, bool] = {}
        self.passes: dict[tuple[LocationKey, bool], int] = {}
        self.stack: tuple[Stop, ...] = ()
        """The latest instruction at each depth, in program order."""


class Tracker(Inspector):
    """Numbers the reports of instructions, and hands each on to `reached` as a stop."""

    needs = Detail.EVERY_OP | Detail.FOOTPRINTS | Detail.INSTRUCTIONS | Detail.SCALARS
    state: RunState

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.reports = 0
        self._histories: dict[Core, _History] = defaultdict(_History)
        self._stacks: Notes[tuple[Stop, ...]] = Notes()
        """The stack that each op was issued from, since it may run long after."""

    def attach(self, state: RunState) -> None:
        self.state = state

    def issued(self, op: Op) -> None:
        self._stacks[op] = self._histories[op.core].stack

    def executing(self, instruction: Instruction) -> None:
        self._report(instruction, False)

    def executed(self, instruction: Instruction) -> None:
        self._report(instruction, True)

    def retired(self, core: Core) -> None:
        self._histories.pop(core, None)

    def reached(self, stop: Stop) -> None:
        """The run is at a stop, and goes on when this returns."""

    def pending(self, instruction: Instruction) -> Stop:
        """Make the stop before an instruction that has been issued, and will never start."""
        stop, history = Stop(self, instruction, False), self._histories[instruction.core]
        stop.number, stop.step, stop.memo = self.reports, history.steps + 1, {}
        stop.passes = history.passes.get((stop.location.key, False), 0)
        stack = self._stacks.get(instruction.op) if instruction.op else None
        stop.callers = (stack or ())[: instruction.depth]
        return stop

    def _report(self, instruction: Instruction, is_after: bool) -> None:
        self.reports += 1
        if instruction.is_implicit:
            return
        history, stop = self._histories[instruction.core], Stop(self, instruction, is_after)
        location, op, depth = instruction.site.location, instruction.op, instruction.depth
        key, stop.memo = (location.key, is_after), history.memo
        stop.passes = history.passes.get(key, 0)
        history.passes[key] = stop.passes + 1
        stop.step = history.steps = history.steps + (not is_after)
        is_queued = op is not None and op in self._stacks
        stop.callers = (self._stacks[op] if op and is_queued else history.stack)[:depth]
        if op and is_queued:
            self._stacks[op] = (*stop.callers, stop)
        else:
            history.stack = (*stop.callers, stop)
        self.reached(stop)
