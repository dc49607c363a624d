"""Runs a vector scope an instruction at a time, and reports each."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from npusim.core.executed import OpTracer
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.scf import LOOPS, For, control_flow
from npusim.isa.pto.ops.vector.scope import Scope, VectorFunction
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.tracing.frame import Execution, Frame, Reported
from npusim.isa.pto.tracing.lanes import HeldStores
from npusim.isa.pto.tracing.statements import Tracing
from npusim.isa.pto.tracing.variables import Register
from npusim.isa.pto.tracing.vectors import StaticInstruction, Vector
from npusim.isa.pto.vecscope.batch import RunEmitter
from npusim.isa.pto.vecscope.instruction import VectorInstruction
from npusim.isa.pto.vecscope.live_lanes import find_live_lanes
from npusim.isa.pto.vecscope.registers import is_register
from npusim.isa.pto.vecscope.unit import VectorUnit


class ScopeFrame(Frame):
    """The values of one launch of a scope."""

    def make(self, value: Value, held: Any) -> Register:
        return Vector(value, held) if is_register(value) else super().make(value, held)


class CompoundTracer(OpTracer):
    """Reports an op that runs instructions of its own, which read the values that it took."""

    def __init__(self, execution: Execution, op: Any, taken: dict[Value, Any]) -> None:
        outer = execution.frame
        self.frame = frame = ScopeFrame(outer.core, outer.device, outer.depth, outer.names)
        frame.op, frame.trip = op, outer.trip
        frame.registers = {value: outer.register(value, held) for value, held in taken.items()}
        self.held = HeldStores(op.site, frame) if outer.is_timed else None
        self._is_written = op.site == execution.site

    def begin(self) -> None:
        """Report the op itself, if the text has a line for it. Its code is then a call deeper."""
        frame = self.frame
        if frame.reports_all and self._is_written:
            assert frame.op is not None
            Reported(frame.op.site, frame).report()
        frame.depth += self._is_written

    def started(self) -> None:
        if self.held:
            self.held.taken_back()

    def finished(self) -> None:
        if self.held:
            self.held.published()


class ScopeTracer(CompoundTracer):
    """Makes a launch of a scope run the traced translation."""

    def __init__(self, execution: Execution, scope: Scope) -> None:
        body = scope.function.body
        super().__init__(execution, scope, dict(zip(body.captures, scope.captures, strict=True)))
        self._code = execution.statement.compiled(_translate, scope.function)
        scope.run = self._run

    def _run(self, core: AICore, unit: VectorUnit, *captures: Any) -> None:
        self.begin()
        self._code(core, unit, self.frame, self.held, *captures)
        if self.held:
            self.held.ran()


def _translate(function: VectorFunction) -> Callable[..., Any]:
    out = _ScopeEmitter(function.body, find_live_lanes(function.body))
    out.region(function.body.region)
    return out.finish(["frame", "held"], function.body.captures)


class _ScopeEmitter(Tracing, RunEmitter):
    frame = "frame"
    _counter = ""
    """The local that counts the trips of the loop that is being translated."""

    def is_left_out(self, value: Value) -> bool:
        return False

    def operation(self, operation: Operation) -> None:
        if control_flow(operation) is None:
            super().operation(operation)
            return
        outer, around = self._counter, self.fresh()
        self._counter = self.fresh()
        self.line(f"{around} = frame.trip")
        self.line(f"{self._counter} = {self.bind(count)}(), {around}")
        with self.statement(self.body.node(operation)):
            super().operation(operation)
        self.line(f"frame.trip = {around}")
        self._counter = outer

    def region(self, region: Region) -> list[Value]:
        owner = self.enclosing
        if owner and owner.name in LOOPS and region is owner.operation.regions[0]:
            trip = f"{self.bind(owner.site)}, next({self._counter}[0]), {self._counter}[1]"
            self.line(f"frame.trip = {trip}")
        return super().region(region)

    def for_(self, loop: For) -> None:
        self.iterate(loop, self.trips(loop))

    def apply(self, step: Callable[..., Any], operation: Operation, *extra: str) -> str:
        built = self.body.instructions_by_op[operation]
        if step is not built.step:
            return super().apply(step, operation, *extra)
        node = self.body.node(operation)
        node.facts = self.body.facts[operation]
        given: Sequence[str] = ["frame", "unit", "held", *self.names(operation.operands), *extra]
        return f"{self.bind(StaticInstruction(node, built).run)}({self.pack(given)})"

    def instruction(self, operation: Operation, instruction: VectorInstruction) -> None:
        self.vector_part(operation, instruction)
        if instruction.advance:
            scalars = [each for each in operation.operands if not is_register(each)]
            with self.statement(self.body.node(operation), scalars, operation.results[-1:]) as step:
                step.is_implicit = True
                self.assign(operation.results[-1:], self.apply(instruction.advance, operation))
