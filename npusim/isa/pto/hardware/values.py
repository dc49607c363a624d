"""What SSA values hold while a kernel runs.

An integer is a Python int in its format's range, a float is a Python float already rounded to its
format, and a pointer, view or tile is one of the classes here.
"""

from functools import lru_cache
from typing import NamedTuple

from npusim.base.cache import BoundedCache
from npusim.base.errors import InputError, KernelError
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.formats import U8, Format
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK, AICore
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import MemRefType, PointerType, TileType
from npusim.memory.layout import (
    ACCUMULATOR_COLS,
    FRACTAL_BYTES,
    FRACTAL_ROW_BYTES,
    FRACTAL_ROWS,
    FRAGMENT_BYTES,
    Layout,
    Pair,
    blocks,
    fractal,
    nz,
    plain,
    scales,
)
from npusim.memory.matrix import Matrix, matrix
from npusim.memory.space import Space
from npusim.memory.window import Window

MAX_REGIONS = 256
Regions = BoundedCache[tuple[object, ...], Matrix]
"""The operands made so far of a tile. Tiles of one type and address may share theirs."""


class Pointer(NamedTuple):
    """A byte address. What it points to is in its static type."""

    space: Space
    address: int
    name: str | None = None

    @property
    def pointer(self) -> "Pointer":
        """The pointer itself, so that it serves wherever a view or a tile does."""
        return self

    def plus(self, size: int) -> "Pointer":
        """The pointer this many bytes on."""
        return Pointer(self.space, self.address + size, self.name)

    def window(self, element: Format, *dims: tuple[int, int]) -> Window:
        """The elements at (count, stride in bytes) steps from here; one element with no steps."""
        return Window(self.space, self.address, element.dtype, dims, self.name)

    def matrix(self, element: Format, layout: Layout, shape: Pair, alignment: int = 1) -> Matrix:
        """The matrix that starts here, which has to be at a multiple of `alignment`."""
        require_aligned(self, alignment)
        return matrix(self.space, self.address, element.dtype, layout, shape, name=self.name)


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
        """All the view's elements as an operand."""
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
        shape: Pair,
        name: str,
        layout: Layout | None = None,
        regions: Regions | None = None,
    ) -> None:
        self.type = type
        self.space = space
        self.address = address
        self.shape = shape
        """The valid rows and columns, which a kernel may change."""
        self.name = name
        self.layout = layout or layout_of(type)
        self._regions: Regions = BoundedCache(MAX_REGIONS) if regions is None else regions

    @property
    def valid(self) -> Matrix:
        """The valid region as an operand."""
        return self.region(*self.shape)

    @property
    def whole(self) -> Matrix:
        """All the rows and columns, padding too."""
        return self.region(self.type.rows, self.type.cols)

    @property
    def current_layout(self) -> Layout:
        """The layout, which for a compact tile in L0 follows the valid shape."""
        compact = self.type.compact == "normal" and self.type.space.startswith("l0")
        return layout_of(self.type, self.shape) if compact else self.layout

    @property
    def pointer(self) -> Pointer:
        """The tile's first byte."""
        return Pointer(self.space, self.address, self.name)

    def region(self, rows: int, cols: int, top: int = 0, left: int = 0) -> Matrix:
        """A rectangle as an operand. Its bounds and the tile's alignment are checked."""
        key = rows, cols, top, left, self.shape
        region = self._regions.get(key)
        if region is None:
            region = self._regions[key] = self._region(rows, cols, top, left)
        return region

    def require_inside(self, shape: Pair, corner: Pair) -> None:
        """Fault on a rectangle that reaches past the tile's own rows or columns."""
        (rows, cols), (top, left), type = shape, corner, self.type
        if rows and cols and not (0 <= top <= type.rows - rows and 0 <= left <= type.cols - cols):
            raise KernelError(
                f"{rows}x{cols} elements at [{top}, {left}] do not fit in {self.name}, "
                f"which is {type.rows}x{type.cols}",
                kind="out-of-bounds",
            )

    def twin(self, space: Space, address: int | None = None) -> "Tile":
        """Make a tile like this one in another buffer, and perhaps at another address."""
        address = self.address if address is None else address
        return Tile(self.type, space, address, self.shape, self.name, self.layout)

    def seen_as(self, type: TileType, layout: Layout) -> "Tile":
        """Make a tile with this one's bytes and valid shape, in another layout."""
        return Tile(type, self.space, self.address, self.shape, self.name, layout)

    def rebind(self, space: Space, address: int) -> None:
        """Name other bytes from now on."""
        self.space, self.address = space, address
        self._regions = BoundedCache(MAX_REGIONS)

    def _region(self, rows: int, cols: int, top: int, left: int) -> Matrix:
        type, layout, element = self.type, self.current_layout, self.type.element
        self.require_inside((rows, cols), (top, left))
        if holds_scales(type):
            element = U8
        elif rows and cols:
            require_aligned(self.pointer)
        shape, corner = in_elements(type, rows, cols), in_elements(type, top, left)
        return matrix(self.space, self.address, element.dtype, layout, shape, corner, self.name)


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


