"""What vector and mask registers hold, and the types that name them.

A vector is a stored array with its lanes on the last axis. In a batched loop it may have a leading
axis of iterations, and a scalar may be an array with only that axis.
"""

from collections.abc import Callable
from functools import lru_cache
from operator import index
from typing import Any

import numpy as np

from npusim.base.errors import InputError, LimitError
from npusim.core.work.aicore import BLOCK_BYTES, VECTOR_BYTES
from npusim.isa.numerics.convert import constant, encode
from npusim.isa.numerics.formats import FORMATS, Array, Format
from npusim.isa.pto.ir.kinds import described, is_alignment, is_mask, is_vector
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import OtherType, VectorType

BLOCKS = VECTOR_BYTES // BLOCK_BYTES
WIDTHS = {"B8": 1, "B16": 2, "B32": 4}
"""The bytes of a lane, as the names of distributions spell them."""
MAX_LANES = 4096
"""The limit on the lanes of one VMI value."""

Number = Any
"""The type of a scalar: an int or a float, or in a batch an array of them."""

_GRANULARITIES = {"b8": 256, "b16": 128, "b32": 64}


class NotBatchableError(Exception):
    """The iterations of a loop differ in a way that one pass over whole columns cannot follow."""


def invariant(number: Number) -> int:
    """Return a scalar that has to be the same in all the iterations of a batch."""
    if isinstance(number, np.ndarray):
        raise NotBatchableError("the iterations disagree on a control")
    return index(number)


