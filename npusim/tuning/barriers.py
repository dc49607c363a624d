"""Finds barriers that order nothing, and those that stop all pipes where flags would do."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from npusim.core.op import SCALAR, Site
from npusim.core.profile import Cause
from npusim.tuning.evidence import Evidence, Suspect, places
from npusim.tuning.tape import Recording, Step, Tape


def find(evidence: Evidence) -> Iterator[Suspect]:
    """Give the needless and the wide barriers of each kernel."""
    for sample in evidence.samples:
        barriers = written_barriers(sample.steps)
        uses = evidence.uses(sample, barriers)
        if sum(use.cycles + use.waited for use in uses) < evidence.floor:
            continue
        needed = {site for t in evidence.tapes_like(sample) for site in _needed(evidence, t)}
        needless = _sites([step for step in barriers if id(step.site) not in needed])
        wide = _sites([step for step in barriers if step.unit == SCALAR])
        saved = 0.0
        if needless and evidence.is_complete(sample):
            saved, _ = evidence.trial(sample, _deleted(needless, sample))
            yield _needless(evidence, sample, needless, saved)
        if wide.keys() - needless.keys():
            more = evidence.trial(sample, _narrowed(evidence, wide, sample))[0]
            if more >= saved + evidence.floor:
                yield _wide(evidence, sample, wide, more)


def written_barriers(steps: Sequence[Step]) -> list[Step]:
    """List the barriers that are instructions of their own, and that some work comes after."""
    end = max((at for at, step in enumerate(steps) if step.kind == "work"), default=0)
    compound = {id(step.site) for step in steps if step.kind != "barrier"}
    return [s for s in steps[:end] if s.kind == "barrier" and id(s.site) not in compound]


def _sites(steps: Sequence[Step]) -> dict[int, Site]:
    return {id(step.site): step.site for step in steps}


def _needed(evidence: Evidence, tape: Tape) -> set[int]:
    """Keep the last barrier before each conflict that nothing else orders, and give their sites."""
    order = evidence.order(tape)
    by_flags, latest, steps = order.clocks(barriers=False), order.latest, tape.steps
    last: dict[int, int] = {}
    """The position of the latest barrier, by its unit's place in a clock."""
    kept: dict[int, int] = {}
    needed, position = set(), 0
    for earlier, later in order.ordered(order.conflicts):
        for at in range(position, later):
            if steps[at].kind == "barrier":
                last[order.unit_of(at)] = at
        position, unit = later, order.unit_of(earlier)
        able = (unit, 0) if unit == order.unit_of(later) else (0,)
        if by_flags[later][unit] >= earlier or any(kept.get(each, -1) > earlier for each in able):
            continue
        for each in able:
            if each in last and latest[last[each]][unit] >= earlier:
                kept[each] = last[each]
                needed.add(id(steps[last[each]].site))
                break
    return needed


def _deleted(sites: Collection[int], tape: Tape) -> Tape:
    steps = [s._replace(kind="nothing") if id(s.site) in sites else s for s in tape.steps]
    return tape.with_steps(steps)


def _narrowed(evidence: Evidence, sites: Collection[int], tape: Tape) -> Tape:
    order = evidence.order(tape)
    dropped = {at for at, step in enumerate(tape.steps) if id(step.site) in sites}
    return order.resynced(dropped, order.conflicts)


def _needless(evidence: Evidence, sample: Tape, sites: dict[int, Site], saved: float) -> Suspect:
    lines, many = evidence.lines(sites.values()), len(sites) > 1
    cause = Cause(
        "needless-barrier",
        f"the barrier{'s' * many} at {lines} order{'s' * (not many)} no two ops that use the same "
        "bytes and are not in order already",
        places(sites.values(), "orders nothing"),
        f"delete {'them' if many else 'it'}; `npusim sync` trims needless sync, and checks that",
    )
    edit = partial(Recording.edited, edit=partial(_deleted, sites), like=sample)
    return Suspect(cause, saved, f"delete the barrier{'s' * many} at {lines}", edit)


def _wide(evidence: Evidence, sample: Tape, sites: dict[int, Site], saved: float) -> Suspect:
    lines, many = evidence.lines(sites.values()), len(sites) > 1
    cause = Cause(
        "wide-barrier",
        f"the barrier{'s' * many} at {lines} stop{'s' * (not many)} every pipe, though only "
        "some ops have to wait",
        places(sites.values(), "stops every pipe"),
        "order just those ops, with flags between their pipes; `npusim sync` writes the flags",
    )
    edit = partial(Recording.edited, edit=partial(_narrowed, evidence, sites), like=sample)
    return Suspect(cause, saved, f"use flags for the barrier{'s' * many} at {lines}", edit)
