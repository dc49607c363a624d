"""VMI's loads and stores. The compiler picks the physical form, so any element may be first."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.convert import convert
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.values import Buffer
from npusim.isa.pto.ir.kinds import BUFFER, INTEGER, MASK, VECTOR, is_vector
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro import indexed
from npusim.isa.pto.ops.vector.micro.addressing import Addressing
from npusim.isa.pto.ops.vector.micro.arithmetic import accept_pmode
from npusim.isa.pto.ops.vector.micro.rearrange import active_before
from npusim.isa.pto.ops.vector.vmi import memory_rules
from npusim.isa.pto.syntax.types import VectorType
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.access_log import LiveParts
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
    group_count,
    has_mask,
    keyword,
    mnemonic,
    optional,
)
from npusim.isa.pto.vecscope.registers import (
    Mask,
    Number,
    interleave,
    is_register,
    per_row,
    same_type,
    vector_type,
)
from npusim.isa.pto.vecscope.unit import VectorUnit

ops = OpTable(flow="move", rules=memory_rules.ACCESS)

_LOAD_MODES = {name: name for name in ("continuous", "dintlv", "unpack", "brc")}
_STORED_VECTORS = {"continuous": 1, "intlv": 2, "dintlv": 2}

Pattern = Callable[..., Array]
"""A function from the scalars that follow an op's own offset to each lane's byte offset."""


def _pattern(node: Node, lanes: int, size: int, strides: int) -> Pattern:
    """Lay lanes out as rows a stride of elements apart, or as blocks a stride of blocks apart."""
    attributes = node.operation.attributes
    if "group" in attributes or "num_groups" in attributes:
        row, column = np.divmod(np.arange(lanes), lanes // group_count(node, lanes))
        if mnemonic(node) == "group_broadcast_load" or attributes.get("dist_mode") == "brc":
            column[:] = 0
        if strides != 1:
            raise InputError(f"{node.name} needs one stride for its groups")
        return lambda stride: (per_row(stride) * row + column) * size
    blocks = indexed.block_offsets(lanes, size)
    return lambda stride, repeat=0: blocks(stride) + per_row(repeat * BLOCK_BYTES)


def _scalars_after(node: Node, buffer: int) -> int:
    """Count the strides that follow a buffer and its offset."""
    return sum(not is_register(value) for value in node.operands[buffer + 2 :])


@ops.instruction(
    "pto.vmi.vload",
    "pto.vmi.load",
    "pto.vmi.deinterleave_load",
    "pto.vmi.group_load",
    "pto.vmi.group_broadcast_load",
    "pto.vmi.stride_load",
    price="load",
)
@ops.instruction("pto.vmi.group_slot_load", price="load", rules=memory_rules.SLOT_LOAD)
def load(node: Node) -> VectorInstruction:
    """Load one vector or two: contiguously, in groups or by blocks."""
    accept_pmode(node, masked=False)
    default = "dintlv" if mnemonic(node) == "deinterleave_load" else "continuous"
    mode = keyword(node, "dist_mode", node.attribute("dist_mode", default), _LOAD_MODES)
    return _strided_load(node) if _scalars_after(node, 0) else _contiguous_load(node, mode)


def _contiguous_load(node: Node, mode: str) -> VectorInstruction:
    node.takes(BUFFER, INTEGER)
    place = Addressing(node, 0, results=2 if mode == "dintlv" else 1)
    type = same_type(*node.results)
    stored = place.element if mode == "unpack" else type.element
    distributions: dict[str, tuple[int, Callable[[Array], Any]]] = {
        "continuous": (type.lanes, lambda lanes: lanes),
        "brc": (1, lambda lane: lane.repeat(type.lanes, axis=-1)),
        "dintlv": (2 * type.lanes, lambda lanes: (lanes[..., ::2].copy(), lanes[..., 1::2].copy())),
        "unpack": (type.lanes, lambda lanes: convert(lanes, stored, type.element)),
    }
    count, arrange = distributions[mode]
    if mode == "unpack":
        node.facts = node.facts._replace(flow="convert")
    site, size = place.reader(place.element.size), count * stored.size

    def step(unit: VectorUnit, src: Buffer, offset: Number, wanted: LiveParts | None = None) -> Any:
        return arrange(unit.load(site, src, offset * place.scale, size, wanted).view(stored.dtype))

    return VectorInstruction(step, memory="load", mode=mode, load_parts=min(count, type.lanes))


def _strided_load(node: Node) -> VectorInstruction:
    strides, masked = _scalars_after(node, 0), has_mask(node)
    node.takes(BUFFER, INTEGER, *[INTEGER] * strides, *optional(MASK, masked))
    place, type = Addressing(node, 0, results=1), vector_type(node.results[0])
    size = type.element.size
    site, pattern = place.reader(size, indexed=True), _pattern(node, type.lanes, size, strides)

    def step(unit: VectorUnit, src: Buffer, offset: Number, *rest: Any) -> Array:
        offsets = per_row(offset * place.scale) + pattern(*rest[:strides])
        live = rest[-1].live(type.lanes) if masked else None
        return unit.gather(site, src, offsets, size, live).view(type.element.dtype)

    return VectorInstruction(step, memory="load", mode="strided")


@ops.instruction(
    "pto.vmi.vstore",
    "pto.vmi.vsstb",
    "pto.vmi.store",
    "pto.vmi.interleave_store",
    "pto.vmi.group_store",
    "pto.vmi.masked_store",
    "pto.vmi.stride_store",
    price="store",
)
def store(node: Node) -> VectorInstruction:
    """Store one vector or two. Inactive lanes are not written, whatever `pmode` says."""
    accept_pmode(node, masked=False)
    has_pair = len(node.operands) > 1 and is_vector(node.operands[1].type)
    mode = node.attribute("dist_mode", "intlv" if has_pair else "continuous")
    if keyword(node, "dist_mode", mode, _STORED_VECTORS) == 2:
        return _interleaved_store(node)
    return _strided_store(node) if _scalars_after(node, 1) else _contiguous_store(node)


def _narrower(type: VectorType, place: Addressing) -> Callable[[Array], Array]:
    """Make a function that keeps the low bits of each lane, for a buffer of narrower elements."""
    if type.element.size <= place.element.size:
        return lambda vector: vector
    return lambda vector: vector.view(type.element.raw).astype(place.element.raw)


def _contiguous_store(node: Node) -> VectorInstruction:
    masked = has_mask(node)
    node.takes(VECTOR, BUFFER, INTEGER, *optional(MASK, masked))
    place, type = Addressing(node, 1), vector_type(node.operands[0])
    site, narrow = place.writer(place.element.size), _narrower(type, place)

    def step(
        unit: VectorUnit, vector: Array, dst: Buffer, offset: Number, mask: Mask | None = None
    ) -> None:
        live = mask.live(type.lanes) if mask else None
        unit.store(site, dst, offset * place.scale, narrow(vector), live)

    return VectorInstruction(
        step, memory="store", mode="continuous", mask_lanes=type.lanes if masked else 0
    )


def _interleaved_store(node: Node) -> VectorInstruction:
    """Build a store of two vectors. It becomes a `vstsx2`, and so ignores a mask."""
    node.takes(VECTOR, VECTOR, BUFFER, INTEGER, *optional(MASK, has_mask(node)))
    place, type = Addressing(node, 2), same_type(*node.operands[:2])
    site, narrow = place.writer(place.element.size), _narrower(type, place)

    def step(
        unit: VectorUnit, low: Array, high: Array, dst: Buffer, offset: Number, *mask: Mask
    ) -> None:
        unit.store(site, dst, offset * place.scale, narrow(interleave(low, high)))

    return VectorInstruction(step, memory="store", mode="dintlv")


def _strided_store(node: Node) -> VectorInstruction:
    strides, masked = _scalars_after(node, 1), has_mask(node)
    node.takes(VECTOR, BUFFER, INTEGER, *[INTEGER] * strides, *optional(MASK, masked))
    place, type = Addressing(node, 1), vector_type(node.operands[0])
    site, narrow = place.writer(place.element.size, indexed=True), _narrower(type, place)
    pattern = _pattern(node, type.lanes, min(type.element.size, place.element.size), strides)

    def step(unit: VectorUnit, vector: Array, dst: Buffer, offset: Number, *rest: Any) -> None:
        offsets = per_row(offset * place.scale) + pattern(*rest[:strides])
        live = rest[-1].live(type.lanes) if masked else None
        unit.scatter(site, dst, offsets, narrow(vector), live)

    return VectorInstruction(
        step, memory="store", mode="strided", mask_lanes=type.lanes if masked else 0
    )


@ops.instruction("pto.vmi.vgather", price="gather", rules=memory_rules.GATHER)
@ops.instruction("pto.vmi.vscatter", "pto.vmi.scatter", price="gather", rules=memory_rules.SCATTER)
def by_index(node: Node) -> VectorInstruction:
    gathers = mnemonic(node) == "vgather"
    accept_pmode(node, masked=gathers)
    return indexed.gather(node) if gathers else indexed.scatter(node)


@ops.instruction("pto.vmi.vgatherb", price="gather", rules=memory_rules.BYTE_GATHER)
def vgatherb(node: Node) -> VectorInstruction:
    """Load an equal share of the result from each byte offset."""
    node.takes(BUFFER, VECTOR, MASK)
    accept_pmode(node, masked=True)
    type, count = vector_type(node.results[0]), vector_type(node.operands[1]).lanes
    site, size = Addressing(node, 0, results=1).reader(1, indexed=True), type.element.size
    within = np.arange(type.lanes) % (type.lanes // count) * size

    def step(unit: VectorUnit, src: Buffer, offsets: Array, mask: Mask) -> Array:
        starts = indexed.byte_offsets(offsets, 1).repeat(type.lanes // count, axis=-1) + within
        return unit.gather(site, src, starts, size, mask.live(type.lanes)).view(type.element.dtype)

    return VectorInstruction(step, memory="load", indirect=True)


_LOAD_OR_KEEP: dict[str, Callable[[Number, Mask, int], Array]] = {
    "masked_load": lambda start, mask, lanes: per_row(start) + np.arange(lanes),
    "expand_load": lambda start, mask, lanes: per_row(start) + active_before(mask, lanes),
    "gather": lambda indices, mask, lanes: indexed.byte_offsets(indices, 1),
}
"""For each op, the function that gives the element that each active lane loads."""


@ops.instruction(
    "pto.vmi.masked_load", "pto.vmi.expand_load", price="load", rules=memory_rules.LOAD_OR_KEEP
)
@ops.instruction("pto.vmi.gather", price="gather", rules=memory_rules.GATHER_OR_KEEP)
def load_or_keep(node: Node) -> VectorInstruction:
    """Load the active lanes, and take the others from the last operand."""
    gathers = mnemonic(node) == "gather"
    node.takes(BUFFER, VECTOR if gathers else INTEGER, MASK, VECTOR)
    place, type = Addressing(node, 0, results=1), same_type(node.results[0], node.operands[3])
    size, elements = type.element.size, _LOAD_OR_KEEP[mnemonic(node)]
    site = place.reader(size, indexed=True)

    def step(unit: VectorUnit, src: Buffer, where: Number, mask: Mask, kept: Array) -> Array:
        offsets = elements(where, mask, type.lanes) * size
        found = unit.gather(site, src, offsets, size, mask.live(type.lanes))
        return np.where(mask.lanes(type.lanes), found.view(type.element.dtype), kept)

    return VectorInstruction(step, memory="load", indirect=gathers)


@ops.instruction("pto.vmi.compress_store", price="store")
def compress_store(node: Node) -> VectorInstruction:
    """Store the active lanes one after another."""
    node.takes(VECTOR, BUFFER, INTEGER, MASK)
    place, type = Addressing(node, 1), vector_type(node.operands[0])
    site = place.writer(type.element.size, indexed=True)

    def step(unit: VectorUnit, vector: Array, dst: Buffer, offset: Number, mask: Mask) -> None:
        offsets = (per_row(offset) + active_before(mask, type.lanes)) * type.element.size
        unit.scatter(site, dst, offsets, vector, mask.live(type.lanes))

    return VectorInstruction(step, memory="store", mask_lanes=type.lanes)
