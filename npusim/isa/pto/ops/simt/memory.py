"""Each thread's pointers, loads, stores and atomics. Cache hints change no value."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npusim.isa.numerics.formats import Array
from npusim.isa.pto.kinds import ANY, BUFFER, INTEGER, Kind, described
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.scalar import llvm
from npusim.isa.pto.ops.scalar.lanes import Element, Function, format_of
from npusim.isa.pto.ops.simt.maths import interpreted
from npusim.isa.pto.ops.simt.threads import Instruction, Instructions, Threads
from npusim.isa.pto.syntax.types import PointerType, Type
from npusim.isa.pto.values import Buffer, Pointer
from npusim.isa.tile.elementwise import elementwise

instructions = Instructions()

_ARITHMETIC = {f"pto.atomic_{op}": op for op in ("add", "sub", "min", "max", "and", "or", "xor")}
ATOMICS = (*_ARITHMETIC, "pto.atomic_exch", "pto.atomic_cas")
LOADS = ("pto.load", "pto.ldg", "pto.load_scalar", "pto.ld_dev")
STORES = ("pto.store", "pto.stg", "pto.store_scalar", "pto.st_dev")


def _element(node: Node, type: Type) -> Element:
    node.ignore("l1cache", "l2cache", *llvm.ACCESS_HINTS)
    return Element.of(type)


def _advanced(pointer: Pointer, index: Array, size: int) -> Pointer:
    offset: Any = index.astype(np.int64) * size
    return pointer.plus(offset)


@instructions.define("pto.addptr")
def addptr(node: Node) -> Instruction:
    node.takes(BUFFER, INTEGER)
    size = node.operand_type(0, PointerType).step
    return lambda threads, pointer, index: _advanced(pointer, index, size)


@instructions.define(
    "pto.castptr", "pto.inttoptr", "pto.ptrtoint", "llvm.inttoptr", "llvm.ptrtoint"
)
def castptr(node: Node) -> Instruction:
    target, name = node.results[0].type, node.results[0].name

    def run(threads: Threads, value: Any) -> Pointer | Array:
        is_number = isinstance(value, np.ndarray | np.generic)
        address = value.astype(np.int64) if is_number else value.pointer.address
        if isinstance(target, PointerType):
            space = threads.core.space(target.space)
            return Pointer(space, address, name if is_number else value.pointer.name)
        return np.asarray(address).astype(format_of(target).dtype)

    return run


@instructions.define(*LOADS)
def load(node: Node) -> Instruction:
    node.takes(BUFFER, INTEGER)
    return _loader(node)


def _loader(node: Node) -> Instruction:
    element, where = _element(node, node.results[0].type), node.site.location

    def run(threads: Threads, buffer: Buffer, index: Array) -> Array:
        pointer = _advanced(buffer.pointer, index, element.size)
        return element.values(threads.load(where, pointer, element.size))

    return run


@instructions.define(*STORES)
def store(node: Node) -> Instruction:
    node.takes(ANY, BUFFER, INTEGER)
    return _storer(node)


def _storer(node: Node) -> Instruction:
    element, where = _element(node, node.operands[0].type), node.site.location

    def run(threads: Threads, value: Array, buffer: Buffer, index: Array) -> None:
        pointer = _advanced(buffer.pointer, index, element.size)
        threads.store(where, pointer, element.octets(value, threads.ids.size))

    return run


instructions.define("llvm.alloca")(llvm.alloca)


@instructions.define("llvm.getelementptr")
def getelementptr(node: Node) -> Instruction:
    offset = llvm.element_offset(node)
    return lambda threads, pointer, *index: pointer.plus(offset(*map(np.int64, index)))


@instructions.define("llvm.load")
def llvm_load(node: Node) -> Instruction:
    node.takes(llvm.POINTER)
    if not llvm.LOCAL.holds(node.operands[0].type):
        return partial(_loader(node), index=np.int64(0))
    element = _element(node, node.results[0].type)

    def run(threads: Threads, local: llvm.Local) -> Array:
        loaded = np.zeros((threads.ids.size, element.size), np.uint8)
        if not threads.dry:
            rows, index = local.locate(threads.ids[threads.mask], element.size)
            loaded[threads.mask] = rows[index]
        return element.values(loaded)

    return run


@instructions.define("llvm.store")
def llvm_store(node: Node) -> Instruction:
    node.takes(ANY, llvm.POINTER)
    if not llvm.LOCAL.holds(node.operands[1].type):
        return partial(_storer(node), index=np.int64(0))
    element = _element(node, node.operands[0].type)

    def run(threads: Threads, value: Array, local: llvm.Local) -> None:
        local.storage.stale |= threads.dry
        if not threads.dry:
            rows, index = local.locate(threads.ids[threads.mask], element.size)
            rows[index] = element.octets(value, threads.ids.size)[threads.mask]

    return run


def _update(node: Node) -> Function:
    """From the old bytes and the operands' bytes, a row for each thread, to the new bytes."""
    format = interpreted(node, node.results[0].type)
    if node.name == "pto.atomic_exch":
        return lambda old, new: new
    if node.name == "pto.atomic_cas":
        return lambda old, expected, new: np.where((old == expected).all(-1)[:, None], new, old)
    combine: Callable[..., Array] = elementwise(_ARITHMETIC[node.name], format)
    return lambda *rows: combine(*[row.view(format.dtype) for row in rows]).view(np.uint8)


@instructions.define(*ATOMICS)
def atomic(node: Node) -> Instruction:
    """Threads with one address take turns in order. Other cores see the result at once."""
    type = node.results[0].type
    size = Element.of(type).size
    alike = Kind(described(type), lambda given: Element.of(given).size == size)
    node.takes(BUFFER, alike, *[alike] * (node.name == "pto.atomic_cas"))
    element, where, update = _element(node, type), node.site.location, _update(node)

    def run(threads: Threads, buffer: Buffer, *operands: Array) -> Array:
        seen = np.zeros((threads.ids.size, element.size), np.uint8)
        if place := threads.locate(where, "atomic", buffer.pointer, element.size):
            data, positions = place[0].data, place[1]
            active = threads.ids[threads.mask]
            given = [element.octets(operand, threads.ids.size) for operand in operands]
            for turn in _turns(positions[:, 0]):
                seen[active[turn]] = old = data[positions[turn]]
                data[positions[turn]] = update(old, *[rows[active[turn]] for rows in given])
        return element.values(seen)

    return run


def _turns(addresses: Array) -> list[Array]:
    """Positions grouped so that the n-th group holds each address's n-th occurrence."""
    order = np.argsort(addresses, kind="stable")
    ordered = addresses[order]
    occurrence = np.arange(order.size) - np.searchsorted(ordered, ordered)
    by_turn = np.argsort(occurrence, kind="stable")
    return np.split(order[by_turn], np.cumsum(np.bincount(occurrence))[:-1])
