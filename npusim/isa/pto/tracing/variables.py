"""SSA values, and elements that have been copied from memory, as variables."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from npusim.core.access import Access, AccessKind, AddressSpace
from npusim.core.executed import Indices, Variable
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import I64, U64, Array, Format
from npusim.isa.pto.arith.arrays import as_lanes, as_scalar
from npusim.isa.pto.ir.kinds import BUFFER
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import TileType, Type, VectorType
from npusim.memory.space import Space


class Typed(Variable):
    """A variable whose elements have one of npusim's formats."""

    element: Format
    kind: AccessKind = "read"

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
    def of(cls, variable: Typed) -> "Cells":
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
