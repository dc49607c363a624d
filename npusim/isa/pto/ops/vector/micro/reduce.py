"""Reductions and histograms. Results fill the lowest lanes, and the others are zero."""

from collections.abc import Callable
from operator import index

import numpy as np

from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.kinds import (
    INTEGER,
    MASK,
    VECTOR,
)
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.vector.registers import (
    BLOCKS,
    VECTOR_BYTES,
    Mask,
    split,
    spread,
    vector_type,
)
from npusim.isa.pto.ops.vector.table import Behaviour, Instructions
from npusim.isa.pto.ops.vector.unit import VectorUnit
from npusim.isa.tile.masks import compare
from npusim.isa.tile.reduce import arg_reduce, cumulative_histogram, identity, reduce

ops = Instructions("pto.")

REDUCTIONS = {"add": "sum", "max": "max", "min": "min"}


def neutraliser(name: str, element: Format) -> Callable[[Array, Mask], Array]:
    """Gives inactive lanes the value that a reduction ignores."""
    neutral = constant(identity(name, element), element)

    def neutralise(vector: Array, mask: Mask) -> Array:
        live = mask.live(vector.shape[-1])
        return np.ascontiguousarray(vector if live is None else np.where(live, vector, neutral))

    return neutralise


def reducer(node: Node, name: str, groups: int) -> Callable[[Array, Mask], Array]:
    """Reduces the active lanes of each group to one lane of the result's type."""
    node.takes(VECTOR, MASK)
    target = vector_type(node.results[0]).element
    neutralise = neutraliser(name, vector_type(node.operands[0]).element)

    def compute(vector: Array, mask: Mask) -> Array:
        lanes = neutralise(vector, mask).astype(target.dtype, copy=False)
        return reduce(name, split(lanes, groups), target, -1)[..., 0]

    return compute


@ops.define("vcadd", "vcgadd", "vcgmax", "vcgmin", "vcpadd")
def grouped(node: Node) -> Behaviour:
    """`vc` reduces the whole register, `vcg` each 32-byte block and `vcp` each pair of lanes.

    The manual calls `vcpadd` a prefix sum; the results of PTO-Gym's cases are sums of pairs.
    """
    lanes, made = vector_type(node.operands[0]).lanes, vector_type(node.results[0]).lanes
    groups = {"pto.vc": 1, "pto.vcg": BLOCKS, "pto.vcp": lanes // 2}[node.name[:-3]]
    compute = reducer(node, REDUCTIONS[node.name[-3:]], groups)
    return Behaviour(lambda unit, vector, mask: spread(compute(vector, mask), made), gate=lanes)


@ops.define("vcmax", "vcmin")
def extreme_and_index(node: Node) -> Behaviour:
    """Lane 1 holds, as an integer, the index of the first lane with the value in lane 0."""
    node.takes(VECTOR, MASK)
    name, type = node.name[-3:], vector_type(node.results[0])
    neutralise = neutraliser(name, type.element)

    def step(unit: VectorUnit, vector: Array, mask: Mask) -> Array:
        lanes = neutralise(vector, mask)
        result = spread(reduce(name, lanes, type.element, -1), type.lanes)
        result.view(type.element.raw)[..., 1:2] = arg_reduce(name, lanes, type.element, -1)
        return result

    return Behaviour(step, gate=type.lanes)


@ops.define("vcbmax", "vcbmin")
def extreme_and_mask(node: Node) -> Behaviour:
    """The mask marks every active lane that equals the extreme."""
    type = vector_type(node.results[0])
    compute = reducer(node, node.name[-3:], 1)

    def step(unit: VectorUnit, vector: Array, mask: Mask) -> tuple[Array, Mask]:
        extreme = compute(vector, mask)
        matches = compare("eq", vector, extreme, type.element) & mask.lanes(type.lanes)
        return spread(extreme, type.lanes), Mask.of(matches, VECTOR_BYTES)

    return Behaviour(step, gate=type.lanes, indirect=True)


def add_histogram(
    bins: Array, samples: Array, mask: Mask, first: int, *, cumulative: bool
) -> Array:
    """Add the counts of the active bytes to bins, of which the lowest is for the value `first`."""
    lanes = samples.shape[-1]
    octets, counted = np.broadcast_arrays(samples.view(np.uint8), mask.lanes(lanes))
    counts = cumulative_histogram(octets.reshape(-1, lanes), counted.reshape(-1, lanes))
    if not cumulative:
        counts = np.diff(counts, prepend=0)
    counts = counts.reshape(*octets.shape[:-1], -1)[..., first : first + bins.shape[-1]]
    return bins + counts.astype(bins.dtype)


@ops.define("chistv2", "dhistv2")
def histogram(node: Node) -> Behaviour:
    """`%bin` is 0 for the values below 128 and 1 for the rest, as VMI's manual uses it."""
    node.takes(VECTOR, VECTOR, MASK, INTEGER)
    lanes, cumulative = vector_type(node.results[0]).lanes, node.name == "pto.chistv2"

    def step(unit: VectorUnit, bins: Array, samples: Array, mask: Mask, half: int) -> Array:
        return add_histogram(bins, samples, mask, index(half) % 2 * lanes, cumulative=cumulative)

    return Behaviour(step)
