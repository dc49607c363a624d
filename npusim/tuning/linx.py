"""Finds the causes that apply to Linx, whose hardware renames tiles and orders its own blocks."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from statistics import fmean

from npusim.core.op import Op
from npusim.core.profile import Cause, SiteUse
from npusim.core.work.linx import Transfer
from npusim.memory.layout import blocks as pieces
from npusim.pipes.linx.cache import lines_touched
from npusim.tuning import memory
from npusim.tuning.evidence import Evidence, Suspect, places
from npusim.tuning.tape import Recording, Tape


def find(evidence: Evidence) -> Iterator[Suspect]:
    """Give the memory that bounds the run, idle PEs, and unaligned transfers."""
    transfers = [
        (evidence.use(tape, block), block.work)
        for tape in evidence.all_samples
        for block in tape.steps
        if isinstance(block.work, Transfer) and block.work.kind != "move"
    ]
    if evidence.is_memory_bound:
        yield memory.bound(evidence, [use for use, _ in transfers], partial(_edited, _narrowed))
    else:
        yield from _idle_pes(evidence)
    yield from _unaligned(
        evidence, [pair for pair in transfers if pair[0].critical and _has_rows(pair[1])]
    )


def _has_rows(work: object) -> bool:
    return isinstance(work, Transfer) and work.kind in ("load", "store") and work.span > 0


def _idle_pes(evidence: Evidence) -> Iterator[Suspect]:
    loads = evidence.outcome.load.cores.values()
    working = [load for load in loads if load.blocks]
    engines = [use for use in evidence.profile.sites if use.unit in ("cube", "vector")]
    if engines and 0 < len(working) < len(loads):
        costliest = max(engines, key=lambda use: use.critical)
        idle = len(loads) - len(working)
        cause = Cause(
            "idle-cores",
            f"{idle} of the {len(loads)} PEs run{'s' * (idle == 1)} no cube or vector block",
            places([costliest], "the costliest block"),
            f"give each PE its share of the tiles, above all at {evidence.lines([costliest])}",
        )
        busy = max(load.busy[engine] for load in working for engine in ("cube", "vector"))
        yield Suspect(cause, busy * idle / len(loads), is_plain_fact=True)


def _unaligned(evidence: Evidence, transfers: list[tuple[SiteUse, Transfer]]) -> Iterator[Suspect]:
    """Find the transfers whose rows straddle lines, and the share of the TLSU's time that costs."""
    line = evidence.machine["tlsu.line_bytes"]
    shares: dict[SiteUse, list[float]] = defaultdict(list)
    examples: dict[SiteUse, Transfer] = {}
    is_saturated = evidence.profile.limit in ("HBM", "L2", "tlsu")
    for use, work in transfers:
        requests = _requests(work, line)
        extra = requests - _requests(_aligned(line, work), line)
        added = extra / evidence.machine.get("tlsu.requests_per_cycle", 1) * use.ops / use.cycles
        shares[use].append(extra / requests if is_saturated else added)
        if extra > 0:
            examples.setdefault(use, work)
    saved = {use: use.critical * fmean(shares[use]) for use in examples}
    if uses := sorted(saved, key=lambda use: -saved[use]):
        example = examples[uses[0]]
        row, edit = (example.row_bytes, example.stride, line), partial(_aligned, line)
        yield memory.unaligned(evidence, uses, row, sum(saved.values()), partial(_edited, edit))


def _requests(work: Transfer, line: int) -> int:
    return lines_touched(work.address, work.rows, work.row_bytes, work.stride, line)


def _aligned(line: int, work: Transfer) -> Transfer:
    """Move a transfer to where it would lie if its matrix had rows of whole lines."""
    if work.stride <= work.row_bytes:  # Its rows touch, and so share their lines.
        return work
    stride = pieces(work.stride, line) * line
    row, column = divmod(work.address, work.stride)
    step = min(line, 1 << (work.row_bytes - 1).bit_length())
    address, span = row * stride + column // step * step, (work.rows - 1) * stride + work.row_bytes
    return replace(work, address=address, stride=stride, span=span)


def _narrowed(work: Transfer) -> Transfer:
    halves = {name: getattr(work, name) // 2 for name in ("address", "stride", "span", "row_bytes")}
    return replace(work, **halves)


def _edited(edit: Callable[[Transfer], Transfer], recording: Recording) -> Recording:
    """Edit each load and store. Blocks name those that they follow, so all of them are copied."""
    copies: dict[Op, Op] = {op: copy(op) for tape in recording.tapes() for op in tape.steps}
    for op in copies.values():
        op.after = [copies[earlier] for earlier in op.after]
        if isinstance(op.work, Transfer) and _has_rows(op.work):
            op.work = edit(op.work)

    def copied(tape: Tape) -> Tape:
        return tape.with_steps([copies[op] for op in tape.steps])

    return recording.edited(copied)
