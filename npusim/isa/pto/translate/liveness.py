"""When each tile is live, on one timeline through an entry function and its callees.

Values that may name the same bytes (views, pointers, loop-carried tiles, arguments) form one group,
which is live from the first use of any of them to the last.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from npusim.base.errors import LimitError
from npusim.isa.pto.ir.module import MAX_CALL_DEPTH, Module
from npusim.isa.pto.ir.scf import CONTROL, LOOPS, control_flow, passed_values
from npusim.isa.pto.ir.sessions import is_session
from npusim.isa.pto.syntax.tree import BLOCKS, TERMINATORS, Operation, Value
from npusim.isa.pto.syntax.types import MemRefType, MultiTileType, PointerType, TileType
from npusim.isa.pto.translate.registry import facts_of
from npusim.machines import Machine

ALLOCATIONS = ("pto.alloc_tile", "pto.alloc_multi_tile", "memref.alloc", "memref.alloca")
_ESCAPES = (
    "pto.ptrtoint",
    "pto.castptr",
    "pto.tile_buf_addr",
    "builtin.unrealized_conversion_cast",
)


class Lifetime(NamedTuple):
    """The first and the last moment at which some bytes matter."""

    first: float
    last: float

    def overlaps(self, other: "Lifetime") -> bool:
        """Whether this lifetime and another have a moment in common."""
        return self.first <= other.last and other.first <= self.last


ALWAYS = Lifetime(0, inf)
NEVER = Lifetime(inf, -inf)


@dataclass(eq=False)
class _Loop:
    start: int
    end: int = 0


@dataclass(eq=False)
class _Group:
    defined: int
    values: list[Value]
    uses: list[tuple[int, tuple[_Loop, ...]]] = field(default_factory=list)
    always: bool = False

    def lifetime(self) -> Lifetime:
        """The group's lifetime. A use in a loop lasts all of it, unless the tile is made there."""
        if self.always:
            return ALWAYS
        moments = []
        for moment, loops in self.uses:
            outermost = next((loop for loop in loops if loop.start >= self.defined), None)
            moments += [outermost.start, outermost.end] if outermost else [moment]
        return Lifetime(min(moments), max(moments)) if moments else NEVER


def lifetimes(module: Module, entry: Operation, machine: Machine) -> dict[Operation, Lifetime]:
    """The lifetime of what each allocating op makes, in the order of the text."""
    timeline = _Timeline(module, machine)
    timeline.function(entry, None)
    groups = {op: timeline.group(op.results[0]) for op in timeline.allocations}
    spans = {group: group.lifetime() for group in set(groups.values())}
    return {op: spans[group] for op, group in groups.items()}


def _space(value: Value) -> str | None:
    """The on-chip buffer that a value points into."""
    type = value.type.tile if isinstance(value.type, MultiTileType) else value.type
    space = type.space if isinstance(type, TileType | PointerType | MemRefType) else None
    return None if space == "gm" else space


