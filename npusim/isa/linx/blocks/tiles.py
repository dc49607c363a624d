"""Tiles are untyped bytes. A descriptor says how the block that made one laid a matrix out."""

from typing import NamedTuple, Self

import numpy as np

from npusim.base.errors import KernelError
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.tile.indexing import padded
from npusim.memory.layout import FRACTAL_ROW_BYTES, FRACTAL_ROWS, round_up
from npusim.memory.space import Bytes

Shape = tuple[int, int]

FRACTAL = ("NZ", "ZN")
_BY_COLUMN = ("DN", "ZN")
"""DN is the transpose of ND, and ZN of NZ."""


def _box(format: Format, layout: str) -> Shape:
    """The rows and columns of which a tile's are a multiple."""
    if layout not in FRACTAL:
        return 1, 1
    run = FRACTAL_ROW_BYTES // format.size
    return (FRACTAL_ROWS, run) if layout == "NZ" else (run, FRACTAL_ROWS)


class Descriptor(NamedTuple):
    """A matrix in a tile. A packed pair counts as one element."""

    format: Format
    valid: Shape
    physical: Shape
    layout: str

    @classmethod
    def fit(cls, format: Format, valid: Shape, size: int, pitch: int | None, layout: str) -> Self:
        """Rows of `pitch` elements fill the `size` bytes. With no pitch, the matrix is dense."""
        tall, wide = _box(format, layout)
        columns = round_up(pitch or valid[1], wide)
        whole_rows = size * 8 // max(1, columns * format.bits)
        capacity = whole_rows - whole_rows % tall
        rows = capacity if pitch else round_up(valid[0], tall)
        if valid[1] > columns:
            raise KernelError(f"{valid[1]} valid columns do not fit in a pitch of {columns}")
        if valid[0] > capacity:
            raise KernelError(
                f"{valid[0]} rows of {columns} x {format} do not fit in a tile of {size} bytes",
                kind="out-of-bounds",
            )
        return cls(format, valid, (rows, columns), layout)

    def covers(self, format: Format, valid: Shape) -> bool:
        """Whether it describes at least that many elements of that width."""
        rows, columns = self.valid
        return self.format.bits == format.bits and rows >= valid[0] and columns >= valid[1]

    def _boxes(self, elements: Array) -> Array:
        """The elements by line, box and place in the box; a line is a row unless transposed."""
        lines, length = self.physical[::-1] if self.layout in _BY_COLUMN else self.physical
        width = FRACTAL_ROW_BYTES // self.format.size if self.layout in FRACTAL else length
        boxes = elements[: lines * length].reshape(length // max(1, width), lines, width)
        return boxes.swapaxes(0, 1)

    def unpack(self, elements: Array) -> Array:
        """The valid matrix, from a tile's elements in the order of their addresses."""
        boxes = self._boxes(elements)
        lines = boxes.reshape(len(boxes), boxes.shape[1] * boxes.shape[2])
        matrix = lines.T if self.layout in _BY_COLUMN else lines
        return matrix[: self.valid[0], : self.valid[1]]

    def pack(self, matrix: Array, elements: Array, padding: Array | int) -> None:
        """Lay a matrix out, with `padding` around it."""
        if matrix.shape != self.physical:
            matrix = padded(matrix, self.physical, np.asarray(padding, matrix.dtype))
        boxes = self._boxes(elements)
        boxes[...] = (matrix.T if self.layout in _BY_COLUMN else matrix).reshape(boxes.shape)


class Tile(NamedTuple):
    """One tile register. A SIMT body leaves no descriptor."""

    data: Bytes
    descriptor: Descriptor | None = None

    @classmethod
    def blank(cls, size: int) -> Self:
        """Undefined contents, which read as zero."""
        return cls(np.zeros(size, np.uint8))

    @classmethod
    def of(cls, matrix: Array, descriptor: Descriptor, size: int, padding: Array | int = 0) -> Self:
        """A tile that holds a stored matrix. Predicates take one bit each."""
        format = descriptor.format
        elements = np.zeros(size * 8 // format.bits, matrix.dtype)
        descriptor.pack(matrix, elements, padding)
        if format.bits == 1:
            return cls(np.packbits(elements, bitorder="little"), descriptor)
        return cls(elements.view(np.uint8), descriptor)

    def matrix(self, descriptor: Descriptor) -> Array:
        """The bytes as the matrix that `descriptor` describes. Do not write to it."""
        if descriptor.format.bits == 1:
            return descriptor.unpack(np.unpackbits(self.data, bitorder="little").view(np.bool_))
        return descriptor.unpack(self.data.view(descriptor.format.dtype))

    def seen_as(
        self, format: Format, valid: Shape, pitch: int | None = None, layout: str | None = None
    ) -> Descriptor:
        """How a block that wants this matrix finds it.

        The tile's own descriptor is used where it agrees. Otherwise the block's words decide, so
        a tile that was spilled as S64 and loaded again can be read as what it was.
        """
        own = self.descriptor
        if own is not None and own.covers(format, valid) and layout in (None, own.layout):
            return Descriptor(format, valid, own.physical, own.layout)
        return Descriptor.fit(format, valid, self.data.size, pitch, layout or "ND")

    def read(self, format: Format, valid: Shape, layout: str | None = None) -> Array:
        """The matrix that a block finds which gives no pitch."""
        return self.matrix(self.seen_as(format, valid, None, layout))

    def resized(self, size: int) -> "Tile":
        """A copy of the bytes in a tile of `size` bytes."""
        data = np.zeros(size, np.uint8)
        data[: self.data.size] = self.data[:size]
        return Tile(data, self.descriptor if size >= self.data.size else None)
