"""Which lanes of each load are ever used.

Loads have no mask: a kernel loads a whole register and masks the tail later. Following the loaded
value to those masks tells a harmless overrun from a real one.
"""

from collections import defaultdict
from math import gcd
from typing import NamedTuple

from npusim.isa.pto.ir.kinds import is_mask, is_vector
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.vecscope.body import Body, walk
from npusim.isa.pto.vecscope.instruction import Behaviour
from npusim.isa.pto.vecscope.registers import vector_type

Term = frozenset[tuple[Value, int]]
"""The lanes that are on in all of some masks, each with the number of lanes that it is read as."""
_MAX_TERMS = 8


class Demand(NamedTuple):
    """The union of some terms, seen as `parts` equal parts of a vector; 0 parts fit any number."""

    parts: int = 0
    terms: frozenset[Term] = frozenset()

    def union(self, other: "Demand") -> "Demand":
        """What either needs."""
        terms = self.terms | other.terms
        least = frozenset(term for term in terms if not any(each < term for each in terms))
        if frozenset() in least or len(least) > _MAX_TERMS:
            return EVERYTHING
        return Demand(gcd(self.parts, other.parts), least)

    def within(self, mask: Value, lanes: int) -> "Demand":
        """The part of it that a mask lets through."""
        terms = frozenset(term | {(mask, lanes)} for term in self.terms)
        return Demand(gcd(self.parts, lanes), terms)

    def coarsened(self, parts: int) -> "Demand":
        """The same, for a vector whose `parts` equal parts are each needed whole or not at all."""
        return Demand(gcd(self.parts, parts), self.terms)


EVERYTHING = Demand(0, frozenset({frozenset()}))


def find_demands(body: Body) -> dict[Operation, Demand]:
    """The loads that are used only in part. Their masks are moved ahead of them in the body."""
    regions = [region for each in walk(body.region.operations) for region in each.regions]
    found: dict[Operation, Demand] = {}
    for region in [body.region, *regions]:
        found |= _demands_in(body, region, late=_hoist(body, region))
    return found


def _hoist(body: Body, region: Region) -> set[Value]:
    """Move the scalars and masks that need no data to the front; return the other results."""
    early: list[Operation] = []
    rest: list[Operation] = []
    late: set[Value] = set()
    after_effect = False
    for operation in region.operations:
        after_effect = after_effect or body.has_scalar_effect([operation])
        behaviour = body.behaviours.get(operation)
        values = operation.results + operation.operands
        stays = (
            after_effect
            or not operation.results
            or operation.regions
            or (behaviour and (behaviour.memory or behaviour.serial))
            or any(value in late or is_vector(value.type) for value in values)
        )
        if stays:
            late.update(operation.results)
        (rest if stays else early).append(operation)
    region.operations[:] = early + rest
    return late


def _demands_in(body: Body, region: Region, late: set[Value]) -> dict[Operation, Demand]:
    needed: dict[Value, Demand] = defaultdict(Demand)
    found = {}
    for operation in reversed(region.operations):
        behaviour = body.behaviours.get(operation)
        if behaviour is None:
            needed.update((v, EVERYTHING) for each in operation.walk() for v in each.operands)
            continue
        demand = Demand()
        for result in operation.results:
            if is_vector(result.type):
                demand = demand.union(needed[result])
            elif is_mask(result.type):
                demand = EVERYTHING
        if behaviour.pieces and demand.terms and demand.terms != EVERYTHING.terms:
            found[operation] = demand.coarsened(behaviour.pieces)
        _pass_back(operation, behaviour, demand, needed, late)
    return found


def _pass_back(
    operation: Operation,
    behaviour: Behaviour,
    demand: Demand,
    needed: dict[Value, Demand],
    late: set[Value],
) -> None:
    vectors = [value for value in operation.operands if is_vector(value.type)]
    masks = [value for value in operation.operands if is_mask(value.type)]
    gated = vectors[: behaviour.gated] if behaviour.gate and masks[-1] not in late else []
    for index, vector in enumerate(vectors):
        need = demand if behaviour.lanewise else EVERYTHING
        if index < len(gated):
            need = need.within(masks[-1], behaviour.gate)
        needed[vector] = needed[vector].union(need).coarsened(vector_type(vector).lanes)
