"""Which parts of a kernel's text a run left out.

A front end lists the stretches that some arguments would skip, and marks each as a core enters it.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from npusim.base.location import Location

Mark = tuple[Hashable, int]
"""The key of a stretch that has run, with 1 for a loop's second trip and otherwise 0."""


class Stretch(NamedTuple):
    """The lines of a branch's arm, a loop's body or a function, and the op that holds them."""

    location: Location
    first: int
    last: int
    is_loop: bool = False


@dataclass(frozen=True)
class Coverage:
    """What no core did in a run. Vector scopes and SIMT code count as one op each."""

    unrun: tuple[Stretch, ...] = ()
    """The stretches that never ran, in the order of the text, without those inside another."""
    single_trip: tuple[Stretch, ...] = ()
    """The loops that ran, but never made a second trip, though their bounds are no constants."""

    @property
    def unrun_lines(self) -> set[int]:
        """The numbers of the lines that never ran."""
        return {line for each in self.unrun for line in range(each.first, each.last + 1)}


@dataclass
class Visits:
    """The stretches of one launch by their keys, and the marks that its cores have left."""

    stretches: dict[Hashable, Stretch] = field(default_factory=dict)
    marks: set[Mark] = field(default_factory=set)


def coverage_of(launches: Iterable[Visits]) -> Coverage:
    """Find what none of some launches did."""
    stretches: dict[Hashable, Stretch] = {}
    marks: set[Mark] = set()
    for visits in launches:
        stretches |= visits.stretches
        marks |= visits.marks
    once = {key: each for key, each in stretches.items() if each.is_loop and (key, 1) not in marks}
    return Coverage(
        _outermost(each for key, each in stretches.items() if (key, 0) not in marks),
        tuple(sorted((each for key, each in once.items() if (key, 0) in marks), key=_order)),
    )


def _order(stretch: Stretch) -> tuple[str, int, int]:
    return stretch.location.path or "", stretch.first, -stretch.last


def _outermost(stretches: Iterable[Stretch]) -> tuple[Stretch, ...]:
    kept: list[Stretch] = []
    for each in sorted(stretches, key=_order):
        if not kept or each.location.path != kept[-1].location.path or each.last > kept[-1].last:
            kept.append(each)
    return tuple(kept)
