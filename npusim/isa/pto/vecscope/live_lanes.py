"""Which lanes of each load are ever used.

Loads have no mask: a kernel loads a whole register and masks the tail later. Following the loaded
value to those masks tells a harmless overrun from a real one.
"""

from collections import defaultdict
from math import gcd
from typing import NamedTuple

from npusim.isa.pto.ir.kinds import is_mask, is_vector
from npusim.isa.pto.ir.scf import walk
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.vecscope.body import Body
from npusim.isa.pto.vecscope.instruction import VectorInstruction
from npusim.isa.pto.vecscope.registers import vector_type

Term = frozenset[tuple[Value, int]]
"""The lanes that are on in all of some masks, each with the number of lanes that it is read as."""
_MAX_TERMS = 8


class LiveLanes(NamedTuple):
    """The union of some terms, seen as `parts` equal parts of a vector; 0 parts fit any number."""

    parts: int = 0
    terms: frozenset[Term] = frozenset()

    def union(self, other: "LiveLanes") -> "LiveLanes":
        """What either needs."""
        terms = self.terms | other.terms
        least = frozenset(term for term in terms if not any(each < term for each in terms))
        if frozenset() in least or len(least) > _MAX_TERMS:
            return EVERYTHING
        return LiveLanes(gcd(self.parts, other.parts), least)

    def within(self, mask: Value, lanes: int) -> "LiveLanes":
        """The part of it that a mask lets through."""
        terms = frozenset(term | {(mask, lanes)} for term in self.terms)
        return LiveLanes(gcd(self.parts, lanes), terms)

    def coarsened(self, parts: int) -> "LiveLanes":
        """The same, for a vector whose `parts` equal parts are each needed whole or not at all."""
        return LiveLanes(gcd(self.parts, parts), self.terms)


EVERYTHING = LiveLanes(0, frozenset({frozenset()}))


def find_live_lanes(body: Body) -> dict[Operation, LiveLanes]:
    """The loads that are used only in part. Their masks are moved ahead of them in the body."""
    regions = [region for each in walk(body.region.operations) for region in each.regions]
    found: dict[Operation, LiveLanes] = {}
    for region in [body.region, *regions]:
        found |= _live_lanes_in(body, region, late=_hoist(body, region))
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


def _live_lanes_in(body: Body, region: Region, late: set[Value]) -> dict[Operation, LiveLanes]:
    needed: dict[Value, LiveLanes] = defaultdict(LiveLanes)
    found = {}
    for operation in reversed(region.operations):
        instruction = body.instructions_by_op.get(operation)
        if instruction is None:
            needed.update((v, EVERYTHING) for each in operation.walk() for v in each.operands)
            continue
        live = LiveLanes()
        for result in operation.results:
            if is_vector(result.type):
                live = live.union(needed[result])
            elif is_mask(result.type):
                live = EVERYTHING
        if instruction.load_parts and live.terms and live.terms != EVERYTHING.terms:
            found[operation] = live.coarsened(instruction.load_parts)
        _pass_back(operation, instruction, live, needed, late)
    return found


def _pass_back(
    operation: Operation,
    instruction: VectorInstruction,
    live: LiveLanes,
    needed: dict[Value, LiveLanes],
    late: set[Value],
) -> None:
    vectors = [value for value in operation.operands if is_vector(value.type)]
    masks = [value for value in operation.operands if is_mask(value.type)]
    masked_operands = (
        vectors[: instruction.masked_operands]
        if instruction.mask_lanes and masks[-1] not in late
        else []
    )
    for index, vector in enumerate(vectors):
        need = live if instruction.lanewise else EVERYTHING
        if index < len(masked_operands):
            need = need.within(masks[-1], instruction.mask_lanes)
        needed[vector] = needed[vector].union(need).coarsened(vector_type(vector).lanes)
