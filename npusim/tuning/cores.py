"""Finds cores that have no work, and a last wave that only a few of them take part in.

The remedy deals the trips of a loop out evenly among all the cores. That is offered only if no
trip uses what another has made.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from npusim.base.text import plural
from npusim.core.launch import LaunchState
from npusim.core.load import CoreLoad
from npusim.core.op import Site
from npusim.core.profile import Cause
from npusim.tuning.evidence import Evidence, Suspect, places
from npusim.tuning.tape import Blocks, Recording, Step, Tape, loops_of, trip_of

_FULL = 0.8
"""A launch that gives work to this share of the cores, for this share of its time, fills them."""
_CROWDED = 0.5
"""A task is not told to take more cores if others had this share of them while it ran."""
_WORTH_SHARING = 0.15
"""Work is worth more cores if one unit spends this share of the run on it."""


class _Waste(NamedTuple):
    """How one launch leaves cores idle."""

    kind: str
    message: str
    cycles: float


def find(evidence: Evidence) -> Iterator[Suspect]:
    """Give each kernel on the critical path that leaves much of the chip idle."""
    result, states = evidence.result, evidence.outcome.launches
    if evidence.is_memory_bound:
        return
    loads: dict[int, list[CoreLoad]] = defaultdict(list)
    for load in evidence.outcome.load.cores.values():
        loads[load.launch].append(load)
    wastes: dict[Hashable, list[_Waste]] = defaultdict(list)
    crowding = _Crowding(states)
    for number in result.critical_tasks if result.tasks else [0]:
        state = states[number]
        waste = _waste(evidence, state, loads[number])
        if waste and crowding.by_others(state) < _CROWDED:
            wastes[state.launch.kernel, state.launch.name].append(waste)
    for kernel, its in wastes.items():
        cycles = sum(waste.cycles for waste in its)
        samples = [tape for tape in evidence.all_samples if tape.kernel == kernel]
        if cycles >= _WORTH_SHARING * (result.cycles or 0) and samples:
            worst = max(its, key=lambda waste: waste.cycles)._replace(cycles=cycles)
            yield _suspect(evidence, max(samples, key=evidence.critical), worst)


class _Crowding:
    """How much of the chip's cores a run's launches have taken, up to each time."""

    def __init__(self, states: Sequence[LaunchState]) -> None:
        self._areas = {}
        for kind in ("cube", "vector"):
            changes: dict[float, float] = defaultdict(float, {0: 0})
            for each in (s for s in states if s.launch.occupies in (kind, "cluster")):
                share = min(each.started / each.launch.slots, 1)
                changes[each.start or 0] += share
                changes[each.end or 0] -= share
            times, steps = np.array(sorted(changes.items())).T
            self._areas[kind] = times, np.append(0, np.cumsum(steps.cumsum()[:-1] * np.diff(times)))

    def by_others(self, state: LaunchState) -> float:
        """Give the mean share of its kind of core that other launches had while one ran."""
        start, end, launch = state.start or 0, state.end or 0, state.launch
        kinds = (kind for kind in self._areas if launch.occupies in (kind, "cluster"))
        area = max(np.ptp(np.interp([start, end], *self._areas[kind])) for kind in kinds)
        return float(area) / max(end - start, 1) - min(state.started / launch.slots, 1)


def _waste(evidence: Evidence, state: LaunchState, loads: Sequence[CoreLoad]) -> _Waste | None:
    launch, working = state.launch, [load for load in loads if load.blocks]
    ends = {load.slot: load.end for load in sorted(working, key=lambda load: load.end)}
    if not ends:
        return None
    kinds = {load.kind for load in loads}
    noun = "AI core" if len(kinds) > 1 or len(loads) > state.started else f"{min(kinds)} core"
    cores, busy = plural(launch.slots, noun), max(max(load.busy.values()) for load in working)
    subject = launch.name if evidence.result.tasks else "the kernel"
    if len(ends) <= _FULL * launch.slots:
        why = f"it has {plural(launch.blocks, 'block')}"
        if len(ends) < launch.blocks:
            why = f"{launch.blocks - len(ends)} of its {launch.blocks} blocks find no work"
        message = f"{subject} uses only {len(ends)} of the {cores}, because {why}"
        return _Waste("idle-cores", message, busy * (1 - len(ends) / launch.slots))
    last, usual, start = max(ends.values()), median(ends.values()), state.start or 0
    if fmean(ends.values()) - start >= _FULL * (last - start):
        return None
    late = sum(end > (usual + last) / 2 for end in ends.values())
    early = max(end for end in ends.values() if end <= (usual + last) / 2)
    message = f"{subject} spends its last {last - early:,.0f} cycles on {late} of the {cores}"
    if launch.blocks > launch.slots:
        message += f", because its {launch.blocks} blocks run in waves of {launch.slots}"
    return _Waste("last-wave", message, last - fmean(ends.values())) if last > early else None


def _suspect(evidence: Evidence, sample: Tape, waste: _Waste) -> Suspect:
    launch = evidence.outcome.launches[sample.core.launch].launch
    loop = _independent_loop(evidence, sample)
    if loop is None:
        costliest = max(evidence.uses(sample, sample.steps), key=lambda use: use.critical)
        hint = (
            f"cut the work, most of it at {evidence.lines([costliest])}, into smaller pieces: "
            f"{launch.slots} of one size, or a multiple of that"
        )
        cause = Cause(waste.kind, waste.message, places([costliest], "the costliest op"), hint)
        return Suspect(cause, waste.cycles, is_plain_fact=True)
    change = f"share the trips of the loop at {evidence.lines([loop])} evenly"
    hint = (
        f"the trips of the loop at {evidence.lines([loop])} are independent, so share them among "
        f"{launch.slots} blocks, with tiles of a size that gives each block as many"
    )
    if evidence.recording:
        trips = sum(
            len(_cut(block[0], loop).trips) for block in evidence.recording.blocks[launch.number]
        )
        change += f" among {plural(min(trips, launch.slots), 'block')}"
    cause = Cause(waste.kind, waste.message, places([loop], "its trips are independent"), hint)
    edit = partial(_dealt, sample.kernel, loop)
    return Suspect(cause, waste.cycles, change, edit, is_plain_fact=True)


def _independent_loop(evidence: Evidence, sample: Tape) -> Site | None:
    """Find the outermost loop of several trips that has most of a block's ops, if it can be cut."""
    from npusim.tuning.independence import can_cut

    work = [step for step in sample.steps if step.kind == "work"]
    repeated = {id(site): site for s in work for site, iteration in loops_of(s.trip) if iteration}
    outermost = (
        next((s for s, _ in loops_of(step.trip) if id(s) in repeated), None) for step in work
    )
    heaviest = Counter(id(site) for site in outermost if site).most_common(1)
    if not heaviest or not evidence.is_complete(sample):
        return None
    loop = repeated[heaviest[0][0]]
    tapes = evidence.recording.tapes() if evidence.recording else evidence.all_samples
    is_free = all(can_cut(evidence, tape, loop) for tape in tapes if tape.kernel == sample.kernel)
    return loop if is_free else None


