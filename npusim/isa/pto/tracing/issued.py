"""Reports the ops that a statement issues, each when its unit gets to it."""

from functools import cached_property
from typing import Any

from npusim.core.executed import OpTracer, Variable
from npusim.core.launch import Ops
from npusim.core.op import Op
from npusim.core.task import ScalarLoad, ScalarStore, Task
from npusim.isa.pto.ir.kinds import BUFFER
from npusim.isa.pto.tracing.dependence import only
from npusim.isa.pto.tracing.frame import Execution, Frame, Reported, has_elements
from npusim.isa.pto.tracing.tasks import Dataflow
from npusim.isa.pto.tracing.variables import named


class Issued(Reported, OpTracer):
    """An op as an instruction. This base is for one without data, and is reported at its end."""

    def __init__(self, execution: Execution, op: Op) -> None:
        super().__init__(op.site, execution.frame)
        self.op = op
        self.operands = execution.operands

    def finished(self) -> None:
        self.report()


class TaskInstruction(Issued):
    """A task. Its variables are worked out only if a listener asks for them."""

    def __init__(self, execution: Execution, op: Op, task: Task) -> None:
        super().__init__(execution, op)
        self._task = task
        self._flow = execution.statement.node.facts.flow

    @cached_property
    def dataflow(self) -> Dataflow:
        """The task's variables and their relation."""
        return Dataflow(self._task, self._flow, self.operands)

    @cached_property
    def sources(self) -> list[Any]:  # type: ignore[override]
        return self.dataflow.sources

    @cached_property
    def results(self) -> list[Any]:  # type: ignore[override]
        return self.dataflow.results

    @property
    def is_move(self) -> bool:  # type: ignore[override]
        return self.dataflow.is_move

    @property
    def converts(self) -> bool:  # type: ignore[override]
        return self.dataflow.flow == "convert"

    @property
    def evaluate(self) -> Any:  # type: ignore[override]
        return self.dataflow.evaluate if self._task.results else None

    @property
    def depends(self) -> Any:  # type: ignore[override]
        return self.dataflow.depends if self.dataflow.is_known else None

    def started(self) -> None:
        self.before()

    def finished(self) -> None:
        self.after()


class Access(Issued):
    """The scalar unit moves one value. That of a store is the operand before its buffer."""

    is_move = True

    def __init__(self, execution: Execution, op: ScalarLoad | ScalarStore) -> None:
        super().__init__(execution, op)
        self._loads = isinstance(op, ScalarLoad)
        others = list(self.operands)
        cell: Variable = (
            named(op.source, "read", others)
            if isinstance(op, ScalarLoad)
            else named(op.target, "write", others)
        )
        if self._loads:
            moved, execution.awaits_results = cell, self
        else:
            buffer = next(n for n, each in enumerate(others) if BUFFER.holds(each.value.type))
            moved, self.results = others.pop(buffer - 1), [cell]
        self.sources = [moved, *(each.as_address() for each in others if has_elements(each))]
        count = len(self.sources)
        self.evaluate = lambda sources: [sources[0].view(self.results[0].load().dtype)]
        self.depends = lambda result, indices: only(0, indices, count)

    def started(self) -> None:
        self.before()

    def finished(self) -> None:
        if not self._loads:
            self.after()


class Issuing(Execution):
    """The run of a statement in a function, which may hand ops to the runner."""

    _last: Op | None = None
    _has_data = False

    def issue(self, op: Op) -> Op:
        """Prepare the report of an op that is about to be yielded."""
        self._last = op
        if tracer := self._tracer(op):
            op.tracer, self._has_data = tracer, True
        return op

    def issue_all(self, ops: Ops) -> Ops:
        """Yield some ops, and prepare the report of each."""
        reply = None
        while True:
            try:
                op = ops.send(reply)
            except StopIteration as stop:
                return stop.value
            reply = yield self.issue(op)

    def end(self, *held: Any) -> None:
        """Report a statement whose ops have no data: with the last of them, or now."""
        statement, last = self.statement, self._last
        if statement.issues and not self.awaits_results and (held or not self._has_data):
            if held or (self.frame.reports_all and (last is None or last.done)):
                self.op, self.awaits_results = last, self
                self.is_implicit = self._has_data
                self.before()
            elif last and self.frame.reports_all:
                last.tracer = Issued(self, last)
        super().end(*held)

    def _tracer(self, op: Op) -> OpTracer | None:
        if isinstance(op, Task):
            return TaskInstruction(self, op, op)
        if isinstance(op, ScalarLoad | ScalarStore):
            return Access(self, op)
        return None


class FunctionFrame(Frame):
    """The frame of a function that the scalar unit runs."""

    execution = Issuing
