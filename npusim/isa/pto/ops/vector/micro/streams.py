"""Unaligned loads and stores, and the AR register that `vstur` counts in.

A store writes only up to the last 32-byte boundary that it passes. The rest waits in its
`!pto.align` value for the next store or a flush, so a forgotten flush loses the tail. The state
of a load holds nothing here.
"""

from typing import Any, NamedTuple

import numpy as np

from npusim.base.errors import KernelError
from npusim.base.finding import Finding
from npusim.core.work.aicore import BLOCK_BYTES, VECTOR_BYTES
from npusim.isa.numerics.formats import U32, Array
from npusim.isa.pto.hardware.values import Buffer, Pointer
from npusim.isa.pto.ir.kinds import ALIGN, BUFFER, INTEGER, MASK, VECTOR
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro.addressing import Addressing
from npusim.isa.pto.vecscope.access_log import Port, Wanted
from npusim.isa.pto.vecscope.instruction import Behaviour, Instructions, optional, word
from npusim.isa.pto.vecscope.registers import Mask, Number, mask_shape, reinterpret, vector_type
from npusim.isa.pto.vecscope.unit import VectorUnit
from npusim.isa.tile.masks import pack_mask

ops = Instructions("pto.")

_UPDATES = {"POST_UPDATE": True, "NO_POST_UPDATE": False}


class Tail(NamedTuple):
    """Bytes that a stream has not written yet."""

    start: Pointer
    octets: Array

    @property
    def end(self) -> int:
        """The address at which the stream goes on."""
        return self.start.address + self.octets.size


def _append(unit: VectorUnit, port: Port, tail: Tail | None, at: Pointer, octets: Array) -> Tail:
    """Continue a stream. The tail of one that ended elsewhere is lost."""
    if tail and tail.end == at.address:
        unit.unflushed.pop(tail.end, None)
        at, octets = tail.start, np.concatenate((tail.octets, octets))
    ready = max(0, octets.size - (at.address + octets.size) % BLOCK_BYTES)
    if ready:
        unit.store(port, at, 0, octets[:ready])
    tail = Tail(at.plus(ready), octets[ready:])
    if tail.octets.size:
        unit.unflushed[tail.end] = port
    return tail


def unflushed_tail(port: Port) -> Finding:
    """The warning about a stream that this store ended."""
    return Finding(
        "unflushed",
        "warning",
        f"what {port.site.name} stores after the last 32-byte boundary is never flushed",
        (port.site.location,),
        hint="end the stream with pto.vstas or pto.vstar, at the address where it stopped",
    )


@ops.define("init_align")
def init_align(node: Node) -> Behaviour:
    node.takes()
    return Behaviour(lambda unit: None)


@ops.define("vldas")
def vldas(node: Node) -> Behaviour:
    node.takes(BUFFER)
    return Behaviour(lambda unit, src: None, memory="load")


@ops.define("vldus")
def vldus(node: Node) -> Behaviour:
    place, element = Addressing(node, 0, results=2, offset=2), vector_type(node.results[0]).element
    node.takes(BUFFER, ALIGN, *optional(INTEGER, bool(place.advance)))
    port = place.reader(1)

    def step(
        unit: VectorUnit, src: Buffer, *_: Any, wanted: Wanted | None = None
    ) -> tuple[Array, None]:
        return unit.load(port, src, 0, VECTOR_BYTES, wanted).view(element.dtype), None

    return Behaviour(step, place.advance, "load", pieces=VECTOR_BYTES)


@ops.define("vstus")
def vstus(node: Node) -> Behaviour:
    """The first `count` elements."""
    node.takes(ALIGN, INTEGER, VECTOR, BUFFER)
    place = Addressing(node, 3, results=1, offset=1)
    port, size = place.writer(1), place.element.size

    def step(unit: VectorUnit, tail: Tail | None, count: int, vector: Array, dst: Buffer) -> Tail:
        if not 0 <= count * size <= VECTOR_BYTES:
            raise KernelError(f"a register has {VECTOR_BYTES // size} elements, not {count}")
        return _append(unit, port, tail, dst.pointer, reinterpret(vector, np.uint8)[: count * size])

    return Behaviour(step, place.advance, "store", serial=True)


@ops.define("vstur")
def vstur(node: Node) -> Behaviour:
    """What the last `vsqz` kept, AR bytes into the buffer."""
    node.takes(ALIGN, VECTOR, BUFFER)
    port = Addressing(node, 2, results=1).writer(1)
    updates = node.choose("mode", word(node, "mode"), _UPDATES)

    def step(unit: VectorUnit, tail: Tail | None, vector: Array, dst: Buffer) -> Tail:
        special = unit.special
        at, octets = dst.pointer.plus(special.address), reinterpret(vector, np.uint8)
        special.address += special.squeezed * updates
        return _append(unit, port, tail, at, octets[: special.squeezed])

    return Behaviour(step, memory="store", serial=True, indirect=True)


@ops.define("pstu")
def pstu(node: Node) -> Behaviour:
    """One bit for each lane of a mask."""
    node.takes(ALIGN, MASK, BUFFER)
    port = Addressing(node, 2, results=1).writer(1)
    lanes, _ = mask_shape(node.operands[1])

    def step(unit: VectorUnit, tail: Tail | None, mask: Mask, dst: Buffer) -> Tail:
        return _append(unit, port, tail, dst.pointer, pack_mask(mask.lanes(lanes)))

    def advance(unit: VectorUnit, tail: None, mask: None, dst: Buffer) -> Pointer:
        return dst.pointer.plus(lanes // 8)

    return Behaviour(step, advance, "store", serial=True)


@ops.define("vstas", "vstar")
def flush(node: Node) -> Behaviour:
    """The tail goes to where its stream ended, which is the only place that `vstas` may name."""
    node.takes(ALIGN, BUFFER, *optional(INTEGER, node.name == "pto.vstas"))
    place = Addressing(node, 1)
    port = place.writer(1)

    def step(unit: VectorUnit, tail: Tail | None, dst: Buffer, offset: int | None = None) -> None:
        if tail is None or not tail.octets.size:
            return
        unit.store(port, tail.start, 0, tail.octets)
        if offset is None or dst.pointer.address + offset * place.scale == tail.end:
            unit.unflushed.pop(tail.end, None)

    return Behaviour(step, place.advance, "store", serial=True)


@ops.define("sprclr")
def sprclr(node: Node) -> Behaviour:
    node.require_operands(0)
    _require_ar(node)

    def step(unit: VectorUnit) -> None:
        unit.special.address = 0

    return Behaviour(step, serial=True)


@ops.define("sprsti", "sprsts")
def store_ar(node: Node) -> Behaviour:
    """The offset of `sprsti` counts words, and that of `sprsts` bytes."""
    node.takes(BUFFER, INTEGER)
    _require_ar(node)
    place = Addressing(node, 0, unit=U32.size if node.name == "pto.sprsti" else 1)
    port = place.writer(U32.size)

    def step(unit: VectorUnit, dst: Buffer, offset: Number) -> None:
        unit.store(port, dst, offset * place.scale, np.array([unit.special.address], U32.dtype))

    return Behaviour(step, place.advance, "store", serial=True)


def _require_ar(node: Node) -> None:
    node.choose("register", word(node, "spr"), {"AR": None})
