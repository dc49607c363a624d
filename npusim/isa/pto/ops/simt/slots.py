"""`pto.keep` and `pto.resume`: registers in which each thread hands values to the next launch."""

from collections.abc import Sequence
from itertools import dropwhile, takewhile

import numpy as np

from npusim.base.errors import InputError, KernelError
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.arith.constants import CONSTANTS
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers
from npusim.isa.pto.ops.simt.rules import in_simt_code
from npusim.isa.pto.simt.threads import (
    MAX_THREADS,
    SLOT_TYPES,
    SLOTS,
    Registers,
    Threads,
    ThreadStep,
    slots_for,
)
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.translate.registry import OpTable

ops = OpTable()


def _taken(op: Operation) -> range:
    """List the slots of a keep or a resume."""
    slot, values = op.attributes.get("slot"), op.operands + op.results
    if not (isinstance(slot, int) and values and isinstance(values[0].type, Format)):
        return range(0)
    return range(slot, slot + slots_for(values[0].type))


def _pair_is_aligned(node: Node) -> str | None:
    slots = _taken(node.operation)
    if slots.start % len(slots) or slots.stop > SLOTS:
        return f"needs an even slot below {SLOTS - 1} for 64 bits, and has {slots.start}"
    return None


def _in_group(
    node: Node, block: Sequence[Operation], may_precede: Sequence[str], where: str
) -> str | None:
    """Require an op to be in the run of its kind that opens a block, with slots of its own."""
    rest = dropwhile(lambda op: op.name in may_precede, block)
    group = list(takewhile(lambda op: op.name == node.name, rest))
    if node.operation not in group:
        return f"must stand with the others of its kind {where}"
    for other in group[: group.index(node.operation)]:
        if shared := set(_taken(other)).intersection(_taken(node.operation)):
            return f"shares slot {min(shared)} with the {other.name} at {other.location.brief}"
    return None


def _owner(node: Node) -> tuple[Operation, list[Operation]]:
    """Find the op whose region holds a node, and that region's ops."""
    regions = ((op, region.operations) for op in node.function.walk() for region in op.regions)
    return next(each for each in regions if node.operation in each[1])


def _at_the_end(node: Node) -> str | None:
    owner, block = _owner(node)
    last = block[::-1] if owner.name in ("func.func", "pto.section.simt") else []
    where = "at the end of the SIMT code, with only pto.syncthreads after them"
    return _in_group(node, last, ("func.return", "pto.syncthreads"), where)


def _at_the_start(node: Node) -> str | None:
    where = "at the start of the SIMT code, with only constants before them"
    return _in_group(node, _owner(node)[1], tuple(CONSTANTS), where)


_RULES = (in_simt_code, numbers(SLOT_TYPES), _pair_is_aligned)


def _slot(node: Node) -> int:
    slot = node.attribute("slot")
    if slot not in range(SLOTS):
        raise InputError(f"{node.name} needs a slot from 0 to {SLOTS - 1}")
    return slot


@ops.thread("pto.keep", rules=(*_RULES, _at_the_end))
def keep(node: Node) -> ThreadStep:
    """Leave each thread's value in a slot."""
    slot, raw = _slot(node), node.operand_type(0, Format).raw

    def run(threads: Threads, value: Array) -> None:
        slots = threads.core.state(Registers).slots
        kept = slots[slot] = np.array(slots.get(slot, np.zeros(MAX_THREADS, np.uint64)))
        np.copyto(kept[: threads.ids.size], value.view(raw), where=threads.mask)

    return run


@ops.thread("pto.resume", loads=True, rules=(*_RULES, _at_the_start))
def resume(node: Node) -> ThreadStep:
    """Give each thread the value that an earlier launch left in a slot."""
    slot, format = _slot(node), node.result_type(Format)

    def run(threads: Threads) -> Array:
        kept = threads.core.state(Registers).slots.get(slot)
        if kept is None:
            raise KernelError(f"no earlier launch has kept a value in slot {slot}")
        return kept[: threads.ids.size].astype(format.raw).view(format.dtype)

    return run
