"""Loads and stores in which each lane, or each 32-byte block, has its own address."""

from collections.abc import Callable

import numpy as np

from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.values import Buffer, require_aligned
from npusim.isa.pto.ir.kinds import BUFFER, INTEGER, MASK, VECTOR
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ir.value_rules import numbers, one_of, pointer_in
from npusim.isa.pto.ops.vector import rules
from npusim.isa.pto.ops.vector.micro.addressing import Addressing
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import VectorInstruction
from npusim.isa.pto.vecscope.registers import (
    BLOCKS,
    Mask,
    Number,
    per_row,
    reinterpret,
    split,
    spread,
    vector_type,
)
from npusim.isa.pto.vecscope.unit import VectorUnit

ops = OpTable(flow="move")

_STRIDE_MASK = 0xFFFF


def byte_offsets(indices: Array, size: int) -> Array:
    """Find where the elements with these unsigned indices start."""
    return indices.view(f"u{indices.itemsize}").astype(np.int64) * size


def block_offsets(lanes: int, size: int) -> Callable[[Number], Array]:
    """Make a function that places lanes of `size` bytes, given the stride between blocks."""
    block, within = np.divmod(np.arange(lanes) * size, BLOCK_BYTES)
    return lambda stride: per_row(stride & _STRIDE_MASK) * block * BLOCK_BYTES + within


def _requests(node: Node, element: Format, indices: str) -> str | None:
    """Require an index and a mask bit for each word, or for each 16 bits of narrower elements."""
    bits = max(element.bits, 16)
    types = " ".join(f"{sign}{bits}" for sign in indices.split())
    offsets = next(each for each in reversed(node.operands) if VECTOR.holds(each.type))
    if rules.element_name(offsets) not in types.split():
        wanted, given = one_of(types.split()), rules.element_name(offsets)
        return f"needs {wanted} offsets for {element}, and {offsets.name} holds {given}"
    return rules.masks_are(node, bits)


def _gathers_elements(node: Node) -> str | None:
    """Require the source's element in the result, with bytes widened to 16 bits."""
    _, element = rules.buffer_of(node)
    gathered = element.name.replace("8", "16")
    return rules.holds(-1, gathered)(node) or _requests(node, element, "i u")


def _offset_for_each_lane(node: Node) -> str | None:
    offsets, result = (vector_type(each).lanes for each in rules.vectors_of(node))
    return f"has {offsets} offsets for {result} lanes" if offsets != result else None


def _scatters_elements(node: Node) -> str | None:
    _, element = rules.buffer_of(node)
    if element.bits > 32:
        return f"stores elements of 8, 16 or 32 bits, not {element}"
    return _requests(node, element, "i si u")


_WORD_OFFSETS = (pointer_in("ub"), rules.holds(0, rules.WORDS), rules.masks_fit)
_BY_BLOCKS = (numbers("i16", "i16"), rules.masks_fit, rules.updated_base)


