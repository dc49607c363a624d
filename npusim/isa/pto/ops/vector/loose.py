"""Vector instructions outside any scope, which are gathered into one as `ptoas` would."""

from npusim.core.errors import UnsupportedError
from npusim.core.op import Site
from npusim.isa.pto.emit import Emitter
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.vector.body import CONTROL, Body, free_values
from npusim.isa.pto.ops.vector.catalogue import INSTRUCTIONS
from npusim.isa.pto.ops.vector.registers import is_register
from npusim.isa.pto.ops.vector.scope import launch
from npusim.isa.pto.registry import OpTable, lookup
from npusim.isa.pto.syntax.tree import TERMINATORS, Operation, Region, Value

ops = OpTable(explicit_sync=True)


@ops.inline(*INSTRUCTIONS)
def gather_scope(out: Emitter, node: Node) -> None:
    """The scope runs from this instruction to the last one before an op that needs a pipe."""
    node.ignore(*node.operation.attributes)
    run = [node.operation]
    while out.upcoming and _fits(out.upcoming[0]):
        run.append(out.upcoming.popleft())
    while not _holds_instruction(run[-1]):
        out.upcoming.appendleft(run.pop())
    hidden: set[Value] = set()
    inside = [operation for operation in run if not _run_outside(out, operation, hidden)]
    _refuse_later_use(out, {value for value in hidden if not is_register(value)})
    for value in hidden:
        out.alias(value, "None")
    site = Site("pto.vecscope", node.site.location)
    scope = Operation(site.name, site.location, [], (), {}, [Region([], inside)])
    body = Body(out.translator, out.function, scope)
    if any(each.memory or each.serial for each in body.behaviours.values()):
        launch(out, body, site)


def _refuse_later_use(out: Emitter, scalars: set[Value]) -> None:
    for value in free_values(out.upcoming) if scalars else ():
        if value in scalars:
            raise UnsupportedError(
                f"{value.name} is computed among vector instructions and used after them",
                value.location,
            )


def _holds_instruction(operation: Operation) -> bool:
    return any(map(_is_instruction, operation.walk()))


def _is_instruction(operation: Operation) -> bool:
    """A call that passes registers is inlined, and so counts as one."""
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
        advance = INSTRUCTIONS[operation.name](node).advance
        operands = ["None" if is_register(v) else out.name(v) for v in operation.operands]
        out.assign(operation.results[-1:], f"{out.bind(advance)}(None, {out.pack(operands)})")
        hidden.remove(operation.results[-1])
    return False
