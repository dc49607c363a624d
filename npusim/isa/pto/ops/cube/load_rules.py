"""What `ptoas` asks of the loads from L1 into L0."""

from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.operand_rules import FP4_TYPES, element, not_multiple, outside
from npusim.isa.pto.ops.cube.controls import DATA_NAMES, FIELD_BITS, SCALE_NAMES, Form

_SCALE_ADDRESS_STEP = 16


def _starts(node: Node, form: Form) -> str | None:
    """Check the form that gives a shape, which has to give a start too."""
    starts = form.ordered(node.operands[2:])[2:]
    if not starts:
        return "needs a start_row and a start_col"
    return outside(starts[0], "start_row", 0) or outside(starts[1], "start_col", 0)


def data_controls(node: Node) -> str | None:
    """Ask for constant controls that fit their fields, with no step or stride of zero."""
    form = Form(node, DATA_NAMES)
    if not form.full:
        return _starts(node, form)
    controls = zip(DATA_NAMES, form.ordered(node.operands[2:]), FIELD_BITS, strict=True)
    for name, value, bits in controls:
        if reason := outside(value, name, int("start" not in name), (1 << bits) - 1):
            return reason
    transposes = node.operands[2 + len(DATA_NAMES) :]
    return outside(transposes[0], "transpose", 0, 1) if transposes else None


def raw_types(node: Node) -> str | None:
    """Ask a raw load for one FP4 type if its name ends in `_s4`, and for none otherwise."""
    source, target = map(element, node.operands[:2])
    if node.name.endswith("_s4"):
        fits = source is target and source.name in FP4_TYPES
        return None if fits else f"takes one FP4 type on both sides, not {source} and {target}"
    packed = source.name in FP4_TYPES or target.name in FP4_TYPES
    return f"cannot load FP4, for which there is {node.name}_s4" if packed else None


def scale_controls(node: Node) -> str | None:
    """Ask a load of scales for no negative control."""
    form = Form(node, SCALE_NAMES)
    if not form.full:
        return _starts(node, form)
    controls = zip(SCALE_NAMES, form.ordered(node.operands[2:]), strict=True)
    return next(filter(None, (outside(value, name, 0) for name, value in controls)), None)


def scale_addresses(node: Node) -> str | None:
    """Ask a load of scales for constant addresses that its instruction can hold."""
    for pointer, step in zip(node.operands, (BLOCK_BYTES, _SCALE_ADDRESS_STEP), strict=False):
        cast = pointer.owner
        for address in cast.operands[:1] if cast and cast.name == "pto.castptr" else ():
            if reason := not_multiple(address, f"the address of {pointer.name}", step):
                return reason
    return None
