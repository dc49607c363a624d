"""Reductions and histograms. Results fill the lowest lanes, and the others are zero."""

from collections.abc import Callable

import numpy as np

from npusim.core.work.aicore import VECTOR_BYTES
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import I16, I32, U16, U32, Array, Format
from npusim.isa.pto.ir.kinds import INTEGER, MASK, VECTOR
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers
from npusim.isa.pto.ops.vector import rules
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import VectorInstruction, require_results
from npusim.isa.pto.vecscope.registers import (
    BLOCKS,
    Mask,
    invariant,
    reinterpret,
    same_lanes,
    split,
    spread,
    vector_type,
)
from npusim.isa.pto.vecscope.unit import VectorUnit
from npusim.isa.tile.masks import compare
from npusim.isa.tile.reduce import (
    arg_reduce,
    cumulative_histogram,
    identity,
    reduce,
    with_zero_sign,
)

ops = OpTable()

REDUCTIONS = {"add": "sum", "max": "max", "min": "min"}
Reducer = Callable[[Array, Mask], Array]


def neutraliser(name: str, element: Format) -> Reducer:
    """Make a function that gives inactive lanes the value that a reduction ignores."""
    neutral = constant(identity(name, element), element)

    def neutralise(vector: Array, mask: Mask) -> Array:
        live = mask.live(vector.shape[-1])
        return np.ascontiguousarray(vector if live is None else np.where(live, vector, neutral))

    return neutralise


def _reduced(name: str, lanes: Array, element: Format) -> Array:
    """Reduce along the last axis, which is kept. Of floats, +0 is greater than -0."""
    found = reduce(name, lanes, element, -1)
    return found if name == "sum" else with_zero_sign(name, found, lanes, element, -1)


def reducer(node: Node, name: str, groups: int, target: Format) -> Reducer:
    """Make a function that reduces the active lanes of each group to one lane of `target`."""
    node.takes(VECTOR, MASK)
    source = vector_type(node.operands[0]).element
    if not source.is_float and source.size == target.size:
        source = target
    neutralise = neutraliser(name, source)

    def compute(vector: Array, mask: Mask) -> Array:
        lanes = neutralise(vector.view(source.dtype), mask).astype(target.dtype, copy=False)
        return _reduced(name, split(lanes, groups), target)[..., 0]

    return compute


def _sum_widens(node: Node) -> str | None:
    """Require the sum of integers of 8 or 16 bits to be twice as wide, and of their sign."""
    source, result = map(rules.element_name, rules.vectors_of(node))
    wanted = source if "f" in source else source.replace("16", "32").replace("8", "16")
    return f"sums {source} into {wanted}, not {result}" if result != wanted else None


_REDUCIBLE = f"{rules.INTEGERS} f16 f32"


@ops.instruction(
    "pto.vcadd", price="reduce_sum", types=_REDUCIBLE, rules=(_sum_widens, rules.masks_fit)
)
@ops.instruction("pto.vcpadd", price="reduce_sum", types="f16 f32", rules=(rules.one_type,))
@ops.instruction(
    "pto.vcgadd",
    "pto.vcgmax",
    "pto.vcgmin",
    price="reduce_max",
    types=_REDUCIBLE,
    rules=(rules.one_type,),
)
def grouped(node: Node) -> VectorInstruction:
    """`vc` reduces the whole register, `vcg` each 32-byte block and `vcp` each pair of lanes.

    The manual calls `vcpadd` a prefix sum; the results of PTO-Gym's cases are sums of pairs.
    `vcgadd` of 16-bit integers gives 32-bit sums, although its result is typed as its operand.
    """
    lanes, type = vector_type(node.operands[0]).lanes, vector_type(node.results[0])
    groups = {"pto.vc": 1, "pto.vcg": BLOCKS, "pto.vcp": lanes // 2}[node.name[:-3]]
    element = type.element
    if node.name == "pto.vcgadd":
        element = {I16: I32, U16: U32}.get(element, element)
    compute = reducer(node, REDUCTIONS[node.name[-3:]], groups, element)

    def step(unit: VectorUnit, vector: Array, mask: Mask) -> Array:
        return spread(reinterpret(compute(vector, mask), type.element.dtype), type.lanes)

    return VectorInstruction(step, mask_lanes=lanes)


@ops.instruction(
    "pto.vcmax", "pto.vcmin", price="reduce_max", rules=(rules.one_type, rules.masks_fit)
)
def extreme_and_index(node: Node) -> VectorInstruction:
    """Put the extreme into lane 0, and the index of its first occurrence into lane 1."""
    node.takes(VECTOR, MASK)
    name, type = node.name[-3:], same_lanes(*require_results(node, 1), node.operands[0])
    neutralise = neutraliser(name, type.element)

    def step(unit: VectorUnit, vector: Array, mask: Mask) -> Array:
        lanes = neutralise(vector, mask)
        result = spread(_reduced(name, lanes, type.element), type.lanes)
        result.view(type.element.raw)[..., 1:2] = arg_reduce(name, lanes, type.element, -1)
        return result

    return VectorInstruction(step, mask_lanes=type.lanes)


@ops.instruction(
    "pto.vcbmax",
    "pto.vcbmin",
    price="reduce_max",
    types=_REDUCIBLE,
    rules=(rules.one_type, rules.masks_alike),
)
def extreme_and_mask(node: Node) -> VectorInstruction:
    """Give the extreme in lane 0, and a mask of every active lane that equals it."""
    type = same_lanes(require_results(node, 2)[0], *node.operands[:1])
    compute = reducer(node, node.name[-3:], 1, type.element)

    def step(unit: VectorUnit, vector: Array, mask: Mask) -> tuple[Array, Mask]:
        extreme = compute(vector, mask)
        matches = compare("eq", vector, extreme, type.element) & mask.lanes(type.lanes)
        return spread(extreme, type.lanes), Mask.of(matches, VECTOR_BYTES)

    return VectorInstruction(step, mask_lanes=type.lanes, indirect=True)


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


def _byte_mask(node: Node) -> str | None:
    return rules.masks_are(node, 8)


@ops.instruction(
    "pto.chistv2",
    "pto.dhistv2",
    flow="count",
    price="simple",
    types="i16 u16",
    rules=(rules.keeps_type, rules.holds(1, "i8 u8"), _byte_mask, numbers("i32")),
)
def histogram(node: Node) -> VectorInstruction:
    """Count bytes into 128 bins: the lower values if `%bin` is 0, and the upper if it is 1."""
    node.takes(VECTOR, VECTOR, MASK, INTEGER)
    lanes = same_lanes(*node.results, node.operands[0]).lanes
    cumulative = node.name == "pto.chistv2"

    def step(unit: VectorUnit, bins: Array, samples: Array, mask: Mask, half: int) -> Array:
        return add_histogram(
            bins, samples, mask, invariant(half) % 2 * lanes, cumulative=cumulative
        )

    return VectorInstruction(step)
