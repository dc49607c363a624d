"""VMI's masks, which have one bit for each logical lane."""

import numpy as np

from npusim.base.errors import InputError
from npusim.isa.pto.ir.kinds import INTEGER, MASK
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro import predicates
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
    group_count,
    mnemonic,
)
from npusim.isa.pto.vecscope.registers import Mask, first_lanes, mask_shape

ops = OpTable()

ops.instruction("pto.vmi.pset", "pto.vmi.pge", price="simple")(predicates.pattern)
ops.instruction("pto.vmi.plt", price="simple")(predicates.plt)
# Layouts say where lanes lie in physical registers, and change no value.
ops.instruction(
    "pto.vmi.ensure_layout",
    "pto.vmi.ensure_mask_layout",
    "pto.vmi.ensure_mask_granularity",
    price="simple",
)(predicates.same_value)


@ops.instruction("pto.vmi.create_mask", "pto.vmi.create_group_mask", price="simple")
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
    mask = Mask(np.broadcast_to(np.array(node.attribute("value"), np.bool_), lanes))
    return VectorInstruction(lambda unit: mask)


@ops.instruction(
    "pto.vmi.mask_and", "pto.vmi.mask_or", "pto.vmi.mask_xor", "pto.vmi.mask_not", price="simple"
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
