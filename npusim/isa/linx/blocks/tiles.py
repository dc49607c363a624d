"""Tiles are untyped bytes. A descriptor says how the block that made one laid a matrix out."""

from typing import NamedTuple, Self

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.op import Op
from npusim.isa.linx.blocks.cells import CELLS, Shape, cell_shape, from_cells, to_cells
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.tile.indexing import padded
from npusim.memory.layout import FRACTAL_ROW_BYTES, FRACTAL_ROWS, round_up
from npusim.memory.space import Bytes

UNDEFINED_SIZE = 1 << 19
"""A tile that was never written has no size of its own, so it gets the largest."""

FRACTAL = ("NZ", "ZN")
_BY_COLUMN = ("DN", "ZN")
"""DN is the transpose of ND, and ZN of NZ."""


def possible(shape: Shape) -> Shape:
    """Refuse a shape that no tile can hold, before anything of that size is computed."""
    if shape[0] * shape[1] > 2 * UNDEFINED_SIZE:
        raise KernelError(f"{shape[0]} x {shape[1]} elements do not fit in any tile")
    return shape


def _box(format: Format, layout: str) -> Shape:
    """Give the rows and columns of which a tile's are a multiple."""
    if layout in CELLS:
        return cell_shape(format, layout)
    if layout not in FRACTAL:
        return 1, 1
    run = FRACTAL_ROW_BYTES // format.size
    return (FRACTAL_ROWS, run) if layout == "NZ" else (run, FRACTAL_ROWS)


