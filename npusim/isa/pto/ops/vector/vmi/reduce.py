"""VMI's reductions and histograms."""

from npusim.isa.numerics.formats import Array
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.kinds import MASK, VECTOR
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro import arithmetic, reduce
from npusim.isa.pto.ops.vector.rules import (
    INTEGERS,
    WORDS,
    element_name,
    vectors_of,
)
from npusim.isa.pto.ops.vector.vmi.layouts import layout_of
from npusim.isa.pto.ops.vector.vmi.rules import (
    contiguous,
    lanes_of,
    masks_govern,
    one_element,
    vmi,
)
from npusim.isa.pto.ops.vector.vmi.signs import SIGNLESS_ARE_UNSIGNED, read_as
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import VectorInstruction, group_count, mnemonic
from npusim.isa.pto.vecscope.registers import Mask, require_lanes, same_lanes, vector_type
from npusim.isa.pto.vecscope.unit import VectorUnit

ops = OpTable()


def _may_reassociate(node: Node) -> str | None:
    """Require a sum of floats to allow the unit's order of additions, which is by pairs."""
    is_float = vector_type(node.operands[0]).element.is_float
    return "needs {reassoc} to sum floats" if is_float and not node.attribute("reassoc") else None


def _sums_words(node: Node) -> str | None:
    element = vector_type(node.operands[0]).element
    is_grouped = node.attribute("group", node.attribute("num_groups"))
    if element.is_float or element.bits == 32 or is_grouped:
        return None
    return f"sums a whole vector of integers only if they have 32 bits, and these are {element}"


def _slots_for_groups(node: Node) -> str | None:
    is_grouped = node.attribute("group", node.attribute("num_groups"))
    layout = layout_of(node.results[0])
    if is_grouped and layout and layout.kind != "num_groups":
        return f"needs a num_groups layout for {node.results[0].name}"
    return None


_REDUCIBLE = f"{INTEGERS} f16 f32"
_REDUCTION = vmi(one_element, masks_govern(0), _slots_for_groups)
_SUMS = {
    "pto.vmi.vcadd": Facts(types=_REDUCIBLE),
    "pto.vmi.reduce_addf": Facts(types="f16 f32"),
    "pto.vmi.reduce_addi": Facts(types=WORDS),
    "pto.vmi.group_reduce_addf": Facts(types="f16 f32"),
    "pto.vmi.group_reduce_addi": Facts(types=INTEGERS),
}
_MAXIMA = {
    "pto.vmi.vcmax": Facts(types=_REDUCIBLE),
    "pto.vmi.reduce_maxf": Facts(types="f16 f32"),
    "pto.vmi.reduce_maxi": Facts(types=INTEGERS),
    "pto.vmi.group_reduce_maxf": Facts(types="f16 f32"),
    "pto.vmi.group_reduce_maxi": Facts(types=INTEGERS),
}
_MINIMA = {
    "pto.vmi.vcmin": Facts(types=_REDUCIBLE),
    "pto.vmi.reduce_minf": Facts(types="f16 f32"),
    "pto.vmi.reduce_mini": Facts(types=INTEGERS),
    "pto.vmi.group_reduce_minf": Facts(types="f16 f32"),
    "pto.vmi.group_reduce_mini": Facts(types=INTEGERS),
}


@ops.instruction(
    _SUMS, operation="sum", price="reduce_sum", rules=(*_REDUCTION, _may_reassociate, _sums_words)
)
@ops.instruction(_MAXIMA, operation="max", price="reduce_max", rules=_REDUCTION)
@ops.instruction(_MINIMA, operation="min", price="reduce_max", rules=_REDUCTION)
def reduction(node: Node) -> VectorInstruction:
    """Reduce the active lanes of each group to one lane."""
    node.ignore("reassoc")
    arithmetic.accept_pmode(node, masked=False)
    name, lanes = node.facts.operation, vector_type(node.operands[0]).lanes
    groups, type = group_count(node, lanes), vector_type(node.results[0])
    require_lanes(node.results[0], groups)
    element = read_as(node.results[0]) if name in SIGNLESS_ARE_UNSIGNED else type.element
    compute = reduce.reducer(node, name, groups, element)
    return VectorInstruction(
        lambda unit, vector, mask: compute(vector, mask).view(type.element.dtype), mask_lanes=lanes
    )


def _counts_unsigned_bytes(node: Node) -> str | None:
    bins, samples, result = vectors_of(node)
    for vector, bits in ((bins, 16), (samples, 8), (result, 16)):
        if (given := element_name(vector)) not in (f"i{bits}", f"u{bits}"):
            return f"needs u{bits} or i{bits} in {vector.name}, which holds {given}"
    return None if lanes_of(bins) in (128, 256) else f"has 128 or 256 bins, not {lanes_of(bins)}"


@ops.instruction(
    "pto.vmi.vchist",
    "pto.vmi.vdhist",
    flow="count",
    price="simple",
    rules=vmi(_counts_unsigned_bytes, contiguous, masks_govern(1)),
)
def histogram(node: Node) -> VectorInstruction:
    """Count the active bytes into bins: each value's own, or for `vchist` all from it upwards."""
    node.takes(VECTOR, VECTOR, MASK)
    dtype = same_lanes(*node.results, node.operands[0]).element.dtype
    cumulative = mnemonic(node) == "vchist"

    def step(unit: VectorUnit, bins: Array, samples: Array, mask: Mask) -> Array:
        return reduce.add_histogram(bins.view(dtype), samples, mask, 0, cumulative=cumulative)

    return VectorInstruction(step)
