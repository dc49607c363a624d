"""A scope's body, copied into the plain form that its translations share.

Calls are inlined, branches on constants are resolved, and each instruction is built once. The only
regions left are those of loops and branches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npusim.base.errors import InputError, KernelError, LimitError, UnsupportedError
from npusim.core.blame import FAILURES, blame
from npusim.core.op import Site
from npusim.core.work.vector import PriceClass
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.kinds import is_mask
from npusim.isa.pto.ir.module import name_of
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ir.scf import CONTROL, LOOPS, control_flow, free_values, walk
from npusim.isa.pto.syntax.tree import (
    PLAIN_REGIONS,
    TERMINATORS,
    VECTOR_SCOPES,
    Group,
    Item,
    Operation,
    Region,
    Value,
)
from npusim.isa.pto.translate.emit import MAX_LOOP_DEPTH, Translator
from npusim.isa.pto.translate.registry import lookup
from npusim.isa.pto.vecscope.instruction import VectorInstruction
from npusim.isa.pto.vecscope.registers import is_register, mask_shape

MAX_OPERATIONS = 100_000
"""The limit on the ops of one scope, once its calls are inlined."""
MAX_NESTING = 48

Renaming = dict[Value, Value]


class Body:
    """The ops of one static scope."""

    def __init__(self, translator: Translator, function: Operation, scope: Operation) -> None:
        self.translator = translator
        self.function = function
        self.instructions_by_op: dict[Operation, VectorInstruction] = {}
        self.prices: dict[Operation, PriceClass] = {}
        self.facts: dict[Operation, Facts] = {}
        self._constants: list[Operation] = []
        self._copied = 0
        self._enclosing: list[Operation] = []
        operations: list[Operation] = []
        self._inline(scope.regions[0], scope.operands, {}, operations)
        self.captures = free_values(self._constants + operations)
        """The scalars from outside, which the scope takes when it is issued."""
        parameters = list(filter(is_register, self.captures))  # Only `check` allows any.
        self.region = Region(parameters, self._constants + operations)

    def instructions(self, operations: Sequence[Operation]) -> Iterator[VectorInstruction]:
        """Yield the instructions among some ops, at any depth."""
        return (
            self.instructions_by_op[op] for op in walk(operations) if op in self.instructions_by_op
        )

    def has_scalar_effect(self, operations: Sequence[Operation]) -> bool:
        """Whether some ops set a scalar that is not in UB, such as one of a local buffer."""
        return any(
            not (
                op.results or op.regions or op.name in TERMINATORS or op in self.instructions_by_op
            )
            for op in walk(operations)
        )

    def node(self, operation: Operation) -> Node:
        """Wrap one of the body's ops as a definition sees it."""
        return Node(operation, self.translator.machine, self.function)

    def _inline(
        self, region: Region, arguments: Sequence[Value], names: Renaming, out: list[Operation]
    ) -> list[Value]:
        """Copy a region's ops to `out`, and return what it yields."""
        _rename(names, region.arguments, arguments)
        for operation in region.operations:
            if operation.name in TERMINATORS:
                return self._operands(operation, names, out)
            self._visit(operation, names, out)
        return []

    def _visit(self, operation: Operation, names: Renaming, out: list[Operation]) -> None:
        self._copied += 1
        self._enclosing.append(operation)
        try:
            self._check_limits()
            self._expand(operation, names, out)
        except FAILURES as failure:
            raise blame(failure, Site(operation.name, operation.location))  # noqa: B904
        self._enclosing.pop()

    def _check_limits(self) -> None:
        if self._copied > MAX_OPERATIONS:
            raise LimitError(f"a vector scope has more than the limit of {MAX_OPERATIONS} ops")
        if len(self._enclosing) > MAX_NESTING:
            raise LimitError(f"a vector scope nests deeper than the limit of {MAX_NESTING}")
        if sum(each.name in LOOPS for each in self._enclosing) > MAX_LOOP_DEPTH:
            raise LimitError(f"loops nest deeper than the limit of {MAX_LOOP_DEPTH}")

    def _expand(self, operation: Operation, names: Renaming, out: list[Operation]) -> None:
        name, regions = operation.name, operation.regions
        operands = self._operands(operation, names, out)
        if name == "func.call":
            callee = self.translator.module.callee(self.function, operation.attributes["callee"])
            yielded = self._inline(callee.regions[0], operands, {}, out)
        elif name == "scf.if" and (known := constant(operands[0])) is not None:
            yielded = self._inline(regions[0 if known else 1], [], names, out)
        elif name in PLAIN_REGIONS:
            yielded = self._inline(regions[0], [], names, out)
        elif name in VECTOR_SCOPES:
            raise KernelError("a vector scope cannot hold another")
        elif regions and name not in CONTROL:
            raise UnsupportedError(f"{name} is not supported inside a vector scope")
        else:
            copy = self._copy(operation, iter(operands), names)
            (self._constants if name == "arith.constant" else out).append(copy)
            yielded = copy.results
        _rename(names, operation.results, yielded)

    def _operands(self, operation: Operation, names: Renaming, out: list[Operation]) -> list[Value]:
        """Rename an op's operands. A register from outside the scope is made again, if possible."""
        operands = []
        for value in operation.operands:
            if value not in names and is_register(value):
                value = self._remake(value, out)
            operands.append(names.get(value, value))
        return operands

    def _remake(self, register: Value, out: list[Operation]) -> Value:
        if register in self.function.regions[0].arguments:
            if self.translator.problems is not None:
                return register  # `check` looks at a helper that nothing calls, too.
            raise UnsupportedError(
                f"{register.name} is a register, so {name_of(self.function)} can only be called "
                "from inside a vector scope"
            )
        remade: Renaming = {}
        if register.owner and lookup(register.owner.name, "vecscope"):
            self._visit(register.owner, remade, out)
        if register not in remade or self.instructions_by_op[out[-1]].memory:
            raise KernelError(
                f"{register.name} is made outside this vector scope, and no register "
                "outlives its scope",
                hint="pass it through UB",
            )
        return remade[register]

    def _copy(self, operation: Operation, operands: Iterator[Value], names: Renaming) -> Operation:
        copy = replace(operation, items=_substitute(operation.items, operands))
        copy.results = [replace(result, owner=copy) for result in operation.results]
        copy.regions = [self._copy_region(copy, region, names) for region in operation.regions]
        node = self.node(copy)
        if flow := control_flow(copy):
            flow.check(node)
        elif (found := lookup(copy.name, "vecscope")) and (instruction := found.build(node)):
            self.instructions_by_op[copy] = instruction
            (self.prices[copy],), self.facts[copy] = node.price, node.facts
            _check_mask_lanes(node, instruction.mask_lanes)
            self.translator.finish(node)
        return copy

    def _copy_region(self, owner: Operation, region: Region, names: Renaming) -> Region:
        """Copy a region, and end the copy with an `scf.yield` even if the text has none."""
        copy = Region([replace(argument) for argument in region.arguments], [])
        yielded = self._inline(region, copy.arguments, names, copy.operations)
        ends = (each for each in region.operations[-1:] if each.name in TERMINATORS)
        copy.operations.append(
            Operation("scf.yield", next(ends, owner).location, [], tuple(yielded), {}, [])
        )
        return copy


def _check_mask_lanes(node: Node, lanes: int) -> None:
    """Refuse a VMI mask with other lanes than it governs. A physical mask can be read as any."""
    if lanes and node.name.startswith("pto.vmi."):
        for mask in (value for value in node.operands if is_mask(value.type)):
            if (given := mask_shape(mask)[0]) != lanes:
                raise InputError(f"the mask {mask.name} has {given} lanes, and governs {lanes}")


def _rename(names: Renaming, old: Sequence[Value], new: Sequence[Value]) -> None:
    if len(old) != len(new):
        raise InputError(f"{len(new)} values are given where {len(old)} are needed")
    names.update(zip(old, new, strict=True))


def _substitute(items: Sequence[Item], operands: Iterator[Value]) -> tuple[Item, ...]:
    def one(item: Item) -> Item:
        if isinstance(item, Group):
            return Group(item.keyword, _substitute(item.items, operands))
        return next(operands) if isinstance(item, Value) else item

    return tuple(map(one, items))
