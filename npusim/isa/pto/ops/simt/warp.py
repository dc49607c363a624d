"""Collectives among the active lanes of each warp."""

from collections.abc import Callable

import numpy as np

from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.arith.arrays import element_shape
from npusim.isa.pto.ir.kinds import ANY, INTEGER, NUMBER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.simt.maths import interpreted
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
_REDUCTIONS = {"pto.redux_add": "sum", "pto.redux_max": "max", "pto.redux_min": "min"}


@ops.thread(*_VOTES)
def vote(node: Node) -> ThreadStep:
    node.takes(INTEGER)
    decide = _VOTES[node.name]

    def run(threads: Threads, predicate: Array) -> Array:
        return decide(ballot(threads.mask & predicate), ballot(threads.mask)).repeat(WARP)

    return run


@ops.thread(*_SHUFFLES)
def shuffle(node: Node) -> ThreadStep:
    """Read another lane's value. If that is outside the group or inactive, keep one's own."""
    node.takes(ANY, INTEGER)
    choose, element = _SHUFFLES[node.name], element_shape(node.results[0].type)
    width = node.choice("width", {16: 16, WARP: WARP}, WARP)

    def run(threads: Threads, value: Array, control: Array) -> Array:
        ids, lane = threads.ids, threads.ids & width - 1
        wanted = choose(lane, control, width)
        source = np.where((wanted >= 0) & (wanted < width), ids - lane + wanted, ids)
        return threads.each(value, *element)[np.where(threads.mask[source], source, ids)]

    return run


@ops.thread(*_REDUCTIONS)
def redux(node: Node) -> ThreadStep:
    node.takes(NUMBER)
    operation, stored = _REDUCTIONS[node.name], node.result_type(Format).dtype
    format = interpreted(node, node.results[0].type)
    neutral = constant(identity(operation, format), format)

    def run(threads: Threads, value: Array) -> Array:
        warps = np.where(threads.mask, value.view(format.dtype), neutral).reshape(-1, WARP)
        return reduce(operation, warps, format, axis=1).repeat(WARP).view(stored)

    return run
