"""Each thread's pointers, loads, stores and atomics. Cache hints change no value."""

from functools import partial
from typing import Any

import numpy as np

from npusim.base.errors import LimitError
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.arith.arrays import Element, format_of
from npusim.isa.pto.arith.locals import (
    LOCAL,
    MAX_LOCAL_BYTES,
    POINTER,
    Local,
    alloca,
    element_offset,
    read_access_attributes,
)
from npusim.isa.pto.hardware.values import Buffer, Pointer
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.kinds import ANY, BUFFER, INTEGER, Kind, described
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import (
    numbers,
    pointee_is_value,
    pointer_in,
    spelling,
)
from npusim.isa.pto.ops.simt.maths import interpreted
from npusim.isa.pto.ops.simt.rules import (
    cache_policies,
    in_simt_code,
    same_types,
    sign_of_integers,
)
from npusim.isa.pto.simt import atomics
from npusim.isa.pto.simt.threads import Threads, ThreadStep
from npusim.isa.pto.syntax.types import PointerType, Type, VectorType
from npusim.isa.pto.translate.registry import OpTable

ops = OpTable(flow="move")

_GLOBAL_VALUES = (
    "i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64 e4m3 e5m2 hif8 hif8x2 2xi8 2xu8 2xi16 2xu16 "
    "2xi32 2xu32 2xf16 2xbf16 2xf32 2xe4m3 4xe4m3 8xe4m3 2xe5m2 4xe5m2 8xe5m2"
)
_GLOBAL_ACCESS = (pointer_in("gm"), pointee_is_value)
GLOBAL_ACCESSES = {
    "pto.ldg": (*_GLOBAL_ACCESS, numbers("index", _GLOBAL_VALUES), cache_policies("load")),
    "pto.stg": (*_GLOBAL_ACCESS, numbers(_GLOBAL_VALUES, "index"), cache_policies("store")),
}
"""The rules of the accesses to GM, apart from where they may stand."""


def _not_for_threads(node: Node) -> str:
    return "is for the scalar unit; threads use pto.ldg and pto.stg"


def _words_in_ub(node: Node) -> str | None:
    in_ub = getattr(node.operands[0].type, "space", None) == "ub"
    return "takes i64 only in GM" if in_ub and spelling(node.results[0].type) == "i64" else None


def _pairs_give_nothing(node: Node) -> str | None:
    """Require an atomic on a pair of floats to be in SIMT code, and its result to be unused."""
    old = node.results[0]
    if not isinstance(old.type, VectorType):
        return None
    if any(old in op.operands for op in node.function.walk()):
        return f"cannot return the old value of a pair, and {old.name} is used"
    return in_simt_code(node)


_ATOMIC = (
    pointer_in("gm", "ub"),
    same_types(),
    pointee_is_value,
    _words_in_ub,
    sign_of_integers,
    cache_policies("store"),
    _pairs_give_nothing,
)
_ARITHMETIC = Facts(rules=(numbers("i32 i64 f16 bf16 f32 2xf16 2xbf16"), *_ATOMIC))
_BITWISE = Facts(rules=(numbers("i32 i64"), *_ATOMIC))
ATOMICS = {
    "pto.atomic_add": _ARITHMETIC,
    "pto.atomic_sub": _ARITHMETIC,
    "pto.atomic_min": _ARITHMETIC,
    "pto.atomic_max": _ARITHMETIC,
    "pto.atomic_and": _BITWISE,
    "pto.atomic_or": _BITWISE,
    "pto.atomic_xor": _BITWISE,
    "pto.atomic_exch": _ARITHMETIC,
    "pto.atomic_cas": _ARITHMETIC,
}


def _element(node: Node, type: Type) -> Element:
    node.ignore("l1cache", "l2cache")
    read_access_attributes(node)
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


@ops.thread("pto.load", "pto.load_scalar", loads=True, rules=(pointee_is_value,))
@ops.thread("pto.ldg", loads=True, rules=(*GLOBAL_ACCESSES["pto.ldg"], in_simt_code))
@ops.thread("pto.ld_dev", loads=True, rules=(_not_for_threads,))
def load(node: Node) -> ThreadStep:
    node.takes(BUFFER, INTEGER)
    return _loader(node)


def _loader(node: Node) -> ThreadStep:
    element = _element(node, node.results[0].type)

    def run(threads: Threads, buffer: Buffer, index: Array) -> Array:
        pointer = _advanced(buffer.pointer, index, element.size)
        return element.values(threads.load(node.site, pointer, element.size))

    return run


@ops.thread("pto.store", "pto.store_scalar", rules=(pointee_is_value,))
@ops.thread("pto.stg", rules=(*GLOBAL_ACCESSES["pto.stg"], in_simt_code))
@ops.thread("pto.st_dev", rules=(_not_for_threads,))
def store(node: Node) -> ThreadStep:
    node.takes(ANY, BUFFER, INTEGER)
    return _storer(node)


def _storer(node: Node) -> ThreadStep:
    element = _element(node, node.operands[0].type)

    def run(threads: Threads, value: Array, buffer: Buffer, index: Array) -> None:
        pointer = _advanced(buffer.pointer, index, element.size)
        threads.store(node.site, pointer, element.octets(value, threads.ids.size))

    return run


def _not_persistent(node: Node) -> str | None:
    is_persistent = node.attribute("pto.persistent")
    return "is persistent, and so must stand before the SIMT sections" if is_persistent else None


@ops.thread("llvm.alloca", rules=(_not_persistent,))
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


@ops.thread(ATOMICS, flow=None, loads=True)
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
