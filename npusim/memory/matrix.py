"""A rectangle of a matrix in any layout, read and written as a plain two-dimensional array."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import KernelError
from npusim.core.access import Access, AccessKind
from npusim.core.task import Adapter, Operand
from npusim.memory.layout import Layout, Pair
from npusim.memory.space import Space
from npusim.memory.window import Window

Place = tuple[slice, slice]
_BY_STRIP = (2, 0, 1, 3)
"""The transposition that puts boxes across first in (boxes down, lines, across, elements)."""


class FractalMatrix:
    """An operand in a boxed layout. It is up to nine windows: whole boxes, edges and corners.

    Each contiguous line of a box is one opaque element of its window, since NumPy copies those
    faster than it loops over so short an axis.
    """

    def __init__(
        self,
        space: Space,
        address: int,
        dtype: np.dtype[Any],
        layout: Layout,
        shape: Pair,
        corner: Pair,
        name: str | None,
        window: type[Window] = Window,
    ) -> None:
        if min(shape) < 0:
            raise KernelError(f"an access has the negative shape {shape}")
        self.space = space
        self.address = address
        self.name = name
        self.is_padded = window.is_padded
        self.dtype = dtype
        self.shape = shape
        self._by_column = layout.cols.inner != dtype.itemsize
        if self._by_column:
            layout, shape, corner = layout.transposed, shape[::-1], corner[::-1]
        self._stored_shape = shape
        rows, cols = layout
        self._pieces: list[tuple[Place, Window]] = []
        for top, down, height in rows.cut(corner[0], shape[0]):
            for left, across, width in cols.cut(corner[1], shape[1]):
                start = address + rows.offset(corner[0] + top) + cols.offset(corner[1] + left)
                dims = (down, rows.outer), (height, rows.inner), (across, cols.outer)
                line = np.dtype((np.void, width * dtype.itemsize))
                place = slice(top, top + down * height), slice(left, left + across * width)
                self._pieces.append((place, window(space, start, line, dims, name)))
        self.lines = self._pieces[0][1] if len(self._pieces) == 1 else None
        """The whole matrix, if one window holds it, as it does when it is made of whole boxes."""
        self.cut = self.lines and (self._by_column, shape, self.lines.dtype.itemsize)
        """A key that is equal for matrices which have the same lines in the same order."""

    @property
    def stale(self) -> bool:
        return any(window.stale for _, window in self._pieces)

    def load(self) -> NDArray[Any]:
        if self.lines:
            values = self.lines.load().copy().view(self.dtype).reshape(self._stored_shape)
        else:
            values = np.empty(self._stored_shape, self.dtype)
            for place, window in self._pieces:
                _as_lines(values[place], window)[...] = window.load()
        return values.T if self._by_column else values

    def store(self, values: Any) -> None:
        values = self._as_stored(values)
        for place, window in self._pieces:
            window.store(_as_lines(values[place], window))

    def add(self, values: NDArray[Any]) -> None:
        """Add values to the matrix in place."""
        values = self._as_stored(values)
        for place, shape, strips in self._strips:
            strips += values[place].reshape(shape).transpose(_BY_STRIP)

    def invalidate(self) -> None:
        for _, window in self._pieces:
            window.invalidate()

    def addresses(self) -> NDArray[np.int64]:
        """Give the address of each element."""
        found = np.empty(self._stored_shape, np.int64)
        for place, window in self._pieces:
            within = np.arange(0, window.dtype.itemsize, self.dtype.itemsize)
            found[place] = np.add.outer(window.addresses(), within).reshape(found[place].shape)
        return found.T if self._by_column else found

    def accesses(self, kind: AccessKind) -> list[Access]:
        if self.lines:
            return self.lines.accesses(kind)
        return [access for _, window in self._pieces for access in window.accesses(kind)]

    @cached_property
    def _strips(self) -> list[tuple[Place, tuple[int, ...], NDArray[Any]]]:
        """Each piece's place, shape and elements, strip by strip as an accumulator holds them."""
        pieces = [
            (place, window.load()[..., None].view(self.dtype)) for place, window in self._pieces
        ]
        return [(place, held.shape, held.transpose(_BY_STRIP)) for place, held in pieces]

    def _as_stored(self, values: Any) -> NDArray[Any]:
        """Arrange values with each line contiguous, and safe from stores to earlier pieces."""
        array = np.asarray(values, self.dtype)
        if array.shape != self.shape:
            array = np.broadcast_to(array, self.shape)
        if self._by_column:
            array = array.T
        return array if self.lines and array.strides[1] == array.itemsize else array.copy()


def _as_lines(values: NDArray[Any], window: Window) -> NDArray[Any]:
    return values.view(window.dtype).reshape(window.shape)


class Sum(Adapter[FractalMatrix]):
    """A result that is added to a matrix, which spares an accumulator a load and a store."""

    def store(self, values: Any) -> None:
        self.inner.add(values)

    def accesses(self, kind: AccessKind) -> list[Access]:
        return self.inner.accesses("read") + self.inner.accesses(kind)


class Reshaped(Adapter[Window]):
    """A window whose axes are merged or split, in order, into another shape."""

    def __init__(self, window: Window, shape: tuple[int, ...]) -> None:
        self.inner = window
        self.shape = shape

    def load(self) -> NDArray[Any]:
        return self.inner.load().reshape(self.shape)

    def store(self, values: Any) -> None:
        self.inner.store(np.broadcast_to(values, self.shape).reshape(self.inner.shape))


class Joined:
    """Operands of one shape, which may lie in different spaces, side by side along an axis."""

    def __init__(self, parts: Sequence[Operand], axis: int) -> None:
        self.parts = parts
        self.axis = axis

    @property
    def stale(self) -> bool:
        return any(part.stale for part in self.parts)

    def load(self) -> NDArray[Any]:
        return np.concatenate([part.load() for part in self.parts], self.axis)

    def store(self, values: Any) -> None:
        shares = np.split(values, len(self.parts), self.axis)
        for part, share in zip(self.parts, shares, strict=True):
            part.store(share)

    def invalidate(self) -> None:
        for part in self.parts:
            part.invalidate()

    def accesses(self, kind: AccessKind) -> list[Access]:
        return [access for part in self.parts for access in part.accesses(kind)]


Matrix = Window | FractalMatrix


def matrix(
    space: Space,
    address: int,
    dtype: np.dtype[Any],
    layout: Layout,
    shape: Pair,
    corner: Pair = (0, 0),
    name: str | None = None,
    window: type[Window] = Window,
) -> Matrix:
    """Make the operand for a rectangle of `shape` that starts at `corner`, checking its bounds."""
    if layout.boxed:
        return FractalMatrix(space, address, dtype, layout, shape, corner, name, window)
    rows, cols = layout
    start = address + rows.offset(corner[0]) + cols.offset(corner[1])
    return window(space, start, dtype, ((shape[0], rows.outer), (shape[1], cols.outer)), name)


def ends_of_copy(source: Operand, target: Operand) -> tuple[Operand, Operand]:
    """Give the operands of a copy as their lines if those match, or else unchanged."""
    if not (isinstance(source, FractalMatrix) and isinstance(target, FractalMatrix)):
        return source, target
    if source.lines and target.lines and source.cut == target.cut:
        return Reshaped(source.lines, target.lines.shape), target.lines
    return source, target
