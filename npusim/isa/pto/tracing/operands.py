"""The operands of tasks, as variables."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from npusim.core.access import Access, AccessKind
from npusim.core.executed import Indices
from npusim.core.task import Adapter, Operand
from npusim.isa.numerics.formats import U8, Array, Format, plain_format
from npusim.isa.pto.hardware.values import Pointer, Tile, View, holds_scales
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.tracing.variables import Register, Typed
from npusim.memory.matrix import FractalMatrix, Reshaped
from npusim.memory.window import Window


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
        return self.narrowed(np.asarray(self.operand.load()))

    def addresses(self) -> Indices:
        if not isinstance(self._core, Window | FractalMatrix):
            return super().addresses()
        return self._firsts(_addresses(self.operand))

    def active(self) -> Array | None:
        if isinstance(self.operand, Table):
            return self._firsts(self.operand.touched())
        if isinstance(self._core, Window | FractalMatrix) and self._core.is_padded:
            starts, inside = self.addresses(), np.zeros(self.shape, np.bool_)
            for each in self._core.space.allocations:
                inside |= (each.base <= starts) & (starts < each.end)
            return inside
        return None

    def accesses(self) -> Sequence[Access]:
        inner = self.operand if isinstance(self.operand, Table) else self._core
        return inner.accesses(self.kind)

    def widened(self, array: Array | None) -> Array:
        """Turn the variable's elements, or else zeros, into what the operand would load."""
        return viewed(
            np.zeros(self.shape, self.element.dtype) if array is None else array, self.dtype
        )

    def narrowed(self, whole: Array) -> Array:
        """Turn what the operand would load into the variable's elements."""
        return viewed(whole, self.element.dtype)

    def _firsts(self, each: Array) -> Array:
        """Keep what belongs to the first byte of each element."""
        ratio = self.element.size // self.dtype.itemsize
        return each[..., ::ratio] if ratio > 1 else each


class Entries(Stored):
    """The entries that a gather or a scatter has picked from a table, which may be huge."""

    operand: Table

    def __init__(self, table: Table, name: str, element: Format, kind: AccessKind) -> None:
        super().__init__(table, name, element, kind)
        self.picked: Any = table.picked

    def load(self) -> Array:
        return self.narrowed(self.operand.load())

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return *self.picked[0].shape, *self.operand.entry_shape

    def addresses(self) -> Indices:
        window, axes = self.operand.window, self.operand.axes
        starts = np.tensordot([stride for _, stride in window.dims[:axes]], self.picked, axes=1)
        within = Access(window.space, self.kind, window.address, 1, window.dims[axes:]).starts()
        return np.add.outer(starts, within).reshape(self.shape)

    def active(self) -> None:
        return None

    def widened(self, array: Array | None) -> Array:
        table = np.zeros(self.operand.window.shape, self.dtype)  # Untouched pages cost nothing.
        if array is not None:
            table[self.picked] = array.view(self.dtype)
        return table

    def narrowed(self, whole: Array) -> Array:
        return whole[self.picked].view(self.element.dtype)


def named(
    operand: Operand, kind: AccessKind, given: Sequence[Register], *, as_is: bool = False
) -> Stored:
    """Name an operand after the tile, view or pointer that it lies in, and give it that format.

    If it is moved `as_is`, that holds for plain bytes too.
    """
    inner: Any = core_of(operand)
    if not isinstance(inner, Window | FractalMatrix):
        return Stored(operand, inner.name, plain_format(inner.load().dtype) or U8, kind)
    is_large = isinstance(operand, Table) and not inner.space.on_chip
    make: Any = Entries if is_large else Stored
    buffers = [each for each in given if isinstance(each.held, Tile | View | Pointer)]
    alike = [each for each in buffers if each.held.pointer.name == inner.name]
    near = [each for each in alike if each.held.pointer.address <= inner.address] or alike
    if not near:
        name = str(inner.name or inner.space.name.upper())
        return make(operand, name, plain_format(inner.dtype) or U8, kind)
    buffer = max(near[:: 1 if kind == "read" else -1], key=lambda each: each.held.pointer.address)
    stated = getattr(buffer.value.type, "element", U8)
    fits = stated.dtype == inner.dtype or (as_is and _holds_whole(inner, stated))
    return make(operand, buffer.name, stated if fits else plain_format(inner.dtype) or U8, kind)


def _holds_whole(window: Window | FractalMatrix, element: Format) -> bool:
    """Whether an operand is bytes, in runs of whole elements."""
    if not isinstance(window, Window) or window.dtype != U8.dtype or not window.dims:
        return False
    *outer, (length, step) = window.dims
    sizes = window.address, length, *(stride for _, stride in outer)
    return step == 1 and not any(size % element.size for size in sizes)


def contents(name: str, held: Tile | View) -> Stored:
    """Give the valid region of a tile, or all of a view. Looking does not count as using it."""
    space = held.pointer.space
    used = space.high_water
    if isinstance(held, Tile):
        element = U8 if holds_scales(held.type) else held.type.element
        found = Stored(held.twin(space).valid, name, element, "read")
    else:
        found = Stored(held.window(), name, held.element, "read")
    space.high_water = used
    return found


def viewed(array: Array, dtype: np.dtype[Any]) -> Array:
    """Reinterpret an array's bytes along its last axis."""
    if array.dtype.itemsize == dtype.itemsize:
        return array.view(dtype)
    return np.ascontiguousarray(array).view(dtype)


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
