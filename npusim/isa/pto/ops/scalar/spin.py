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
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import TERMINATORS, Operation, Value
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import lookup

_ARITHMETIC = ("arith.", "math.", "llvm.bitcast", "builtin.unrealized_conversion_cast")
_READS = frozenset(
    {"pto.load_scalar", "pto.load", "pto.ld_dev", "pto.ldg", "memref.load"}
    | {"pto.tgetval", "pto.comm.ttest", "pto.comm.test_async_event"}
)
_COPIES = frozenset({"pto.tload", "pto.mte_gm_ub", "pto.copy_gm_to_ubuf"})
"""A loop may also poll GM by DMA, and read the copy."""
_IDLE = frozenset(
    {*TERMINATORS, "scf.if", "scf.for", "pto.addptr", "pto.castptr", "pto.ptrtoint", "pto.inttoptr"}
    | {"pto.make_tensor_view", "pto.partition_view", "pto.struct_get", "pto.local_array_get"}
    | {"pto.get_block_idx", "pto.get_block_num", "pto.get_subblock_idx", "pto.get_subblock_num"}
    | {"pto.alloc_tile", "pto.set_flag", "pto.wait_flag", "pto.barrier", "pto.pipe_barrier"}
    | {"pto.dcci", "pto.dsb", "pto.cmo.cacheinvalid", "pto.fence.barrier_all"}
)
"""Ops that can be repeated without changing anything."""


def only_polls(loop: Operation) -> bool:
    """Whether a loop does nothing but read memory and compute."""
    _, *inside = loop.walk()
    names = {operation.name for operation in inside}
    return all(map(_changes_nothing, inside)) and bool(names & _READS or not names & _COPIES)


@contextmanager
def watch(out: Emitter, node: Node) -> Iterator[None]:
    """Wraps the translation of one iteration, and adds the wait if the loop only polls."""
    if not only_polls(node.operation):
        yield
        return
    _, *inside = node.operation.walk()
    state = f"[{', '.join(out.names(_deciding(node.operation, inside)))}]"
    before, seen = out.fresh(), out.fresh()
    out.line(f"{before}, {seen} = {state}, []")
    if any(operation.name in _COPIES for operation in inside):
        out.line(f"core.dma_polls.add({out.bind(node.site)})")
    with out.recording(_READS | _COPIES, seen):
        yield
    out.flush()
    out.line(f"yield from {out.bind(_pause)}({out.bind(node.site)}, {before}, {state}, {seen})")


def _changes_nothing(operation: Operation) -> bool:
    if operation.name in _READS | _COPIES:
        definition = lookup(operation.name)
        return definition is not None and definition.form == "issue"
    return operation.name in _IDLE or operation.name.startswith(_ARITHMETIC)


def _deciding(loop: Operation, inside: Sequence[Operation]) -> list[Value]:
    """The carried values that an address or a branch depends on; a count of tries is not one."""
    before, after = loop.regions
    ends = [region.operations[-1] for region in loop.regions if region.operations]
    if [end.name for end in ends] != ["scf.condition", "scf.yield"]:
        return before.arguments
    condition, yielded = (end.operands for end in ends)
    feeds = dict(zip(after.arguments, condition[1:], strict=False))
    feeds.update(zip(before.arguments, yielded, strict=False))
    pending = condition[:1]
    for operation in inside:
        if operation not in ends and not operation.name.startswith(_ARITHMETIC):
            pending += operation.operands
    needed: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in needed:
            needed.add(value)
            pending += [feeds[value]] if value in feeds else []
            pending += value.owner.operands if value.owner else []
    return [value for value in before.arguments if value in needed]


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
        """Repeats the iteration's ops. What is copied in one may be read only in the next."""
        return not all(_same(op.apply(), reply) for op, reply in seen * (2 if copies else 1))

    poll = Poll(site, changed, awaited, watched)
    poll.after = copies
    yield poll


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, float):
        return repr(a) == repr(b)  # NaN too.
    return a is b or (isinstance(a, int | tuple) and b is not UNKNOWN and a == b)
