"""Arithmetic, comparison and selection, lane by lane. Inactive lanes become zero.

VMI shares these builders, so a mask may be left out and a vector may have any number of lanes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npusim.base.errors import InputError, KernelError
from npusim.isa.numerics.formats import I64, U32, U64, Array, Format
from npusim.isa.pto.arith.elementwise import function_of
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.kinds import ANY, MASK, VECTOR, is_vector
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers
from npusim.isa.pto.ops.vector import rules
from npusim.isa.pto.ops.vector.rules import ALL_INTEGERS, COMPUTABLE, FLOATS, NARROW_FLOATS, WORDS
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
    has_mask,
    inferred,
    keyword,
    optional,
    require_results,
    word,
)
from npusim.isa.pto.vecscope.registers import (
    Mask,
    lifter,
    mask_shape,
    same_lanes,
    same_type,
    vector_type,
)
from npusim.isa.pto.vecscope.unit import VectorUnit
from npusim.isa.tile.masks import COMPARISONS, compare

ops = OpTable()


def _signed_counts(node: Node) -> str | None:
    """Require a vector of shift counts to be signed, whatever the shifted lanes are."""
    return rules.holds(1, f"si{vector_type(node.operands[0]).element.bits}")(node)


_BITWISE = f"{COMPUTABLE} {NARROW_FLOATS}"
_MASKED = (rules.one_type, rules.masks_fit)
_ANY_MASK = (rules.one_type,)
"""The rules of the ops whose masks `ptoas` does not compare with their lanes."""
_SHIFT = (rules.keeps_type, _signed_counts, rules.masks_fit)
_SCALAR = (rules.one_type, rules.scalar_fits)
_SCALAR_SHIFT = (rules.one_type, numbers("i16"))

UNARY = {
    "pto.vabs": Facts("abs", price="simple", rules=_MASKED),
    "pto.vneg": Facts("neg", price="add", types=COMPUTABLE, rules=_ANY_MASK),
    "pto.vexp": Facts("exp", price="exp", types=COMPUTABLE, rules=_MASKED),
    "pto.vln": Facts("log", price="log", types=COMPUTABLE, rules=_MASKED),
    "pto.vsqrt": Facts("sqrt", price="sqrt", types=COMPUTABLE, rules=_MASKED),
    "pto.vrelu": Facts("relu", price="simple", types="i32 f16 f32", rules=_MASKED),
    "pto.vnot": Facts("not", price="simple", types=COMPUTABLE, rules=_MASKED),
}
BINARY = {
    "pto.vadd": Facts("add", price="add", types=COMPUTABLE, rules=_MASKED),
    "pto.vsub": Facts("sub", price="add", types=COMPUTABLE, rules=_MASKED),
    "pto.vmul": Facts("mul", price="multiply", types=COMPUTABLE, rules=_MASKED),
    "pto.vdiv": Facts("div", price="divide", types=f"i16 i32 {FLOATS}", rules=_MASKED),
    "pto.vmax": Facts("max", price="simple", rules=_MASKED),
    "pto.vmin": Facts("min", price="simple", rules=_MASKED),
    "pto.vand": Facts("and", price="simple", types=_BITWISE, rules=_MASKED),
    "pto.vor": Facts("or", price="simple", types=_BITWISE, rules=_MASKED),
    "pto.vxor": Facts("xor", price="simple", types=_BITWISE, rules=_MASKED),
    "pto.vshl": Facts("shl", price="simple", types=ALL_INTEGERS, rules=_SHIFT),
    "pto.vshr": Facts("shr", price="simple", types=ALL_INTEGERS, rules=_SHIFT),
    "pto.vprelu": Facts("prelu", price="multiply", types="f16 f32", rules=_ANY_MASK),
    "pto.vadds": Facts("add", price="add", types=COMPUTABLE, rules=_SCALAR),
    "pto.vmuls": Facts("mul", price="multiply", types=COMPUTABLE, rules=_SCALAR),
    "pto.vmaxs": Facts("max", price="simple", types=COMPUTABLE, rules=_SCALAR),
    "pto.vmins": Facts("min", price="simple", types=COMPUTABLE, rules=_SCALAR),
    "pto.vshls": Facts("shl", price="simple", types=ALL_INTEGERS, rules=_SCALAR_SHIFT),
    "pto.vshrs": Facts("shr", price="simple", types=ALL_INTEGERS, rules=_SCALAR_SHIFT),
    "pto.vlrelu": Facts("prelu", price="multiply", types=COMPUTABLE, rules=_SCALAR),
}
TERNARY = {
    # acc * lhs + rhs
    "pto.vmadd": Facts(operand_order=(0, 1, 2), types=FLOATS, rules=_ANY_MASK),
    # lhs * rhs + acc
    "pto.vmula": Facts(operand_order=(1, 2, 0), rules=_MASKED),
    # src0 * alpha + src1
    "pto.vaxpy": Facts(operand_order=(0, 2, 1), types="f16 f32", rules=(*_SCALAR, rules.masks_fit)),
}

_PREDICATES = {name: name for name in COMPARISONS}
_PMODES = {"zero": False, "zeroing": False, "merge": True}
_WORD_BITS = 32


def _merges(node: Node) -> bool:
    return keyword(node, "pmode", node.attribute("pmode", "zero"), _PMODES)


def accept_pmode(node: Node, *, masked: bool) -> None:
    """Read VMI's `pmode` for an op that has no operand whose lanes a merge could keep."""
    if _merges(node) and masked:
        raise _nothing_to_keep(node)


