"""The pipe ops of one function, and where each of them stands."""

from collections.abc import Iterator
from typing import NamedTuple

from npusim.isa.pto.ir.pipes import PipeEnd, ends_of
from npusim.isa.pto.syntax.tree import BLOCKS, SECTIONS, Operation, Region

Faults = Iterator[tuple[Operation, str]]
"""Ops that `ptoas` refuses, each with a reason that is worded to follow its name."""


class _Place(NamedTuple):
    region: Region
    position: int
    owner: Operation


class Survey:
    """A function on a target, with its pipe ends."""

    def __init__(self, function: Operation, *, is_a5: bool) -> None:
        self.function = function
        self.is_a5 = is_a5
        self.ends = ends_of(function)
        self._places = {
            op: _Place(region, position, owner)
            for owner in function.walk()
            for region in owner.regions
            for position, op in enumerate(region.operations)
        }

    def named(self, *names: str) -> list[Operation]:
        """List the function's ops that have one of these names."""
        return [op for op in self._places if op.name in names]

    def with_id(self, number: int) -> list[PipeEnd]:
        """List the ends that a front end gave this id."""
        return [end for end in self.ends if end.id == number]

    def core_kind(self, op: Operation) -> str | None:
        """Name the kind of core that an op's section or function is marked for.

        A mark on the module does not count. A tile op's helper is for `any` core.
        """
        if "pto.tileop.helper" in self.function.attributes:
            return "any"
        for place in self._outwards(op):
            if place.owner.name in SECTIONS:
                return place.owner.name.removeprefix("pto.section.")
        kind = self.function.attributes.get("pto.kernel_kind")
        return None if kind is None else str(kind).lower()

    def before(self, op: Operation) -> list[Operation]:
        """List the ops that come before one in its own region."""
        place = self._places[op]
        return place.region.operations[: place.position]

    def precedes(self, first: Operation, second: Operation) -> bool:
        """Whether an op has always run before another. In the blocks of `cf`, it is taken to."""
        own = self._places[first]
        return own.owner.name == BLOCKS or any(
            place.region is own.region and place.position > own.position
            for place in self._outwards(second)
        )

    def _outwards(self, op: Operation) -> Iterator[_Place]:
        while op in self._places:
            yield self._places[op]
            op = self._places[op].owner


def misplaced(survey: Survey, op: Operation, kind: str | None) -> Faults:
    """Refuse an op outside the code of its kind of core, or with None of either kind."""
    found = survey.core_kind(op)
    if found is None or (kind and found not in (kind, "any")):
        wanted = kind or "cube or vector"
        yield op, f"has to be in a {wanted} section, or a function with that pto.kernel_kind"
