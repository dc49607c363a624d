"""VMI's masks, which have one bit for each logical lane."""

import numpy as np

from npusim.base.errors import InputError
from npusim.isa.pto.ir.kinds import INTEGER, MASK
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro import predicates
from npusim.isa.pto.vecscope.instruction import Behaviour, Instructions, group_count, mnemonic
from npusim.isa.pto.vecscope.registers import Mask, first_lanes, mask_shape

ops = Instructions("pto.vmi.")

ops.define("pset", "pge")(predicates.pattern)
ops.define("plt")(predicates.plt)
# Layouts say where lanes lie in physical registers, and change no value.
ops.define("ensure_layout", "ensure_mask_layout", "ensure_mask_granularity")(predicates.same_value)


@ops.define("create_mask", "create_group_mask")
def create_mask(node: Node) -> Behaviour:
    """The first lanes of the vector, or of each group."""
    node.takes(INTEGER)
    lanes, width = mask_shape(node.results[0])
    groups = group_count(node, lanes)
    if node.attribute("group_size", lanes // groups) != lanes // groups:
        raise InputError(f"{groups} groups of that size are not the mask's {lanes} lanes")
    return Behaviour(lambda unit, active: first_lanes(active, lanes, width, groups))


@ops.define("constant_mask")
def constant_mask(node: Node) -> Behaviour:
    node.require_operands(0)
    lanes, _ = mask_shape(node.results[0])
    mask = Mask(np.broadcast_to(np.array(node.attribute("value"), np.bool_), lanes))
    return Behaviour(lambda unit: mask)


@ops.define(*(f"mask_{name}" for name in predicates.LOGIC))
def typed_logic(node: Node) -> Behaviour:
    return mask_logic(node, mnemonic(node).removeprefix("mask_"))


def mask_logic(node: Node, name: str) -> Behaviour:
    """`and`, `or`, `xor` or `not` of masks."""
    if name not in predicates.LOGIC:
        raise InputError(f"{node.name} does not work on masks")
    function = predicates.LOGIC[name]
    node.takes(*[MASK] * function.nin)
    node.ignore("pmode")
    return Behaviour(lambda unit, *masks: Mask(function(*[mask.bits for mask in masks])))
