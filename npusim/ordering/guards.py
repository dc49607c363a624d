"""Decides the branches that test for a loop's first or last trip, such as `k == 0` or `i + 1 < n`.

Without this, the analysis would also follow paths on which such an arm runs on every trip.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from math import inf
from typing import NamedTuple

from npusim.isa.pto.ir.scf import For
from npusim.isa.pto.syntax.tree import Value
from npusim.ordering.outline import Item

_Sum = Counter[Value | None]
"""A linear form: a factor for each value, and the constant under None."""
_Range = tuple[float, float]
_MAX_DEPTH = 8
_HOLDS: dict[str, Callable[[float, float], bool]] = {
    "eq": lambda low, high: low == high == 0,
    "ne": lambda low, high: low > 0 or high < 0,
    "lt": lambda low, high: high < 0,
    "le": lambda low, high: high <= 0,
    "gt": lambda low, high: low > 0,
    "ge": lambda low, high: low >= 0,
}
"""Whether a comparison with 0 is true of all the numbers in a range."""
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}


class Phase(NamedTuple):
    """What is known of a trip of a loop."""

    is_first: bool
    is_last: bool


ONLY, FIRST, MIDDLE, LAST = (
    Phase(*each) for each in ((True, True), (True, False), (False, False), (False, True))
)


def arm_taken(branch: Item, phases: Mapping[Item, Phase]) -> int | None:
    """Give the arm that an `scf.if` takes on some trips of its loops, if that is certain."""
    op = branch.operations[0]
    test = op.operands[0].owner if op.name == "scf.if" and len(branch.blocks) == 2 else None
    if test is None or test.name != "arith.cmpi":
        return None
    predicate = str(test.attributes.get("predicate"))[-2:]
    difference = _combined(_linear(test.operands[0]), _linear(test.operands[1]), -1)
    for loop, phase in phases.items():
        for low, high in _ranges(difference, loop, phase):
            if _HOLDS[predicate](low, high):
                return 0
            if _HOLDS[_OPPOSITES[predicate]](low, high):
                return 1
    return None


def has_guards(loop: Item) -> bool:
    """Whether a branch in an `scf.for` depends on which trip it is."""
    inside = (item for body in loop.blocks for block in body.walk() for item in block.items)
    return loop.form == "for" and any(
        len({arm_taken(item, {loop: phase}) for phase in (FIRST, MIDDLE, LAST)}) > 1
        for item in inside
        if item.form == "branch"
    )


def runs_on_every_trip(item: Item) -> bool:
    """Whether an item runs on each trip of its innermost loop, but perhaps the first and last."""
    arms: list[tuple[Item, int]] = []
    for inner in item.path[::-1]:
        if (owner := inner.block.owner) and owner.is_loop:
            phases = {owner: MIDDLE} if owner.form == "for" else {}
            return all(arm_taken(branch, phases) == arm for branch, arm in arms)
        if owner and len(owner.blocks) > 1:
            arms.append((owner, owner.blocks.index(inner.block)))
    return False


def _ranges(form: _Sum, loop: Item, phase: Phase) -> list[_Range]:
    """Bound a form by the index's distance from each end of a loop, where nothing else is in it."""
    view = For.of(loop.operations[0])
    factor, (lower, upper, step) = form[view.induction], view.bounds
    stride = step.constant or 1
    distances = [(_linear(lower), (0, 0) if phase.is_first else (stride, inf))]
    if step.constant and loop.trips:
        last = _combined(_linear(lower), Counter({None: stride}), loop.trips - 1)
        distances.append((last, (0, 0) if phase.is_last else (-inf, -stride)))
    elif step.constant:
        distances.append((_linear(upper), (-stride, -1) if phase.is_last else (-inf, -stride - 1)))
    found = []
    for end, ends in distances if factor else ():
        rest = _combined(_combined(form, Counter({view.induction: 1}), -factor), end, factor)
        if not any(count for value, count in rest.items() if value):
            low, high = sorted(factor * each + rest[None] for each in ends)
            found.append((low, high))
    return found


def _linear(value: Value, depth: int = _MAX_DEPTH) -> _Sum:
    op = value.owner
    if isinstance(value.constant, int):
        return Counter({None: value.constant})
    if op and depth and op.name in ("arith.addi", "arith.subi", "arith.muli", "arith.index_cast"):
        first, *others = (_linear(each, depth - 1) for each in op.operands)
        if op.name != "arith.muli":
            return (
                _combined(first, others[0], 1 if op.name == "arith.addi" else -1)
                if others
                else first
            )
        for scaled, scale in ((first, others[0]), (others[0], first)):
            if set(scale) == {None}:
                return _combined(Counter(), scaled, scale[None])
    return Counter({value: 1})


def _combined(one: _Sum, other: _Sum, factor: int) -> _Sum:
    """Give `one + factor * other`."""
    return Counter({key: one[key] + factor * other[key] for key in {*one, *other}})