def require_aligned(pointer: Pointer, alignment: int = BLOCK_BYTES) -> None:
    """Fault unless an on-chip address is a multiple of `alignment`."""
    if pointer.address % alignment:
        subject = f"the access to {pointer.name}" if pointer.name else "the access"
        raise KernelError(
            f"{subject} starts at byte {pointer.address} of "
            f"{pointer.space.name.upper()}, which is not a multiple of {alignment}",
            kind="misaligned",
        )


def alignment_of(space: str) -> int:
    """What the address of a tile in a buffer must be a multiple of."""
    return FRACTAL_BYTES if space in ("l0a", "l0b", "l0c") else BLOCK_BYTES


def packed_axis(type: TileType) -> int:
    """The axis along which neighbours in memory lie, and so along which 4-bit values pair up."""
    order = type.blayout if type.slayout == "none_box" else type.slayout
    return int(order == "row_major")


def in_elements(type: TileType, rows: int, cols: int) -> Pair:
    """Rows and columns as stored elements. Tiles in UB count 4-bit pairs, others count values."""
    packed = type.element.packed
    if packed == 1 or type.space == "ub":
        return rows, cols
    return (rows, blocks(cols, packed)) if packed_axis(type) else (blocks(rows, packed), cols)


def is_nz(type: TileType) -> bool:
    """Whether a tile's fractals lie by column, and their elements by row."""
    return (type.blayout, type.slayout) == ("col_major", "row_major")


def holds_scales(type: TileType) -> bool:
    """Whether a tile holds MX scales, which are one byte each whatever its element type."""
    return type.fractal == FRAGMENT_BYTES and type.slayout != "none_box"


@lru_cache(maxsize=1024)
def layout_of(type: TileType, valid: Pair | None = None) -> Layout:
    """Where a tile type keeps each element. A compact tile has room only for its `valid` shape."""
    rows, cols = in_elements(type, *(valid or (type.rows, type.cols)))
    size, by_row = type.element.size, type.blayout == "row_major"
    elements_by_row = type.slayout == "row_major"
    if holds_scales(type):
        return scales(rows, cols) if elements_by_row else scales(cols, rows).transposed
    packed_exponents = type.space == "ub" and by_row and elements_by_row
    if type.slayout == "none_box" or packed_exponents or (type.space == "l0a" and type.rows == 1):
        return plain(cols * size, size) if packed_axis(type) else plain(size, rows * size)
    wide = type.space == "l0c" or type.fractal > FRACTAL_BYTES
    width = ACCUMULATOR_COLS if wide else FRACTAL_ROW_BYTES // size
    if type.space in ("ub", "l1") and by_row != elements_by_row:
        height = rows if elements_by_row else cols
        if type.compact == "row_plus_one" and height % FRACTAL_ROWS == 0:
            height += 1  # Any other height counts the spare row already.
        return nz(height, width, size) if elements_by_row else nz(height, width, size).transposed
    box = (FRACTAL_ROWS, width) if elements_by_row else (width, FRACTAL_ROWS)
    return fractal((rows, cols), box, size, boxes_by_row=by_row, elements_by_row=elements_by_row)
