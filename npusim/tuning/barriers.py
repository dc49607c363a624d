"""Finds barriers that order nothing, and those that stop all pipes where flags would do."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from npusim.core.access import overlap
from npusim.core.op import SCALAR, Site
from npusim.core.profile import Cause
from npusim.tuning.evidence import Evidence, Suspect, places
from npusim.tuning.tape import Edit, Recording, Step, Tape

if TYPE_CHECKING:
    from npusim.tuning.order import Conflict, Order

_WORDS = {
    "needless-barrier": (
        "all ops that use the same bytes are in order without {}",
        "run `npusim sync`, which deletes each that other arguments do not need either",
        "delete {}",
    ),
    "wide-barrier": (
        "every pipe stops at {}, though only some ops have to wait",
        "order just those ops with flags, which `npusim sync` writes once the barriers are deleted",
        "use flags for {}",
    ),
}
"""Each cause's message, hint and change."""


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
            edit = partial(Recording.edited, edit=partial(_deleted, needless), like=sample)
            suspect = _suspect(evidence, "needless-barrier", needless, saved, edit)
            yield _qualified(evidence, suspect, [*needless.values()])
        if wide.keys() - needless.keys():
            more = evidence.trial(sample, _narrowed(evidence, wide, sample))[0]
            if more >= saved + evidence.floor:
                edit = partial(
                    Recording.edited, edit=partial(_narrowed, evidence, wide), like=sample
                )
                yield _suspect(evidence, "wide-barrier", wide, more, edit)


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
    for earlier, later in order.ordered([*_hazards(evidence, order)]):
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


def _hazards(evidence: Evidence, order: "Order") -> Iterator["Conflict"]:
    """Leave out the conflicts that a pipe keeps in order by itself, by the race check's rules."""
    from npusim.analysis.sanitize.races import is_chained, keeps_order, overlapping_units

    overlapping = overlapping_units(evidence.machine)
    for conflict in order.conflicts:
        earlier, later, access = conflict
        step = order.steps[later]
        if access and order.steps[earlier].unit == step.unit:
            theirs = [
                a
                for a in order.footprints[earlier]
                if a.space is access.space and overlap(a, access)
            ]
            is_passed_on = (
                is_chained(access, step.unit, order.footprints[later])
                and any(each.kind == "write" for each in theirs)
                and all(each.offsets is None and each.pattern == access.pattern for each in theirs)
            )
            if is_passed_on or keeps_order(step.work) or step.unit not in overlapping:
                continue
        yield conflict


def _qualified(evidence: Evidence, suspect: Suspect, barriers: Sequence[Site]) -> Suspect:
    """Promise no gain if the run left out code, or second trips, that may need some barriers."""
    coverage, brief = evidence.result.coverage, evidence.result.brief
    if coverage is None:
        return suspect
    path, lines = barriers[0].location.path, [site.location.line or 0 for site in barriers]
    doubts = [
        f"the loop at {brief(loop.location)} made only one trip"
        for loop in coverage.single_trip
        if loop.location.path == path and any(loop.first <= line <= loop.last for line in lines)
    ] + [
        f"the code under {brief(stretch.location)} never ran"
        for stretch in coverage.unrun
        if stretch.location.path == path
    ]
    if not doubts:
        return suspect
    message = f"with these arguments, {suspect.cause.message}; but {doubts[0]}"
    return Suspect(replace(suspect.cause, message=message), suspect.cycles)


def _deleted(sites: Collection[int], tape: Tape) -> Tape:
    steps = [s._replace(kind="nothing") if id(s.site) in sites else s for s in tape.steps]
    return tape.with_steps(steps)


def _narrowed(evidence: Evidence, sites: Collection[int], tape: Tape) -> Tape:
    order = evidence.order(tape)
    dropped = {at for at, step in enumerate(tape.steps) if id(step.site) in sites}
    return order.resynced(dropped, order.conflicts)


def _suspect(
    evidence: Evidence, kind: str, sites: dict[int, Site], saved: float, edit: Edit
) -> Suspect:
    fault, hint, change = _WORDS[kind]
    barriers = f"the barrier{'s' * (len(sites) > 1)} at {evidence.lines(sites.values())}"
    cause = Cause(
        kind, fault.format(barriers), places(sites.values(), kind.replace("-", " ")), hint
    )
    return Suspect(cause, saved, change.format(barriers), edit)
