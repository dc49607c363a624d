"""What traced code calls as it runs: a frame for each call, and an execution for each statement."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.executed import Argument, Instruction, Variable
from npusim.core.observer import Detail
from npusim.core.op import Core, Op, Site, Trip
from npusim.core.task import Flow
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.state import AICore, Device
from npusim.isa.pto.hardware.values import Tile, View
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.tracing.dependence import only
from npusim.isa.pto.tracing.operands import contents
from npusim.isa.pto.tracing.private import private_cells, uses_private_memory
from npusim.isa.pto.tracing.variables import Register, is_number
from npusim.isa.pto.translate.registry import facts_of, lookup

T = TypeVar("T")
Code = TypeVar("Code")
Names = tuple[Register, "Names"] | None
"""The values in scope, newest first. A list is never changed, so to keep one costs nothing."""


class Reported(Instruction):
    """An instruction that knows the values in scope where it was issued."""

    names: Names

    def __init__(self, site: Site, frame: "Frame | Reported") -> None:
        self.site = site
        self.core = frame.core
        self.trip = frame.trip
        self.depth = frame.depth
        self.op = frame.op
        self.names = frame.names

    def before(self) -> None:
        """Tell the listeners that the instruction is reading its sources."""
        for listener in self.core.listeners:
            listener.executing(self)

    def after(self) -> None:
        """Tell the listeners that the instruction has written its results."""
        for listener in self.core.listeners:
            listener.executed(self)

    def report(self) -> None:
        """Tell the listeners of an instruction whose results do not lie on its sources."""
        self.before()
        self.after()

    def visible(self) -> Mapping[str, Variable]:
        found: dict[str, Variable] = {}
        for register in _each(self.names):
            if register.name in found:
                continue
            if isinstance(register.held, Tile | View):
                with suppress(KernelError):  # It may have no place yet, or reach past its buffer.
                    found[register.name] = contents(register.name, register.held)
            elif register.has_elements:
                found[register.name] = register
        return {**super().visible(), **found}


def _each(names: Names) -> Iterator[Register]:
    while names:
        register, names = names
        yield register


class Move(Reported):
    """Hands each source on to the result at its place."""

    is_implicit = is_move = True

    def __init__(
        self,
        site: Site,
        frame: "Frame | Reported",
        sources: Sequence[Variable],
        results: Sequence[Variable],
    ) -> None:
        super().__init__(site, frame)
        self.sources, self.results = sources, results
        count = len(sources)
        self.evaluate = lambda given: list(given[: len(results)])
        self.depends = lambda result, indices: only(result, indices, count)


class Statement:
    """A static op, and what its translation turned out to do."""

    issues = False
    """Whether it hands ops to the runner, and so is reported when they run."""
    is_implicit = False
    is_control = False
    """Whether it only leads to other statements, which give it its results."""

    def __init__(self, node: Node, operands: Sequence[Value], results: Sequence[Value]) -> None:
        self.node = node
        self.operands = operands
        self.results = results
        self._code: Any = None

    @cached_property
    def is_private(self) -> bool:
        """Whether it is a move to or from a struct, an array or a local buffer."""
        return not (self.issues or self.is_control) and uses_private_memory(self.node)

    def compiled(self, translate: Callable[[T], Code], source: T) -> Code:
        """Translate the code that the statement launches, the first time that it does."""
        if self._code is None:
            self._code = translate(source)
        return self._code

    @cached_property
    def arithmetic(self) -> Callable[..., Any] | None:
        """The op as a function of arrays, if it is arithmetic on numbers that arrays can hold."""
        node = self.node
        types = [each.type for each in node.operands + node.results]
        definition = lookup(node.name, "arrays")
        is_odd = any(isinstance(each, Format) and each.storage == "object_" for each in types)
        if definition is None or is_odd or not all(map(is_number, types)):
            return None
        return definition.build(Node(node.operation, node.machine, node.function))

    @cached_property
    def flow(self) -> Flow | None:
        """The flow that the op's arithmetic states."""
        return self.node.facts.flow or (
            facts_of(self.node.name, "arrays").flow if self.arithmetic else None
        )

    def evaluate(self, sources: Sequence[Array]) -> list[Array]:
        """Apply the op's arithmetic."""
        assert self.arithmetic is not None
        results = self.arithmetic(*map(np.asarray, sources))
        return [np.asarray(each) for each in (results if len(self.results) > 1 else [results])]


