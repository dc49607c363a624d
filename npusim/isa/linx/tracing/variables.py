"""Registers and memory, as the variables of traced instructions."""

from collections.abc import Hashable, Sequence
from functools import cache, cached_property
from math import prod

import numpy as np
from numpy.typing import NDArray

from npusim.core.access import Access, AccessKind, Dims, coalesce
from npusim.core.executed import Indices, Variable
from npusim.isa.linx.encoding.forms import ones
from npusim.isa.linx.host.memory import GuestMemory
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import F16, F32, F64, FORMATS, I64, Array, Format
from npusim.memory.space import Bytes, Space
from npusim.memory.window import Window

Flags = NDArray[np.bool_]

WORD = 8
"""The bytes of storage that a register, or one lane of one, takes."""
NOTHING = np.zeros(0, np.int64)
_NATIVE = (F16, F32, F64, I64)


@cache
def integer_format(size: int, *, signed: bool) -> Format:
    """Give the format of integers of so many bytes."""
    return FORMATS[f"{'i' if signed else 'u'}{8 * size}"]


def bits_in(element: Array) -> int:
    """Give the bits of one stored element, as an unsigned number."""
    return int.from_bytes(element.tobytes(), "little")


def element_of(bits: int, format: Format) -> Array:
    """Give the low bits of a number as one stored element."""
    return np.array(bits & ones(format.bits), format.raw).view(format.dtype)


def numbers_in(stored: Array, format: Format) -> Array:
    """Give stored elements as numbers. A packed pair has two, and stays as it is stored."""
    if format in _NATIVE or format.packed > 1:
        return stored
    return decode(np.atleast_1d(stored), format).reshape(stored.shape)


class Typed(Variable):
    """A variable that knows its number format."""

    element: Format
    mask: Flags | None = None
    shape: tuple[int, ...] = ()
    is_part = True

    @property
    def size(self) -> int:
        """Count its elements."""
        return prod(self.shape)

    @property
    def format(self) -> str:  # type: ignore[override]
        return self.element.name

    def numbers(self) -> Array:
        return numbers_in(self.load(), self.element)

    def active(self) -> Flags | None:
        return self.mask


class Register(Typed):
    """The low bits of a scalar register, as an instruction reads them."""

    is_part = False

    def __init__(self, name: str, storage: Hashable, bits: int, element: Format = I64) -> None:
        self.name, self.storage, self.bits, self.element = name, storage, bits, element

    def load(self) -> Array:
        return element_of(self.bits, self.element)

    def numbers(self) -> Array:
        return numbers_in(element_of(self.bits, self.element), self.element)

    def addresses(self) -> Indices:
        return np.array(0)


class WholeRegister(Register):
    """All 64 bits of a scalar register, whose number may lie in only the low ones."""

    def load(self) -> Array:
        return np.array(self.bits, np.uint64)


class InMemory(Typed):
    """Elements of the guest's memory. They are named after the place of the first."""

    storage: Space
    address: int

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        space, address = self.storage, self.address
        allocation = space.below(address)
        if (name := space.name_of(address)) or allocation is None:
            return name or hex(address)
        labels = space.labels if isinstance(space, GuestMemory) else {}
        start = max((each for each in labels if allocation.base <= each <= address), default=None)
        return hex(address) if start is None else f"{labels[start]}+{address - start:#x}"


class Strided(InMemory):
    """Elements of memory at regular strides. Without any, it is one element."""

    def __init__(
        self, space: Space, kind: AccessKind, address: int, element: Format, dims: Dims = ()
    ) -> None:
        self.storage, self.address, self.element = space, address, element
        self._kind, self._dims, self.shape = kind, dims, tuple([count for count, _ in dims])

    def load(self) -> Array:
        return Window(self.storage, self.address, self.element.dtype, self._dims).load()

    def addresses(self) -> Indices:
        starts = Access(self.storage, self._kind, self.address, 1, self._dims).starts()
        return starts.reshape(self.shape)

    def accesses(self) -> Sequence[Access]:
        pattern = coalesce(self.element.size, self._dims)
        return [Access(self.storage, self._kind, self.address, *pattern)]


class Storage:
    """Some bytes that start at an address, whose elements need not be aligned."""

    def __init__(self, data: Bytes, base: int) -> None:
        self.data, self.base = data, base

    def _view(self, format: Format) -> Array:
        return np.ndarray((self.data.size - format.size + 1,), format.raw, self.data, 0, (1,))

    def get(self, variable: Typed) -> Array:
        """Give the elements at a variable's addresses."""
        format = variable.element
        return self._view(format)[variable.addresses() - self.base].view(format.dtype)

    def put(self, variable: Typed, values: Array) -> None:
        """Write the elements at a variable's active addresses."""
        chosen = ... if variable.mask is None else variable.mask
        places, format = variable.addresses()[chosen] - self.base, variable.element
        self._view(format)[places] = values.view(format.raw)[chosen]


class Scattered(InMemory):
    """Elements of memory at any addresses. An idle one is given the address of an active one."""

    def __init__(
        self, space: Space, kind: AccessKind, places: Indices, element: Format, mask: Flags | None
    ) -> None:
        self.storage, self.address, self.element = space, int(places.min()), element
        self._kind, self._places, self.mask, self.shape = kind, places, mask, places.shape

    def load(self) -> Array:
        return storage_of(self).get(self)

    def addresses(self) -> Indices:
        return self._places

    def accesses(self) -> Sequence[Access]:
        offsets, size = self._places.ravel() - self.address, self.element.size
        return [Access(self.storage, self._kind, self.address, size, offsets=offsets)]


def sharing_addresses(variable: Typed, indices: Indices) -> Indices:
    """Give the active elements that have the address of some active one among `indices`."""
    places = variable.addresses().ravel()
    active = np.ones(places.size, np.bool_) if variable.mask is None else variable.mask.ravel()
    return np.flatnonzero(np.isin(places, places[indices[active[indices]]]) & active)


def storage_of(variable: InMemory) -> Storage:
    """Give the allocation that holds some elements."""
    allocation = variable.storage.find(variable.address, variable.address + 1)
    return Storage(allocation.data, allocation.base)


def sandbox(variable: InMemory | None) -> tuple[Space, Storage]:
    """Make a memory of zeros, for an instruction to run in again, just where a variable lies."""
    low, high = variable.accesses()[0].extent if variable else (0, 1)
    space = Space("sandbox")
    return space, Storage(space.reserve("sandbox", low, high - low).data, low)
