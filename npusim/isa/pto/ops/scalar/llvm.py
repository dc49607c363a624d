"""The `llvm` memory ops that PTODSL writes for local buffers and for short vectors.

`!llvm.ptr<1>` and `!llvm.ptr<6>` point into GM and UB. A plain `!llvm.ptr` is a `Local`.
"""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npusim.base.errors import InputError, KernelError, LimitError
from npusim.core.unknown import UNKNOWN
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.arith.arrays import Element, as_lanes, as_scalar
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.kinds import ANY, INTEGER, Kind
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ops.scalar import access
from npusim.isa.pto.syntax.types import OtherType, PointerType, Type
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()
MAX_LOCAL_BYTES = 1 << 16
ACCESS_HINTS = ("alignment", "volatile_", "nontemporal")
_DYNAMIC_INDEX = -(1 << 31)
_FIRST_THREAD = np.zeros(1, np.intp)

LOCAL = Kind("a local buffer", lambda type: type == OtherType("llvm.ptr"))
POINTER = Kind("a pointer", lambda type: isinstance(type, PointerType) or LOCAL.holds(type))


class _Storage:
    """The bytes of one `llvm.alloca`, with a row for each thread that has used it."""

    def __init__(self, name: str, size: int) -> None:
        self.name = name
        self.rows = np.zeros((1, size), np.uint8)
        self.stale = False
        """Whether it holds a value that a cycles-only run skipped."""


class Local(NamedTuple):
    """A place in a local buffer. Each SIMT thread has a buffer, and an offset, of its own."""

    storage: _Storage
    offset: Any = 0

    def plus(self, size: Any) -> "Local":
        """The place this many bytes on."""
        return Local(self.storage, self.offset + size)

    def locate(self, threads: Array, size: int) -> tuple[Array, tuple[Array, Array]]:
        """An array, and the index of `size` bytes in it for each of some ascending threads."""
        storage = self.storage
        starts = self.offset[threads] if np.ndim(self.offset) else np.array([int(self.offset)])
        count, capacity = storage.rows.shape
        for start in starts[(starts < 0) | (starts > capacity - size)][:1]:
            message = f"{storage.name} has {capacity} bytes, and this accesses {size} at {start}"
            raise KernelError(message, kind="out-of-bounds")
        if threads[-1] >= count:
            storage.rows = np.pad(storage.rows, ((0, threads[-1] + 1 - count), (0, 0)))
        return storage.rows, (threads[:, None], starts[:, None] + np.arange(size))


def _element_size(node: Node) -> int:
    return Element.of(node.attribute("elem_type")).size


@ops.value("llvm.alloca")
def alloca(node: Node) -> Callable[..., Local]:
    node.takes(INTEGER)
    node.ignore("alignment")
    count = constant(node.operands[0])
    if count is None or count < 1:
        raise InputError("llvm.alloca needs a positive constant as its number of elements")
    size, name = count * _element_size(node), node.results[0].name
    if size > MAX_LOCAL_BYTES:
        raise LimitError(f"{name} is larger than the limit of {MAX_LOCAL_BYTES} bytes")
    return lambda owner, count: Local(_Storage(name, size))


def element_offset(node: Node) -> Callable[..., Any]:
    """From the index of an `llvm.getelementptr`, if it is no literal, to its offset in bytes."""
    node.ignore("inbounds", "noWrapFlags")
    written = node.attribute("rawConstantIndices", node.literals)
    literals = [each for each in written if isinstance(each, int) and each != _DYNAMIC_INDEX]
    node.takes(*((POINTER,) if literals else (POINTER, INTEGER)))
    if len(literals) > 1:
        raise InputError("llvm.getelementptr takes one index here")
    size = _element_size(node)
    return lambda *index: prod((*index, *literals, size))


@ops.value("llvm.getelementptr")
def getelementptr(node: Node) -> Step:
    offset = element_offset(node)
    return lambda core, pointer, *index: pointer.plus(int(offset(*index)))


def _load_local(type: Type) -> Step:
    element = Element.of(type)

    def step(core: AICore, local: Local) -> Any:
        rows, index = local.locate(_FIRST_THREAD, element.size)
        if local.storage.stale:
            return UNKNOWN
        stored = element.values(rows[index])[0, ...]
        return as_scalar(stored, type) if isinstance(type, Format) else stored

    return step


def _store_local(type: Type) -> Step:
    element = Element.of(type)

    def step(core: AICore, value: Any, local: Local) -> None:
        rows, index = local.locate(_FIRST_THREAD, element.size)
        if value is UNKNOWN:
            local.storage.stale = True
        else:
            rows[index] = element.octets(as_lanes(value, type), 1)

    return step


@ops.inline("llvm.load", "llvm.store")
def load_or_store(out: Emitter, node: Node) -> None:
    """Through a pointer into GM or UB, these are `pto.load` and `pto.store` at index 0."""
    stores = node.name == "llvm.store"
    node.takes(*((ANY, POINTER) if stores else (POINTER,)))
    node.ignore(*ACCESS_HINTS)
    if LOCAL.holds(node.operands[-1].type):
        step = _store_local(node.operands[0].type) if stores else _load_local(node.results[0].type)
        out.count()
        out.assign(node.results, out.call(node, step))
    else:
        step = access.store(node) if stores else access.load(node)
        out.flush()
        operands = out.pack(out.names(node.operands))
        out.assign(node.results, f"yield {out.bind(step)}(core, {operands}, 0)")
