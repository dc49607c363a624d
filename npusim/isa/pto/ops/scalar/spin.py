"""Turns an `scf.while` that only polls memory into a wait.

If an iteration changes nothing that the next one depends on, every later one does the same until
the memory that it read changes. The core then blocks, and if nobody can write, that is a deadlock.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from npusim.core.op import SCALAR, Op, Site
from npusim.core.sync import Poll
from npusim.core.unknown import UNKNOWN
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.scf import While
from npusim.isa.pto.syntax.tree import TERMINATORS, Operation
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.polling import behind, deciding
from npusim.isa.pto.translate.registry import facts_of, lookup


def only_polls(loop: Operation) -> bool:
    """Whether a loop does nothing but read memory and compute."""
    _, *inside = loop.walk()
    facts = _facts(inside)
    reads = any(each.loads for each in facts) or not any(each.copies_in for each in facts)
    return reads and all(map(_changes_nothing, inside))


@contextmanager
def watch(out: Emitter, node: Node) -> Iterator[None]:
    """Wrap the translation of one iteration, and add the wait if the loop only polls."""
    if data_loads := _data_loads(node.operation):
        out.line(f"core.data_loads.update({out.bind(data_loads)})")
    if not only_polls(node.operation):
        yield
        return
    _, *inside = node.operation.walk()
    needed, carried = deciding(node.operation), While.of(node.operation).before.arguments
    state = f"[{', '.join(out.names([value for value in carried if value in needed]))}]"
    before, seen = out.fresh(), out.fresh()
    out.line(f"{before}, {seen} = {state}, []")
    if any(each.copies_in for each in _facts(inside)):
        out.line(f"core.dma_polls.add({out.bind(node.site)})")
    with out.recording(seen):
        yield
    out.issue_all([], f"{out.bind(_pause)}({out.bind(node.site)}, {before}, {state}, {seen})")


def _data_loads(loop: Operation) -> frozenset[Site]:
    """Find the loads of a counted loop that have no say in when it ends, and so are no polls."""
    flow, (_, *inside) = While.of(loop), loop.walk()
    nested = [op for op in inside if op.regions]
    roots = [value for op in nested for value in op.operands]
    roots += [value for op in nested for region in op.regions for value in region.yielded]
    needed = behind(flow, [flow.condition, *roots])
    if needed.isdisjoint(flow.before.arguments):
        return frozenset()
    own = [*flow.before.operations, *flow.after.operations]
    loads = [op for op in own if op.name not in TERMINATORS and facts_of(op.name).loads]
    return frozenset(Site(op.name, op.location) for op in loads if needed.isdisjoint(op.results))


def _facts(operations: Sequence[Operation]) -> list[Facts]:
    return [facts_of(each.name) for each in operations if each.name not in TERMINATORS]


def _changes_nothing(operation: Operation) -> bool:
    if operation.name in TERMINATORS:
        return True
    definition = lookup(operation.name)
    if definition is None:
        return False
    facts = definition.facts
    reads = definition.form == "issue" and (facts.loads or facts.copies_in)
    return reads or facts.pure or facts.idempotent


def _pause(
    site: Site, before: list[Any], after: list[Any], seen: list[tuple[Op, Any]]
) -> Iterator[Poll]:
    if any(reply is UNKNOWN for _, reply in seen) or not all(map(_same, before, after)):
        return
    copies = [op for op, _ in seen if op.unit != SCALAR]
    watched = [
        access._replace(location=op.site.location)
        for op, _ in seen
        for access in op.footprint()
        if not (copies and access.space.on_chip)
    ]
    names = " or ".join(dict.fromkeys(access.name or "memory" for access in watched))
    awaited = f"a write to {names}" if watched else "its condition to change, which nothing does"

    def changed() -> bool:
        """Repeat the iteration's ops. What is copied in one may be read only in the next."""
        return not all(_same(op.apply(), reply) for op, reply in seen * (2 if copies else 1))

    poll = Poll(site, changed, awaited, watched)
    poll.after = copies
    yield poll


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, float):
        return repr(a) == repr(b)  # NaN too.
    return a is b or (isinstance(a, int | tuple) and b is not UNKNOWN and a == b)
