"""Unaligned loads and stores, and the AR register that `vstur` counts in.

A store writes only up to the last 32-byte boundary that it passes. The rest waits in its
`!pto.align` value for the next store or a flush, so a forgotten flush loses the tail. The state
of a load holds nothing here.
"""

from typing import Any, NamedTuple

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.work.aicore import BLOCK_BYTES, VECTOR_BYTES
from npusim.isa.numerics.formats import U32, Array
from npusim.isa.pto.hardware.values import Buffer, Pointer
from npusim.isa.pto.ir.kinds import ALIGN, BUFFER, INTEGER, MASK, VECTOR
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ir.value_rules import numbers, pointer_in
from npusim.isa.pto.ops.vector import rules
from npusim.isa.pto.ops.vector.micro.addressing import Addressing
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.access_log import AccessSite, LiveParts
from npusim.isa.pto.vecscope.instruction import VectorInstruction, keyword, optional, word
from npusim.isa.pto.vecscope.registers import Mask, Number, mask_shape, reinterpret, vector_type
from npusim.isa.pto.vecscope.unit import VectorUnit
from npusim.isa.tile.masks import pack_mask

ops = OpTable(flow="move")

_UPDATES = {"POST_UPDATE": True, "NO_POST_UPDATE": False}
_BY_POINTER = (pointer_in("ub"), rules.updated_base)
_IMMEDIATES = range(-128, 128)


class Tail(NamedTuple):
    """Bytes that a stream has not written yet."""

    start: Pointer
    octets: Array

    @property
    def end(self) -> int:
        """The address at which the stream goes on."""
        return self.start.address + self.octets.size


def _append(
    unit: VectorUnit, site: AccessSite, tail: Tail | None, at: Pointer, octets: Array
) -> Tail:
    """Continue a stream. The tail of one that ended elsewhere is lost."""
    if tail and tail.end == at.address:
        unit.unflushed.pop(tail.end, None)
        at, octets = tail.start, np.concatenate((tail.octets, octets))
    ready = max(0, octets.size - (at.address + octets.size) % BLOCK_BYTES)
    if ready:
        unit.store(site, at, 0, octets[:ready])
    tail = Tail(at.plus(ready), octets[ready:])
    if tail.octets.size:
        unit.unflushed[tail.end] = site
    return tail


@ops.instruction("pto.init_align", price="simple")
def init_align(node: Node) -> VectorInstruction:
    node.takes()
    return VectorInstruction(lambda unit: None)


@ops.instruction("pto.vldas", price="load", rules=(pointer_in("ub"),))
def vldas(node: Node) -> VectorInstruction:
    node.takes(BUFFER)
    return VectorInstruction(lambda unit, src: None, memory="load")


@ops.instruction("pto.vldus", price="load", rules=(*_BY_POINTER, numbers("index")))
def vldus(node: Node) -> VectorInstruction:
    place, element = Addressing(node, 0, results=2, offset=2), vector_type(node.results[0]).element
    node.takes(BUFFER, ALIGN, *optional(INTEGER, bool(place.advance)))
    site = place.reader(1)

    def step(
        unit: VectorUnit, src: Buffer, *_: Any, wanted: LiveParts | None = None
    ) -> tuple[Array, None]:
        return unit.load(site, src, 0, VECTOR_BYTES, wanted).view(element.dtype), None

    return VectorInstruction(step, place.advance, "load", load_parts=VECTOR_BYTES, empty_state=True)


@ops.instruction("pto.vstus", price="store", rules=(*_BY_POINTER, numbers("i32")))
def vstus(node: Node) -> VectorInstruction:
    """Append the first `count` elements of a register to a stream."""
    node.takes(ALIGN, INTEGER, VECTOR, BUFFER)
    place = Addressing(node, 3, results=1, offset=1)
    site, size = place.writer(1), place.element.size

    def step(unit: VectorUnit, tail: Tail | None, count: int, vector: Array, dst: Buffer) -> Tail:
        if not 0 <= count * size <= VECTOR_BYTES:
            raise KernelError(f"a register has {VECTOR_BYTES // size} elements, not {count}")
        return _append(unit, site, tail, dst.pointer, reinterpret(vector, np.uint8)[: count * size])

    return VectorInstruction(step, place.advance, "store", serial=True)


