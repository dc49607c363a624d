"""A scope's body, copied into the plain form that its translations share.

Calls are inlined, branches on constants are resolved, and each instruction is built once. The only
regions left are those of `scf.for` and `scf.if`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npusim.core.blame import FAILURES, blame
from npusim.core.errors import InputError, KernelError, LimitError, UnsupportedError
from npusim.core.op import Site
from npusim.isa.pto.emit import MAX_LOOP_DEPTH, TERMINATORS, Translator
from npusim.isa.pto.node import Node, constant
from npusim.isa.pto.ops.vector.catalogue import builder_of
from npusim.isa.pto.ops.vector.registers import is_register
from npusim.isa.pto.ops.vector.table import Behaviour
from npusim.isa.pto.syntax.tree import Group, Item, Operation, Region, Value

SCOPES = ("pto.vecscope", "pto.strict_vecscope")
CONTROL = ("scf.for", "scf.if")
MAX_OPERATIONS = 100_000
"""In one scope, once its calls are inlined."""
MAX_NESTING = 48
_TRANSPARENT = ("scf.execute_region", "memref.alloca_scope", "pto.fusion_region")

Renaming = dict[Value, Value]


class Body:
    """The ops of one static scope."""

    def __init__(self, translator: Translator, function: Operation, scope: Operation) -> None:
        self.translator = translator
        self.function = function
        self.behaviours: dict[Operation, Behaviour] = {}
        self._constants: list[Operation] = []
        self._copied = 0
        self._enclosing: list[Operation] = []
        operations: list[Operation] = []
        self._inline(scope.regions[0], scope.operands, {}, operations)
        self.region = Region([], self._constants + operations)
        self.captures = free_values(self.region.operations)
        """The scalars from outside, which the scope takes when it is issued."""

    def instructions(self, operations: Sequence[Operation]) -> Iterator[Behaviour]:
        """The instructions among some ops, at any depth."""
        return (self.behaviours[op] for op in walk(operations) if op in self.behaviours)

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
        if sum(each.name == "scf.for" for each in self._enclosing) > MAX_LOOP_DEPTH:
            raise LimitError(f"loops nest deeper than the limit of {MAX_LOOP_DEPTH}")

    def _expand(self, operation: Operation, names: Renaming, out: list[Operation]) -> None:
        name, regions = operation.name, operation.regions
        operands = self._operands(operation, names, out)
        if name == "func.call":
            callee = self.translator.module.callee(self.function, operation.attributes["callee"])
            yielded = self._inline(callee.regions[0], operands, {}, out)
        elif name == "scf.if" and (known := constant(operands[0])) is not None:
            yielded = self._inline(regions[0 if known else 1], [], names, out)
        elif name in _TRANSPARENT:
            yielded = self._inline(regions[0], [], names, out)
        elif name in SCOPES:
            raise KernelError("a vector scope cannot hold another")
        elif regions and name not in CONTROL:
            raise UnsupportedError(f"{name} is not supported inside a vector scope")
        else:
            copy = self._copy(operation, iter(operands), names)
            (self._constants if name == "arith.constant" else out).append(copy)
            yielded = copy.results
        _rename(names, operation.results, yielded)

    def _operands(self, operation: Operation, names: Renaming, out: list[Operation]) -> list[Value]:
        """An op's operands. A register from outside the scope is made again, if it can be."""
        operands = []
        for value in operation.operands:
            if value not in names and is_register(value):
                remade: Renaming = {}
                if value.owner and builder_of(value.owner):
                    self._visit(value.owner, remade, out)
                if value not in remade or self.behaviours[out[-1]].memory:
                    raise KernelError(
                        f"{value.name} is made outside this vector scope, and no register "
                        "outlives its scope",
                        hint="pass it through UB",
                    )
                value = remade[value]
            operands.append(names.get(value, value))
        return operands

    def _copy(self, operation: Operation, operands: Iterator[Value], names: Renaming) -> Operation:
        copy = replace(operation, items=_substitute(operation.items, operands))
        copy.results = [replace(result, owner=copy) for result in operation.results]
        copy.regions = [self._copy_region(copy, region, names) for region in operation.regions]
        if build := builder_of(copy):
            node = Node(copy, self.translator.machine, self.function)
            self.behaviours[copy] = build(node)
            node.finish()
        return copy

    def _copy_region(self, owner: Operation, region: Region, names: Renaming) -> Region:
        """The copy always ends with its `scf.yield`."""
        copy = Region([replace(argument) for argument in region.arguments], [])
        yielded = self._inline(region, copy.arguments, names, copy.operations)
        if len(yielded) != len(owner.results):
            raise InputError(f"{owner.name} yields {len(yielded)} values for {len(owner.results)}")
        copy.operations.append(Operation("scf.yield", owner.location, [], tuple(yielded), {}, []))
        return copy


def walk(operations: Sequence[Operation]) -> Iterator[Operation]:
    """Some ops and all that they hold."""
    return (each for operation in operations for each in operation.walk())


def free_values(operations: Sequence[Operation]) -> list[Value]:
    """The values that some ops use and do not define, in order of first use."""
    used: dict[Value, None] = {}
    defined: set[Value] = set()
    for operation in walk(operations):
        used.update(dict.fromkeys(operation.operands))
        defined.update(operation.results, *(region.arguments for region in operation.regions))
    return [value for value in used if value not in defined]


def yielded(region: Region) -> list[Value]:
    """What a region of a body yields."""
    return region.operations[-1].operands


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
