"""What `ptoas` asks of VMI's loads and stores, from `VMI.cpp`."""

from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers, numbers_of
from npusim.isa.pto.ops.vector.rules import (
    buffer_holds_lanes,
    buffer_of,
    differing,
    element_name,
    one_type,
    vectors_of,
)
from npusim.isa.pto.ops.vector.vmi.rules import (
    contiguous,
    lanes_of,
    masks_govern,
    one_layout,
    vmi,
)
from npusim.isa.pto.vecscope.instruction import has_mask
from npusim.isa.pto.vecscope.registers import vector_type


def _is_grouped(node: Node) -> bool:
    return node.attribute("group", node.attribute("num_groups")) is not None


def _buffer_fits(node: Node) -> str | None:
    """Require the buffer's element in the lanes, unless they are unpacked or packed on the way."""
    stored, lanes = buffer_of(node)[1], vector_type(vectors_of(node)[0]).element
    are_integers = not (stored.is_float or lanes.is_float)
    packs_bytes = are_integers and (stored.bits, lanes.bits) == (8, 32) and not node.results
    if node.attribute("dist_mode") == "unpack" or (packs_bytes and _is_grouped(node)):
        return None
    return buffer_holds_lanes(node)


def _one_way_to_stride(node: Node) -> str | None:
    """Require groups to have a stride of elements, and blocks strides of 16 bits."""
    mode, has_strides = node.attribute("dist_mode"), len(numbers_of(node)) > 1
    if not _is_grouped(node):
        both = mode and has_strides
        return "cannot have both a dist_mode and strides" if both else _BY_BLOCKS(node)
    if mode and not (mode == "brc" and node.results):
        return f'cannot have both groups and dist_mode = "{mode}"'
    return "takes no mask with groups" if has_mask(node) else _BY_GROUPS(node)


def _pair_is_contiguous(node: Node) -> str | None:
    return contiguous(node) if len(vectors_of(node)) > 1 else None


def _slot_for_each_group(node: Node) -> str | None:
    lanes, groups = lanes_of(node.results[0]), node.attribute("num_groups")
    return f"loads one lane for each of {groups} groups, not {lanes}" if lanes != groups else None


def _unsigned_offsets(node: Node) -> str | None:
    offsets = vectors_of(node)[0 if node.results else 1]
    if (given := element_name(offsets)) not in ("i16", "u16", "i32", "u32"):
        return f"needs offsets of u16, u32, i16 or i32, and {offsets.name} holds {given}"
    return None


def _short_offsets_load_u16(node: Node) -> str | None:
    offsets, result = vectors_of(node)[0], node.results[0]
    if vector_type(offsets).element.bits == 16 and element_name(result) != "u16":
        return f"loads only u16 by 16-bit offsets, and {result.name} holds {element_name(result)}"
    return None


def _keeps_own_type(node: Node) -> str | None:
    return differing(vectors_of(node)[-2:])


_BY_BLOCKS = numbers("index", "i16", "i16")
_BY_GROUPS = numbers("index", "index")

ACCESS = vmi(
    _one_way_to_stride, _buffer_fits, one_type, one_layout, _pair_is_contiguous, masks_govern(0)
)
SLOT_LOAD = (*ACCESS, _slot_for_each_group)
LOAD_OR_KEEP = vmi(numbers("index"), buffer_holds_lanes, one_type, one_layout, masks_govern(0))
BYTE_GATHER = vmi(buffer_holds_lanes, _unsigned_offsets, masks_govern(-1))
GATHER = (*BYTE_GATHER, one_layout, _short_offsets_load_u16)
GATHER_OR_KEEP = (*GATHER, _keeps_own_type)
SCATTER = vmi(buffer_holds_lanes, _unsigned_offsets, one_layout, masks_govern(0))
