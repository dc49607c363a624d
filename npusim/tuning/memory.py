"""Finds runs that HBM or L2 bounds, and transfers whose rows are not aligned."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from npusim.core.access import Access
from npusim.core.profile import Cause, SiteUse
from npusim.pipes.aicore.lines import line_pattern
from npusim.report.text import size_text
from npusim.tuning.evidence import Evidence, Suspect, places, reaches_gm, with_figure
from npusim.tuning.tape import Edit, Recording, Step, Tape

_REFETCHED = 1.5
"""Data is being evicted and fetched again if HBM moves this many times the buffers' size."""


def find(evidence: Evidence) -> Iterator[Suspect]:
    """Give the memory that bounds the run, and the unaligned transfers."""
    transfers = [(t, step) for t in evidence.all_samples for step in t.steps if reaches_gm(step)]
    if evidence.is_memory_bound:
        size = max(each.buffer_bytes for each in evidence.outcome.load.memories)
        fits = evidence.profile.limit == "HBM" and size <= evidence.machine["l2.size"]
        uses = [evidence.use(tape, step) for tape, step in transfers]
        if fits and not any(step.work.uncached for _, step in transfers):
            yield _cold(evidence, uses, size)
        else:
            yield bound(evidence, uses, partial(Recording.edited, edit=_narrowed))
    yield from _unaligned(evidence, transfers)


def _heaviest(uses: Sequence[SiteUse]) -> list[SiteUse]:
    """Keep the transfers that take a tenth as long as the longest, or more."""
    longest = max((use.cycles for use in uses), default=0)
    return sorted({u for u in uses if u.cycles >= longest / 10}, key=lambda u: (-u.cycles, u.unit))


def _cause(evidence: Evidence, uses: Sequence[SiteUse], hint: str) -> Cause:
    limit, heaviest = evidence.profile.limit, _heaviest(uses)
    where = f" at {evidence.lines(heaviest)}" * bool(heaviest)
    message = f"the transfers{where} move data as fast as {limit} can serve it"
    return Cause(f"{limit}-bound".lower(), message, places(heaviest, "moves the bytes"), hint)


def bound(evidence: Evidence, uses: Sequence[SiteUse], narrowed: Edit) -> Suspect:
    """Word the limit of HBM or L2, whose remedy is to move fewer bytes."""
    hint = "move fewer bytes: use a narrower type, fuse kernels, or reuse each tile more on chip"
    load = evidence.outcome.load.memories[0]
    times = load.hbm_bytes / load.buffer_bytes if load.buffer_bytes else 0
    if times >= _REFETCHED and not load.uncached_bytes:
        hint = f"HBM moves each byte {times:.1f} times, so work on pieces that fit in L2; or {hint}"
    cycles, change = evidence.result.running_cycles / 2, "move half as many bytes to and from GM"
    return Suspect(_cause(evidence, uses, hint), cycles, change, narrowed, is_plain_fact=True)


def _cold(evidence: Evidence, uses: Sequence[SiteUse], size: float) -> Suspect:
    hint = (
        f"its {size_text(size)} of buffers fit in L2, so run it right after the kernel that writes "
        "them, or prefetch them; or else move fewer bytes"
    )
    edit = partial(_with_setting, "l2.warm_size", evidence.machine["l2.size"])
    cycles, change = evidence.result.running_cycles / 2, "have the inputs in L2 already"
    return Suspect(_cause(evidence, uses, hint), cycles, change, edit, is_plain_fact=True)


def _with_setting(key: str, value: float, recording: Recording) -> Recording:
    return replace(recording, machine=with_figure(recording.machine, key, value))


def _narrowed(tape: Tape) -> Tape:
    """Make each transfer to or from GM as it would be for elements of half the width."""

    def halved(access: Access) -> Access:
        if access.space.on_chip or not (buffer := access.space.below(access.address)):
            return access
        dims = tuple((count, stride // 2) for count, stride in access.dims)
        address = (access.address + buffer.base) // 2
        return access._replace(address=address, size=(access.size + 1) // 2, dims=dims)

    def narrowed(step: Step) -> Step:
        work = step.work._replace(size=(step.work.size + 1) // 2)
        return step._replace(work=work, footprint=partial(tuple, [*map(halved, step.footprint())]))

    return tape.with_steps([narrowed(step) if reaches_gm(step) else step for step in tape.steps])


def _unaligned(evidence: Evidence, transfers: Sequence[tuple[Tape, Step]]) -> Iterator[Suspect]:
    machine = evidence.machine
    line, alignment = machine["l2.line"], machine["gm.alignment"]
    hit_rate = evidence.result.traffic and evidence.result.traffic.l2_hit_rate
    cycles_a_byte = (0 if hit_rate is None else 1 - hit_rate) / machine["gm.core_bytes"]
    shares: dict[SiteUse, list[float]] = defaultdict(list)
    examples: dict[SiteUse, Access] = {}
    for tape, step in transfers:
        use = evidence.use(tape, step)
        for access in step.footprint() if use.critical else ():
            if access.space.on_chip or access.offsets is not None or not access.size:
                continue
            rows = line_pattern(access.address % line, access.size, access.dims, line, alignment)
            more = rows.splits * machine["gm.split_cost"]
            busy = max(evidence.costs[step.work].occupancy, step.work.size * cycles_a_byte)
            added = busy * more / (use.cycles / use.ops)
            shares[use].append(min(1 if evidence.is_memory_bound else added, more / (1 + more)))
            if more:
                examples.setdefault(use, access)
    saved = {use: use.critical * fmean(shares[use]) for use in examples}
    if uses := sorted(saved, key=lambda use: -saved[use]):
        example = examples[uses[0]]
        pitch = example.dims[-1][1] if example.dims else 0
        edit = partial(_with_setting, "gm.split_cost", 0)
        yield unaligned(evidence, uses, (example.size, pitch, alignment), sum(saved.values()), edit)


def unaligned(
    evidence: Evidence, uses: Sequence[SiteUse], row: tuple[int, int, int], saved: float, edit: Edit
) -> Suspect:
    """Word unaligned transfers, given the size and pitch of the worst's rows, and the alignment."""
    size, pitch, alignment = row
    rows = f"rows of {size:,} bytes" + f", {pitch:,} bytes apart," * bool(pitch)
    message = (
        f"{rows} cross {alignment}-byte boundaries that they need not, and so make extra "
        f"requests, at {evidence.lines(uses)}"
    )
    if pitch % alignment:
        change = f"make the rows' pitch in GM a multiple of {alignment} bytes"
        hint = f"{change}, and start each tile on such a multiple"
    else:
        change = f"start each row in GM on a multiple of {alignment} bytes"
        hint = f"align the arrays, and choose the tiles' widths, so as to {change}"
    return Suspect(
        Cause("unaligned-rows", message, places(uses, "unaligned"), hint), saved, change, edit
    )
