"""Gives each op that a statement issues the tracer that will report it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from npusim.core.action import Action
from npusim.core.executed import OpTracer
from npusim.core.launch import Ops
from npusim.core.op import Core, Op, Trip
from npusim.core.sync import Update
from npusim.core.task import Flow, ScalarLoad, ScalarStore, Task
from npusim.isa.pto.hardware.state import Device
from npusim.isa.pto.ops.vector.scope import Scope
from npusim.isa.pto.ops.vector.sort import Merge
from npusim.isa.pto.ops.vector.ub_gather import Gather
from npusim.isa.pto.simt.launch import SimtLaunch
from npusim.isa.pto.tracing.frame import Execution, Frame
from npusim.isa.pto.tracing.instructions import (
    Bookkeeping,
    GatherInstruction,
    Issued,
    MergeInstruction,
    ScalarAccess,
    TaskInstruction,
    TimedAtomic,
)
from npusim.isa.pto.tracing.launches import LaunchTracer
from npusim.isa.pto.tracing.scopes import ScopeTracer
from npusim.isa.pto.tracing.tasks import is_atomic
from npusim.isa.pto.tracing.variables import Register


def _instruction(
    frame: Frame, op: Op, operands: Sequence[Register] = (), flow: Flow | None = None
) -> Issued | None:
    """Make the instruction of an op, if it has data."""
    match op:
        case Gather():
            return GatherInstruction(frame, op, operands)
        case Merge():
            return MergeInstruction(frame, op, operands)
        case Task():
            is_late = frame.is_timed and any(map(is_atomic, op.results))
            return (TimedAtomic if is_late else TaskInstruction)(frame, op, operands, flow)
        case ScalarLoad() | ScalarStore():
            return ScalarAccess(frame, op, operands)
        case Update() | Action() if op.footprint():
            return Bookkeeping(frame, op, operands)
    return None


def _passing(ops: Ops, prepare: Callable[[Op], object]) -> Ops:
    """Yield some ops, each once it has been prepared, and pass their replies back."""
    reply = None
    while True:
        try:
            op = ops.send(reply)
        except StopIteration as stop:
            return stop.value
        prepare(op)
        reply = yield op


def traced_engine(device: Device, core: Core, ops: Ops) -> Ops:
    """Report the ops of an engine, such as an SDMA channel. Nobody stops at its books."""

    def prepare(op: Op) -> None:
        if instruction := _instruction(frame, op):
            op.tracer, instruction.is_implicit = instruction, isinstance(op, Action)

    frame = Frame(core, device)
    return _passing(ops, prepare)


class Issuing(Execution):
    """The run of a statement in a function, which may hand ops to the runner."""

    _last: Op | None = None
    _is_reported = False
    """Whether one of its ops stands for it."""
    _launch: LaunchTracer | None = None

    def issue(self, op: Op, *, is_only: bool = True) -> Op:
        """Prepare the report of an op that is about to be yielded."""
        self._last = op
        tracer: OpTracer | None
        if isinstance(op, Scope):
            tracer = ScopeTracer(self, op)
        elif isinstance(op, SimtLaunch):
            tracer = self._launch = LaunchTracer(self, op)
        else:
            tracer = _instruction(self.frame, op, self.operands, self.statement.node.facts.flow)
        if isinstance(tracer, Issued) and is_only and self.statement.results:
            self.awaits_results, tracer.is_awaited = tracer, True
        if isinstance(tracer, Issued) and isinstance(op, Action) and not is_only:
            tracer.is_implicit = True
        elif tracer:
            self._is_reported, self.core.begun = True, None
        op.tracer = tracer
        return op

    def issue_all(self, ops: Ops) -> Ops:
        """Yield some ops, and prepare the report of each."""
        return _passing(ops, partial(self.issue, is_only=False))

    def end(self, *held: Any) -> None:
        """Report a statement that no op stands for: when the last of its ops ends, or now."""
        statement, frame, last = self.statement, self.frame, self._last
        if self._launch and held:
            source = self._launch.result(statement.results[0], held[0])
            frame.receive(self.site, statement.results, [source])
            frame.show(statement.results)
            return
        is_missing = frame.reports_all and not self._is_reported
        if statement.issues and not self.awaits_results and (held or is_missing):
            if held or last is None or last.done or last.tracer:
                self.op, self.awaits_results, self.is_implicit = last, self, self._is_reported
                self.before()
            else:
                last.tracer = Issued(frame, last)
        super().end(*held)


class FunctionFrame(Frame):
    """The frame of a function that the scalar unit runs."""

    execution = Issuing

    @property
    def trip(self) -> Trip | None:  # type: ignore[override]
        """The iteration that the code is in."""
        return self.core.trip
