"""Works out which lanes of each load are ever used.

Loads have no mask: a kernel loads a whole register and masks the tail later. Following the loaded
value to those masks tells a harmless overrun from a real one. The value is followed through
lanewise instructions, comparisons, branches and loops; any other user needs all its lanes.
"""

from collections import defaultdict
from functools import reduce
from math import gcd
from typing import NamedTuple

from npusim.isa.pto.ir.kinds import is_mask, is_vector
from npusim.isa.pto.ir.scf import ControlFlow, control_flow, passed_values, walk
from npusim.isa.pto.syntax.tree import TERMINATORS, Operation, Region, Value
from npusim.isa.pto.vecscope.body import Body
from npusim.isa.pto.vecscope.instruction import VectorInstruction
from npusim.isa.pto.vecscope.registers import Mask, vector_type

Term = frozenset[tuple[Value | Mask, int]]
"""The lanes that are on in all of some masks, each with the number of lanes that it is read as."""
_MAX_TERMS = 8


class LiveLanes(NamedTuple):
    """The union of some terms, seen as `parts` equal parts of a vector; 0 parts fit any number."""

    parts: int = 0
    terms: frozenset[Term] = frozenset()

    def union(self, other: "LiveLanes") -> "LiveLanes":
        """Give the lanes that either of two sets has."""
        terms = self.terms | other.terms
        least = frozenset(term for term in terms if not any(each < term for each in terms))
        if frozenset() in least or len(least) > _MAX_TERMS:
            return EVERYTHING
        return LiveLanes(gcd(self.parts, other.parts), least)

    def within(self, mask: Value | Mask, lanes: int) -> "LiveLanes":
        """Keep the lanes that a mask lets through."""
        terms = frozenset(term | {(mask, lanes)} for term in self.terms)
        return LiveLanes(gcd(self.parts, lanes), terms)

    def coarsened(self, parts: int) -> "LiveLanes":
        """See the lanes as `parts` equal parts, each of which is needed whole or not at all."""
        return LiveLanes(gcd(self.parts, parts), self.terms)


EVERYTHING = LiveLanes(0, frozenset({frozenset()}))


def find_live_lanes(body: Body) -> dict[Operation, LiveLanes]:
    """Find the loads that are used only in part, and move their masks ahead of them."""
    regions = [region for each in walk(body.region.operations) for region in each.regions]
    late = {value for region in [body.region, *regions] for value in _hoist(body, region)}
    needs = _Needs(body, late)
    found = {}
    for operation, instruction in body.instructions_by_op.items():
        live = needs.of_results(operation)
        if instruction.load_parts and live.terms and live.terms != EVERYTHING.terms:
            found[operation] = live.coarsened(instruction.load_parts)
    return found


def _hoist(body: Body, region: Region) -> set[Value]:
    """Move the scalars and masks that need no data to the front; return the other results."""
    early: list[Operation] = []
    rest: list[Operation] = []
    late: set[Value] = set()
    after_effect = False
    for operation in region.operations:
        after_effect = after_effect or body.has_scalar_effect([operation])
        instruction = body.instructions_by_op.get(operation)
        values = operation.results + operation.operands
        stays = (
            after_effect
            or not operation.results
            or operation.regions
            or (instruction and (instruction.memory or instruction.serial))
            or any(value in late or is_vector(value.type) for value in values)
        )
        if stays:
            late.update(operation.results)
        (rest if stays else early).append(operation)
    region.operations[:] = early + rest
    return late


class _Place(NamedTuple):
    """Where a value is defined: its region, after those around it, and its turn in the body."""

    regions: tuple[Region, ...]
    turn: int


class _Needs:
    """The lanes of each register that its users need, worked out from the last user backwards."""

    def __init__(self, body: Body, late: set[Value]) -> None:
        self._body = body
        self._late = late
        self._lanes: dict[Value, LiveLanes] = defaultdict(LiveLanes)
        self._places: dict[Value, _Place] = {}
        self._survey((body.region,))
        while self._visit(body.region):
            pass

    def of_results(self, operation: Operation) -> LiveLanes:
        """Give the lanes that are needed of any of an op's results."""
        return reduce(LiveLanes.union, (self._lanes[v] for v in operation.results), LiveLanes())

    def _survey(self, regions: tuple[Region, ...]) -> None:
        places = self._places
        places.update(dict.fromkeys(regions[-1].arguments, _Place(regions, len(places))))
        for operation in regions[-1].operations:
            for inner in operation.regions:
                self._survey((*regions, inner))
            places.update(dict.fromkeys(operation.results, _Place(regions, len(places))))

    def _visit(self, region: Region) -> bool:
        """Go over a region once, and say whether a loop in it needs another round."""
        again = False
        for operation in reversed(region.operations):
            if instruction := self._body.instructions_by_op.get(operation):
                self._pass_back(operation, instruction)
            elif flow := control_flow(operation):
                self._pass_through(flow)
                again |= any([self._visit(inner) for inner in operation.regions])  # noqa: C419
                again |= self._pass_through(flow)
            elif operation.name not in TERMINATORS:
                for value in operation.operands:
                    self._add(value, EVERYTHING)
        return again

    def _pass_through(self, flow: ControlFlow) -> bool:
        grown = [self._add(source, self._lanes[target]) for source, target in passed_values(flow)]
        return any(grown)

    def _pass_back(self, operation: Operation, instruction: VectorInstruction) -> None:
        need = self.of_results(operation) if instruction.lanewise else EVERYTHING
        vectors = [value for value in operation.operands if is_vector(value.type)]
        masks = [value for value in operation.operands if is_mask(value.type)]
        for mask in masks:
            self._add(mask, need.coarsened(instruction.mask_lanes))
        if only := instruction.only_lanes:
            need = need.within(only, only.bits.size)
        masked = len(vectors[: instruction.masked_operands]) if instruction.mask_lanes else 0
        for index, vector in enumerate(vectors):
            is_masked = index < masked
            self._add(vector, need.within(masks[-1], instruction.mask_lanes) if is_masked else need)

    def _add(self, value: Value, need: LiveLanes) -> bool:
        """Add to what is needed of a register, and say whether that was anything new."""
        if not (is_vector(value.type) or is_mask(value.type)):
            return False
        terms = (frozenset(x for x in term if self._is_fixed(x[0], value)) for term in need.terms)
        old = self._lanes[value]
        new = old.union(LiveLanes(need.parts, frozenset(terms)))
        if is_vector(value.type):
            new = new.coarsened(vector_type(value).lanes)
        self._lanes[value] = new
        return new != old

    def _is_fixed(self, mask: Value | Mask, value: Value) -> bool:
        """Whether a mask is known when a value is made, and is the same wherever that is used.

        A carried value is made in one iteration and used in the next, so only masks from outside
        its loop count.
        """
        if isinstance(mask, Mask):
            return True
        (homes, made), (regions, turn) = self._places[mask], self._places[value]
        if homes[-1] is regions[-1]:
            return value.owner is not None and mask not in self._late
        return made < turn and homes[-1] in regions
