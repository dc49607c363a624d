"""Checks that each `!pto.align` state forms one chain, as `ptoas` asks (`VPTO.cpp`).

The state is a single hardware register, so an op consumes it: a second use would see a later one.
"""

from collections.abc import Iterator, Sequence

from npusim.base.finding import Finding
from npusim.isa.pto.ir.kinds import is_alignment
from npusim.isa.pto.ir.scf import Branch, For, control_flow, passed_values
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.vecscope.body import Body

_HINT = "give each op the state that the one before it returned, through iter_args in a loop"


def broken_chains(body: Body) -> Iterator[Finding]:
    """Yield an error for each op that takes a state which is not the latest of its own stream."""
    for operation, reason in _Chains(body).follow(body.region, set()):
        message = f"{operation.name} {reason}"
        yield Finding("illegal", "error", message, (operation.location,), _HINT)


class _Chains:
    """Follows the states through a body, in the order of the text."""

    def __init__(self, body: Body) -> None:
        self._instructions = body.instructions_by_op
        self._directions: dict[Value, str] = {}
        """Whether each state belongs to a `load` stream or to a `store` stream."""
        self._used: set[Value] = set()

    def follow(self, region: Region, outer: set[Value]) -> Iterator[tuple[Operation, str]]:
        """Check a region, which may not use the `outer` states: those from before its loop."""
        for operation in region.operations:
            instruction = self._instructions.get(operation)
            direction = (instruction.memory or "store") if instruction else None
            for state in _states(operation.operands):
                if reason := self._take(state, direction, outer):
                    yield operation, reason
            if direction:
                self._directions.update(dict.fromkeys(_states(operation.results), direction))
            if operation.regions:
                yield from self._enter(operation, outer)

    def _take(self, state: Value, direction: str | None, outer: set[Value]) -> str | None:
        made_by = self._directions.get(state, direction)
        if direction and made_by != direction:
            return f"is a {direction}, and {state.name} is the state of a {made_by} stream"
        if state in outer:
            return f"takes {state.name} from before its loop, in every iteration"
        if state in self._used:
            return f"takes {state.name}, which an earlier op has already taken"
        self._used.add(state)
        return None

    def _enter(self, operation: Operation, outer: set[Value]) -> Iterator[tuple[Operation, str]]:
        flow = control_flow(operation)
        if isinstance(flow, For):
            outer = set(self._directions)
            self._pass(flow)
        before, after = self._used, set(self._used)
        for region in operation.regions:
            self._used = set(before)  # Only one arm of a branch runs.
            yield from self.follow(region, outer)
            after |= self._used
        self._used = after
        if isinstance(flow, For | Branch):
            self._pass(flow)

    def _pass(self, flow: For | Branch) -> None:
        for value, target in passed_values(flow):
            if value in self._directions:
                self._directions.setdefault(target, self._directions[value])


def _states(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if is_alignment(value.type)]
