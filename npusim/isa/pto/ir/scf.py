"""One view of the `scf` dialect's loops and branches. Each translator has its own lowering."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npusim.base.errors import InputError, KernelError
from npusim.isa.pto.ir.kinds import ANY, INTEGER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Operation, Region, Value

_LOOP_HINTS = ("unroll", "unroll_factor", "llvm_loop_annotation")


class For(NamedTuple):
    """`scf.for %induction = %lower to %upper step %step iter_args(%carried = %initial)`."""

    bounds: tuple[Value, Value, Value]
    induction: Value
    initial: list[Value]
    carried: list[Value]
    body: Region
    results: list[Value]

    @classmethod
    def of(cls, op: Operation) -> "For":
        """Name the parts of an `scf.for`."""
        (body,) = op.regions
        if len(op.operands) < 3 or not body.arguments:
            raise InputError("scf.for needs two bounds, a step and an index", op.location)
        lower, upper, step, *initial = op.operands
        induction, *carried = body.arguments
        return cls((lower, upper, step), induction, initial, carried, body, op.results)

    def check(self, node: Node) -> None:
        """Refuse the loop if its values do not fit where they are passed."""
        node.ignore(*_LOOP_HINTS)
        node.takes(INTEGER, INTEGER, INTEGER, *[ANY] * len(self.results))
        node.require_passable(self.initial, self.carried)
        node.require_passable(self.body.yielded, self.results)


class While(NamedTuple):
    """`scf.while (%initial) { before; scf.condition(%condition) %forwarded } do { after }`."""

    initial: list[Value]
    before: Region
    condition: Value
    forwarded: list[Value]
    after: Region
    results: list[Value]

    @classmethod
    def of(cls, op: Operation) -> "While":
        """Name the parts of an `scf.while`."""
        before, after = op.regions
        if not before.yielded:
            message = "the first region of scf.while must end with scf.condition"
            raise InputError(message, op.location)
        condition, *forwarded = before.yielded
        return cls(op.operands, before, condition, forwarded, after, op.results)

    def check(self, node: Node) -> None:
        """Refuse the loop if its values do not fit where they are passed."""
        node.require(self.condition, INTEGER)
        node.require_passable(self.initial, self.before.arguments)
        node.require_passable(self.after.yielded, self.before.arguments)
        node.require_passable(self.forwarded, self.after.arguments)
        node.require_passable(self.forwarded, self.results)


class Branch(NamedTuple):
    """`scf.if` or `scf.index_switch`: the selector picks the arm that gives the results."""

    selector: Value
    arms: list[Region]
    cases: dict[int, int] | None
    """A switch's arm for each case; its default is arm 0. None for an `scf.if`: then, and else."""
    results: list[Value]

    @classmethod
    def of(cls, op: Operation) -> "Branch":
        """Name the parts of an `scf.if` or an `scf.index_switch`."""
        if not op.operands:
            raise InputError(f"{op.name} needs a value to branch on", op.location)
        cases = None
        if op.name == "scf.index_switch":
            cases = {case: arm for arm, case in enumerate(op.attributes.get("cases", []), 1)}
        return cls(op.operands[0], op.regions, cases, op.results)

    def check(self, node: Node) -> None:
        """Refuse the branch if its values do not fit where they are passed."""
        node.takes(INTEGER)
        for arm in self.arms:
            node.require_passable(arm.yielded, self.results)
        if self.cases is not None:
            node.ignore("cases")
            if len(self.cases) != len(self.arms) - 1:
                raise InputError("each case of scf.index_switch needs a value of its own")


ControlFlow = For | While | Branch
_VIEWS: dict[str, type[ControlFlow]] = {
    "scf.for": For,
    "scf.while": While,
    "scf.if": Branch,
    "scf.index_switch": Branch,
}
CONTROL = tuple(_VIEWS)
LOOPS = ("scf.for", "scf.while")


def control_flow(op: Operation) -> ControlFlow | None:
    """The view of a loop or a branch, or None for any other op."""
    view = _VIEWS.get(op.name)
    return view.of(op) if view else None


def passed_values(flow: ControlFlow) -> Iterator[tuple[Value, Value]]:
    """Each value that enters or leaves a region, with the argument or result that it becomes."""
    match flow:
        case For():
            sources = flow.initial, flow.body.yielded
            edges = [(each, to) for each in sources for to in (flow.carried, flow.results)]
        case While():
            edges = [(each, flow.before.arguments) for each in (flow.initial, flow.after.yielded)]
            edges += [(flow.forwarded, to) for to in (flow.after.arguments, flow.results)]
        case Branch():
            edges = [(arm.yielded, flow.results) for arm in flow.arms]
    for values, targets in edges:
        yield from zip(values, targets, strict=False)


def deciding_values(flow: ControlFlow) -> Sequence[Value]:
    """The values that decide which regions run, and how often."""
    match flow:
        case For():
            return flow.bounds
        case While():
            return [flow.condition]
        case Branch():
            return [flow.selector]


def loop_range(lower: int, upper: int, step: int) -> tuple[range, int]:
    """The indices of an `scf.for`, and how many they are."""
    if step <= 0:
        raise KernelError(f"the loop's step is {step}, and must be positive")
    return range(lower, upper, step), max(0, -((lower - upper) // step))


def walk(operations: Sequence[Operation]) -> Iterator[Operation]:
    """Yield some ops and all the ops that they hold, in the order of the text."""
    return (each for operation in operations for each in operation.walk())


def free_values(operations: Sequence[Operation]) -> list[Value]:
    """The values that some ops use and do not define, in order of first use."""
    used: dict[Value, None] = {}
    defined: set[Value] = set()
    for operation in walk(operations):
        used.update(dict.fromkeys(operation.operands))
        defined.update(operation.results, *(region.arguments for region in operation.regions))
    return [value for value in used if value not in defined]
