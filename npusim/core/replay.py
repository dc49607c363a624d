"""Fast-forwarding: in a run without values, a loop's later trips replay the ops of an earlier one.

A front end keeps each op that it may want again as a `Recorded`. It then yields one `Replay` in
place of many ops, which the timing model runs with no object for each.
"""

from collections.abc import Sequence
from typing import Any

from npusim.core.access import Access
from npusim.core.op import SCALAR, Core, Extent, Op
from npusim.core.sync import Barrier, Signal, Wait
from npusim.core.work.aicore import Transfer


class Recorded:
    """What a replay needs of a task, a barrier, or the set or wait of a flag."""

    def __init__(self, op: Op, steps: int) -> None:
        self.site, self.unit = op.site, op.unit
        self.work: Any = op.work
        self.steps = steps
        """The scalar instructions since the op before it."""
        self.kind: type[Op] = type(op) if isinstance(op, Signal | Wait | Barrier) else Replayed
        self.flag: Any = None
        self.spare_sets = 0
        """For a wait, how many more sets than waits had been issued before it."""
        if isinstance(op, Signal):
            (self.flag,) = op.targets
        elif isinstance(op, Wait):
            self.flag, self.spare_sets = op.counter, op.sets_before - op.ticket
        accesses = op.footprint()
        self.on_chip = [each for each in accesses if each.space.on_chip]
        self.in_gm = [each for each in accesses if not each.space.on_chip]
        self.extents = op.extents()
        self.reaches_gm = type(op.work) is Transfer and "gm" in (op.work.source, op.work.target)
        self.shift = 0
        """How far its accesses to GM have moved, in the replay that is being issued."""

    def again(self) -> Op:
        """Make the op anew, as its front end would."""
        if self.kind is Signal:
            return Signal(self.site, self.unit, (self.flag,))
        if self.kind is Wait:
            return Wait(self.site, self.unit, self.flag)
        return (
            Replayed(self, self.shift) if self.kind is Replayed else Barrier(self.site, self.unit)
        )

    def stand_in(self) -> Op:
        """Make an op for one that a replay has issued, and so that its flag has counted already."""
        if self.flag is None:
            return self.again()
        op: Any = object.__new__(self.kind)
        op.site, op.unit = self.site, self.unit
        if self.kind is Wait:
            op.counter, op.ticket, op.sets_before = self.flag, 0, self.spare_sets
        else:
            op.targets, op.meeting = (self.flag,), None
        return op


def signals_of(token: Any, core: Core) -> tuple[Signal, ...]:
    """Give the signals that made a token. A replay posts a list: a time, a `Recorded`, a link."""
    if type(token) is tuple:
        return token
    end, recorded, link = token
    signal = recorded.stand_in()
    signal.core, signal.end, signal.link = core, end, link
    return (signal,)


class Replay(Op):
    """Stands in a stream for some recorded ops in a row, each time that they repeat.

    None of them is for the scalar unit.
    """

    plan: Any = None
    """What the timing model has worked out from them."""

    def __init__(self, recorded: Sequence[Recorded]) -> None:
        super().__init__(recorded[0].site, SCALAR)
        self.recorded = recorded


class Replayed(Op):
    """Takes the time and has the footprint of a recorded task, which was skipped as well."""

    def __init__(self, recorded: Recorded, shift: int) -> None:
        self.site = recorded.site
        self.unit = recorded.unit
        self.work = recorded.work
        self.recorded = recorded
        self.shift = shift

    def extents(self) -> Sequence[Extent]:
        extents, shift = self.recorded.extents, self.shift
        if not shift:
            return extents
        return [
            (space, writes, low, high)
            if space.on_chip
            else (space, writes, low + shift, high + shift)
            for space, writes, low, high in extents
        ]

    def footprint(self) -> list[Access]:
        accesses = self.recorded.on_chip.copy()
        for each in self.recorded.in_gm:  # `_replace` takes three times as long
            moved = (each.space, each.kind, each.address + self.shift, *each[3:])
            accesses.append(tuple.__new__(Access, moved))
        return accesses
