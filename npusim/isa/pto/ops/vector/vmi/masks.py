"""VMI's masks, which have one bit for each logical lane."""

import numpy as np

from npusim.base.errors import InputError
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.kinds import INTEGER, MASK
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers
from npusim.isa.pto.ops.vector.micro import predicates
from npusim.isa.pto.ops.vector.rules import (
    granularity,
    masks_of,
    one_type,
)
from npusim.isa.pto.ops.vector.vmi.rules import (
    all_laid_out,
    all_or_no_layouts,
    lanes_of,
    one_mask_type,
    vmi,
)
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
    group_count,
    mnemonic,
    word,
)
from npusim.isa.pto.vecscope.registers import Mask, first_lanes, mask_shape

ops = OpTable(rules=vmi())


def _laid_out_if_sized(node: Node) -> str | None:
    return None if granularity(node.results[0]) == "pred" else all_laid_out(node)


def _all_lanes(node: Node) -> str | None:
    return None if word(node, "pattern") == "PAT_ALL" else "has only the pattern PAT_ALL"


def _first_lanes(node: Node) -> str | None:
    lanes, count = lanes_of(node.results[0]), str(word(node, "pattern")).removeprefix("PAT_VL")
    if count.isdecimal() and 0 < int(count[:9]) <= lanes:
        return None
    return f"has only the patterns PAT_VL1 to PAT_VL{lanes}"


def _keeps_lanes(node: Node) -> str | None:
    given, made = lanes_of(node.operands[0]), lanes_of(node.results[0])
    return f"must keep the number of lanes, {given}, and gives {made}" if given != made else None


def _keeps_width(node: Node) -> str | None:
    given, made = map(granularity, masks_of(node))
    return f"must keep the width, {given}, and gives {made}" if given != made else None


def _sized(node: Node) -> str | None:
    is_sized = "pred" not in map(granularity, masks_of(node))
    return None if is_sized else "needs masks of b8, b16 or b32"


_PATTERNS = {
    "pto.vmi.pset": Facts(rules=vmi(_all_lanes, _laid_out_if_sized)),
    "pto.vmi.pge": Facts(rules=vmi(_first_lanes, _laid_out_if_sized)),
}
_RELAYOUTS = {
    "pto.vmi.ensure_layout": Facts(rules=vmi(one_type, all_laid_out)),
    "pto.vmi.ensure_mask_layout": Facts(rules=vmi(_keeps_lanes, _keeps_width, all_laid_out)),
    "pto.vmi.ensure_mask_granularity": Facts(rules=vmi(_keeps_lanes, _sized, all_or_no_layouts)),
}
"""The ops that move lanes between physical registers, and so change no value."""

ops.instruction(_PATTERNS, price="simple")(predicates.pattern)
ops.instruction(
    "pto.vmi.plt", price="simple", rules=vmi(numbers("i32", "i32"), _laid_out_if_sized)
)(predicates.plt)
ops.instruction(_RELAYOUTS, price="simple")(predicates.same_value)


@ops.instruction(
    "pto.vmi.create_mask", "pto.vmi.create_group_mask", price="simple", rules=vmi(numbers("index"))
)
def create_mask(node: Node) -> VectorInstruction:
    """Make a mask of the first lanes of the vector, or of each group."""
    node.takes(INTEGER)
    lanes, width = mask_shape(node.results[0])
    groups = group_count(node, lanes)
    if node.attribute("group_size", lanes // groups) != lanes // groups:
        raise InputError(f"{groups} groups of that size are not the mask's {lanes} lanes")
    return VectorInstruction(lambda unit, active: first_lanes(active, lanes, width, groups))


@ops.instruction("pto.vmi.constant_mask", price="simple")
def constant_mask(node: Node) -> VectorInstruction:
    node.require_operands(0)
    lanes, _ = mask_shape(node.results[0])
    bits = np.array(node.attribute("value"), np.bool_)
    if bits.size not in (1, lanes):
        raise InputError(f"{node.name} has {bits.size} values for {lanes} lanes")
    mask = Mask(np.broadcast_to(bits, lanes))
    return VectorInstruction(lambda unit: mask)


@ops.instruction(
    "pto.vmi.mask_and",
    "pto.vmi.mask_or",
    "pto.vmi.mask_xor",
    "pto.vmi.mask_not",
    price="simple",
    rules=vmi(one_mask_type),
)
def typed_logic(node: Node) -> VectorInstruction:
    return mask_logic(node, mnemonic(node).removeprefix("mask_"))


def mask_logic(node: Node, name: str) -> VectorInstruction:
    """Build the `and`, `or`, `xor` or `not` of masks."""
    if name not in predicates.LOGIC:
        raise InputError(f"{node.name} does not work on masks")
    function = predicates.LOGIC[name]
    node.takes(*[MASK] * function.nin)
    node.ignore("pmode")
    return VectorInstruction(lambda unit, *masks: Mask(function(*[mask.bits for mask in masks])))
