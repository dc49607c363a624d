"""Vector instructions outside any scope, which are gathered into one as `ptoas` would."""

from collections import deque
from collections.abc import Sequence

from npusim.core.op import Site
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.scf import CONTROL, free_values
from npusim.isa.pto.ops.vector import micro, vmi
from npusim.isa.pto.ops.vector.scope import launch
from npusim.isa.pto.syntax.tree import TERMINATORS, Operation, Region, Value
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import (
    Definition,
    OpTable,
    lookup,
    merged,
)
from npusim.isa.pto.vecscope.body import Body
from npusim.isa.pto.vecscope.registers import is_register

ops = OpTable(explicit_sync=True)
INSTRUCTIONS = {
    name: definition for (_, name), definition in merged([*micro.TABLES, *vmi.TABLES]).items()
}
"""The ops that exist only in a vector scope."""


@ops.inline(*INSTRUCTIONS)
def gather_scope(out: Emitter, node: Node) -> None:
    """Issue a scope from this op to the last instruction before an op that needs a pipe."""
    node.ignore(*node.operation.attributes)
    run = _take_run(node.operation, out.upcoming)
    hidden: set[Value] = set()
    inside = [operation for operation in run if not _run_outside(out, operation, hidden)]
    for value in hidden:
        out.alias(value, "None")
    site = Site("pto.vecscope", node.site.location)
    scope = Operation(site.name, site.location, [], (), {}, [Region([], inside)])
    body = Body(out.translator, out.function, scope)
    if any(each.memory or each.serial for each in body.instructions_by_op.values()):
        launch(out, body, site)


DEFINITION = Definition("inline", gather_scope)
"""The definition that replaces a loop's or a branch's own, where `starts_scope` holds."""


def starts_scope(operation: Operation, upcoming: Sequence[Operation]) -> bool:
    """Whether a loop or a branch goes into a scope whole, with no instruction before it."""
    return (
        _fits(operation) and _holds_instruction(operation) and not _escaping([operation], upcoming)
    )


def _take_run(first: Operation, upcoming: deque[Operation]) -> list[Operation]:
    """Take a scope's ops. It has no results, so it ends before a loop whose scalars escape."""
    run = [first]
    while upcoming and _fits(upcoming[0]):
        run.append(upcoming.popleft())
    while not _holds_instruction(run[-1]) or (len(run) > 1 and _escaping(run, upcoming)):
        upcoming.appendleft(run.pop())
    return run


def _escaping(run: Sequence[Operation], later: Sequence[Operation]) -> bool:
    """Whether later ops use a scalar that only the scope of these ops would have."""
    inner: set[Value] = set()
    for operation in run:
        is_compound = operation.name not in INSTRUCTIONS and _holds_instruction(operation)
        if is_compound or (inner and not inner.isdisjoint(free_values([operation]))):
            inner.update(value for value in operation.results if not is_register(value))
    return bool(inner) and not inner.isdisjoint(free_values(later))


def _holds_instruction(operation: Operation) -> bool:
    return any(map(_is_instruction, operation.walk()))


def _is_instruction(operation: Operation) -> bool:
    """Whether an op is an instruction, or a call that passes registers and so is inlined."""
    if operation.name == "func.call":
        return any(map(is_register, operation.operands + operation.results))
    return operation.name in INSTRUCTIONS


def _fits(operation: Operation) -> bool:
    """Whether an op may join a scope: it is an instruction, a pure scalar, or made of those."""

    def fits(each: Operation) -> bool:
        if _is_instruction(each) or each.name in CONTROL or each.name in TERMINATORS:
            return True
        definition = lookup(each.name)
        is_plain = bool(each.results) and not each.regions and each.name != "func.call"
        return is_plain and definition is not None and definition.form in ("value", "inline")

    return operation.name not in TERMINATORS and all(map(fits, operation.walk()))


def _run_outside(out: Emitter, operation: Operation, hidden: set[Value]) -> bool:
    """Let the scalar unit compute what it can of an op, and return whether that was all of it.

    Results that only the scope will have are added to `hidden`.
    """
    used = free_values([operation])
    values = used + operation.results
    if not _holds_instruction(operation) and not any(v in hidden or is_register(v) for v in values):
        out.operation(operation)
        return True
    hidden.update(operation.results)
    has_scalars = all(is_register(value) or value not in hidden for value in used)
    scalar = operation.results and not is_register(operation.results[-1])
    if operation.name in INSTRUCTIONS and scalar and has_scalars:
        node = Node(operation, out.translator.machine, out.function)
        advance = INSTRUCTIONS[operation.name].build(node).advance
        operands = ["None" if is_register(v) else out.name(v) for v in operation.operands]
        call = f"{out.bind(advance)}(None, {out.pack(operands)})"
        out.translate(
            node, Definition("inline", lambda out, _: out.assign(node.results[-1:], call))
        )
        hidden.remove(operation.results[-1])
    return False
