"""Translates SIMT code into closures, once. Divergent control flow runs under masks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npusim.core.blame import FAILURES, blame
from npusim.core.errors import KernelError, LimitError, UnsupportedError, suggestion
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.emit import Translator
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.scalar.arith import CONSTANTS, constant_value
from npusim.isa.pto.ops.scalar.control import check_control
from npusim.isa.pto.ops.scalar.lanes import as_lanes, element_shape, lanewise
from npusim.isa.pto.ops.scalar.llvm import Local
from npusim.isa.pto.ops.simt import identity, maths, memory, warp
from npusim.isa.pto.ops.simt.threads import Instruction, Threads
from npusim.isa.pto.syntax.tree import TERMINATORS, Operation, Region, Value
from npusim.isa.pto.values import Pointer

INSTRUCTIONS = {**identity.instructions, **warp.instructions, **memory.instructions}
MAX_CALL_DEPTH = 8
STEPS_PER_INSTRUCTION = 10
"""What an instruction counts towards the step limit, since it costs the host about as much."""

Frame = dict[Value, Any]
Code = Callable[[Threads, Frame, Sequence[Any]], list[Any]]
"""Runs a region with these arguments, and gives its terminator's operands."""
Statement = Callable[..., Any]
"""A function of the threads, the frame and the op's operands, giving a list of its results."""


class Compiler:
    """Translates the regions of one function."""

    def __init__(self, translator: Translator, function: Operation, depth: int = 0) -> None:
        self.translator = translator
        self.function = function
        self.depth = depth

    def region(self, region: Region) -> Code:
        """The code of a region."""
        body = [each for each in region.operations if each.name not in TERMINATORS]
        yielded = region.yielded
        statements = [self._translate(operation) for operation in body]
        cost = sum(operation.name not in CONSTANTS for operation in body) + 1

        def run(threads: Threads, frame: Frame, arguments: Sequence[Any]) -> list[Any]:
            threads.issues += cost * threads.warps
            threads.steps += cost * STEPS_PER_INSTRUCTION
            if threads.steps > threads.core.max_steps:
                threads.core.exhausted()
            frame.update(zip(region.arguments, arguments, strict=True))
            for node, statement in statements:
                try:
                    results = statement(threads, frame, *[frame[each] for each in node.operands])
                    frame.update(zip(node.results, results, strict=True))
                except FAILURES as failure:
                    raise blame(failure, node.site)  # noqa: B904 (blame sets the cause)
            return [frame[value] for value in yielded]

        return run

    def _translate(self, operation: Operation) -> tuple[Node, Statement]:
        node = Node(operation, self.translator.machine, self.function)
        structured = {
            "scf.if": self._if,
            "scf.for": self._for,
            "scf.while": self._while,
            "func.call": self._call,
        }
        try:
            if node.operation.regions and node.name in structured:
                check_control(node)
            statement = structured.get(node.name, plain)(node)
            node.finish()
        except FAILURES as failure:
            raise blame(failure, node.site)  # noqa: B904 (blame sets the cause)
        return node, statement

    def _if(self, node: Node) -> Statement:
        arms = [self.region(region) for region in node.operation.regions]

        def run(threads: Threads, frame: Frame, condition: Array) -> list[Any]:
            entered, results = threads.mask, None
            for arm, taken in zip(arms, (condition, ~condition), strict=True):
                if threads.activate(entered & taken):
                    given = arm(threads, frame, ())
                    results = given if results is None else _merge(node, threads, given, results)
            threads.activate(entered)
            return results or []

        return run

    def _for(self, node: Node) -> Statement:
        body = self.region(node.operation.regions[0])

        def run(threads: Threads, frame: Frame, *operands: Any) -> list[Any]:
            (index, upper, step), carried = operands[:3], list(operands[3:])
            entered = threads.mask
            if (entered & (step <= 0)).any():
                raise KernelError("the loop's step must be positive")
            while threads.activate(threads.mask & (index < upper)):
                carried = _merge(node, threads, body(threads, frame, [index, *carried]), carried)
                index = np.asarray(index + step)
            threads.activate(entered)
            return carried

        return run

    def _while(self, node: Node) -> Statement:
        before, after = map(self.region, node.operation.regions)

        def run(threads: Threads, frame: Frame, *carried: Any) -> list[Any]:
            entered = threads.mask
            condition, *results = before(threads, frame, carried)
            while threads.activate(threads.mask & condition):
                condition, *forwarded = before(threads, frame, after(threads, frame, results))
                results = _merge(node, threads, forwarded, results)
            threads.activate(entered)
            return results

        return run

    def _call(self, node: Node) -> Statement:
        if self.depth == MAX_CALL_DEPTH:
            raise LimitError(f"SIMT calls nest deeper than the limit of {MAX_CALL_DEPTH}")
        callee = self.translator.module.callee(self.function, node.attribute("callee"))
        node.require_passable(node.operands, callee.regions[0].arguments)
        body = Compiler(self.translator, callee, self.depth + 1).region(callee.regions[0])
        return lambda threads, frame, *arguments: body(threads, {}, arguments)


