"""One execution of a tile block, as its operation sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from npusim.base.errors import Error, KernelError, UnsupportedError
from npusim.core.access import Access, AccessKind
from npusim.core.block import Block, BlockCode
from npusim.core.op import Op
from npusim.isa.linx.blocks.cells import CELLS, Shape
from npusim.isa.linx.blocks.context import PeContext
from npusim.isa.linx.blocks.masks import Mask
from npusim.isa.linx.blocks.shared import Offer, joined
from npusim.isa.linx.blocks.special import padding
from npusim.isa.linx.blocks.tiles import UNDEFINED_SIZE, Descriptor, Tile, possible
from npusim.isa.linx.dtypes import format_of, rounding_of
from npusim.isa.linx.files.image import Image
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.header import SharedTile, TileHeader
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.numerics.rounding import Rounding

Layouts = tuple[str | None, str | None]


class Place(Protocol):
    """A place is some elements in memory."""

    def accesses(self, kind: AccessKind) -> list[Access]:
        """Describe reading or writing them."""


class TileBlock(Block):
    """A tile block knows which bytes of memory it touched."""

    def __init__(self, code: BlockCode, dims: tuple[int, ...], image: Image) -> None:
        super().__init__(code, dims)
        self.accesses: Sequence[Access] = ()
        self._image = image

    def footprint(self) -> Sequence[Access]:
        name = self._image.variable_at
        return [access._replace(name=name(access.address)) for access in self.accesses]

    def follow(self, earlier: Sequence[Op]) -> None:
        """Put this block after those whose tiles it takes."""
        self.after = (*self.after, *(each for each in earlier if each not in self.after))


def layouts_of(header: TileHeader) -> Layouts:
    """Give the layouts that a B.DATR converts from and to, if it names any."""
    name = header.controls.layout
    if name == "NORM":
        return None, None
    if name.startswith("CUBE_"):
        return name.removeprefix("CUBE_"), name.removeprefix("CUBE_")
    before, after = (name[:-3], "ND") if name.endswith("2ND") else name.split("2", 1)
    if (before in CELLS or after in CELLS) and not header.generation.since(Generation.EARLY):
        return "ND", "ND"  # only the cube reads cells there, so nothing can tell them from rows
    return before, after


@dataclass(slots=True)
class Call:
    """A call holds the operands of a block, and what it has produced so far."""

    pe: PeContext
    header: TileHeader
    block: TileBlock
    sources: list[Tile]
    dims: list[int | None]
    scalars: list[int]
    layouts: Layouts
    """The layouts of the sources and of the results, where the block or its sources give them."""
    sizes: Sequence[int]
    """The bytes in each result."""
    shared: list[Tile] = field(default_factory=list)
    """The whole shared tiles that it reads."""
    mask: Mask | None = None
    results: list[Tile] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    """The values of the header's result registers."""
    part_start: int | None = None
    """The byte of a shared tile where the result goes, if the operation and no range says so."""
    accesses: list[Access] = field(default_factory=list)
    read_bytes: int = 0
    """The size of the largest matrix read."""
    written_bytes: int = 0
    source_pitch: int | None = None
    """The pitch that a SIMT body gave a source, for a block that names none itself."""

    def since(self, generation: Generation) -> bool:
        """Tell whether the block is of this generation or a later one."""
        return self.header.generation.since(generation)

    def unknown(self, problem: str) -> Error:
        """Give the error for operands that do not suit the operation."""
        return self.pe.unknown(f"{self.header.function} {problem}", self.header)

    @property
    def format(self) -> Format:
        """Give the type in the BSTART."""
        if self.header.dtype is None:
            raise self.unknown("needs a data type")
        return format_of(self.header.dtype)

    @property
    def second_format(self) -> Format:
        """Give the type in the B.DATR, or else the first."""
        dtype = self.header.controls.dtype
        return format_of(dtype) if dtype else self.format

    @property
    def saturates(self) -> bool:
        """Give the Sat bit of the B.DATR."""
        return self.header.controls.saturate

    def rounding(self, truncates: bool = False) -> Rounding:
        """Give the RMode of the B.DATR."""
        return rounding_of(self.header.controls.rounding, truncates)

    def elements(self, count: int, format: Format) -> int:
        """Count the stored elements in a row of `count`. June counts pairs, and later values."""
        if format.packed == 1 or self.header.generation is Generation.JUNE:
            return count
        if count % format.packed:
            raise UnsupportedError(f"a row of {count} x {format} does not fill whole bytes")
        return count // format.packed

    def shape(self, format: Format | None = None, default: Shape | None = None) -> Shape:
        """Give lb1 valid rows of lb0 elements. In late code an omitted dimension is always 1."""
        columns, rows, _ = self.dims
        if self.since(Generation.LATE) or (default is None and self.since(Generation.EARLY)):
            rows, columns = self.block.dims[1], self.block.dims[0]
        if rows is None:
            rows = default[0] if default else 1
        if columns is not None:
            return possible((rows, self.elements(columns, format or self.format)))
        if default is None:
            raise self.unknown("needs a B.DIM for lb0")
        return rows, default[1]

    def pitch(self, format: Format | None = None) -> int | None:
        """Give lb2, the elements from one row of a tile to the next. Cells have no use for it."""
        pitch, (before, after) = self.dims[2], self.layouts
        is_omitted = not pitch or (pitch == 1 and self.since(Generation.LATE))
        if pitch is None or is_omitted or (before == after and after in CELLS):
            return None
        return self.elements(pitch, format or self.format)

    def source(self, index: int) -> Tile:
        """Give a source tile, which the header must name."""
        if index >= len(self.sources):
            raise self.unknown(f"needs {index + 1} source tiles, and is given {len(self.sources)}")
        return self.sources[index]

    def find(
        self, tile: Tile, format: Format, valid: Shape, pitch: int | None, layout: str | None
    ) -> Descriptor:
        """Find a matrix in a source, and note it where the block's words do not settle how."""
        found, header = tile.seen_as(format, valid, pitch, layout), self.header
        if layout not in (None, found.layout) and format.bits > 1:
            message = (
                f"{header.function} names the layout {layout} for a tile in {found.layout}, "
                "which pto-spec forbids; it is read as its maker laid it out"
            )
            self.pe.remark("layout", "note", message, header)
        elif tile.descriptor is None and not pitch and found.layout == "ND" and valid[0] > 1:
            if tile.described(format, valid, layout):
                self.source_pitch = found.physical[1]
            elif tile.data.size * 8 > valid[0] * valid[1] * format.bits and tile.data.any():
                message = "neither lb2 nor its maker gives a source's pitch, so its rows are dense"
                self.pe.remark("unverified", "note", message, header)
        return found

    def view(self, tile: Tile, descriptor: Descriptor) -> Array:
        """Give the matrix in a tile, and count it as read."""
        matrix = tile.matrix(descriptor)
        self.read_bytes = max(self.read_bytes, matrix.size * descriptor.format.bits // 8)
        return matrix

    def read(self, index: int, format: Format | None = None, shape: Shape | None = None) -> Array:
        """Give a source as a matrix, by default of the block's own type and shape."""
        tile, format = self.source(index), format or self.format
        valid, layout = shape or self.shape(format), self.layouts[0] or tile.cells
        return self.view(tile, self.find(tile, format, valid, self.pitch(format), layout))

    def own(self, index: int) -> Descriptor:
        """Give the descriptor of a source whose shape the header does not give."""
        descriptor = self.source(index).descriptor
        if descriptor is None:
            name = f"source {index + 1}"
            raise KernelError(f"{self.header.function} needs the shape of {name}, which has none")
        return descriptor

    def typed(self, index: int) -> Array:
        """Give a source with its own shape, as the block's type."""
        return self.read(index, shape=self.own(index).valid)

    def whole(self, index: int) -> Array:
        """Give a source with the shape and type that its own descriptor gives."""
        return self.view(self.source(index), self.own(index))

    def scalar(self, index: int, default: int = 0) -> int:
        """Give a register of the B.IOR, as an unsigned number."""
        return self.scalars[index] if index < len(self.scalars) else default

    def element(self, index: int, format: Format | None = None, default: int = 0) -> Array:
        """Give the low bits of a register, as a stored element."""
        format = format or self.format
        bits = self.scalar(index, default) % (1 << format.bits)
        return np.array([[bits]], format.raw).view(format.dtype)

    def touch(self, place: Place, kind: AccessKind) -> None:
        """Note an access to memory that is about to happen."""
        self.accesses += place.accesses(kind)

    def multiplies(self, tile: Tile, is_right: bool, by_lines: bool, first: int = 0) -> None:
        """Say, for tracing, that a tile holds a factor or its scales, used from line `first`."""

    def accept(self, offer: Offer) -> Tile:
        """Give a tile from another PE, and put the block after the one that wrote it."""
        self.block.follow([offer.writer] if offer.writer else [])
        return offer.tile

    def take(self, source: SharedTile, quarters: list[int]) -> Tile:
        """Give some quarters of a shared tile, once their PEs have written them."""
        offers = self.pe.cluster.quarters.read(self.pe.number, source, quarters)
        if offers:
            return joined({number: self.accept(offer) for number, offer in offers.items()})
        if quarters:
            return self.pe.unwritten(f"S{source.number}", self.header)
        return Tile.blank(UNDEFINED_SIZE)

    def share(self, target: SharedTile, tile: Tile) -> None:
        """Write this PE's quarters of a shared tile."""
        self.pe.cluster.quarters.write(self.pe.number, target, Offer(tile, self.block))

    def active(self, shape: tuple[int, ...]) -> Array | None:
        """Tell which elements the execution mask enables, if the block has one."""
        return self.mask and self.mask.active((shape[0], shape[1]))

    def where_active(self, matrix: Array, otherwise: int) -> Array:
        """Replace the elements that the block must not look at."""
        active = self.active(matrix.shape)
        return matrix if active is None else np.where(active, matrix, matrix.dtype.type(otherwise))

    def merged(self, matrix: Array, format: Format) -> Array:
        """Give a result in which each idle element is zero, or what its hand's newest tile has."""
        return matrix if self.mask is None else self.mask.merged(matrix, format)

    @property
    def result_size(self) -> int:
        """Give the bytes in the next result tile."""
        index = len(self.results)
        if index >= len(self.sizes):
            raise self.unknown(f"needs {index + 1} result tiles")
        return self.sizes[index]

    def write(
        self,
        matrix: Array,
        format: Format,
        pitch: int | None,
        layout: str | None = None,
        fill: Array | None = None,
    ) -> None:
        """Make the next result. The B.DATR gives the layout and the padding by default."""
        rows, columns = matrix.shape
        size, layout = self.result_size, layout or self.layouts[1] or "ND"
        descriptor = Descriptor.fit(format, (rows, columns), size, pitch, layout)
        around = self.padding(format) if fill is None else fill
        self.results.append(Tile.of(matrix, descriptor, size, around))
        self.written_bytes += matrix.size * format.bits // 8

    def give(self, matrix: Array, format: Format | None = None) -> None:
        """Make the next result, under the block's mask and with its pitch, or its source's."""
        format = format or self.format
        pitch, wide = self.pitch(format), self.source_pitch or 0
        fits = matrix.shape[1] < wide and len(matrix) * wide * format.size <= self.result_size
        if fits and self.layouts[1] in (None, "ND"):
            pitch = wide
        self.write(self.merged(matrix, format), format, pitch)

    def padding(self, format: Format) -> Array | int:
        """Give the PadValue of the B.DATR."""
        return padding(self.header.controls.pad, format)
