"""Grades a pair of unordered accesses, and puts it into words.

The grades follow the vendor's manuals and the sync that PTOAS inserts. Where those two disagree,
or neither promises an order, the race is a warning.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from npusim.analysis.sanitize.op_access import Conflict, OpAccess
from npusim.analysis.wording import set_flag
from npusim.base.finding import Finding, Insertion, MissingBarrier, MissingFlag, Severity
from npusim.base.location import Location
from npusim.core.access import LIBRARY_SCRATCH, Access, describe_bytes
from npusim.core.op import iteration
from npusim.core.sync import EVENT_IDS, SLOT, SyncCore
from npusim.core.work.aicore import Matmul, Work
from npusim.machines import Machine

_OVERLAPPING_UNITS = frozenset({"V", "M", "MTE1", "MTE2", "MTE3", "FIX"})
_SAFE_VECTOR_BYTES = 16 * 256
"""On A2/A3, a vector op of this many bytes has its first results before the next op starts."""
_SAFE_ACCUMULATOR = 10 * 16 * 16
"""A matmul with this many result elements writes its first fractal before the next needs it."""
UNKNOWN_INDICES = "without values, a gather or a scatter counts as using its whole table"
_VERBS = {"read": "reads", "write": "writes", "atomic": "updates"}


class Verdict(NamedTuple):
    """How grave a race is, why the hardware allows it, and how to mend it."""

    severity: Severity
    reason: str
    fix: MissingBarrier | str | None = None
    """A barrier, or advice in words. None means that a flag between the two pipes is missing."""
    ordered: bool = False
    """Whether the two ops do run one after the other, so that only the data lags."""


UNFENCED_STORE = Verdict(
    "warning", "a scalar store is not promised to land before a pipe starts", ordered=True
)
_BETWEEN_PIPES = Verdict("error", "no flag orders the two pipes")
_CORE_FIX = "give each core its own bytes, or order them with pto.syncall"
_RANK_FIX = (
    "let the first access end (wait for its event, then pto.fence.barrier_all), "
    "and only then pto.comm.tnotify a signal that the other rank waits for"
)
_SDMA_FIX = (
    "finish with both buffers before the post (pto.barrier <PIPE_ALL>), "
    "and wait for that very post before using them again"
)
_CHANNEL_FIX = "post both to one channel, or wait for the first to complete"
_SLOT_FIX = (
    "the other core pushes here: use a slot only between its pop and its pto.tfree, let other "
    "pipes finish with it before that, and keep other tiles out of the pipe's buffer"
)
_PE_FIX = (
    "give each PE its own bytes, or order them with an atomic, a flag in memory "
    "or, from 0.59, sync.core"
)


def overlapping_units(machine: Machine) -> frozenset[str]:
    """Name the pipes whose next op can start before the last has ended. A5's V is not one."""
    return _OVERLAPPING_UNITS - {"V"} if machine["generation"] == "a5" else _OVERLAPPING_UNITS


def is_chained(access: Access, unit: str, footprint: Sequence[Access]) -> bool:
    """Whether an access is to a long tile that a vector op reads whole."""
    if unit != "V" or access.dims or access.size < _SAFE_VECTOR_BYTES:
        return False
    return any(each.kind == "read" and _is_same(each, access) for each in footprint)


def _is_same(one: Access, other: Access) -> bool:
    is_whole = one.offsets is None and other.offsets is None
    return is_whole and one.space is other.space and one.pattern == other.pattern


def unchained(
    op_access: OpAccess, footprint: Sequence[Access], found: list[Conflict]
) -> list[Conflict]:
    """Drop the conflicts with earlier vector ops whose long result the new op reads whole.

    V passes such a tile on in order, so the reader may also replace it in place.
    """
    access, agent = op_access.access, op_access.agent
    if not is_chained(access, agent.unit, footprint):
        return found
    writes = [other for other, *_ in found if other.agent is agent and other.access.kind == "write"]
    producers = {write.serial for write in writes if _is_same(write.access, access)}
    return [
        c
        for c in found
        if not (c.op_access.serial in producers and _is_same(c.op_access.access, access))
    ]


def grade(first: OpAccess, second: OpAccess, work: Work | None) -> Verdict | None:
    """Judge two conflicting, unordered accesses, and return None if they are safe."""
    if first.access.kind == second.access.kind == "atomic":
        return None
    if first.agent.core is not second.agent.core:
        return _between_cores(first, second)
    if first.agent is second.agent:
        return _on_one_pipe(first, second, work)
    for op_access in (first, second):
        if op_access.documented_unit:
            units = f"on {op_access.documented_unit}, but ptoas on {op_access.agent.unit}"
            reason = f"{_BETWEEN_PIPES.reason}; the manual puts {op_access.location.brief} {units}"
            return Verdict("warning", reason)
    return _BETWEEN_PIPES


def overtaken(op_access: OpAccess) -> Verdict:
    """Judge an access that is ordered only if its pipe ends its ops in order."""
    unit = op_access.agent.unit
    reason = f"the flag or doorbell that {unit} writes after it is not promised to land after it"
    return Verdict("warning", reason, MissingBarrier(unit, op_access.location))


def _between_cores(first: OpAccess, second: OpAccess) -> Verdict | None:
    kinds = first.access.kind, second.access.kind
    on_pes, both_scalar = first.agent.core.kind == "pe", first.scalar and second.scalar
    polling = (first.polling or second.polling) and (both_scalar or not on_pes)
    if polling or (both_scalar and "atomic" in kinds):
        return None
    may_be_a_flag = both_scalar and "read" in kinds
    is_transfer = any(
        each.agent.core.kind == "sdma" and not each.scalar for each in (first, second)
    )
    doubtful = not is_transfer and (may_be_a_flag or first.access.cached or second.access.cached)
    return Verdict("warning" if doubtful else "error", *_unordered(first, second))