class _Timeline:
    def __init__(self, module: Module, machine: Machine) -> None:
        self.machine = machine
        self.module = module
        self.allocations: list[Operation] = []
        self._now = 0
        self._groups: dict[Value, _Group] = {}
        self._loops: tuple[_Loop, ...] = ()
        self._callers: list[Operation] = []
        self._locals: dict[Operation, list[Value]] = {}

    def group(self, value: Value) -> _Group:
        if value not in self._groups:
            self._groups[value] = _Group(self._now, [value])
        return self._groups[value]

    def function(self, function: Operation, kind: str | None) -> list[Value]:
        """Walk a function the first time that it is called, and return its own allocations."""
        if function not in self._locals:
            if len(self._callers) > MAX_CALL_DEPTH:
                raise LimitError(f"calls nest deeper than the limit of {MAX_CALL_DEPTH}")
            self._locals[function] = []
            self._callers.append(function)
            self._regions(function, self.module.kind(function) or kind)
            self._callers.pop()
        return self._locals[function]

    def _regions(self, owner: Operation, kind: str | None) -> None:
        for region in owner.regions:
            for operation in region.operations:
                self._operation(operation, owner, kind)

    def _operation(self, op: Operation, owner: Operation, kind: str | None) -> None:
        self._now += 1
        operands = op.operands
        if op.name in ALLOCATIONS and op.results:
            self.allocations.append(op)
            self._locals[self._callers[-1]].append(op.results[0])
            self.group(op.results[0])
        elif "callee" in op.attributes:
            self._call(op, kind)
        elif op.name in TERMINATORS:
            if owner.name not in ("func.func", *CONTROL):
                self._join_pairs(zip(operands, owner.results, strict=False))
        elif op.regions:
            self._nested(op, kind)
        elif any(map(_space, op.results)):
            self._join(*operands, *op.results)
            return
        else:
            operands = self._without_idle_scratch(op)
        self._use(operands, kind)
        # As an integer, an address can go anywhere, and a session goes on using its scratch.
        if op.name in _ESCAPES or any(is_session(result.type) for result in op.results):
            self._keep(operands)

    def _keep(self, values: Iterable[Value]) -> None:
        for value in filter(_space, values):
            self.group(value).always = True

    def _nested(self, op: Operation, kind: str | None) -> None:
        outer, loop = self._loops, _Loop(self._now)
        if flow := control_flow(op):
            pairs = list(passed_values(flow))
        else:
            arguments = (region.arguments for region in op.regions)
            pairs = [pair for each in arguments for pair in zip(op.operands, each, strict=False)]
        self._join_pairs(pair for pair in pairs if pair[0] in op.operands)
        self._loops += (loop,) if op.name in LOOPS else ()
        section = op.name.removeprefix("pto.section.")
        self._regions(op, section if section in ("cube", "vector") else kind)
        self._join_pairs(pairs)
        loop.end, self._loops = self._now, outer
        if op.name == BLOCKS:  # The order of the text says nothing about theirs.
            self._keep(value for inner in op.walk() for value in inner.operands)

    def _call(self, op: Operation, kind: str | None) -> None:
        callee = self.module.callee(self._callers[-1], str(op.attributes["callee"]))
        body, operands = callee.regions[0], op.operands
        self._join_pairs(zip(operands[::-1], body.arguments[::-1], strict=False))
        repeated = callee in self._locals
        made = self.function(callee, kind)
        if repeated:
            self._use(made, self.module.kind(callee) or kind)
        else:
            self._locals[self._callers[-1]] += made
        returned = body.operations[-1].operands if body.operations else []
        self._join_pairs(zip(op.results, returned, strict=False))

    def _without_idle_scratch(self, op: Operation) -> list[Value]:
        """An op's operands, less a scratch tile among its `ins` that this machine leaves alone."""
        operands, inputs = op.operands, len(op.group("ins").values)
        if inputs and self.machine.is_a5:
            scratch = facts_of(op.name).on(self.machine).scratch
            if scratch and not scratch.on_a5 and 0 <= scratch.at < inputs:
                del operands[scratch.at]
        return operands

    def _join_pairs(self, pairs: Iterable[tuple[Value, Value]]) -> None:
        for pair in pairs:
            self._join(*pair)

    def _use(self, values: list[Value], kind: str | None) -> None:
        """Note a use. Another core's buffer is always live, since the cores run side by side."""
        for value in values:
            if space := _space(value):
                group = self.group(value)
                group.uses.append((self._now, self._loops))
                group.always |= kind is not None and (kind == "vector") != (space == "ub")

    def _join(self, *values: Value) -> None:
        groups = dict.fromkeys(self.group(value) for value in values if _space(value))
        largest = max(groups, key=lambda group: len(group.values), default=None)
        for group in groups:
            if largest is not None and group is not largest:
                largest.defined = min(largest.defined, group.defined)
                largest.always |= group.always
                largest.uses += group.uses
                largest.values += group.values
                self._groups.update(dict.fromkeys(group.values, largest))
