"""Each thread's pointers, loads, stores and atomics. Cache hints change no value."""

from functools import partial
from typing import Any

import numpy as np

from npusim.base.errors import LimitError
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.arith.arrays import Element, format_of
from npusim.isa.pto.arith.locals import (
    ACCESS_HINTS,
    LOCAL,
    MAX_LOCAL_BYTES,
    POINTER,
    Local,
    alloca,
    element_offset,
)
from npusim.isa.pto.hardware.values import Buffer, Pointer
from npusim.isa.pto.ir.kinds import ANY, BUFFER, INTEGER, Kind, described
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.simt.maths import interpreted
from npusim.isa.pto.simt import atomics
from npusim.isa.pto.simt.threads import Threads, ThreadStep
from npusim.isa.pto.syntax.types import PointerType, Type
from npusim.isa.pto.translate.registry import OpTable

ops = OpTable()

ATOMICS = (
    "pto.atomic_add",
    "pto.atomic_sub",
    "pto.atomic_min",
    "pto.atomic_max",
    "pto.atomic_and",
    "pto.atomic_or",
    "pto.atomic_xor",
    "pto.atomic_exch",
    "pto.atomic_cas",
)


def _element(node: Node, type: Type) -> Element:
    node.ignore("l1cache", "l2cache", *ACCESS_HINTS)
    return Element.of(type)


def _advanced(pointer: Pointer, index: Array, size: int) -> Pointer:
    offset: Any = index.astype(np.int64) * size
    return pointer.plus(offset)


@ops.thread("pto.addptr")
def addptr(node: Node) -> ThreadStep:
    node.takes(BUFFER, INTEGER)
    size = node.operand_type(0, PointerType).step
    return lambda threads, pointer, index: _advanced(pointer, index, size)


@ops.thread("pto.castptr", "pto.inttoptr", "pto.ptrtoint", "llvm.inttoptr", "llvm.ptrtoint")
def castptr(node: Node) -> ThreadStep:
    target, name = node.results[0].type, node.results[0].name

    def run(threads: Threads, value: Any) -> Pointer | Array:
        is_number = isinstance(value, np.ndarray | np.generic)
        address = value.astype(np.int64) if is_number else value.pointer.address
        if isinstance(target, PointerType):
            space = threads.core.space(target.space)
            return Pointer(space, address, name if is_number else value.pointer.name)
        return np.asarray(address).astype(format_of(target).dtype)

    return run


@ops.thread("pto.load", "pto.ldg", "pto.load_scalar", "pto.ld_dev", loads=True)
def load(node: Node) -> ThreadStep:
    node.takes(BUFFER, INTEGER)
    return _loader(node)


def _loader(node: Node) -> ThreadStep:
    element = _element(node, node.results[0].type)

    def run(threads: Threads, buffer: Buffer, index: Array) -> Array:
        pointer = _advanced(buffer.pointer, index, element.size)
        return element.values(threads.load(node.site, pointer, element.size))

    return run


@ops.thread("pto.store", "pto.stg", "pto.store_scalar", "pto.st_dev")
def store(node: Node) -> ThreadStep:
    node.takes(ANY, BUFFER, INTEGER)
    return _storer(node)


def _storer(node: Node) -> ThreadStep:
    element = _element(node, node.operands[0].type)

    def run(threads: Threads, value: Array, buffer: Buffer, index: Array) -> None:
        pointer = _advanced(buffer.pointer, index, element.size)
        threads.store(node.site, pointer, element.octets(value, threads.ids.size))

    return run


@ops.thread("llvm.alloca")
def thread_alloca(node: Node) -> ThreadStep:
    allocate = alloca(node)

    def run(threads: Threads, count: Array) -> Local:
        local = allocate(threads, count)
        threads.local_sizes[node.site] = local.storage.rows.size
        if sum(threads.local_sizes.values()) > MAX_LOCAL_BYTES:
            limit = MAX_LOCAL_BYTES
            raise LimitError(f"a thread's local buffers hold more than the limit of {limit} bytes")
        return local

    return run


@ops.thread("llvm.getelementptr")
def getelementptr(node: Node) -> ThreadStep:
    offset = element_offset(node)
    return lambda threads, pointer, *index: pointer.plus(offset(*map(np.int64, index)))


@ops.thread("llvm.load", loads=True)
def llvm_load(node: Node) -> ThreadStep:
    node.takes(POINTER)
    if not LOCAL.holds(node.operands[0].type):
        return partial(_loader(node), index=np.int64(0))
    element = _element(node, node.results[0].type)

    def run(threads: Threads, local: Local) -> Array:
        loaded = np.zeros((threads.ids.size, element.size), np.uint8)
        if not threads.dry:
            rows, index = local.locate(threads.ids[threads.mask], element.size)
            loaded[threads.mask] = rows[index]
        return element.values(loaded)

    return run


@ops.thread("llvm.store")
def llvm_store(node: Node) -> ThreadStep:
    node.takes(ANY, POINTER)
    if not LOCAL.holds(node.operands[1].type):
        return partial(_storer(node), index=np.int64(0))
    element = _element(node, node.operands[0].type)

    def run(threads: Threads, value: Array, local: Local) -> None:
        local.storage.stale |= threads.dry
        if not threads.dry:
            rows, index = local.locate(threads.ids[threads.mask], element.size)
            octets = element.octets(value, threads.ids.size)[threads.mask]
            threads.changes += rows[index].tobytes() != octets.tobytes()
            rows[index] = octets

    return run


@ops.thread(*ATOMICS, loads=True)
def atomic(node: Node) -> ThreadStep:
    """Update memory, in thread order at each address. Other cores see the result at once."""
    type = node.results[0].type
    element = _element(node, type)
    alike = Kind(described(type), lambda given: Element.of(given).size == element.size)
    node.takes(BUFFER, *[alike] * (2 if node.name == "pto.atomic_cas" else 1))
    update = atomics.updater(node.name.removeprefix("pto.atomic_"), interpreted(node, type))

    def run(threads: Threads, buffer: Buffer, *operands: Array) -> Array:
        seen = np.zeros((threads.ids.size, element.size), np.uint8)
        given = [element.octets(operand, threads.ids.size) for operand in operands]
        for cells, which in threads.locate(node.site, "atomic", buffer.pointer, element.size):
            old = cells.get().view(np.uint8).reshape(-1, element.size)
            seen[which], new = update(cells.offsets, old, *[rows[which] for rows in given])
            threads.changes += cells.put(new.view(f"V{element.size}")[:, 0])
        return element.values(seen)

    return run
