"""Collectives among the active lanes of each warp."""

from collections.abc import Callable

import numpy as np

from npusim.base.errors import InputError
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.arith.arrays import element_shape
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.kinds import ANY, INTEGER, NUMBER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import (
    numbers,
)
from npusim.isa.pto.ops.simt.maths import interpreted
from npusim.isa.pto.ops.simt.rules import (
    same_types,
    sign_needed,
    sign_of_integers,
)
from npusim.isa.pto.simt.threads import WARP, Threads, ThreadStep, ballot
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.tile.reduce import identity, reduce

ops = OpTable()

_VOTES: dict[str, Callable[[Array, Array], Array]] = {
    "pto.vote_all": lambda ayes, voters: ayes == voters,
    "pto.vote_any": lambda ayes, voters: ayes != 0,
    "pto.vote_uni": lambda ayes, voters: (ayes == voters) | (ayes == 0),
    "pto.vote_ballot": lambda ayes, voters: ayes,
}
_SHUFFLES: dict[str, Callable[[Array, Array, int], Array]] = {
    "pto.shuffle_idx": lambda lane, index, width: index % width,
    "pto.shuffle_up": lambda lane, offset, width: lane - offset,
    "pto.shuffle_down": lambda lane, offset, width: lane + offset,
    "pto.shuffle_bfly": lambda lane, mask, width: lane ^ mask,
}
_OF_ANY = (numbers("i32 f16 f32"), same_types())
_OF_INTEGERS = (numbers("i32"), same_types())
_OF_FLOATS = (numbers("f16 f32"), same_types(), sign_of_integers)
_REDUCTIONS = {
    "pto.redux_add": Facts("sum", rules=(*_OF_ANY, sign_of_integers)),
    "pto.redux_max": Facts("max", rules=(*_OF_ANY, sign_needed)),
    "pto.redux_min": Facts("min", rules=(*_OF_ANY, sign_needed)),
    # Later PTOAS has one op for integers and one for floats.
    "pto.redux_addi": Facts("sum", rules=_OF_INTEGERS),
    "pto.redux_maxi": Facts("max", rules=(*_OF_INTEGERS, sign_needed)),
    "pto.redux_mini": Facts("min", rules=(*_OF_INTEGERS, sign_needed)),
    "pto.redux_addf": Facts("sum", rules=_OF_FLOATS),
    "pto.redux_maxf": Facts("max", rules=_OF_FLOATS),
    "pto.redux_minf": Facts("min", rules=_OF_FLOATS),
}


@ops.thread("pto.vote_all", "pto.vote_any", "pto.vote_uni", rules=(numbers("i1", "i1"),))
@ops.thread("pto.vote_ballot", rules=(numbers("i1", "i32"),))
def vote(node: Node) -> ThreadStep:
    node.takes(INTEGER)
    decide = _VOTES[node.name]

    def run(threads: Threads, predicate: Array) -> Array:
        return decide(ballot(threads.mask & predicate), ballot(threads.mask)).repeat(WARP)

    return run


@ops.thread(
    *_SHUFFLES, flow="gather", rules=(numbers("i32 i64 f16 f32 2xf16", "i32"), same_types(1))
)
def shuffle(node: Node) -> ThreadStep:
    """Read another lane's value. If that is outside the group or inactive, keep one's own."""
    node.takes(ANY, INTEGER)
    choose, element = _SHUFFLES[node.name], element_shape(node.results[0].type)
    width = node.attribute("width", WARP)
    if width not in (WARP // 2, WARP):
        raise InputError(f"{node.name} needs a width of {WARP // 2} or {WARP}, and has {width}")

    def run(threads: Threads, value: Array, control: Array) -> Array:
        ids, lane = threads.ids, threads.ids & width - 1
        wanted = choose(lane, control, width)
        source = np.where((wanted >= 0) & (wanted < width), ids - lane + wanted, ids)
        return threads.each(value, *element)[np.where(threads.mask[source], source, ids)]

    return run


@ops.thread(_REDUCTIONS)
def redux(node: Node) -> ThreadStep:
    """Give every lane the sum or the extreme of its warp's active lanes."""
    node.takes(NUMBER)
    operation, stored = node.facts.operation, node.result_type(Format).dtype
    format = interpreted(node, node.results[0].type)
    neutral = constant(identity(operation, format), format)

    def run(threads: Threads, value: Array) -> Array:
        warps = np.where(threads.mask, value.view(format.dtype), neutral).reshape(-1, WARP)
        return reduce(operation, warps, format, axis=1).repeat(WARP).view(stored)

    return run