class Execution(Reported):
    """One run of a statement. It is itself the instruction, unless it issues ops with data."""

    def __init__(self, frame: "Frame", statement: Statement, held: Sequence[Any]) -> None:
        super().__init__(statement.node.site, frame)
        self.frame = frame
        self.statement = statement
        self.operands = list(map(frame.register, statement.operands, held))
        self.is_implicit = statement.is_implicit
        self.awaits_results: Reported | None = None
        """The instruction that is under way until the statement's values have been assigned."""

    @cached_property
    def sources(self) -> list[Register]:  # type: ignore[override]
        found = [each for each in self.operands if each.has_elements]
        gives_numbers = any(is_number(each.type) for each in self.statement.results)
        is_data = gives_numbers and not self.statement.is_control
        return [e if is_data and is_number(e.value.type) else e.as_address() for e in found]

    @property
    def converts(self) -> bool:  # type: ignore[override]
        return self.statement.flow == "convert"

    @property
    def is_move(self) -> bool:  # type: ignore[override]
        return self.statement.flow == "move"

    @property
    def evaluate(self) -> Any:  # type: ignore[override]
        return self.statement.evaluate if self.statement.arithmetic else None

    def end(self, *held: Any) -> None:
        """Define the statement's values, and report the instruction that was waiting for them."""
        frame, waiting = self.frame, self.awaits_results
        registers = list(map(frame.define, self.statement.results, held))
        if self.statement.is_private:
            ends = private_cells(self.statement.node, self.operands, registers, None)
            move = Move(self.site, frame, *ends) if ends else self
            move.is_implicit = False
            move.report()
        elif waiting:
            self.awaits_results = None
            waiting.results = [*(e for e in registers if e.has_elements), *waiting.results]
            waiting.names = frame.names
            waiting.after()

    def join(self) -> None:
        """Bring the results of a loop, a branch or a call into scope."""
        self.frame.names = self.names
        self.frame.show(self.statement.results)


class Frame:
    """The values of one call of a function, or of one launch of a vector scope."""

    op: Op | None = None
    trip: Trip | None = None
    execution = Execution
    latest: Execution
    """The call that the function is making."""

    def __init__(self, core: Core, device: Device, depth: int = 0, names: Names = None) -> None:
        self.core = core
        self.device = device
        self.depth = depth
        self.names = names
        self.reports_all = Detail.SCALARS in device.detail
        self.is_timed = device.options.timed
        self.registers: dict[Value, Register] = {}

    def make(self, value: Value, held: Any) -> Register:
        """Make a new definition of a value. A tile is copied, since ops may change it later."""
        return Register(value, copy(held) if isinstance(held, Tile) else held)

    def register(self, value: Value, held: Any) -> Register:
        """Find a value's latest definition. If that was not reported, nothing has written it."""
        return self.registers.get(value) or self.make(value, held)

    def define(self, value: Value, held: Any) -> Register:
        """Give a value a new definition, and bring that into scope."""
        self.registers[value] = register = self.make(value, held)
        self.names = register, self.names
        return register

    def show(self, values: Sequence[Value]) -> None:
        """Bring those values into scope that have been handed something."""
        for value in values:
            if value in self.registers:
                self.names = self.registers[value], self.names

    def begin(self, statement: Statement, *held: Any) -> Execution:
        """Start a statement, given its operands."""
        self.core.begun = execution = self.execution(self, statement, held)
        if statement.issues or statement.is_private:
            return execution
        if statement.is_control:
            self.latest = execution
            if self.reports_all:
                execution.report()
        else:
            execution.awaits_results = execution
            execution.before()
        return execution

    def move(
        self, site: Site, targets: Sequence[Value], sources: Sequence[Value], *held: Any
    ) -> None:
        """Hand values on to the arguments of a region, or to the results of an op."""
        self.receive(site, targets, list(map(self.register, sources, held)))

    def receive(self, site: Site, targets: Sequence[Value], sources: Sequence[Register]) -> None:
        """Define values as copies of some registers."""
        pairs = [(old, self.make(new, old.held)) for new, old in zip(targets, sources, strict=True)]
        self.registers.update((new.value, new) for _, new in pairs)
        if moved := [pair for pair in pairs if pair[0].has_elements]:
            Move(site, self, *zip(*moved, strict=True)).report()


class Calls:
    """The frames of a core, outermost first."""

    def __init__(self, core: AICore) -> None:
        self.core = core
        self.frames: list[Frame] = []

    def enter(self, kind: type[Frame], parameters: Sequence[Value], *held: Any) -> Frame:
        """Start a function. The entry's parameters come from the launch's arguments."""
        frame = kind(self.core, self.core.device, len(self.frames))
        if self.frames:
            call = self.frames[-1].latest
            frame.receive(call.site, parameters, call.operands)
        else:
            for value, each in zip(parameters, held, strict=True):
                frame.registers[value] = Register(value, each, Argument(value.name))
        frame.show(parameters)
        self.frames.append(frame)
        return frame

    def leave(self, values: Sequence[Value], *held: Any) -> None:
        """End a function, and hand what it returns to its caller."""
        frame = self.frames.pop()
        if self.frames:
            caller = self.frames[-1]
            call, returned = caller.latest, list(map(frame.register, values, held))
            caller.receive(call.site, call.statement.results, returned)
