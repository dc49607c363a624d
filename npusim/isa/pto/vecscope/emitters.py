"""Translates a scope's body to Python, in whole or only its scalar part."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from npusim.base.errors import KernelError, UnsupportedError
from npusim.core.blame import FAILURES, blame
from npusim.core.op import Site
from npusim.core.unknown import UNKNOWN
from npusim.isa.pto.ir.scf import Branch, For, While, control_flow, walk
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.syntax.types import OtherType
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import Step
from npusim.isa.pto.vecscope.access_log import LiveParts
from npusim.isa.pto.vecscope.body import Body
from npusim.isa.pto.vecscope.instruction import VectorInstruction
from npusim.isa.pto.vecscope.live_lanes import LiveLanes
from npusim.isa.pto.vecscope.registers import Mask, is_register


class BodyEmitter(Emitter):
    """Writes a plain function of the core, the vector unit and some values.

    This base runs the scalars and the control flow, and leaves the registers out.
    """

    def __init__(self, body: Body, live_lanes: Mapping[Operation, LiveLanes]) -> None:
        super().__init__(body.translator, body.function)
        self.body = body
        self.live_lanes = live_lanes

    def finish(self, own: Sequence[str], parameters: Sequence[Value]) -> Callable[..., Any]:
        """Compile the function. Its parameters are `core`, `unit`, the `own` names and values."""
        leading = []
        for name in ("unit", *own):
            leading.append(Value(name, OtherType(name), self.function.location))
            self.alias(leading[-1], name)
        self.line("pass")
        return self.compile([*leading, *parameters])

    def count(self, steps: int = 1) -> None:
        """Count nothing, since the scalar unit is not charged for a scope's instructions."""

    def _yield(self, results: Sequence[Value], expression: str) -> None:
        """Refuse an op that issues one of its own, since a scope cannot wait."""
        raise KernelError(
            f"{self.site.name} cannot stand inside a vector scope",
            hint="end the scope before it; inside one, only pto.mem_bar synchronises",
        )

    def holds(self, value: Value) -> bool:
        """Whether this translation computes a value."""
        return not is_register(value)

    def defined(self, values: Sequence[Value]) -> None:
        """Let a subclass add code where some values have just been defined."""

    def operation(self, operation: Operation) -> None:
        outer, self.site = self.site, Site(operation.name, operation.location)
        try:
            match flow := control_flow(operation):
                case For():
                    self.for_(flow)
                case While():
                    self.while_(flow)
                case Branch():
                    self.branch(flow)
                case None if operation in self.body.instructions_by_op:
                    self.instruction(operation, self.body.instructions_by_op[operation])
                case None:
                    self.scalar(operation)
        except FAILURES as failure:
            raise blame(failure, self.site)  # noqa: B904 (blame sets the cause)
        self.defined(operation.results)
        self.site = outer

    def scalar(self, operation: Operation) -> None:
        """Translate an op that means the same as on the scalar unit."""
        if any(map(is_register, operation.operands + operation.results)):
            self.definition(self.body.node(operation))
            raise UnsupportedError(f"{operation.name} is not supported on vector registers")
        super().operation(operation)

    def instruction(self, operation: Operation, instruction: VectorInstruction) -> None:
        """Translate an instruction's scalar result. One that comes from UB is unknown."""
        if instruction.advance:
            self.assign(operation.results[-1:], self.apply(instruction.advance, operation))
        elif operation.results and not is_register(operation.results[0]):
            self.assign(operation.results, self.bind(UNKNOWN))

    def vector_part(self, operation: Operation, instruction: VectorInstruction) -> None:
        """Translate all that an instruction does, apart from its `advance`."""
        extra = [f"wanted={self._wanted(operation)}"] if operation in self.live_lanes else []
        results = operation.results[:-1] if instruction.advance else operation.results
        self.assign(results, self.apply(instruction.step, operation, *extra))

    def apply(self, step: Step, operation: Operation, *extra: str) -> str:
        """The expression that calls a step. Values that are left out are passed as None."""
        operands = [self.operand(value) for value in operation.operands]
        return f"{self.bind(step)}({self.pack(['unit', *operands, *extra])})"

    def operand(self, value: Value) -> str:
        """The expression for an instruction's operand."""
        return self.name(value) if self.holds(value) else "None"

    def _wanted(self, operation: Operation) -> str:
        parts, terms = self.live_lanes[operation]
        masks = ("".join(f"({self._mask(mask)}, {n})," for mask, n in term) for term in terms)
        return f"{self.bind(LiveParts)}({parts}, ({''.join(f'({term}),' for term in masks)}))"

    def _mask(self, mask: Value | Mask) -> str:
        return self.bind(mask) if isinstance(mask, Mask) else self.name(mask)

    def move(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        """Pass values into or out of a region."""
        pairs = [pair for pair in zip(targets, sources, strict=True) if self.holds(pair[0])]
        if pairs:
            kept_targets, kept_sources = zip(*pairs, strict=True)
            self.assign(kept_targets, self.pack(self.names(kept_sources)))

    def trips(self, loop: For) -> str:
        """Enter a loop, and return the name of the range of its index."""
        trips, cost = self.fresh(), len(loop.body.operations)
        self.line(f"{trips} = unit.loop({self.pack(self.names(loop.bounds))}, {cost})")
        return trips

    def for_(self, loop: For) -> None:
        """Translate an `scf.for`."""
        self.iterate(loop, self.trips(loop))

    def iterate(self, loop: For, trips: str, first: str | None = None) -> None:
        """Write the iterations of a loop, each of which starts with the statement `first`."""
        self.move(loop.carried, loop.initial)
        with self.block(f"for {self.name(loop.induction)} in {trips}:"):
            if first:
                self.line(first)
            self.defined(loop.body.arguments)
            self.move(loop.carried, self.region(loop.body))
        self.move(loop.results, loop.carried)

    def while_(self, loop: While) -> None:
        """Translate an `scf.while`."""
        before, after = loop.before, loop.after
        cost = len(before.operations) + len(after.operations)
        self.move(before.arguments, loop.initial)
        with self.block("while True:"):
            self.region(before)
            with self.block(f"if not unit.repeat({self.name(loop.condition)}, {cost}):"):
                self.move(loop.results, loop.forwarded)
                self.line("break")
            self.move(after.arguments, loop.forwarded)
            self.move(before.arguments, self.region(after))

    def arm(self, branch: Branch) -> str:
        """The expression for the number of the arm that a branch takes."""
        selector = self.name(branch.selector)
        if branch.cases is None:
            return f"unit.branch(0 if {selector} else 1)"
        return f"unit.branch({self.bind(branch.cases)}.get({selector}, 0))"

    def branch(self, branch: Branch) -> None:
        """Translate an `scf.if` or an `scf.index_switch`."""
        taken = self.fresh()
        self.line(f"{taken} = {self.arm(branch)}")
        for number, arm in enumerate(branch.arms):
            with self.block(f"if {taken} == {number}:"):
                self.move(branch.results, self.region(arm))


class OutlineEmitter(BodyEmitter):
    """The translation that finds a scope's path, and skips iterations that cannot affect it."""

    def __init__(self, body: Body) -> None:
        super().__init__(body, {})
        self._used = {value for each in walk(body.region.operations) for value in each.operands}

    def for_(self, loop: For) -> None:
        trips = self.trips(loop)
        has_control = any(each.regions for each in loop.body.operations)
        if has_control or any(self.holds(each) and each in self._used for each in loop.results):
            self.iterate(loop, trips)
