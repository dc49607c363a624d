"""Grades a pair of unordered accesses, and puts it into words.

The grades follow the vendor's manuals and the sync that PTOAS inserts. Where those two disagree,
or neither promises an order, the race is a warning.
"""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from npusim.analysis.sanitize.op_access import Conflict, Touch
from npusim.analysis.wording import iteration, set_flag
from npusim.base.finding import Finding, Severity
from npusim.base.location import Location
from npusim.core.access import Access, describe_bytes
from npusim.core.sync import SLOT, SyncCore
from npusim.core.work.aicore import Matmul, Work

_SAFE_VECTOR_BYTES = 16 * 256
"""A2/A3: after this many bytes, a vector op's first results are there before the next op starts."""
_SAFE_ACCUMULATOR = 10 * 16 * 16
"""Elements from which one matmul's first fractal is written before the next needs it."""
_VERBS = {"read": "reads", "write": "writes", "atomic": "updates"}


class Verdict(NamedTuple):
    """How grave a race is, why the hardware allows it, and the fix if it is not a plain flag."""

    severity: Severity
    reason: str
    fix: str | None = None
    ordered: bool = False
    """The two ops do run one after the other, and only the data lags."""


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
_PE_FIX = "give each PE its own bytes, or order them with an atomic or a flag in memory"


def unchained(touch: Touch, footprint: Sequence[Access], found: list[Conflict]) -> list[Conflict]:
    """The conflicts of a touch, less those with vector ops whose long result its own op reads.

    V passes such a tile on in order, so the reader may also replace it in place.
    """
    access, lane = touch.access, touch.lane
    if lane.unit != "V" or access.dims or access.size < _SAFE_VECTOR_BYTES:
        return found

    def is_same(other: Access) -> bool:
        is_whole = other.offsets is None and access.offsets is None
        return is_whole and other.space is access.space and other.pattern == access.pattern

    if not any(each.kind == "read" and is_same(each) for each in footprint):
        return found
    writes = [other for other, *_ in found if other.lane is lane and other.access.kind == "write"]
    producers = {write.serial for write in writes if is_same(write.access)}
    return [c for c in found if not (c.touch.serial in producers and is_same(c.touch.access))]


def grade(first: Touch, second: Touch, work: Work | None) -> Verdict | None:
    """The verdict on two conflicting, unordered touches, or None if they are safe."""
    if first.access.kind == second.access.kind == "atomic":
        return None
    if first.lane.core is not second.lane.core:
        return _between_cores(first, second)
    if first.lane is second.lane:
        return _on_one_pipe(first, second, work)
    for touch in (first, second):
        if touch.documented_unit:
            units = f"on {touch.documented_unit}, but ptoas on {touch.lane.unit}"
            reason = f"{_BETWEEN_PIPES.reason}; the manual puts {touch.location.brief} {units}"
            return Verdict("warning", reason)
    return _BETWEEN_PIPES


def overtaken(touch: Touch) -> Verdict:
    """The verdict on a touch that is ordered only if its pipe ends its ops in order."""
    unit = touch.lane.unit
    reason = f"the flag or doorbell that {unit} writes after it is not promised to land after it"
    fix = f"put pto.barrier <PIPE_{unit}> after {touch.location.brief}"
    return Verdict("warning", reason, fix)


def _between_cores(first: Touch, second: Touch) -> Verdict | None:
    kinds = first.access.kind, second.access.kind
    on_pes, both_scalar = first.lane.core.kind == "pe", first.scalar and second.scalar
    polling = (first.polling or second.polling) and (both_scalar or not on_pes)
    if polling or (both_scalar and "atomic" in kinds):
        return None
    may_be_a_flag = both_scalar and "read" in kinds
    doubtful = may_be_a_flag or first.access.cached or second.access.cached
    return Verdict("warning" if doubtful else "error", *_unordered(first, second))


def _unordered(first: Touch, second: Touch) -> tuple[str, str]:
    """The reason for a race between two cores, and its fix."""
    one, other = first.lane.core, second.lane.core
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
    pipes = f"PIPE_{first.lane.unit} at {first.site.location.brief}"
    pipes += f" and PIPE_{second.lane.unit} at {second.site.location.brief}"
    return "nothing orders the two cores", f"{_CORE_FIX}, or with a cross-core flag between {pipes}"


def _fills_slot(touch: Touch) -> bool:
    return (touch.access.name or "").startswith(SLOT)


def _on_one_pipe(first: Touch, second: Touch, work: Work | None) -> Verdict | None:
    if isinstance(work, Matmul) and work.m * work.n >= _SAFE_ACCUMULATOR:
        return None
    unit = first.lane.unit
    certain = unit == "V" or (unit == "MTE3" and not first.access.space.on_chip)
    severity: Severity = "error" if certain else "warning"
    fix = f"put pto.barrier <PIPE_{unit}> before {second.location.brief}"
    return Verdict(severity, f"{unit} can start an op before its last one has ended", fix)


def race(first: Touch, second: Touch, shared: tuple[int, int], verdict: Verdict) -> Finding:
    """The finding for two touches, given in program order where they have one."""
    apart = first.lane.core is not second.lane.core
    place = describe_bytes(first.access.space, *shared)
    when = "after" if verdict.ordered else "while"
    message = (
        f"{_actor(second, apart)} {_deed(second)} {when} {_actor(first, apart)} "
        f"({first.location.brief}) {_deed(first)}, at {place}: {verdict.reason}"
    )
    hint = verdict.fix or _flag_fix(first, second)
    return Finding("race", verdict.severity, message, (labelled(second), labelled(first)), hint)


def labelled(touch: Touch) -> Location:
    """A touch's line, labelled with who did what and when."""
    lane = touch.lane
    who = lane.core.name if lane.core.kind == "pe" else f"{lane.unit} of {lane.core.name}"
    return touch.location.labelled(f"{who} {_deed(touch)}{iteration(touch.trip)}")


def _actor(touch: Touch, name_core: bool) -> str:
    return touch.lane.core.name if name_core else touch.lane.unit


def _deed(touch: Touch) -> str:
    return f"{_VERBS[touch.access.kind]} {touch.access.name or 'memory'}"


def _flag_fix(first: Touch, second: Touch) -> str:
    source, target, core = first.lane.unit, second.lane.unit, first.lane.core
    used = {counter.key for counter in core.counters} if isinstance(core, SyncCore) else set()
    event = next(number for number in count() if (source, target, number) not in used)
    setter, waiter = first.site.location, second.site.location
    flag = set_flag(source, target, event)
    fix = f"put {flag} after {setter.brief}, and its pto.wait_flag before {waiter.brief}"
    if second.trip and (waiter.line or 0) <= (setter.line or 0):
        fix += "; it crosses iterations, so also set it before the loop and wait for it after"
    return fix
