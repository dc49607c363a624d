"""Conversions. Where the width changes, `part` says which of the narrow lanes are meant."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.isa.numerics.convert import convert, decode, encode
from npusim.isa.numerics.formats import F32, Array, Format
from npusim.isa.numerics.rounding import Rounding, round_to_integral
from npusim.isa.pto.arith.elementwise import function_of
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.kinds import MASK, NUMBER, VECTOR
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector import rules
from npusim.isa.pto.ops.vector.micro.arithmetic import governed
from npusim.isa.pto.ops.vector.micro.conversions import known_conversion
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
    inferred,
    keyword,
    require_results,
    word,
)
from npusim.isa.pto.vecscope.registers import (
    Mask,
    lifter,
    reinterpret,
    same_type,
    spread,
    vector_type,
)
from npusim.isa.pto.vecscope.unit import VectorUnit

ops = OpTable()

_LETTERS: dict[str, Rounding] = {
    "R": "rint",
    "A": "round",
    "F": "floor",
    "C": "ceil",
    "Z": "trunc",
    "O": "odd",
    "H": "half_up",
}
_ROUNDINGS = _LETTERS | {f"ROUND_{letter}": mode for letter, mode in _LETTERS.items()}
_SATURATIONS = {"SAT": True, "NOSAT": False, "RS_ENABLE": True, "RS_DISABLE": False}
_SHORT_PARTS = {"EVEN": 0, "ODD": 1, "P0": 0, "P1": 1, "P2": 2, "P3": 3}
_PARTS = _SHORT_PARTS | {f"PART_{name}": part for name, part in _SHORT_PARTS.items()}


def converter(
    node: Node, source: Format, target: Format, rounding: object, saturation: object
) -> Callable[[Array], Array]:
    """Make a function that converts lanes. HiFloat8 has no `R`, and its `H` is its hybrid mode."""
    to_hif8 = target.name == "hif8"
    mode = keyword(node, "rounding", rounding or ("A" if to_hif8 else "R"), _ROUNDINGS)
    if to_hif8 and mode == "half_up":
        mode = "hybrid"
    float_to_integer = source.is_float and not target.is_float
    default = "SAT" if float_to_integer else "NOSAT"
    saturate = keyword(node, "saturation", saturation or default, _SATURATIONS)
    return lambda vector: convert(vector.view(source.dtype), source, target, mode, saturate)


def _placed(node: Node, part_name: object, function: Callable[..., Array]) -> Callable[..., Array]:
    """Extend a conversion to registers: it reads one part of a narrow source, or writes one."""
    source, target = vector_type(node.operands[0]), vector_type(node.results[0])
    given, made = (type.lanes * type.element.packed for type in (source, target))
    part = keyword(node, "part", part_name or "EVEN", _PARTS)
    if node.name != "pto.vcvt" and not str(part_name).endswith(("EVEN", "ODD")):
        node.illegal("needs EVEN or ODD as its part")
    step = max(given, made) // min(given, made)
    if step == 1:
        return function
    if part >= step:
        raise InputError(f"a conversion from {source.element} to {target.element} has {step} parts")
    if given > made:
        return lambda *vectors: function(*[vector[..., part::step] for vector in vectors])
    return lambda *vectors: spread(function(*vectors), target.lanes, part, step)


@ops.instruction("pto.vcvt", flow="convert", price="convert", rules=(known_conversion,))
def vcvt(node: Node) -> VectorInstruction:
    """Convert a register. The mask has lanes of the wider type, as in Ascend C's `Cast`."""
    node.takes(VECTOR, MASK)
    source, target = vector_type(node.operands[0]), vector_type(node.results[0])
    modes = node.attribute("rnd"), node.attribute("sat")
    lanes = converter(node, source.element, target.element, *modes)
    compute = _placed(node, node.attribute("part"), lanes)
    widens = target.lanes < source.lanes

    def step(unit: VectorUnit, vector: Array, mask: Mask) -> Array:
        return mask.zeroing(compute(vector)) if widens else compute(mask.zeroing(vector))

    if source.element.packed != target.element.packed:
        return VectorInstruction(step)  # One byte of 4-bit values goes with two of the wider lanes.
    return VectorInstruction(step, lanewise=True, mask_lanes=min(source.lanes, target.lanes))