class Descriptor(NamedTuple):
    """A descriptor places a matrix in a tile. A packed pair counts as one element."""

    format: Format
    valid: Shape
    physical: Shape
    layout: str

    @classmethod
    def fit(cls, format: Format, valid: Shape, size: int, pitch: int | None, layout: str) -> Self:
        """Fill `size` bytes with rows of `pitch` elements. Cells, and rows with none, are dense."""
        tall, wide = _box(format, layout)
        pitch = None if layout in CELLS else pitch
        columns = round_up(pitch or valid[1], wide)
        whole_rows = size * 8 // max(1, columns * format.bits)
        capacity = whole_rows - whole_rows % tall
        rows = capacity if pitch else round_up(valid[0], tall)
        if valid[1] > columns:
            raise KernelError(f"{valid[1]} valid columns do not fit in a pitch of {columns}")
        if valid[0] > capacity:
            rows_of = f"{valid[0]} rows of {columns} x {format}"
            how = f" as {layout} cells" if layout in CELLS else ""
            raise KernelError(
                f"{rows_of} do not fit in a tile of {size} bytes{how}",
                kind="out-of-bounds",
            )
        return cls(format, valid, (rows, columns), layout)

    def covers(self, format: Format, valid: Shape) -> bool:
        """Tell whether it describes at least that many elements of that width."""
        rows, columns = self.valid
        if self.layout == "N8" and self.format.packed != format.packed:
            return False  # its 4-bit values are paired down the columns
        return self.format.bits == format.bits and rows >= valid[0] and columns >= valid[1]

    def _boxes(self, elements: Array) -> Array:
        """Index the elements by line, box and place in the box; a line is a row in ND and NZ."""
        lines, length = self.physical[::-1] if self.layout in _BY_COLUMN else self.physical
        width = FRACTAL_ROW_BYTES // self.format.size if self.layout in FRACTAL else length
        boxes = elements[: lines * length].reshape(length // max(1, width), lines, width)
        return boxes.swapaxes(0, 1)

    def unpack(self, elements: Array) -> Array:
        """Give the valid matrix, from a tile's elements in the order of their addresses."""
        if self.layout in CELLS:
            matrix = from_cells(elements.view(np.uint8), self.physical, self.format, self.layout)
        else:
            boxes = self._boxes(elements)
            lines = boxes.reshape(len(boxes), boxes.shape[1] * boxes.shape[2])
            matrix = lines.T if self.layout in _BY_COLUMN else lines
        return matrix[: self.valid[0], : self.valid[1]]

    def pack(self, matrix: Array, elements: Array, padding: Array | int) -> None:
        """Lay a matrix out, with `padding` around it. A plain 0 is zero bits, also in E8M0."""
        if matrix.shape != self.physical:
            around = padding if isinstance(padding, np.ndarray) else np.zeros((), matrix.dtype)
            matrix = padded(matrix, self.physical, np.asarray(around, matrix.dtype))
        if self.layout in CELLS:
            cells = to_cells(matrix, self.format, self.layout)
            elements.view(np.uint8)[: cells.size] = cells
            return
        boxes = self._boxes(elements)
        boxes[...] = (matrix.T if self.layout in _BY_COLUMN else matrix).reshape(boxes.shape)


class Lines(NamedTuple):
    """A SIMT body stores a tile as a number of lines, which lie `pitch` bytes apart."""

    number: int
    pitch: int


class Tile(NamedTuple):
    """A tile is the value of one tile register. A SIMT body leaves `lines` and no descriptor."""

    data: Bytes
    descriptor: Descriptor | None = None
    lines: Lines | None = None
    later_parts: tuple[Op, ...] = ()
    """The blocks that assembled it after the one that pushed it. A reader comes after them."""
    unfinished: bool = False
    """Whether it is an assembly that has not had its last part."""

    @classmethod
    def blank(cls, size: int) -> Self:
        """Make a tile of undefined contents, which read as zero."""
        return cls(np.zeros(size, np.uint8))

    @classmethod
    def of(cls, matrix: Array, descriptor: Descriptor, size: int, padding: Array | int = 0) -> Self:
        """Make a tile that holds a stored matrix. Predicates take one bit each."""
        format = descriptor.format
        elements = np.zeros(size * 8 // format.bits, matrix.dtype)
        descriptor.pack(matrix, elements, padding)
        if format.bits == 1:
            return cls(np.packbits(elements, bitorder="little"), descriptor)
        return cls(elements.view(np.uint8), descriptor)

    @property
    def cells(self) -> str | None:
        """Give its layout, if that is one of the cube's."""
        own = self.descriptor
        return own.layout if own is not None and own.layout in CELLS else None

    def matrix(self, descriptor: Descriptor) -> Array:
        """Give the bytes as the matrix that `descriptor` describes. Do not write to it."""
        if descriptor.format.bits == 1:
            return descriptor.unpack(np.unpackbits(self.data, bitorder="little").view(np.bool_))
        return descriptor.unpack(self.data.view(descriptor.format.dtype))

    def described(self, format: Format, valid: Shape, layout: str | None) -> Descriptor | None:
        """Find a matrix by what the tile's maker left, if that agrees with what is wanted."""
        own = self.descriptor
        if own is None:
            return self._by_lines(format, valid, layout or "ND")
        agrees = layout in (None, own.layout) or layout in CELLS or own.layout in CELLS
        if agrees and own.covers(format, valid):
            return Descriptor(format, valid, own.physical, own.layout)
        return None

    def _by_lines(self, format: Format, valid: Shape, layout: str) -> Descriptor | None:
        if self.lines is None or layout not in ("ND", "DN"):
            return None
        count, length = valid if layout == "ND" else valid[::-1]
        pitch, rest = divmod(self.lines.pitch * 8, format.bits)
        fits = count <= self.lines.number and count * self.lines.pitch <= self.data.size
        if rest or length > pitch or not fits:
            return None
        return Descriptor(
            format, valid, (count, pitch) if layout == "ND" else (pitch, count), layout
        )

    def seen_as(
        self, format: Format, valid: Shape, pitch: int | None = None, layout: str | None = None
    ) -> Descriptor:
        """Say how a block that wants this matrix finds it.

        The tile's own descriptor is used where it agrees. Otherwise the block's words decide, so
        a tile that was spilled as S64 and loaded again can be read as what it was.
        """
        if (self.descriptor or not pitch) and (found := self.described(format, valid, layout)):
            return found
        if format.bits == 1 and layout in CELLS:
            layout = "ND"
        return Descriptor.fit(format, valid, self.data.size, pitch, layout or "ND")

    def read(self, format: Format, valid: Shape, layout: str | None = None) -> Array:
        """Give the matrix that a block finds which names no pitch."""
        return self.matrix(self.seen_as(format, valid, None, layout or self.cells))

    def resized(self, size: int) -> "Tile":
        """Copy the bytes into a tile of `size` bytes."""
        data = np.zeros(size, np.uint8)
        data[: self.data.size] = self.data[:size]
        return self._replace(data=data, later_parts=()) if size >= self.data.size else Tile(data)
