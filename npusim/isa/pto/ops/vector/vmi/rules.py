"""Rules of `ptoas` that VMI's ops share, from `VMI.cpp`."""

from collections.abc import Sequence

from npusim.base.errors import InputError
from npusim.isa.pto.ir.facts import Rule
from npusim.isa.pto.ir.kinds import is_mask
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers_of, spelling
from npusim.isa.pto.ops.vector.rules import differing, granularity, masks_of, one_type, vectors_of
from npusim.isa.pto.ops.vector.vmi.layouts import layout_of
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.vecscope.registers import mask_shape, vector_type

_GRANULARITIES = ("pred", "b8", "b16", "b32")


def vmi(*own: Rule, merges: bool = False) -> tuple[Rule, ...]:
    """List an op's own rules after those of all VMI. Few ops may say that they merge."""
    return (_valid_types, *own) if merges else (_valid_types, _zeroes, *own)


def lanes_of(value: Value) -> int:
    """Count the logical lanes of a vector or a mask."""
    return mask_shape(value)[0] if is_mask(value.type) else vector_type(value).lanes


def _valid_types(node: Node) -> str | None:
    for value in vectors_of(node) + masks_of(node):
        if not getattr(value.type, "name", "").startswith("pto.vmi."):
            if node.name not in ("pto.vmi.pack", "pto.vmi.unpack"):
                return f"takes VMI's types, and {value.name} is a physical register"
        elif flaw := _type_flaw(value):
            return f"cannot have {value.name}, which {flaw}"
    return None


def _type_flaw(value: Value) -> str | None:
    try:
        layout = layout_of(value)
    except InputError:
        return "has an unknown layout"
    if not is_mask(value.type):
        type = vector_type(value)
        if type.element.bits not in (8, 16, 32):
            return f"holds {type.element}: VMI's elements have 8, 16 or 32 bits"
        if layout and layout.kind == "num_groups" and layout.factor != type.lanes:
            return f"has {type.lanes} lanes for the {layout.factor} groups of its layout"
    elif granularity(value) not in _GRANULARITIES:
        return "is a mask of none of pred, b8, b16 and b32"
    elif layout and granularity(value) == "pred":
        return "has a layout, though it is a mask of no particular width"
    return layout.flaw() if layout else None


def _zeroes(node: Node) -> str | None:
    if node.attribute("pmode") == "merge":
        return 'has pmode = "merge", which ptoas cannot lower; a pto.vmi.vsel can keep old lanes'
    return None


def _laid_out_alike(values: Sequence[Value]) -> str | None:
    for value in values:
        if lanes_of(value) != lanes_of(values[0]):
            return f"needs as many lanes in {value.name} as in {values[0].name}"
        if layout_of(value) != layout_of(values[0]):
            return f"needs one layout for {values[0].name} and {value.name}"
    return None


def one_layout(node: Node) -> str | None:
    """Require all of an op's vectors to have one number of lanes, and one layout or none."""
    return _laid_out_alike(vectors_of(node))


def all_laid_out(node: Node) -> str | None:
    """Require all of an op's vectors and masks to have a layout."""
    bare = [value for value in vectors_of(node) + masks_of(node) if not layout_of(value)]
    return f"needs a layout for {bare[0].name}" if bare else None


def all_or_no_layouts(node: Node) -> str | None:
    """Require all of an op's vectors and masks to have a layout, if any has."""
    return all_laid_out(node) if any(map(layout_of, vectors_of(node) + masks_of(node))) else None


def contiguous(node: Node) -> str | None:
    """Require any layout of an op's vectors to be the contiguous one."""
    for vector in vectors_of(node):
        if (layout := layout_of(vector)) and layout.kind != "contiguous":
            return f"needs a contiguous layout for {vector.name}"
    return None


def one_element(node: Node) -> str | None:
    """Require all of an op's vectors to have one element, whatever their lanes."""
    return differing(vectors_of(node), lanes=False)


def masks_govern(position: int) -> Rule:
    """Make the rule that an op's masks have the lanes, layout and width of one of its vectors."""

    def rule(node: Node) -> str | None:
        vector, masks = vectors_of(node)[position], masks_of(node)
        element = vector_type(vector).element
        for mask in masks:
            if granularity(mask) not in ("pred", f"b{element.bits}"):
                return f"has lanes of {element}, and {mask.name} is a {granularity(mask)} mask"
        return _laid_out_alike([vector, *masks])

    return rule


def one_mask_type(node: Node) -> str | None:
    """Require all of an op's masks to have the same lanes, width and layout."""
    masks = masks_of(node)
    for mask in masks:
        if granularity(mask) != granularity(masks[0]):
            return f"needs one width for the masks {masks[0].name} and {mask.name}"
    return _laid_out_alike(masks)


def scalar_is_element(node: Node) -> str | None:
    """Require a scalar operand to have exactly the lanes' type."""
    element = vector_type(vectors_of(node)[0]).element
    for scalar in numbers_of(node):
        if scalar.type is not element:
            return (
                f"has lanes of {element}, and the scalar {scalar.name} is {spelling(scalar.type)}"
            )
    return None


LANEWISE = vmi(one_type, one_layout, masks_govern(0))
"""The rules of an op whose vectors and masks all have the same lanes."""
