"""Which values steer an `scf.while`, and so whether it only waits for memory to change."""

from collections.abc import Iterable

from npusim.isa.pto.ir.scf import While
from npusim.isa.pto.syntax.tree import TERMINATORS, Operation, Value
from npusim.isa.pto.translate.registry import lookup


def deciding(loop: Operation) -> set[Value]:
    """Find the values that an address, a store or a branch depends on. A count of tries is none."""
    flow = While.of(loop)
    _, *inside = loop.walk()
    ends = [*flow.before.operations[-1:], *flow.after.operations[-1:]]
    used = [flow.condition]
    for operation in inside:
        is_end = operation in ends and operation.name in TERMINATORS
        if not is_end and not lookup(operation.name, "arrays"):
            used += operation.operands
    return behind(flow, used)


def is_spin(loop: Operation) -> bool:
    """Whether a loop repeats itself while memory stays the same: nothing that steers it counts."""
    flow = While.of(loop)
    feeds = _feeds(flow)
    carried = deciding(loop).intersection(flow.before.arguments, feeds)
    return not any(value in behind(flow, [feeds[value]]) for value in carried)


def _feeds(flow: While) -> dict[Value, Value]:
    """Map each argument of a loop's regions to the value that the other region passes to it."""
    feeds = dict(zip(flow.after.arguments, flow.forwarded, strict=False))
    feeds.update(zip(flow.before.arguments, flow.after.yielded, strict=False))
    return feeds


def behind(flow: While, values: Iterable[Value]) -> set[Value]:
    """Collect some values and all that they depend on, also by way of earlier iterations."""
    feeds, pending, found = _feeds(flow), list(values), set()
    while pending:
        value = pending.pop()
        if value not in found:
            found.add(value)
            pending += [feeds[value]] if value in feeds else []
            if owner := value.owner:
                pending += owner.operands + [v for each in owner.regions for v in each.yielded]
    return found