class _Cut(NamedTuple):
    """A tape's steps before a loop, in each of its trips, and after it."""

    head: list[Step]
    trips: list[list[Step]]
    tail: list[Step]


def _cut(tape: Tape, loop: Site) -> _Cut:
    cut = _Cut([], [], [])
    for trip, steps in groupby(tape.steps, lambda step: trip_of(step, loop)):
        if trip is not None:
            cut.trips.append([*steps])
        else:
            (cut.tail if cut.trips else cut.head).extend(steps)
    return cut


def _dealt(kernel: Hashable, loop: Site, recording: Recording) -> Recording:
    """Deal out the trips of each launch of a kernel."""
    blocks = dict(recording.blocks)
    for launch in recording.launches:
        if (launch.kernel, launch.name) == kernel and launch.number in blocks:
            blocks[launch.number] = _deal(blocks[launch.number], loop, launch.slots)
    return replace(recording, blocks=blocks)


def _deal(blocks: Blocks, loop: Site, slots: int) -> Blocks:
    """Give each new block a run of trips, with the work around the loops that they come from."""
    roles = [[_cut(tape, loop) for tape in tapes] for tapes in zip(*blocks, strict=True)]
    trips = [[(cut, trip) for cut in cuts for trip in cut.trips] for cuts in roles]
    count = min(slots, *map(len, trips))
    loopless = (cut for cuts in roles for cut in cuts if not cut.trips)
    if not count or any(step.kind == "work" for cut in loopless for step in cut.head):
        return blocks
    return [
        [
            tape.with_steps(_joined(its[n * len(its) // count : (n + 1) * len(its) // count]))
            for tape, its in zip(blocks[0], trips, strict=True)
        ]
        for n in range(count)
    ]


def _joined(trips: Sequence[tuple[_Cut, list[Step]]]) -> list[Step]:
    steps, last = list(trips[0][0].head), trips[0][0]
    for cut, trip in trips:
        if cut is not last:
            steps += [step for step in last.tail + cut.head if step.kind == "work"]
        steps, last = steps + trip, cut
    steps += last.tail
    return [
        step._replace(after=tuple(b for b in step.after if b <= at))
        for at, step in enumerate(steps)
    ]