@ops.instruction(
    "pto.vmulscvt",
    flow="convert",
    price="multiply",
    types="f32",
    rules=(rules.holds(-1, "f16"), rules.scalar_fits, rules.masks_fit),
)
def vmulscvt(node: Node) -> VectorInstruction:
    """Scale and narrow, rounding once."""
    node.takes(VECTOR, NUMBER, MASK)
    rounding, part = node.literals or (node.attribute("rnd"), node.attribute("part"))
    source, target = vector_type(node.operands[0]), vector_type(node.results[0]).element
    mode = keyword(node, "rounding", rounding, _ROUNDINGS)
    if mode != "round":
        node.illegal(f"rounds only with A, away from zero, and has {rounding}")
    narrow = _placed(node, part, lambda product: encode(product, target, mode))
    lift = lifter(node.operands[1], source.element)

    def step(unit: VectorUnit, vector: Array, scale: Any, mask: Mask) -> Array:
        return narrow(mask.zeroing(vector.astype(np.float64) * lift(scale)))

    return VectorInstruction(step, lanewise=True, mask_lanes=source.lanes)


@ops.instruction(
    "pto.vexpdif", price="exp", types="f16 f32", rules=(rules.holds(-1, "f32"), rules.masks_fit)
)
def vexpdif(node: Node) -> VectorInstruction:
    """Compute `exp(x - max)`, always in f32."""
    node.takes(VECTOR, VECTOR, MASK)
    source = same_type(*node.operands[:2])
    pick = _placed(node, word(node, "part"), lambda lanes: lanes)

    def step(unit: VectorUnit, vector: Array, greatest: Array, mask: Mask) -> Array:
        difference = decode(pick(vector), source.element) - decode(pick(greatest), source.element)
        return np.where(pick(mask.lanes(source.lanes)), np.exp(difference), F32.dtype.type(0))

    return VectorInstruction(step, lanewise=True, mask_lanes=source.lanes)


@ops.instruction("pto.vtrc", price="convert", types=rules.FLOATS, rules=(rules.masks_fit,))
def vtrc(node: Node) -> VectorInstruction:
    """Round to a whole number of the same type."""
    element = same_type(*node.results, *node.operands[:1]).element
    mode = keyword(node, "rounding", word(node, "round_mode"), _ROUNDINGS)
    if mode in ("odd", "half_up"):
        node.illegal("rounds only with R, A, F, C or Z")
    return governed(
        node, 1, lambda vector: encode(round_to_integral(decode(vector, element), mode), element)
    )


_FUSED = {"pto.vaddreluconv": Facts("addrelu"), "pto.vmulconv": Facts("mul")}
_FUSABLE = f"{rules.COMPUTABLE} e4m3 e5m2"


@ops.instruction(
    _FUSED,
    flow="convert",
    price="convert",
    types=_FUSABLE,
    rules=(rules.sources_alike, rules.holds(-1, _FUSABLE)),
)
def fused_conversion(node: Node) -> VectorInstruction:
    """`result[i] = convert(f(lhs[i], rhs[i]))`, as release 0.2 of the VPTO manual has it.

    It rounds to even and saturates integers. Lanes that have no source become zero.
    """
    node.takes(VECTOR, VECTOR)
    inferred(node, f"how {node.name} rounds and packs its result")
    source, target = same_type(*node.operands), vector_type(*require_results(node, 1))
    function, lanes = function_of(node, source.element), min(source.lanes, target.lanes)
    if source.element.packed > 1 or target.element.packed > 1:
        raise InputError(f"{node.name} cannot convert packed elements")
    saturation = "NOSAT" if target.element.is_float else "SAT"
    narrow = converter(node, source.element, target.element, None, saturation)
    return VectorInstruction(
        lambda unit, lhs, rhs: spread(narrow(function(lhs, rhs))[..., :lanes], target.lanes)
    )


@ops.instruction("pto.vbitcast", flow="move", price="simple")
def vbitcast(node: Node) -> VectorInstruction:
    node.takes(VECTOR)
    source, target = vector_type(node.operands[0]), vector_type(node.results[0])
    if source.lanes * source.element.size != target.lanes * target.element.size:
        raise InputError(f"{node.name} must keep the number of bits")
    return VectorInstruction(
        lambda unit, vector: reinterpret(vector, target.element.dtype), lanewise=True
    )