def _nothing_to_keep(node: Node) -> KernelError:
    message = f'{node.name} has no old value for pmode = "merge" to keep, and ptoas cannot lower it'
    return KernelError(message, kind="illegal", hint="choose the lanes with pto.vmi.vsel")


def on_lanes(
    node: Node, function: Callable[..., Array], order: Sequence[int], element: Format
) -> Callable[..., Array]:
    """Adapt `function` to an op's operands, which it is given as lanes of `element`."""

    def reader(operand: Value) -> Callable[[Any], Array] | None:
        if not is_vector(operand.type):
            return lifter(operand, element)
        same_lanes(node.operands[0], operand)
        if vector_type(operand).element is element:
            return None
        return lambda vector: vector.view(element.dtype)

    readers = [(index, reader(node.operands[index])) for index in order]
    if list(order) == sorted(order) and not any(read for _, read in readers):
        return function
    return lambda *values: function(
        *[read(values[i]) if read else values[i] for i, read in readers]
    )


def governed(node: Node, inputs: int, compute: Callable[..., Array]) -> VectorInstruction:
    """Build an instruction that has `inputs` operands, and then perhaps a mask."""
    masked = has_mask(node)
    node.takes(VECTOR, *[ANY] * (inputs - 1), *optional(MASK, masked))
    if _merges(node) and masked:
        return _merging(node, compute)
    if not masked:
        return VectorInstruction(lambda unit, *values: compute(*values), lanewise=True)

    def step(unit: VectorUnit, *values: Any) -> Array:
        return values[-1].zeroing(compute(*values[:-1]))

    return VectorInstruction(step, lanewise=True, mask_lanes=vector_type(node.results[0]).lanes)


def _merging(node: Node, compute: Callable[..., Array]) -> VectorInstruction:
    """Build an instruction whose inactive lanes keep its accumulator, or else its first operand."""
    order, type = node.facts.operand_order, vector_type(node.results[0])
    kept = order[-1] if node.facts.operation == "fma" else 0
    if node.operands[kept].type != type:
        raise _nothing_to_keep(node)
    if mask_shape(node.operands[-1])[0] != type.lanes:
        raise InputError(f"the mask {node.operands[-1].name} needs {type.lanes} lanes")
    inferred(node, 'the old value that pmode = "merge" keeps')

    def step(unit: VectorUnit, *values: Any) -> Array:
        return np.where(values[-1].lanes(type.lanes), compute(*values[:-1]), values[kept])

    return VectorInstruction(step, lanewise=True, mode="merge")


def lane_arithmetic(node: Node, element: Format) -> VectorInstruction:
    """Build an instruction that applies its `operation` to each lane, computing in `element`."""
    order = node.facts.operand_order
    if len(node.operands) != len(order) or has_mask(node):
        node.takes(VECTOR, *[ANY] * (len(order) - 1), MASK)
    result = same_lanes(*require_results(node, 1), node.operands[0])
    compute = on_lanes(node, function_of(node, element), order, element)
    if element is result.element:
        return governed(node, len(order), compute)
    return governed(node, len(order), lambda *values: compute(*values).view(result.element.dtype))


@ops.instruction(UNARY, operand_order=(0,))
@ops.instruction(BINARY, operand_order=(0, 1))
@ops.instruction(TERNARY, operation="fma", price="multiply")
def arithmetic(node: Node) -> VectorInstruction:
    return lane_arithmetic(node, vector_type(node.results[0]).element)


