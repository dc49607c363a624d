"""Memory that is private to the scalar unit or to a thread: local buffers, structs and arrays."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npusim.base.errors import InputError, KernelError, LimitError
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.arith.arrays import Element
from npusim.isa.pto.ir.kinds import INTEGER, Kind
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.syntax.types import OtherType, PointerType

MAX_LOCAL_BYTES = 1 << 16
_DYNAMIC_INDEX = -(1 << 31)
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
        """Move this place on by some bytes."""
        return Local(self.storage, self.offset + size)

    def locate(self, threads: Array, size: int) -> tuple[Array, tuple[Array, Array]]:
        """Find `size` bytes here for each of some ascending threads, as an array and its index."""
        storage = self.storage
        starts = self.offset[threads] if np.ndim(self.offset) else np.array([int(self.offset)])
        count, capacity = storage.rows.shape
        for start in starts[(starts < 0) | (starts > capacity - size)][:1]:
            message = f"{storage.name} has {capacity} bytes, and this accesses {size} at {start}"
            raise KernelError(message, kind="out-of-bounds")
        if threads[-1] >= count:
            storage.rows = np.pad(storage.rows, ((0, threads[-1] + 1 - count), (0, 0)))
        return storage.rows, (threads[:, None], starts[:, None] + np.arange(size))


def read_access_attributes(node: Node) -> None:
    """Accept the hints of an LLVM load or store, and refuse an atomic ordering."""
    node.ignore("alignment", "volatile_", "nontemporal")
    node.choice("ordering", dict.fromkeys((0, "not_atomic")), 0)


def _element_size(node: Node) -> int:
    return Element.of(node.attribute("elem_type")).size


def alloca(node: Node) -> Callable[..., Local]:
    """Build the step of an `llvm.alloca`, for a core or for SIMT threads."""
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
    """Build the function that turns the index of an `llvm.getelementptr` into bytes."""
    node.ignore("inbounds", "noWrapFlags")
    written = node.attribute("rawConstantIndices", node.literals)
    literals = [each for each in written if isinstance(each, int) and each != _DYNAMIC_INDEX]
    node.takes(*((POINTER,) if literals else (POINTER, INTEGER)))
    if len(literals) > 1:
        raise InputError("llvm.getelementptr takes one index here")
    size = _element_size(node)
    return lambda *index: prod((*index, *literals, size))


class Aggregate(dict[tuple[int, ...], Any]):
    """The fields or elements that have been set, by their path of indices. Each is unique."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
