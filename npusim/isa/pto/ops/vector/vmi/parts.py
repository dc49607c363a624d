"""`vmi.pack` and `vmi.unpack`, which pass between a VMI value and its physical registers.

Physical lanes that the layout leaves unused are zero after an unpack, and a pack ignores them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.base.text import plural
from npusim.core.work.aicore import VECTOR_BYTES
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.ir.kinds import described, is_mask
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.rules import (
    granularity,
)
from npusim.isa.pto.ops.vector.vmi.layouts import layout_of
from npusim.isa.pto.ops.vector.vmi.rules import (
    lanes_of,
    vmi,
)
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import OtherType, Type, VectorType
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import VectorInstruction, require_results
from npusim.isa.pto.vecscope.registers import Mask, vector_type
from npusim.isa.pto.vecscope.unit import VectorUnit

ops = OpTable(flow="move", price="simple", rules=vmi())


def _places(whole: Value, parts: Sequence[Value]) -> tuple[Array, int]:
    """Check a value's registers. Return where its lanes lie in them, and the lanes of each."""
    layout = layout_of(whole)
    if layout is None or layout.flaw():
        raise InputError(f"{whole.name} needs a valid #pto.vmi.layout to have physical registers")
    register: Type
    if is_mask(whole.type):
        bits = {"b8": 8, "b16": 16, "b32": 32}.get(granularity(whole), 0) * layout.lane_stride
        if bits not in (8, 16, 32):
            raise InputError(f"{whole.name} needs a width that a physical mask can have")
        per_register, layout = 8 * VECTOR_BYTES // bits, layout._replace(lane_stride=1)
        register = OtherType("pto.mask", (f"b{bits}",))
        wanted = f"a !pto.mask<b{bits}>"
    else:
        element = vector_type(whole).element
        per_register = VECTOR_BYTES // element.size
        register = VectorType("pto.vreg", element, per_register)
        wanted = described(register)
    if layout.slots * layout.lane_stride > per_register:
        raise InputError(f"the layout of {whole.name} has more slots than a register")
    places = layout.places(lanes_of(whole), per_register)
    if (count := int(places.max()) // per_register + 1) != len(parts):
        raise InputError(f"{whole.name} lies in {plural(count, 'register')}, not in {len(parts)}")
    for part in parts:
        if part.type != register:
            raise InputError(f"{part.name} must be {wanted}, as a part of {whole.name}")
    return places, per_register


@ops.instruction("pto.vmi.pack")
def pack(node: Node) -> VectorInstruction:
    """Make a VMI vector or mask of the physical registers that its layout gives it."""
    (whole,) = require_results(node, 1)
    places, per_register = _places(whole, node.operands)

    def join(unit: VectorUnit, *parts: Array) -> Array:
        return np.concatenate(np.broadcast_arrays(*parts), axis=-1).take(places, axis=-1)

    def join_masks(unit: VectorUnit, *parts: Mask) -> Mask:
        return Mask(join(unit, *[part.lanes(per_register) for part in parts]))

    return VectorInstruction(join_masks if is_mask(whole.type) else join)


@ops.instruction("pto.vmi.unpack")
def unpack(node: Node) -> VectorInstruction:
    """Give the physical registers of a VMI vector or mask."""
    node.require_operands(1)
    (whole,), count = node.operands, len(node.results)
    places, per_register = _places(whole, node.results)
    of_masks = is_mask(whole.type)

    def step(unit: VectorUnit, value: Any) -> Any:
        lanes = value.bits if of_masks else value
        physical = np.zeros((*lanes.shape[:-1], count * per_register), lanes.dtype)
        physical[..., places] = lanes
        registers = np.split(physical, count, axis=-1)
        parts = [Mask.of(each, VECTOR_BYTES) if of_masks else each.copy() for each in registers]
        return parts if count > 1 else parts[0]

    return VectorInstruction(step)