class Mask:
    """A predicate: a bit for each byte of a physical register, or for each lane of a VMI value.

    A lane that covers several bits is governed by the first of them.
    """

    __slots__ = ("_live", "bits")

    def __init__(self, bits: Array) -> None:
        self.bits = bits
        self._live: dict[int, Array | None] = {}

    @classmethod
    def of(cls, lanes: Array, width: int) -> "Mask":
        """Make the mask of `width` bits that has these lanes."""
        bits = np.zeros((*lanes.shape[:-1], width), np.bool_)
        bits[..., :: width // lanes.shape[-1]] = lanes
        return cls(bits)

    def lanes(self, count: int) -> Array:
        """Tell which of `count` lanes are active."""
        return self.bits[..., :: self.bits.shape[-1] // count]

    def live(self, count: int) -> Array | None:
        """Tell which of `count` lanes are active, or return None if they all are."""
        if count not in self._live:
            lanes = self.lanes(count)
            self._live[count] = None if lanes.all() else np.ascontiguousarray(lanes)
        return self._live[count]

    def zeroing(self, vector: Array) -> Array:
        """Clear the inactive lanes of a vector."""
        live = self.live(vector.shape[-1])
        if live is None:
            return vector
        return (vector.view(f"u{vector.itemsize}") * live).view(vector.dtype)


def first_lanes(active: Number, lanes: int, width: int, groups: int = 1) -> Mask:
    """Make the mask in which the first `active` lanes of each equal group are on."""
    size = lanes // groups
    if not isinstance(active, np.ndarray):
        return _first_lanes(min(max(active, 0), size), lanes, width, size)
    if active.min() >= size:
        return _first_lanes(size, lanes, width, size)
    counts = active.clip(0, size).astype(np.int16)
    return Mask.of(np.arange(lanes, dtype=np.int16) % size < per_row(counts), width)


@lru_cache(maxsize=1024)
def _first_lanes(active: int, lanes: int, width: int, size: int) -> Mask:
    return Mask.of(np.arange(lanes) % size < active, width)


def per_row(number: Number) -> Array:
    """Shape a scalar to broadcast against lanes."""
    return np.asarray(number)[..., np.newaxis]


def reinterpret(vector: Array, dtype: Any) -> Array:
    """View a vector's bytes as lanes of another type."""
    return np.ascontiguousarray(vector).view(dtype)


def split(vector: Array, groups: int) -> Array:
    """Split the lanes into equal groups, along a new last axis."""
    return vector.reshape(*vector.shape[:-1], groups, -1)


def join(groups: Array) -> Array:
    """Join the last two axes into one."""
    return groups.reshape(*groups.shape[:-2], -1)


def interleave(*vectors: Array) -> Array:
    """Take one lane from each vector in turn."""
    return join(np.stack(np.broadcast_arrays(*vectors), axis=-1))


def spread(vector: Array, lanes: int, start: int = 0, step: int = 1) -> Array:
    """Make a vector of zeros that has these values at every `step` lanes from `start`."""
    result = np.zeros((*vector.shape[:-1], lanes), vector.dtype)
    result[..., start : start + step * vector.shape[-1] : step] = vector
    return result


def lifter(scalar: Value, element: Format) -> Callable[[Number], Array]:
    """Make a function that turns a scalar into one lane. An integer gives a float its bits."""
    if not isinstance(scalar.type, Format):
        raise InputError(f"{scalar.name} must be a number here, and is {described(scalar.type)}")
    if scalar.type.is_float and not element.is_float:
        raise InputError(f"{scalar.name} is a float, and the lanes are of type {element}")
    as_bits = element.is_float and not scalar.type.is_float
    format = FORMATS[f"u{element.bits}"] if as_bits else element
    latest: tuple[Number, Array] | None = None

    def lift(number: Number) -> Array:
        nonlocal latest
        if isinstance(number, np.ndarray):
            return per_row(encode(number, format)).view(element.dtype)
        known = latest
        if known is None or known[0] is not number:
            known = latest = number, per_row(constant(number, format)).view(element.dtype)
        return known[1]

    return lift


def is_register(value: Value) -> bool:
    """Whether a value lives in the vector unit."""
    return is_vector(value.type) or is_mask(value.type) or is_alignment(value.type)


def vector_type(value: Value) -> VectorType:
    """Return the type of a value, which must be a vector."""
    type = value.type
    if not isinstance(type, VectorType) or not is_vector(type):
        raise InputError(f"{value.name} must be a vector register here, and is {described(type)}")
    if type.name == "pto.vreg" and type.lanes * type.element.size != VECTOR_BYTES:
        raise InputError(f"{value.name} must fill a register, which has {VECTOR_BYTES} bytes")
    _check_lanes(type.lanes)
    return type


def same_lanes(first: Value, *others: Value) -> VectorType:
    """Return the type of a vector, whose lanes some others must match in number and in width."""
    type = vector_type(first)
    for other in others:
        given = vector_type(other)
        if (given.lanes, given.element.size) != (type.lanes, type.element.size):
            raise _mismatch(first, other)
    return type


def same_type(first: Value, *others: Value) -> VectorType:
    """Return the type of a vector, whose lanes and element type some others must match."""
    type = same_lanes(first, *others)
    for other in others:
        if vector_type(other).element is not type.element:
            raise _mismatch(first, other)
    return type


def require_lanes(value: Value, lanes: int) -> None:
    """Refuse a vector that does not have this many lanes."""
    if (given := vector_type(value).lanes) != lanes:
        raise InputError(f"{value.name} has {given} lanes, and needs {lanes} here")


def _mismatch(first: Value, other: Value) -> InputError:
    return InputError(
        f"{other.name} is {described(other.type)}, and must match {first.name}, "
        f"which is {described(first.type)}"
    )


def mask_shape(value: Value) -> tuple[int, int]:
    """Return the lanes and the bits of a value, which must be a mask."""
    type = value.type
    if not isinstance(type, OtherType) or not is_mask(type):
        raise InputError(f"{value.name} must be a mask here, and is {described(type)}")
    word = str(next(iter(type.parameters), "b8"))
    if type.name == "pto.mask" and word in _GRANULARITIES:
        return _GRANULARITIES[word], VECTOR_BYTES
    digits = word.partition("x")[0]
    if type.name == "pto.mask" or not digits.isdecimal() or not int(digits[:9]):
        raise InputError(f"the mask {value.name} needs a shape such as <b32> or <64xpred>")
    lanes = _check_lanes(int(digits[:9]))
    return lanes, lanes


def _check_lanes(lanes: int) -> int:
    if lanes > MAX_LANES:
        raise LimitError(f"{lanes} lanes are more than the limit of {MAX_LANES}")
    return lanes
