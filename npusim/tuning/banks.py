"""Finds vector ops whose operands clash in UB's banks, and a layout in which they do not."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from npusim.analysis.wording import listed
from npusim.core.profile import Cause
from npusim.core.work.aicore import BANK_GROUPS, BLOCK_BYTES, VECTOR_BYTES, Placement, TileWork
from npusim.core.work.vector import Instruction, Loop, VectorWork
from npusim.tuning.evidence import MOST_LISTED, Evidence, Suspect, places
from npusim.tuning.tape import Recording, Step, Tape, merged, total_size

_TURN = BANK_GROUPS * BLOCK_BYTES
"""Addresses that are this far apart lie in the same group of banks."""
_MOST_MOVED = 8

Shifts = Mapping[tuple[int, int], int]
"""How many bytes to move each of some ranges of UB."""


def find(evidence: Evidence) -> Iterator[Suspect]:
    """Give, for each kernel, the ops that another layout would make faster."""
    for sample in evidence.samples:
        steps = [step for step in sample.steps if type(step.work) in (TileWork, VectorWork)]
        if sum(use.critical for use in evidence.uses(sample, steps)) < evidence.floor:
            continue
        shifts, names = ({}, []) if evidence.machine.is_a5 else _best_shifts(evidence, sample)
        before: dict[int, float] = defaultdict(float)
        gains: dict[int, float] = defaultdict(float)
        changed = [(step, work) for step in steps if (work := _laid_out(step, shifts)) != step.work]
        sites = {id(step.site): step for step, _ in changed}
        for step in (each for each in steps if id(each.site) in sites):
            before[id(step.site)] += evidence.costs[step.work].latency
        for step, work in changed:
            gains[id(step.site)] += evidence.costs[step.work].latency - evidence.costs[work].latency
        saved = {
            n: evidence.use(sample, s).critical * gains[n] / before[n] for n, s in sites.items()
        }
        if slow := [sites[n] for n in sorted(saved, key=lambda n: -saved[n]) if gains[n] > 0]:
            yield _suspect(evidence, sample, slow, shifts, names, sum(saved.values()))


def _suspect(
    evidence: Evidence,
    sample: Tape,
    slow: list[Step],
    shifts: Shifts,
    names: list[str],
    saved: float,
) -> Suspect:
    changes = [f"move {listed(names, MOST_LISTED)}"] * bool(names)
    if any(_with_odd_strides(step.work) != step.work for step in slow):
        changes.append("make the stride between blocks odd")
    change, sites = ", and ".join(changes), [step.site for step in slow]
    if names:
        rule = (
            f"two sources are read together if they lie {VECTOR_BYTES} bytes apart, modulo "
            f"{_TURN}, so add multiples of {_TURN} to keep any tiles from overlapping"
        )
    else:
        rule = "one more row in the tile does that, as `compact = row_plus_one` gives an NZ tile"
    message = f"the operands of {sites[0].name} at {evidence.lines(sites)} clash in UB's banks"
    if any(site.name != sites[0].name for site in sites):
        message = f"the operands of the vector ops at {evidence.lines(sites)} clash in UB's banks"
    cause = Cause("bank-conflict", message, places(sites, "clashes"), f"{change}; {rule}")
    edit = partial(Recording.edited, edit=partial(_edited, shifts), like=sample)
    return Suspect(cause, saved, change, edit)


def _edited(shifts: Shifts, tape: Tape) -> Tape:
    return tape.with_steps([step._replace(work=_laid_out(step, shifts)) for step in tape.steps])


def _laid_out(step: Step, shifts: Shifts) -> Any:
    work = _with_odd_strides(step.work)
    return _shifted(work, _addresses(step), shifts) if shifts and type(work) is TileWork else work


def _with_odd_strides(work: Any) -> Any:
    """Lengthen each even stride between blocks by one."""
    if type(work) in (Placement, Instruction):
        stride = work.block_stride
        return work._replace(block_stride=stride | 1) if stride and stride % 2 == 0 else work
    if type(work) is TileWork:
        return work._replace(placement=tuple(map(_with_odd_strides, work.placement)))
    if type(work) in (VectorWork, Loop):
        return work._replace(body=tuple(map(_with_odd_strides, work.body)))
    return work


def _addresses(step: Step) -> tuple[int, ...]:
    """Give the full address of each of a step's placements, or none if they cannot be matched."""
    if type(step.work) is not TileWork or not step.work.placement:
        return ()
    accesses = [each for each in step.footprint() if not each.scratch]
    addresses = [each.address for each in sorted(accesses, key=lambda each: each.kind == "read")]
    stated = [each.address for each in step.work.placement]
    return tuple(addresses) if [Placement.of(a, 0).address for a in addresses] == stated else ()


def _shifted(work: TileWork, addresses: tuple[int, ...], shifts: Shifts) -> TileWork:
    def moved(address: int) -> int:
        return address + sum(by for (low, high), by in shifts.items() if low <= address < high)

    pairs = zip(addresses, work.placement, strict=False)
    placement = tuple(Placement.of(moved(at), old.pitch, old.block_stride) for at, old in pairs)
    return work._replace(placement=placement) if placement else work


def _best_shifts(evidence: Evidence, sample: Tape) -> tuple[Shifts, list[str]]:
    """Move one tile at a time to where it saves most, while UB has room, and word the moves."""
    weights: Counter[tuple[TileWork, tuple[int, ...]]] = Counter()
    for step in sample.steps:
        if addresses := _addresses(step):
            weights[_with_odd_strides(step.work), addresses] += evidence.use(sample, step).ops
    if not weights:
        return {}, []
    in_ub = [each for step in sample.steps for each in step.footprint() if each.space.name == "ub"]
    ranges = merged({each.extent for each in in_ub})
    users = defaultdict(list)
    for work, addresses in weights:
        for tile in {ranges[bisect_right(ranges, (at, 1 << 62)) - 1] for at in addresses}:
            users[tile].append((work, addresses))
    room = evidence.machine["buffers.ub"] - total_size(ranges)
    shifts: dict[tuple[int, int], int] = {}

    def cost(tile: tuple[int, int], by: int) -> float:
        moved = ((_shifted(*key, shifts | {tile: by}), weights[key]) for key in users[tile])
        return sum(evidence.costs[work].occupancy * count for work, count in moved)

    while len(shifts) < _MOST_MOVED:
        moves = [
            (cost(tile, 0) - cost(tile, by), tile, by)
            for tile in users.keys() - shifts.keys()
            for by in ((aim - tile[0]) % _TURN for aim in (0, VECTOR_BYTES))
            if 0 < by <= room
        ]
        gain, tile, by = max(moves, default=(0, (0, 0), 0))
        if gain <= 0:
            break
        shifts[tile], room = by, room - by
    names = {each.address: each.name for each in in_ub}
    moves_in_words = (
        f"{names.get(low) or hex(low)} up by {by} bytes" for (low, _), by in shifts.items()
    )
    return shifts, [*dict.fromkeys(moves_in_words)]
