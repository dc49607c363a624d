"""A rectangle of a matrix in any layout, read and written as a plain two-dimensional array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.core.access import Access, AccessKind
from npusim.core.errors import KernelError
from npusim.core.task import Operand
from npusim.memory.layout import Layout
from npusim.memory.space import Space
from npusim.memory.window import Window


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
        shape: tuple[int, int],
        corner: tuple[int, int],
        name: str | None,
    ) -> None:
        if min(shape) < 0:
            raise KernelError(f"an access has the negative shape {shape}")
        self.space = space
        self.dtype = dtype
        self.shape = shape
        self._by_column = layout.cols.inner != dtype.itemsize
        if self._by_column:
            layout, shape, corner = layout.transposed, shape[::-1], corner[::-1]
        self._lines = shape
        rows, cols = layout
        self._pieces: list[tuple[tuple[slice, slice], Window]] = []
        for top, down, height in rows.cut(corner[0], shape[0]):
            for left, across, width in cols.cut(corner[1], shape[1]):
                start = address + rows.offset(corner[0] + top) + cols.offset(corner[1] + left)
                dims = (down, rows.outer), (height, rows.inner), (across, cols.outer)
                line = np.dtype((np.void, width * dtype.itemsize))
                place = slice(top, top + down * height), slice(left, left + across * width)
                self._pieces.append((place, Window(space, start, line, dims, name)))

    @property
    def stale(self) -> bool:
        return any(window.stale for _, window in self._pieces)

    def load(self) -> NDArray[Any]:
        values = np.empty(self._lines, self.dtype)
        for place, window in self._pieces:
            values[place].view(window.dtype).reshape(window.shape)[...] = window.load()
        return values.T if self._by_column else values

    def store(self, values: Any) -> None:
        values = np.asarray(values, self.dtype)
        if values.shape != self.shape:
            values = np.broadcast_to(values, self.shape)
        if self._by_column:
            values = values.T
        # With several pieces, an earlier one must not overwrite a later one's source.
        if len(self._pieces) > 1 or values.strides[1] != values.itemsize:
            values = np.array(values, order="C")
        for place, window in self._pieces:
            window.store(values[place].view(window.dtype).reshape(window.shape))

    def invalidate(self) -> None:
        for _, window in self._pieces:
            window.invalidate()

    def accesses(self, kind: AccessKind) -> list[Access]:
        return [access for _, window in self._pieces for access in window.accesses(kind)]


class Reshaped:
    """A window whose axes are merged, in order, into rows and columns."""

    def __init__(self, window: Window, shape: tuple[int, int]) -> None:
        self.window = window
        self.shape = shape

    @property
    def stale(self) -> bool:
        return self.window.stale

    def load(self) -> NDArray[Any]:
        return self.window.load().reshape(self.shape)

    def store(self, values: Any) -> None:
        self.window.store(np.broadcast_to(values, self.shape).reshape(self.window.shape))

    def invalidate(self) -> None:
        self.window.invalidate()

    def accesses(self, kind: AccessKind) -> list[Access]:
        return self.window.accesses(kind)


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
    shape: tuple[int, int],
    corner: tuple[int, int] = (0, 0),
    name: str | None = None,
) -> Matrix:
    """The rectangle of this shape whose first element is `corner`, with its bounds checked."""
    if layout.boxed:
        return FractalMatrix(space, address, dtype, layout, shape, corner, name)
    rows, cols = layout
    start = address + rows.offset(corner[0]) + cols.offset(corner[1])
    return Window(space, start, dtype, ((shape[0], rows.outer), (shape[1], cols.outer)), name)
