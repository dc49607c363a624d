"""Arithmetic, comparison and selection, lane by lane. Inactive lanes become zero.

VMI shares these builders, so a mask may be left out and a vector may have any number of lanes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npusim.base.errors import InputError, UnsupportedError
from npusim.isa.numerics.formats import I64, U32, U64, Array, Format
from npusim.isa.pto.arith.elementwise import function_of
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.kinds import ANY, MASK, VECTOR, is_vector
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
    has_mask,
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

UNARY = {
    "pto.vabs": Facts("abs", price="simple"),
    "pto.vneg": Facts("neg", price="add"),
    "pto.vexp": Facts("exp", price="exp"),
    "pto.vln": Facts("log", price="log"),
    "pto.vsqrt": Facts("sqrt", price="sqrt"),
    "pto.vrelu": Facts("relu", price="simple"),
    "pto.vnot": Facts("not", price="simple"),
}
BINARY = {
    "pto.vadd": Facts("add", price="add"),
    "pto.vsub": Facts("sub", price="add"),
    "pto.vmul": Facts("mul", price="multiply"),
    "pto.vdiv": Facts("div", price="divide"),
    "pto.vmax": Facts("max", price="simple"),
    "pto.vmin": Facts("min", price="simple"),
    "pto.vand": Facts("and", price="simple"),
    "pto.vor": Facts("or", price="simple"),
    "pto.vxor": Facts("xor", price="simple"),
    "pto.vshl": Facts("shl", price="simple"),
    "pto.vshr": Facts("shr", price="simple"),
    "pto.vprelu": Facts("prelu", price="multiply"),
    "pto.vadds": Facts("add", price="add"),
    "pto.vmuls": Facts("mul", price="multiply"),
    "pto.vmaxs": Facts("max", price="simple"),
    "pto.vmins": Facts("min", price="simple"),
    "pto.vshls": Facts("shl", price="simple"),
    "pto.vshrs": Facts("shr", price="simple"),
    "pto.vlrelu": Facts("prelu", price="multiply"),
}
TERNARY = {
    # acc * lhs + rhs
    "pto.vmadd": Facts("fma", price="multiply", operand_order=(0, 1, 2)),
    # lhs * rhs + acc
    "pto.vmula": Facts("fma", price="multiply", operand_order=(1, 2, 0)),
    # src0 * alpha + src1
    "pto.vaxpy": Facts("fma", price="multiply", operand_order=(0, 2, 1)),
}

_PREDICATES = {name: name for name in COMPARISONS}
_WORD_BITS = 32


def accept_pmode(node: Node, *, masked: bool) -> None:
    """Read VMI's `pmode`, and refuse to merge into a destination that SSA form does not have."""
    if node.choice("pmode", {"zero": False, "merge": True}, "zero") and masked:
        raise UnsupportedError(f'{node.name} has no old value for pmode = "merge" to keep')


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
    accept_pmode(node, masked=masked)
    if not masked:
        return VectorInstruction(lambda unit, *values: compute(*values), lanewise=True)

    def step(unit: VectorUnit, *values: Any) -> Array:
        return values[-1].zeroing(compute(*values[:-1]))

    return VectorInstruction(step, lanewise=True, mask_lanes=vector_type(node.results[0]).lanes)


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
@ops.instruction(TERNARY)
def arithmetic(node: Node) -> VectorInstruction:
    return lane_arithmetic(node, vector_type(node.results[0]).element)


@ops.instruction("pto.vaddc", "pto.vaddcs", "pto.vsubc", "pto.vsubcs", price="add")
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


@ops.instruction("pto.vmull", price="multiply")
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

    return VectorInstruction(step, mask_lanes=lanes * seeded, indirect=True)


@ops.instruction("pto.vcmp", "pto.vcmps", price="simple")
def vcmp(node: Node) -> VectorInstruction:
    name = node.choose("comparison", word(node, "cmp_mode"), _PREDICATES)
    element = vector_type(node.operands[0]).element
    return comparison(node, lambda lhs, rhs: compare(name, lhs, rhs, element), element)


@ops.instruction("pto.vsel", price="simple")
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