@ops.instruction(
    "pto.vgather2",
    price="gather",
    types=rules.MASKABLE,
    rules=(pointer_in("ub"), _gathers_elements),
)
@ops.instruction("pto.vgather2_bc", price="gather", rules=(*_WORD_OFFSETS, _offset_for_each_lane))
def gather(node: Node) -> VectorInstruction:
    """Load `source[indices[i]]` into each active lane.

    Bytes are extended with zeros. With 32-bit indices, 16-bit results fill the even lanes.
    """
    node.takes(BUFFER, VECTOR, MASK)
    place, type = Addressing(node, 0, results=1), vector_type(node.results[0])
    element, lanes = place.element, vector_type(node.operands[1]).lanes
    site = place.reader(element.size, indexed=True)

    def step(unit: VectorUnit, src: Buffer, indices: Array, mask: Mask) -> Array:
        offsets = byte_offsets(indices, element.size)
        found = unit.gather(site, src, offsets, element.size, mask.live(lanes)).view(element.raw)
        found = found.astype(type.element.raw, copy=False)
        if lanes != type.lanes:
            found = spread(found, type.lanes, step=type.lanes // lanes)
        return found.view(type.element.dtype)

    return VectorInstruction(step, memory="load", mask_lanes=lanes, indirect=True)


@ops.instruction("pto.vgatherb", price="gather", rules=_WORD_OFFSETS)
def vgatherb(node: Node) -> VectorInstruction:
    """Load eight blocks, whose byte offsets and mask bits are in the lowest eight lanes."""
    node.takes(BUFFER, VECTOR, MASK)
    dtype, lanes = vector_type(node.results[0]).element.dtype, vector_type(node.operands[1]).lanes
    site = Addressing(node, 0, results=1).reader(BLOCK_BYTES, indexed=True)

    def step(unit: VectorUnit, src: Buffer, offsets: Array, mask: Mask) -> Array:
        starts, live = byte_offsets(offsets[..., :BLOCKS], 1), mask.lanes(lanes)[..., :BLOCKS]
        return unit.gather(site, src, starts, BLOCK_BYTES, live).view(dtype)

    return VectorInstruction(step, memory="load", mask_lanes=lanes, indirect=True)


@ops.instruction(
    "pto.vscatter",
    price="gather",
    rules=(pointer_in("ub"), rules.buffer_holds_lanes, _scatters_elements),
)
def scatter(node: Node) -> VectorInstruction:
    """Store each active lane at its index. Bytes have only 128 indices, for the even lanes."""
    node.takes(VECTOR, BUFFER, VECTOR, MASK)
    type, lanes = vector_type(node.operands[0]), vector_type(node.operands[2]).lanes
    size = type.element.size
    site = Addressing(node, 1).writer(size, indexed=True)

    def step(unit: VectorUnit, vector: Array, dst: Buffer, indices: Array, mask: Mask) -> None:
        stored = vector[..., :: type.lanes // lanes]
        unit.scatter(site, dst, byte_offsets(indices, size), stored, mask.live(lanes))

    return VectorInstruction(step, memory="store", mask_lanes=lanes, indirect=True)


def _block_stride(node: Node, index: int) -> int:
    """Read a block stride for the timing model. One that is no constant counts as 1."""
    return constant(node.operands[index]) or 1


@ops.instruction("pto.vsldb", price="load", rules=_BY_BLOCKS)
def vsldb(node: Node) -> VectorInstruction:
    """Load block `i` from block `repeat + i * stride`, if any of its lanes is active."""
    node.takes(BUFFER, INTEGER, INTEGER, MASK)
    place = Addressing(node, 0, results=1, offset=2, unit=BLOCK_BYTES)
    dtype = vector_type(node.results[0]).element.dtype
    site, offsets = place.reader(BLOCK_BYTES, indexed=True), block_offsets(BLOCKS, BLOCK_BYTES)

    def step(unit: VectorUnit, src: Buffer, stride: Number, repeat: Number, mask: Mask) -> Array:
        starts = offsets(stride) + per_row(repeat * place.scale)
        live = np.asarray(split(mask.bits, BLOCKS).any(-1))
        return reinterpret(unit.gather(site, src, starts, BLOCK_BYTES, live), dtype)

    return VectorInstruction(step, place.advance, "load", block_stride=_block_stride(node, 1))


@ops.instruction("pto.vsstb", price="store", rules=_BY_BLOCKS)
def vsstb(node: Node) -> VectorInstruction:
    """Store the active lanes of block `i` to block `repeat + i * stride`."""
    node.takes(VECTOR, BUFFER, INTEGER, INTEGER, MASK)
    place, type = Addressing(node, 1, offset=3, unit=BLOCK_BYTES), vector_type(node.operands[0])
    size = type.element.size
    site, offsets = place.writer(size, indexed=True), block_offsets(type.lanes, size)

    def step(
        unit: VectorUnit, vector: Array, dst: Buffer, stride: Number, repeat: Number, mask: Mask
    ) -> None:
        pointer = dst.pointer
        require_aligned(pointer._replace(address=np.bitwise_or.reduce(pointer.address, None)))
        starts = offsets(stride) + per_row(repeat * place.scale)
        unit.scatter(site, dst, starts, vector, mask.live(type.lanes))

    stride = _block_stride(node, 2)
    return VectorInstruction(
        step, place.advance, "store", mask_lanes=type.lanes, block_stride=stride
    )
