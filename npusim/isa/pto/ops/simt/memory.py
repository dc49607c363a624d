"""Each thread's pointers, loads, stores and atomics. Cache hints change no value."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from npusim.isa.numerics.formats import Array
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.scalar.lanes import Function, format_of
from npusim.isa.pto.ops.simt.maths import element_shape, interpreted
from npusim.isa.pto.ops.simt.threads import Instruction, Instructions, Threads
from npusim.isa.pto.syntax.types import PointerType, Type
from npusim.isa.pto.values import Buffer, Pointer
from npusim.isa.tile.elementwise import elementwise

instructions = Instructions()

_ARITHMETIC = {f"pto.atomic_{op}": op for op in ("add", "sub", "min", "max", "and", "or", "xor")}
ATOMICS = (*_ARITHMETIC, "pto.atomic_exch", "pto.atomic_cas")
LOADS = ("pto.load", "pto.ldg", "pto.load_scalar", "pto.ld_dev")
STORES = ("pto.store", "pto.stg", "pto.store_scalar", "pto.st_dev")


class _Element:
    """Turns one type's values into rows of bytes, and back."""

    def __init__(self, node: Node, type: Type) -> None:
        node.ignore("l1cache", "l2cache")
        self.dtype, self.shape = format_of(type).dtype, element_shape(type)
        self.size = self.dtype.itemsize * prod(self.shape)

    def at(self, buffer: Buffer, index: Array) -> Pointer:
        return _advanced(buffer.pointer, index, self.size)

    def octets(self, threads: Threads, value: Array) -> Array:
        rows = np.ascontiguousarray(threads.each(value, *self.shape))
        return rows.reshape(threads.ids.size, -1).view(np.uint8)

    def values(self, octets: Array) -> Array:
        return octets.view(self.dtype).reshape(-1, *self.shape)


def _advanced(pointer: Pointer, index: Array, size: int) -> Pointer:
    offset: Any = index.astype(np.int64) * size
    return pointer.plus(offset)


@instructions.define("pto.addptr")
def addptr(node: Node) -> Instruction:
    size = node.operand_type(0, PointerType).step
    return lambda threads, pointer, index: _advanced(pointer, index, size)


@instructions.define("pto.castptr", "pto.inttoptr", "pto.ptrtoint")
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
    element, where = _Element(node, node.results[0].type), node.site.location

    def run(threads: Threads, buffer: Buffer, index: Array) -> Array:
        return element.values(threads.load(where, element.at(buffer, index), element.size))

    return run


@instructions.define(*STORES)
def store(node: Node) -> Instruction:
    element, where = _Element(node, node.operands[0].type), node.site.location

    def run(threads: Threads, value: Array, buffer: Buffer, index: Array) -> None:
        threads.store(where, element.at(buffer, index), element.octets(threads, value))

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
    node.require_operands(3 if node.name == "pto.atomic_cas" else 2)
    element, where, update = _Element(node, node.results[0].type), node.site.location, _update(node)

    def run(threads: Threads, buffer: Buffer, *operands: Array) -> Array:
        seen = np.zeros((threads.ids.size, element.size), np.uint8)
        if place := threads.locate(where, "atomic", buffer.pointer, element.size):
            data, positions = place[0].data, place[1]
            active = threads.ids[threads.mask]
            given = [element.octets(threads, operand) for operand in operands]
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