def plain(node: Node) -> Statement:
    """An op without regions."""
    instruction = _instruction(node)
    if len(node.results) == 1:
        return lambda threads, frame, *operands: [instruction(threads, *operands)]
    return lambda threads, frame, *operands: instruction(threads, *operands) or ()


def _instruction(node: Node) -> Instruction:
    if node.name in CONSTANTS:
        value = as_lanes(constant_value(node), node.results[0].type)
        return lambda threads: value
    if node.name in INSTRUCTIONS:
        return INSTRUCTIONS[node.name](node)
    function = maths.BUILDERS.get(node.name, lanewise)(node)
    if function is None:
        hint = suggestion(node.name, [*INSTRUCTIONS, *maths.BUILDERS])
        raise UnsupportedError(f"{node.name} is not supported in SIMT code", hint=hint)
    return lambda threads, *operands: function(*map(np.asarray, operands))


def _merge(node: Node, threads: Threads, new: Sequence[Any], old: Sequence[Any]) -> list[Any]:
    """The op's results: new for the active threads, and old for the rest."""
    merged: list[Any] = []
    for result, a, b in zip(node.results, new, old, strict=True):
        if isinstance(a, Local):
            if a.storage is not b.storage:
                raise UnsupportedError(
                    f"the threads disagree on the buffer that {result.name} is in"
                )
            merged.append(a._replace(offset=np.where(threads.mask, a.offset, b.offset)))
        elif isinstance(a, Pointer):
            address: Any = np.where(threads.mask, a.address, b.address)
            merged.append(a._replace(address=address))
        else:
            mask = threads.mask[:, None] if element_shape(result.type) else threads.mask
            merged.append(np.where(mask, a, b))
    return merged


def is_steered_by_data(region: Region) -> bool:
    """Whether a branch or a trip count might depend on a value from memory."""
    sources = (*memory.LOADS, *memory.ATOMICS, "llvm.load", "pto.resume", "func.call")
    operations = [inner for operation in region.operations for inner in operation.walk()]
    tainted: set[Value] = set()
    known = -1
    while known < len(tainted):
        known = len(tainted)
        for operation in operations:
            ends = [each for inner in operation.regions for each in inner.operations[-1:]]
            inputs = [value for each in (operation, *ends) for value in each.operands]
            if operation.name in sources or not tainted.isdisjoint(inputs):
                first = operation.name == "scf.for"  # its index follows from its bounds alone
                tainted.update(operation.results)
                tainted.update(v for inner in operation.regions for v in inner.arguments[first:])
    deciding = {"scf.if": 1, "scf.condition": 1, "scf.for": 3}
    return any(
        each.name == "func.call"
        or not tainted.isdisjoint(each.operands[: deciding.get(each.name, 0)])
        for each in operations
    )
