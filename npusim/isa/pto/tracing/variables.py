"""SSA values and operands in memory, as the variables of instructions."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from npusim.core.access import Access, AccessKind, AddressSpace
from npusim.core.executed import Indices, Variable
from npusim.core.task import Adapter, Operand
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import FORMATS, I64, U8, U64, Array, Format
from npusim.isa.pto.arith.arrays import as_lanes, as_scalar
from npusim.isa.pto.hardware.values import Pointer, Tile, View, holds_scales
from npusim.isa.pto.ir.kinds import BUFFER
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import TileType, Type, VectorType
from npusim.memory.matrix import FractalMatrix, Reshaped
from npusim.memory.space import Space
from npusim.memory.window import Window


class Typed(Variable):
    """A variable whose elements have one of npusim's formats."""

    element: Format

    @property
    def format(self) -> str:  # type: ignore[override]
        return self.element.name

    def numbers(self) -> Array:
        """Decode the elements. Those that pack several values are left as their bits."""
        stored = self.load()
        return stored if self.element.packed > 1 else decode(stored, self.element)


class Register(Typed):
    """One definition of a scalar, a short vector or a pointer, which gives its address."""

    def __init__(self, value: Value, held: Any, storage: Hashable = None) -> None:
        self.value = value
        self.held = held
        """What the translated code has for it."""
        self._storage = storage

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.value.name

    @property
    def storage(self) -> Hashable:  # type: ignore[override]
        return self._storage or self._own()

    def _own(self) -> Hashable:
        self._storage = object()
        return self._storage

    @property
    def element(self) -> Format:  # type: ignore[override]
        type = self.value.type
        element = type.element if isinstance(type, VectorType) else type
        if not isinstance(element, Format):
            return U64
        return I64 if element.storage == "object_" else element

    @property
    def points_into(self) -> AddressSpace | None:
        return self.held.pointer.space if BUFFER.holds(self.value.type) else None

    @property
    def has_elements(self) -> bool:
        """Whether it can be a variable. A tile is only a name for bytes, and a handle has none."""
        type = self.value.type
        is_plain = is_number(type) or (BUFFER.holds(type) and not isinstance(type, TileType))
        return is_plain and self.held is not None

    def load(self) -> Array:
        return self.elements(self.held)

    def elements(self, held: Any) -> Array:
        """Give the elements that the register would have, if the code had something else for it."""
        if BUFFER.holds(self.value.type):
            return np.array(held.pointer.address % (1 << U64.bits), U64.dtype)
        return as_lanes(held, self.element)

    def restore(self, stored: Array) -> Any:
        """Give what the translated code would have, if the register held other elements."""
        if BUFFER.holds(self.value.type):
            return self.held
        return stored if stored.ndim else as_scalar(stored, self.element)

    def as_address(self) -> "Register":
        """Give the same register, for an instruction that only finds its operands with it."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _storage=self.storage, is_address=True)
        return twin


def is_number(type: Type) -> bool:
    """Whether a type is a scalar or a short vector."""
    return isinstance(type, Format) or (isinstance(type, VectorType) and type.name == "vector")


class Stored(Typed):
    """An operand of a task. Bytes are shown as elements of a wider format, if they are given it."""

    def __init__(self, operand: Operand, name: str, element: Format, kind: AccessKind) -> None:
        self.operand = operand
        self.name = name
        self.element = element
        self.kind = kind
        self._core: Any = core_of(operand)
        self.dtype: np.dtype[Any] = getattr(self._core, "dtype", element.dtype)
        """The type of the operand's own elements."""
        accesses = self.accesses()
        storage: Any = accesses[0].space if accesses else getattr(self._core, "space", self._core)
        self.storage = storage

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of `load`."""
        shape = getattr(self.operand, "shape", None) or getattr(self._core, "shape", None)
        is_known = shape is not None and self.element.size == self.dtype.itemsize
        return shape if shape and is_known else self.load().shape

    def load(self) -> Array:
        return viewed(np.asarray(self.operand.load()), self.element.dtype)

    def addresses(self) -> Indices:
        if not isinstance(self._core, Window | FractalMatrix):
            return super().addresses()
        return self._narrowed(_addresses(self.operand))

    def active(self) -> Array | None:
        if isinstance(self.operand, Table):
            return self._narrowed(self.operand.touched())
        if isinstance(self._core, Window | FractalMatrix) and self._core.is_padded:
            starts, inside = self.addresses(), np.zeros(self.shape, np.bool_)
            for each in self._core.space.allocations:
                inside |= (each.base <= starts) & (starts < each.end)
            return inside
        return None

    def accesses(self) -> Sequence[Access]:
        inner = self.operand if isinstance(self.operand, Table) else self._core
        return inner.accesses(self.kind)

    def _narrowed(self, each: Array) -> Array:
        ratio = self.element.size // self.dtype.itemsize
        return each[..., ::ratio] if ratio > 1 else each


class Cells(Typed):
    """Elements that each have an address of their own, with the values that were moved."""

    def __init__(
        self,
        name: str,
        element: Format,
        storage: Hashable,
        addresses: Indices,
        values: Array,
        live: Array | None = None,
        kind: AccessKind = "read",
    ) -> None:
        self.name, self.element, self.storage, self.kind = name, element, storage, kind
        self.is_part = not isinstance(storage, Space)
        self._addresses = addresses
        self._values = values
        self._live = live

    @classmethod
    def of(cls, variable: Stored) -> "Cells":
        """Copy what an operand holds now."""
        place, values = (variable.storage, variable.addresses()), np.array(variable.load())
        return cls(
            variable.name, variable.element, *place, values, variable.active(), variable.kind
        )

    def load(self) -> Array:
        return self._values

    def addresses(self) -> Indices:
        return self._addresses

    def active(self) -> Array | None:
        return self._live

    def accesses(self) -> Sequence[Access]:
        starts = self._addresses.ravel() if self._live is None else self._addresses[self._live]
        if not isinstance(self.storage, Space) or not starts.size:
            return ()
        size, first = self.element.size, int(starts[0])
        if np.array_equal(starts, np.arange(first, first + starts.size * size, size)):
            return [Access(self.storage, self.kind, first, starts.size * size, name=self.name)]
        return [Access(self.storage, self.kind, first, size, (), self.name, None, starts - first)]

    def keep_last(self) -> "Cells":
        """Of the elements that are stored to one address, leave only the last active."""
        live = np.ones(self._values.shape, np.bool_) if self._live is None else self._live
        places = np.flatnonzero(live)[::-1]
        _, winners = np.unique(self._addresses.ravel()[places], return_index=True)
        if winners.size < places.size:
            self._live = np.zeros(live.shape, np.bool_)
            self._live.flat[places[winners]] = True
        return self

    def holding(self, values: Array, live: Array | None) -> "Cells":
        """Give the same cells with other values."""
        storage, addresses = self.storage, self._addresses
        return Cells(self.name, self.element, storage, addresses, values, live, self.kind)

    def copied(self) -> "Cells":
        """Give the same values in a new storage."""
        addresses = super().addresses()
        return Cells(self.name, self.element, object(), addresses, self._values, self._live)

    def in_memory(self) -> Array:
        """Read what memory holds now, in the active cells."""
        values = np.zeros(self._values.shape, self._values.dtype)
        live = np.ones(values.shape, np.bool_) if self._live is None else self._live
        if (starts := self._addresses[live]).size:
            assert isinstance(self.storage, Space)
            buffer = self.storage.below(int(starts[0]))
            assert buffer is not None
            places = np.add.outer(starts - buffer.base, np.arange(values.itemsize))
            values[live] = buffer.data[places].view(values.dtype)[:, 0]
        return values


def named(
    operand: Operand, kind: AccessKind, given: Sequence[Register], *, as_is: bool = False
) -> Stored:
    """Name an operand after the tile, view or pointer that it lies in, and give it that format.

    If it is moved `as_is`, that holds for plain bytes too.
    """
    inner: Any = core_of(operand)
    if not isinstance(inner, Window | FractalMatrix):
        return Stored(operand, inner.name, format_for(inner.load().dtype), kind)
    buffers = [each for each in given if isinstance(each.held, Tile | View | Pointer)]
    alike = [each for each in buffers if each.held.pointer.name == inner.name]
    near = [each for each in alike if each.held.pointer.address <= inner.address] or alike
    if not near:
        name = str(inner.name or inner.space.name.upper())
        return Stored(operand, name, format_for(inner.dtype), kind)
    buffer = max(near[:: 1 if kind == "read" else -1], key=lambda each: each.held.pointer.address)
    stated = getattr(buffer.value.type, "element", U8)
    fits = stated.dtype == inner.dtype or (as_is and _holds_whole(inner, stated))
    return Stored(operand, buffer.name, stated if fits else format_for(inner.dtype), kind)


def _holds_whole(window: Window | FractalMatrix, element: Format) -> bool:
    """Whether an operand is bytes, in runs of whole elements."""
    if not isinstance(window, Window) or window.dtype != U8.dtype or not window.dims:
        return False
    *outer, (length, step) = window.dims
    sizes = window.address, length, *(stride for _, stride in outer)
    return step == 1 and not any(size % element.size for size in sizes)


def contents(name: str, held: Tile | View) -> Stored:
    """Give the valid region of a tile, or all of a view."""
    if isinstance(held, Tile):
        element = U8 if holds_scales(held.type) else held.type.element
        return Stored(held.valid, name, element, "read")
    return Stored(held.window(), name, held.element, "read")


def viewed(array: Array, dtype: np.dtype[Any]) -> Array:
    """Reinterpret an array's bytes along its last axis."""
    if array.dtype.itemsize == dtype.itemsize:
        return array.view(dtype)
    return np.ascontiguousarray(array).view(dtype)


def format_for(dtype: np.dtype[Any]) -> Format:
    """Find the plainest format whose elements have a type."""
    alike = [each for each in FORMATS.values() if each.storage == dtype.name]
    return alike[-1] if dtype.kind == "u" else alike[0]


def core_of(operand: Operand) -> Operand:
    """Find the window or the matrix behind an operand's adapters."""
    while isinstance(operand, Adapter | Table):
        operand = operand.window if isinstance(operand, Table) else operand.inner
    return operand


def _addresses(operand: Any) -> Indices:
    if isinstance(operand, Window | FractalMatrix):
        return operand.addresses()
    inner = _addresses(operand.window if isinstance(operand, Table) else operand.inner)
    return inner.reshape(operand.shape) if isinstance(operand, Reshaped) else inner
