"""Finds the sync inside a core that a race between cores may come from.

A signal to another core promises only what its own pipe knows to have ended, and a wait for one
holds up only its own pipe. A flag or a barrier on either side can complete such a chain.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npusim.base.finding import Finding, MissingBarrier
from npusim.core.op import SCALAR
from npusim.ordering.pending import Work
from npusim.ordering.plan import Plan


class Link(NamedTuple):
    """The lines of two ops that are to be ordered by the signals between their cores."""

    first: int | None
    second: int | None
    """None if the signal is the first op's pipe's next write, which may overtake it."""


def links_for(findings: Sequence[Finding]) -> Iterator[Link]:
    """Yield both orders of each race's ops, since timing may have turned them round."""
    for finding in findings:
        if finding.kind == "race" and isinstance(finding.fix, MissingBarrier):
            yield Link(finding.fix.after.line, None)
        elif finding.kind == "race" and not finding.fix and len(finding.locations) > 1:
            second, first = (where.line for where in finding.locations[:2])
            yield from (Link(first, second), Link(second, first))


def require(plan: Plan, link: Link) -> None:
    """Have the signals after one op wait for it, and the other op wait for the waits before it."""
    works = plan.model.works
    firsts, seconds = ({work for work in works if _is_at(work, line)} for line in link)
    for run in plan.model.runs:
        unsent: dict[Work, set[str]] = {}
        taken: dict[str, Work] = {}
        for work, event in run:
            writes = any(each.kind != "read" and not each.space.on_chip for each in event.footprint)
            for first, told in unsent.items():
                is_next = link.second is None and writes and work.unit == first.unit
                is_signal = work.action == "send" and work.unit != first.unit
                if work.unit not in told and (is_signal or is_next):
                    plan.require(first, work)
                    told.add(work.unit)
            if work in seconds:
                for wait in (wait for unit, wait in taken.items() if unit != work.unit):
                    plan.require(wait, work)
            if work in firsts and work.action == "work":
                unsent[work] = set()
            if work.action == "take" and work.unit != SCALAR:
                taken[work.unit] = work


def _is_at(work: Work, line: int | None) -> bool:
    return any(line == own for own, _ in work.item.positions)
