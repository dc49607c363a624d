"""How analyses watch a run."""

from collections.abc import Callable, Iterable
from enum import Flag, auto
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Generic, TypeVar

from npusim.core.launch import Launch, Progress, Stall
from npusim.core.op import Core, Op
from npusim.core.options import Options
from npusim.core.result import Result

if TYPE_CHECKING:
    from npusim.core.executed import Instruction

T = TypeVar("T")


class Notes(Generic[T]):
    """A value for each op, kept on the op, so that it goes when the op does.

    A weak dictionary would run a callback for each op, and Python drops a Ctrl-C that lands in one.
    """

    def __setitem__(self, op: Op, value: T) -> None:
        if op.notes is None:
            op.notes = {}
        op.notes[self] = value

    def __getitem__(self, op: Op) -> T:
        return (op.notes or {})[self]

    def __contains__(self, op: Op) -> bool:
        return op.notes is not None and self in op.notes

    def get(self, op: Op) -> T | None:
        """The op's value, if it has one."""
        return None if op.notes is None else op.notes.get(self)


class Detail(Flag):
    """What a front end has to provide only if an observer needs it, since it slows the run."""

    NONE = 0
    EVERY_OP = auto()
    """Every op is reported: Linx scalar blocks too, and those that a run could replay."""
    FOOTPRINTS = auto()
    """Footprints are exact, also for SIMT blocks and for very long vector scopes."""
    INNER_CHECKS = auto()
    """Compound ops are checked inside: fences in a scope, races between warps, layouts in L1."""
    INSTRUCTIONS = auto()
    """Each instruction is reported with its values, inside compound ops too: see `executed.py`."""
    SCALARS = auto()
    """`INSTRUCTIONS` leaves none out, and `visible` knows every name. Without this, a front end may
    skip declarations, control flow, sync and integer arithmetic, whose values then have no writer.
    """


class Observer:
    """An observer is told of every op and changes none. It keeps data on an op in `Notes`."""

    needs = Detail.EVERY_OP | Detail.FOOTPRINTS

    def submitted(self, launch: Launch) -> None:
        """The host has given a task to the chip. A run of one kernel has no tasks."""

    def completed(self, launch: Launch) -> None:
        """A task's last block has ended."""

    def dispatched(self, core: Core) -> None:
        """The core's block has been given a place on the chip. An SDMA engine has no block."""

    def issued(self, op: Op) -> None:
        """The op has left its front end. Each core's ops come in program order."""

    def started(self, op: Op) -> None:
        """The op has just read its inputs, so its footprint is exact."""

    def finished(self, op: Op) -> None:
        """The op has published. A unit's ops come in program order, after all they waited for."""

    def executing(self, instruction: "Instruction") -> None:
        """An instruction is reading its sources. This needs `Detail.INSTRUCTIONS`."""

    def executed(self, instruction: "Instruction") -> None:
        """An instruction has written its results. This needs `Detail.INSTRUCTIONS`."""

    def retired(self, core: Core) -> None:
        """The core's program has ended and its units are empty."""

    def stalled(self, stall: Stall) -> None:
        """The run has ended in a deadlock, in which a unit cannot move."""

    def conclude(self, result: Result) -> None:
        """The run is over: add what was learnt to its result."""


class Monitor(Observer):
    """An observer that is told of no op, and so does not slow the run."""

    needs = Detail.NONE

    def watch(self, look: Callable[[], Progress]) -> None:
        """The run is starting. Any thread may call `look` to see how far it has got."""


def fast_forwards(options: Options, detail: Detail) -> bool:
    """Whether a timed run may take the short cuts that leave its cycles as they are."""
    return options.fast_forward and options.schedule is None and not detail


def needed_by(observers: Iterable[Observer]) -> Detail:
    """The detail that satisfies all of some observers."""
    return reduce(or_, (observer.needs for observer in observers), Detail.NONE)