def _unordered(first: OpAccess, second: OpAccess) -> tuple[str, str]:
    """Word the reason for a race between two cores, and the advice on mending it."""
    one, other = first.agent.core, second.agent.core
    if one.rank != other.rank:
        return "nothing orders the two ranks", _RANK_FIX
    if one.kind == other.kind == "sdma":
        return "nothing orders the two SDMA transfers", _CHANNEL_FIX
    if "sdma" in (one.kind, other.kind):
        return "nothing orders the core with the SDMA transfer", _SDMA_FIX
    if one.kind == "pe":
        return "nothing orders the two PEs", _PE_FIX
    if first.access.space.on_chip and any(map(_fills_slot, (first, second))):
        return "nothing orders the two cores", _SLOT_FIX
    if first.site.location == second.site.location:
        return "nothing orders the two cores", _CORE_FIX
    pipes = f"PIPE_{first.agent.unit} at {first.site.location.brief}"
    pipes += f" and PIPE_{second.agent.unit} at {second.site.location.brief}"
    return "nothing orders the two cores", f"{_CORE_FIX}, or with a cross-core flag between {pipes}"


def _fills_slot(op_access: OpAccess) -> bool:
    return (op_access.access.name or "").startswith(SLOT)


def keeps_order(work: Work | None) -> bool:
    """Whether an op is safe from all earlier ones on its own pipe, as a large product is."""
    return isinstance(work, Matmul) and work.m * work.n >= _SAFE_ACCUMULATOR


def _on_one_pipe(first: OpAccess, second: OpAccess, work: Work | None) -> Verdict | None:
    if keeps_order(work):
        return None
    if first.access.name == second.access.name == LIBRARY_SCRATCH:
        return None
    unit = first.agent.unit
    certain = unit == "V" or (unit == "MTE3" and not first.access.space.on_chip)
    severity: Severity = "error" if certain else "warning"
    fix = MissingBarrier(unit, first.location, second.site.location)
    return Verdict(severity, f"{unit} can start an op before its last one has ended", fix)


def race(first: OpAccess, second: OpAccess, shared: tuple[int, int], verdict: Verdict) -> Finding:
    """Build the finding for two accesses, given in program order where they have one."""
    apart = first.agent.core is not second.agent.core
    place = describe_bytes(first.access.space, *shared)
    when = "after" if verdict.ordered else "while"
    message = (
        f"{_actor(second, apart)} {action(second)} {when} {_actor(first, apart)} "
        f"({first.location.brief}) {action(first)}, at {place}: {verdict.reason}"
    )
    if first.access.whole_table or second.access.whole_table:
        message += f"; {UNKNOWN_INDICES}"
    places = labelled(second), labelled(first)
    fix = verdict.fix
    if isinstance(fix, str):
        return Finding("race", verdict.severity, message, places, fix)
    edit, hint = _with_barrier(fix) if fix else _missing_flag(first, second)
    return Finding("race", verdict.severity, message, places, hint, fix=edit)


def labelled(op_access: OpAccess) -> Location:
    """Label an access's line with who did what, and in which iteration."""
    agent = op_access.agent
    who = agent.core.name if agent.core.kind == "pe" else f"{agent.unit} of {agent.core.name}"
    return op_access.location.labelled(f"{who} {action(op_access)}{iteration(op_access.trip)}")


def _actor(op_access: OpAccess, name_core: bool) -> str:
    return op_access.agent.core.name if name_core else op_access.agent.unit


def action(op_access: OpAccess) -> str:
    """Word what an access does to what, as in `reads %x`."""
    return f"{_VERBS[op_access.access.kind]} {op_access.access.name or 'memory'}"


def _missing_flag(first: OpAccess, second: OpAccess) -> tuple[MissingFlag, str]:
    """Give the flag that is right whatever loops and branches lie between: just before the op.

    `npusim.ordering` finds a better place for it, from the kernel's text.
    """
    source, target, core = first.agent.unit, second.agent.unit, first.agent.core
    used = {counter.key for counter in core.counters} if isinstance(core, SyncCore) else set()
    free = [event for event in range(EVENT_IDS) if (source, target, event) not in used]
    waiter, flag = second.site.location, set_flag(source, target, free[0] if free else "n")
    line, ops = waiter.line or 1, (flag, flag.replace("set", "wait", 1)) if free else ()
    insertions = tuple(Insertion(line, op) for op in ops)
    above = Location(path=waiter.path, line=line - 1)
    hint = f"put {flag} and then its pto.wait_flag before {waiter.brief}"
    if not free:
        hint += (
            f"; all {EVENT_IDS} event ids from {source} to {target} are in use, "
            "so let n be one that is not raised there"
        )
    return MissingFlag(source, target, above, waiter, False, insertions=insertions), hint


def _with_barrier(fix: MissingBarrier) -> tuple[MissingBarrier, str]:
    op = f"pto.barrier <PIPE_{fix.pipe}>"
    line = (fix.before.line or 0) if fix.before else (fix.after.line or 0) + 1
    where = f"before {fix.before.brief}" if fix.before else f"after {fix.after.brief}"
    return replace(fix, insertions=(Insertion(line, op),)), f"put {op} {where}"
