"""Arithmetic, comparison and selection, lane by lane. Inactive lanes become zero.

VMI shares these builders, so a mask may be left out and a vector may have any number of lanes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npusim.base.errors import InputError, UnsupportedError
from npusim.isa.numerics.formats import I64, U32, U64, Array, Format
from npusim.isa.pto.ir.kinds import ANY, MASK, VECTOR, is_vector
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.vecscope.instruction import (
    Behaviour,
    Instructions,
    has_mask,
    mnemonic,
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
from npusim.isa.tile.elementwise import elementwise
from npusim.isa.tile.masks import COMPARISONS, compare

ops = Instructions("pto.")

_UNARY, _BINARY = (0,), (0, 1)
ELEMENTWISE: dict[str, tuple[str, tuple[int, ...]]] = {
    "vabs": ("abs", _UNARY),
    "vneg": ("neg", _UNARY),
    "vexp": ("exp", _UNARY),
    "vln": ("log", _UNARY),
    "vsqrt": ("sqrt", _UNARY),
    "vrelu": ("relu", _UNARY),
    "vnot": ("not", _UNARY),
    **{f"v{name}": (name, _BINARY) for name in ("sub", "div", "and", "or", "xor", "prelu")},
    **{
        f"v{name}{scalar}": (name, _BINARY)
        for name in ("add", "mul", "max", "min", "shl", "shr")
        for scalar in ("", "s")
    },
    "vlrelu": ("prelu", _BINARY),
    "vmadd": ("fma", (0, 1, 2)),  # acc * lhs + rhs
    "vmula": ("fma", (1, 2, 0)),  # lhs * rhs + acc
    "vaxpy": ("fma", (0, 2, 1)),  # src0 * alpha + src1
}
"""Each instruction's function, and the order in which that takes the operands."""

_PREDICATES = {name: name for name in COMPARISONS}
_WORD_BITS = 32


def accept_pmode(node: Node, *, masked: bool) -> None:
    """VMI's `pmode`. Merging would keep lanes of a destination that SSA form does not have."""
    if node.choice("pmode", {"zero": False, "merge": True}, "zero") and masked:
        raise UnsupportedError(f'{node.name} has no old value for pmode = "merge" to keep')


def on_lanes(
    node: Node, function: Callable[..., Array], order: Sequence[int], element: Format
) -> Callable[..., Array]:
    """`function` as a function of an op's operands, which it sees as lanes of `element`."""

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


def governed(node: Node, inputs: int, compute: Callable[..., Array]) -> Behaviour:
    """An instruction that has `inputs` operands, and then perhaps a mask."""
    masked = has_mask(node)
    node.takes(VECTOR, *[ANY] * (inputs - 1), *optional(MASK, masked))
    accept_pmode(node, masked=masked)
    if not masked:
        return Behaviour(lambda unit, *values: compute(*values), lanewise=True)

    def step(unit: VectorUnit, *values: Any) -> Array:
        return values[-1].zeroing(compute(*values[:-1]))

    return Behaviour(step, lanewise=True, gate=vector_type(node.results[0]).lanes)


def lane_arithmetic(node: Node, name: str, order: Sequence[int], element: Format) -> Behaviour:
    """An elementwise function of the operands, computed in `element`."""
    if len(node.operands) != len(order) or has_mask(node):
        node.takes(VECTOR, *[ANY] * (len(order) - 1), MASK)
    result = same_lanes(*require_results(node, 1), node.operands[0])
    compute = on_lanes(node, elementwise(name, element), order, element)
    if element is result.element:
        return governed(node, len(order), compute)
    return governed(node, len(order), lambda *values: compute(*values).view(result.element.dtype))


@ops.define(*ELEMENTWISE)
def arithmetic(node: Node) -> Behaviour:
    return lane_arithmetic(node, *ELEMENTWISE[mnemonic(node)], vector_type(node.results[0]).element)


@ops.define("vaddc", "vaddcs", "vsubc", "vsubcs")
def with_carry(node: Node) -> Behaviour:
    """A subtraction adds the complement, so its carry is 1 where it does not borrow."""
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

    return Behaviour(step, lanewise=True, gate=type.lanes, indirect=True)


@ops.define("vmull")
def vmull(node: Node) -> Behaviour:
    """The low and the high words of the 64-bit products."""
    node.takes(VECTOR, VECTOR, MASK)
    accept_pmode(node, masked=True)
    type = same_lanes(*require_results(node, 2), *node.operands[:2])
    _require_words(node, same_type(*node.operands[:2]).element)
    narrow, wide = type.element.dtype, (I64 if type.element.kind == "signed" else U64).dtype

    def step(unit: VectorUnit, lhs: Array, rhs: Array, mask: Mask) -> tuple[Array, Array]:
        product = mask.zeroing(lhs.astype(wide) * rhs)
        return product.astype(narrow), (product >> _WORD_BITS).astype(narrow)

    return Behaviour(step, lanewise=True, gate=type.lanes)


def _require_words(node: Node, element: Format) -> None:
    if element.is_float or element.bits != _WORD_BITS:
        raise InputError(f"{node.name} needs lanes of 32-bit integers, not of {element}")


def comparison(node: Node, test: Callable[[Array, Array], Array], element: Format) -> Behaviour:
    """A test of two operands, which is false where the seed mask, if there is one, is off."""
    seeded = len(node.operands) > 2
    node.takes(VECTOR, ANY, *optional(MASK, seeded))
    accept_pmode(node, masked=seeded)
    lanes, (_, width) = vector_type(node.operands[0]).lanes, mask_shape(node.results[0])
    holds = on_lanes(node, test, _BINARY, element)

    def step(unit: VectorUnit, lhs: Array, rhs: Any, seed: Mask | None = None) -> Mask:
        return Mask.of(holds(lhs, rhs) & (seed.lanes(lanes) if seed else True), width)

    return Behaviour(step, gate=lanes * seeded, indirect=True)


@ops.define("vcmp", "vcmps")
def vcmp(node: Node) -> Behaviour:
    name = node.choose("comparison", word(node, "cmp_mode"), _PREDICATES)
    element = vector_type(node.operands[0]).element
    return comparison(node, lambda lhs, rhs: compare(name, lhs, rhs, element), element)


@ops.define("vsel")
def vsel(node: Node) -> Behaviour:
    node.takes(VECTOR, VECTOR, MASK)
    return selection(node)


def selection(node: Node) -> Behaviour:
    """The first vector where the mask is on, and else the second."""
    vectors = [value for value in node.operands if is_vector(value.type)]
    same_type(*vectors)
    lanes = same_lanes(*require_results(node, 1), *vectors).lanes

    def step(unit: VectorUnit, chosen: Array, other: Array, mask: Mask) -> Array:
        return np.where(mask.lanes(lanes), chosen, other)

    return Behaviour(step, lanewise=True, gate=lanes, gated=1)