@ops.instruction("pto.vstur", price="store", rules=_BY_POINTER)
def vstur(node: Node) -> VectorInstruction:
    """Append what the last `vsqz` kept to a stream, AR bytes into the buffer."""
    node.takes(ALIGN, VECTOR, BUFFER)
    site = Addressing(node, 2, results=1).writer(1)
    updates = keyword(node, "mode", word(node, "mode"), _UPDATES)

    def step(unit: VectorUnit, tail: Tail | None, vector: Array, dst: Buffer) -> Tail:
        special = unit.special
        at, octets = dst.pointer.plus(special.address), reinterpret(vector, np.uint8)
        special.address += special.squeezed * updates
        return _append(unit, site, tail, at, octets[: special.squeezed])

    return VectorInstruction(step, memory="store", serial=True, indirect=True)


def _base_fits_mask(node: Node) -> str | None:
    base, element = rules.buffer_of(node)
    width = rules.granularity(node.operands[1])
    if width in ("b8", f"b{element.bits}"):
        return None
    return f"stores !pto.mask<{width}> to elements as wide, and {base.name} holds {element}"


@ops.instruction(
    "pto.pstu",
    flow=None,
    price="store",
    types="i16 u16 i32 u32",
    rules=(*_BY_POINTER, _base_fits_mask),
)
def pstu(node: Node) -> VectorInstruction:
    """Append one bit for each lane of a mask to a stream."""
    node.takes(ALIGN, MASK, BUFFER)
    site = Addressing(node, 2, results=1).writer(1)
    lanes, _ = mask_shape(node.operands[1])

    def step(unit: VectorUnit, tail: Tail | None, mask: Mask, dst: Buffer) -> Tail:
        return _append(unit, site, tail, dst.pointer, pack_mask(mask.lanes(lanes)))

    def advance(unit: VectorUnit, tail: None, mask: None, dst: Buffer) -> Pointer:
        return dst.pointer.plus(lanes // 8)

    return VectorInstruction(step, advance, "store", serial=True)


@ops.instruction(
    "pto.vstas", "pto.vstar", price="store", rules=(numbers("i32"), rules.updated_base)
)
def flush(node: Node) -> VectorInstruction:
    """Write a stream's tail. `vstas` has to name the address at which the stream ended."""
    node.takes(ALIGN, BUFFER, *optional(INTEGER, node.name == "pto.vstas"))
    place = Addressing(node, 1)
    site = place.writer(1)

    def step(unit: VectorUnit, tail: Tail | None, dst: Buffer, offset: int | None = None) -> None:
        if tail is None or not tail.octets.size:
            return
        unit.store(site, tail.start, 0, tail.octets)
        if offset is None or dst.pointer.address + offset * place.scale == tail.end:
            unit.unflushed.pop(tail.end, None)

    return VectorInstruction(step, place.advance, "store", serial=True)


@ops.instruction("pto.sprclr", price="simple")
def sprclr(node: Node) -> VectorInstruction:
    node.require_operands(0)
    _require_ar(node)

    def step(unit: VectorUnit) -> None:
        unit.special.address = 0

    return VectorInstruction(step, serial=True)


def _fits_a_byte(node: Node) -> str | None:
    offset = constant(node.operands[-1])
    return None if offset in _IMMEDIATES else f"takes offsets from -128 to 127, not {offset}"


_STORE_AR = (*_BY_POINTER, numbers("i32"))


@ops.instruction("pto.sprsts", price="store", types=rules.WORDS, rules=_STORE_AR)
@ops.instruction(
    "pto.sprsti",
    price="store",
    types=rules.WORDS,
    rules=(*_STORE_AR, rules.immediate_offset, _fits_a_byte),
)
def store_ar(node: Node) -> VectorInstruction:
    """Store the AR register. The offset of `sprsti` counts words, and that of `sprsts` bytes."""
    node.takes(BUFFER, INTEGER)
    _require_ar(node)
    place = Addressing(node, 0, unit=U32.size if node.name == "pto.sprsti" else 1)
    site = place.writer(U32.size)

    def step(unit: VectorUnit, dst: Buffer, offset: Number) -> None:
        unit.store(site, dst, offset * place.scale, np.array([unit.special.address], U32.dtype))

    return VectorInstruction(step, place.advance, "store", serial=True)


def _require_ar(node: Node) -> None:
    keyword(node, "register", word(node, "spr"), {"AR": None})
