"""An operand of which a gather or scatter touches only the entries that its indices pick."""

from math import prod
from typing import Any, Self

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.access import Access, AccessKind
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.tile.indexing import scatter
from npusim.memory.window import Window


class Table:
    """A window whose first `axes` axes number its entries; the rest are the shape of an entry.

    Until `pick` has been called, the footprint is the whole window.
    """

    def __init__(self, window: Window, axes: int = 1, combine: str | None = None) -> None:
        self.window = window
        self.axes = axes
        self.combine = combine
        self.is_atomic = combine is not None
        """Whether other cores may combine their own values with the same entries meanwhile."""
        self.entries = prod(window.shape[:axes])
        self.picked: tuple[Array, ...] | None = None

    @property
    def entry_shape(self) -> tuple[int, ...]:
        """The shape of one entry."""
        return self.window.shape[self.axes :]

    @classmethod
    def of_region(cls, tile: Tile, rows: int, cols: int) -> Self:
        """Make a table whose entries are the elements in a tile's first rows and columns."""
        if not isinstance(window := tile.region(rows, cols), Window):
            raise KernelError(f"{tile.name} must not have a fractal layout")
        return cls(window, axes=2)

    def pick(self, indices: Array) -> tuple[Array, ...]:
        """Choose the entries to touch, and return the index of them in the loaded window."""
        outside = (indices < 0) | (indices >= self.entries)
        if outside.any():
            raise KernelError(
                f"index {indices[outside][0]} is outside {self.window.name or 'the table'}, "
                f"whose last is {self.entries - 1}",
                kind="out-of-bounds",
            )
        self.picked = np.unravel_index(indices.astype(np.int64), self.window.shape[: self.axes])
        return self.picked

    def touched(self) -> Array:
        """Mark the elements of the entries that have been picked."""
        marks = np.zeros(self.window.shape, np.bool_)
        marks[self.picked] = True
        return marks

    def pack_rows(self, values: Array, kept: Array) -> Array:
        """Pick the start of each row for its kept values, and return those of them that fit."""
        width = self.window.shape[1]
        place = kept.cumsum(axis=1) - 1
        fits = kept & (place < width)
        self.pick(np.nonzero(fits)[0] * width + place[fits])
        return values[fits]

    @property
    def stale(self) -> bool:
        return self.window.stale

    def load(self) -> Array:
        return self.window.load()

    def store(self, values: Any) -> None:
        assert self.picked is not None
        entries = self.window.load()
        if not entries.flags.writeable:
            self.window.store(entries)  # which refuses, and names the array
        scatter(entries, self.picked, values, self.combine)

    def invalidate(self) -> None:
        self.window.invalidate()

    def accesses(self, kind: AccessKind) -> list[Access]:
        kind = "atomic" if self.is_atomic else kind
        window = self.window
        if self.picked is None:
            return [access._replace(whole_table=True) for access in window.accesses(kind)]
        strides = [stride for _, stride in window.dims[: self.axes]]
        offsets = np.unique(np.tensordot(strides, self.picked, axes=1))
        if offsets.size == 0:
            return []
        entry_dims = window.dims[self.axes :]
        first_entry = Window(window.space, window.address, window.dtype, entry_dims, window.name)
        return [access._replace(offsets=offsets) for access in first_entry.accesses(kind)]