@ops.instruction(
    "pto.vaddc", "pto.vaddcs", "pto.vsubc", "pto.vsubcs", price="add", types=WORDS, rules=_MASKED
)
def with_carry(node: Node) -> VectorInstruction:
    """Add or subtract words with a carry, which a subtraction sets where it does not borrow."""
    subtracts, carries_in = "sub" in node.name, node.name.endswith("s")
    node.takes(VECTOR, VECTOR, *optional(MASK, carries_in), MASK)
    accept_pmode(node, masked=True)
    total, carry_out = require_results(node, 2)
    type, (_, width) = same_lanes(total, *node.operands[:2]), mask_shape(carry_out)
    _require_words(node, type.element)

    def step(unit: VectorUnit, lhs: Array, rhs: Array, *masks: Mask) -> tuple[Array, Mask]:
        carry = masks[0].lanes(type.lanes) if carries_in else subtracts
        addend = (~rhs if subtracts else rhs).view(U32.dtype)
        total = masks[-1].zeroing(lhs.view(U32.dtype).astype(U64.dtype) + addend + carry)
        return total.astype(type.element.dtype), Mask.of(total >> _WORD_BITS != 0, width)

    return VectorInstruction(step, lanewise=True, mask_lanes=type.lanes, indirect=True)


@ops.instruction("pto.vmull", price="multiply", types=WORDS, rules=_MASKED)
def vmull(node: Node) -> VectorInstruction:
    """Multiply words, and give the low and the high words of the 64-bit products."""
    node.takes(VECTOR, VECTOR, MASK)
    accept_pmode(node, masked=True)
    type = same_lanes(*require_results(node, 2), *node.operands[:2])
    _require_words(node, same_type(*node.operands[:2]).element)
    narrow, wide = type.element.dtype, (I64 if type.element.kind == "signed" else U64).dtype

    def step(unit: VectorUnit, lhs: Array, rhs: Array, mask: Mask) -> tuple[Array, Array]:
        product = mask.zeroing(lhs.astype(wide) * rhs)
        return product.astype(narrow), (product >> _WORD_BITS).astype(narrow)

    return VectorInstruction(step, lanewise=True, mask_lanes=type.lanes)


def _require_words(node: Node, element: Format) -> None:
    if element.is_float or element.bits != _WORD_BITS:
        raise InputError(f"{node.name} needs lanes of 32-bit integers, not of {element}")


def comparison(
    node: Node, test: Callable[[Array, Array], Array], element: Format
) -> VectorInstruction:
    """Build a test of two operands, which is false where the seed mask, if any, is off."""
    seeded = len(node.operands) > 2
    node.takes(VECTOR, ANY, *optional(MASK, seeded))
    accept_pmode(node, masked=seeded)
    lanes, (_, width) = vector_type(node.operands[0]).lanes, mask_shape(node.results[0])
    holds = on_lanes(node, test, (0, 1), element)

    def step(unit: VectorUnit, lhs: Array, rhs: Any, seed: Mask | None = None) -> Mask:
        return Mask.of(holds(lhs, rhs) & (seed.lanes(lanes) if seed else True), width)

    return VectorInstruction(step, lanewise=True, mask_lanes=lanes * seeded, indirect=True)


@ops.instruction("pto.vcmp", "pto.vcmps", price="simple", rules=(*_MASKED, rules.scalar_fits))
def vcmp(node: Node) -> VectorInstruction:
    name = keyword(node, "comparison", word(node, "cmp_mode"), _PREDICATES)
    element = vector_type(node.operands[0]).element
    return comparison(node, lambda lhs, rhs: compare(name, lhs, rhs, element), element)


@ops.instruction("pto.vsel", flow="move", price="simple", types=COMPUTABLE, rules=_MASKED)
def vsel(node: Node) -> VectorInstruction:
    node.takes(VECTOR, VECTOR, MASK)
    return selection(node)


def selection(node: Node) -> VectorInstruction:
    """Build a choice of the first vector where the mask is on, and of the second elsewhere."""
    vectors = [value for value in node.operands if is_vector(value.type)]
    same_type(*vectors)
    lanes = same_lanes(*require_results(node, 1), *vectors).lanes

    def step(unit: VectorUnit, chosen: Array, other: Array, mask: Mask) -> Array:
        return np.where(mask.lanes(lanes), chosen, other)

    return VectorInstruction(step, lanewise=True, mask_lanes=lanes, masked_operands=1)
