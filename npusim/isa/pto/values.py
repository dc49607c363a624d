"""What SSA values hold while a kernel runs.

An integer is a Python int in its format's range, a float is a Python float already rounded to its
format, and a pointer, view or tile is one of the classes here.
"""

from functools import cache
from typing import NamedTuple

from npusim.core.errors import InputError, KernelError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.node import Node
from npusim.isa.pto.state import VECTORS_PER_BLOCK, AICore
from npusim.isa.pto.syntax.types import MemRefType, PointerType, TileType
from npusim.memory.layout import FRACTAL_ROW_BYTES, FRACTAL_ROWS, Layout, fractal, plain
from npusim.memory.matrix import Matrix, matrix
from npusim.memory.space import Space
from npusim.memory.window import Window

ALIGNMENT = 32
"""Tiles, DMA and vector accesses start on this many bytes in an on-chip buffer."""
_MAX_REGIONS = 256


class Pointer(NamedTuple):
    """A byte address. What it points to is in its static type."""

    space: Space
    address: int
    name: str | None = None

    @property
    def pointer(self) -> "Pointer":
        """Itself, so that it serves wherever a view or a tile does."""
        return self

    def plus(self, size: int) -> "Pointer":
        """The pointer this many bytes on."""
        return Pointer(self.space, self.address + size, self.name)

    def window(self, element: Format, *dims: tuple[int, int]) -> Window:
        """The elements at (count, stride in bytes) steps from here; one element with no steps."""
        return Window(self.space, self.address, element.dtype, dims, self.name)


class View(NamedTuple):
    """A tensor view, a partition of one, or a memref. Strides count elements."""

    base: Pointer
    element: Format
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    layout: str | None = None
    """`nd`, `dn` or `nz`, where the text says."""

    @property
    def pointer(self) -> Pointer:
        """The view's first byte."""
        return self.base

    def window(self) -> Window:
        """All its elements."""
        size = self.element.size
        dims = [(n, stride * size) for n, stride in zip(self.shape, self.strides, strict=True)]
        return self.base.window(self.element, *dims)


class Tile:
    """A name for on-chip bytes in their real layout. Other tiles may name the same bytes."""

    def __init__(
        self,
        type: TileType,
        space: Space,
        address: int,
        shape: tuple[int, int],
        name: str,
        layout: Layout | None = None,
    ) -> None:
        self.type = type
        self.space = space
        self.address = address
        self.shape = shape
        """The valid rows and columns, which a kernel may change."""
        self.name = name
        self.layout = layout or layout_of(type)
        self._regions: dict[tuple[int, int, int, int], Matrix] = {}

    @property
    def valid(self) -> Matrix:
        """The valid region as an operand."""
        return self.region(*self.shape)

    @property
    def whole(self) -> Matrix:
        """All the rows and columns, padding too."""
        return self.region(self.type.rows, self.type.cols)

    @property
    def pointer(self) -> Pointer:
        """The tile's first byte."""
        return Pointer(self.space, self.address, self.name)

    def region(self, rows: int, cols: int, top: int = 0, left: int = 0) -> Matrix:
        """A rectangle as an operand. Its bounds and the tile's alignment are checked."""
        key = rows, cols, top, left
        region = self._regions.get(key)
        if region is None:
            require_aligned(self.pointer)
            if len(self._regions) == _MAX_REGIONS:
                self._regions.clear()
            dtype = self.type.element.dtype
            region = self._regions[key] = matrix(
                self.space, self.address, dtype, self.layout, (rows, cols), (top, left), self.name
            )
        return region


Buffer = Pointer | View | Tile
"""What a micro-instruction accepts as an address."""


def element_of(node: Node, index: int) -> Format:
    """The format of the elements behind an operand that is a pointer, a memref or a tile."""
    return _buffer_type(node, index).element


def require_route(node: Node, *spaces: str) -> None:
    """Refuse an op whose first operands are not in these spaces."""
    for index, space in enumerate(spaces):
        found = _buffer_type(node, index).space
        if found != space:
            name = node.operands[index].name
            raise InputError(f"{node.name} needs {name} in {space.upper()}, not {found.upper()}")


def _buffer_type(node: Node, index: int) -> PointerType | MemRefType | TileType:
    if index >= len(node.operands):
        raise InputError(f"{node.name} has too few operands")
    type = node.operands[index].type
    if isinstance(type, MemRefType | TileType):
        return type
    return node.operand_type(index, PointerType)


def vector_buffer(core: AICore, sub_block: int) -> Space:
    """The UB of one of the block's vector cores."""
    if not 0 <= sub_block < VECTORS_PER_BLOCK:
        raise KernelError(f"a block has the vector cores 0 and 1, not {sub_block}")
    return core.cluster.vectors[sub_block].space("ub")


def require_aligned(pointer: Pointer, alignment: int = ALIGNMENT) -> None:
    """Fault unless an on-chip address is a multiple of `alignment`."""
    if pointer.address % alignment:
        raise KernelError(
            f"{pointer.name or 'the access'} starts at byte {pointer.address} of "
            f"{pointer.space.name.upper()}, which is not a multiple of {alignment}",
            kind="misaligned",
        )


@cache
def layout_of(type: TileType) -> Layout:
    """Where a tile type keeps each element."""
    size, by_row = type.element.size, type.blayout == "row_major"
    if type.slayout == "none_box":
        return plain(type.cols * size, size) if by_row else plain(size, type.rows * size)
    elements_by_row = type.slayout == "row_major"
    box = FRACTAL_ROWS, _box_width(type.fractal, size)
    return fractal(
        (type.rows, type.cols),
        box if elements_by_row else box[::-1],
        size,
        boxes_by_row=by_row,
        elements_by_row=elements_by_row,
    )


def _box_width(fractal_bytes: int, size: int) -> int:
    """A data fractal has rows of 32 bytes, an accumulator's has 16 elements, and a scale's has 2."""
    return {512: FRACTAL_ROW_BYTES // size, 1024: 16, 32: 2}[fractal_bytes]
