"""One execution of a tile block, as its operation sees it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.base.finding import Finding, Kind, Severity
from npusim.core.access import Access
from npusim.core.block import Block, BlockCode
from npusim.core.work.linx import BlockWork
from npusim.isa.linx.blocks.shared import Offer, SharedTiles, joined
from npusim.isa.linx.blocks.tiles import Descriptor, Shape, Tile
from npusim.isa.linx.dtypes import format_of, rounding_of
from npusim.isa.linx.files.image import Image
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.header import SharedTile, TileHeader
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.numerics.grids import GRIDS
from npusim.isa.numerics.rounding import Rounding
from npusim.memory.space import Space

PAD_MAX, PAD_MIN = 1, 2
UNDEFINED_SIZE = 1 << 19
"""A tile that was never written has no size of its own, so it gets the largest."""

_CUBE_CELLS = ("M32", "M16", "N8")
"""Only the cube reads these layouts, so their tiles are kept row by row."""


def possible(shape: Shape) -> Shape:
    """Refuse a shape that no tile can hold, before anything of that size is computed."""
    if shape[0] * shape[1] > 2 * UNDEFINED_SIZE:
        raise KernelError(f"{shape[0]} x {shape[1]} elements do not fit in any tile")
    return shape


@dataclass(kw_only=True)
class PeContext:
    """What a block can reach besides its own operands."""

    number: int
    memory: Space
    shared: SharedTiles
    findings: list[Finding]
    timed: bool
    footprints: bool = False
    """Whether SIMT blocks collect their footprints."""
    inferred: Mapping[str, str]
    """The machine's `inferred.*` options."""
    max_steps: int | None = None
    latest: Block | None = None
    """The last tile block that this PE has run."""
    _said: set[Hashable] = field(default_factory=set)

    def remark(self, kind: Kind, severity: Severity, message: str, header: TileHeader) -> None:
        """Add a finding: a note once in a run, and anything worse once for each block or body."""
        key = message if severity == "note" else (kind, header.body or header)
        if key not in self._said:
            self._said.add(key)
            self.findings.append(Finding(kind, severity, message, (header.location,)))

    def unwritten(self, name: str, header: TileHeader) -> Tile:
        """Stands in for a tile that is read before any block has written it."""
        message = f"{header.function} reads {name} before any block has written it"
        if self.inferred["unwritten_tile"] == "fault":
            raise KernelError(message, kind="uninitialized")
        self.remark("uninitialized", "warning", message, header)
        return Tile.blank(UNDEFINED_SIZE)


class TileBlock(Block):
    """A block that knows which bytes of memory it touched."""

    def __init__(self, code: BlockCode, dims: tuple[int, ...], image: Image) -> None:
        super().__init__(code, dims)
        self.accesses: Sequence[Access] = ()
        self._image = image

    def footprint(self) -> Sequence[Access]:
        name = self._image.variable_at
        return [access._replace(name=name(access.address)) for access in self.accesses]


@dataclass(slots=True)
class Call:
    """The operands of a block, and what it has produced so far."""

    pe: PeContext
    header: TileHeader
    block: TileBlock
    sources: list[Tile]
    dims: list[int | None]
    scalars: list[int]
    results: list[Tile] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    """The values of the header's result registers."""
    accesses: list[Access] = field(default_factory=list)
    read_bytes: int = 0
    """Of the largest matrix read."""
    written_bytes: int = 0

    @property
    def format(self) -> Format:
        """The type in the BSTART."""
        if self.header.dtype is None:
            raise KernelError(f"{self.header.function} needs a data type")
        return format_of(self.header.dtype)

    @property
    def second_format(self) -> Format:
        """The type in the B.DATR, or else the first."""
        attributes = self.header.attributes
        return format_of(attributes.dtype) if attributes and attributes.dtype else self.format

    @property
    def layouts(self) -> tuple[str | None, str | None]:
        """The layouts that the B.DATR converts from and to, if it names any."""
        attributes = self.header.attributes
        if attributes is None or attributes.layout == "NORM":
            return None, None
        if any(cell in attributes.layout for cell in _CUBE_CELLS):
            if self.pe.inferred["cube_layouts"] == "refuse":
                raise UnsupportedError(f"no public source defines the layout {attributes.layout}")
            return "ND", "ND"
        before, _, after = attributes.layout.partition("2")
        return before, after

    @property
    def saturates(self) -> bool:
        """The Sat bit of the B.DATR."""
        return bool(self.header.attributes and self.header.attributes.saturate)

    def rounding(self, truncates: bool = False) -> Rounding:
        """The RMode of the B.DATR."""
        attributes = self.header.attributes
        return rounding_of(attributes.rounding if attributes else 0, truncates)

    def elements(self, count: int, format: Format) -> int:
        """Stored elements in a row of `count`. June counts packed pairs; pto-spec counts values."""
        if format.packed == 1 or self.header.generation is Generation.JUNE:
            return count
        if count % format.packed:
            raise UnsupportedError(f"a row of {count} x {format} does not fill whole bytes")
        return count // format.packed

    def shape(self, format: Format | None = None, default: Shape | None = None) -> Shape:
        """lb1 valid rows of lb0 elements."""
        columns, rows, _ = self.dims
        if rows is None:
            rows = default[0] if default else 1
        if columns is not None:
            return possible((rows, self.elements(columns, format or self.format)))
        if default is None:
            raise KernelError(f"{self.header.function} needs a B.DIM for lb0")
        return rows, default[1]

    def pitch(self, format: Format | None = None) -> int | None:
        """lb2: the elements from one row of a tile to the next."""
        return self.dims[2] and self.elements(self.dims[2], format or self.format)

    def source(self, index: int) -> Tile:
        """A source tile, which the header must name."""
        if index >= len(self.sources):
            function, count = self.header.function, len(self.sources)
            raise KernelError(f"{function} needs {index + 1} source tiles, and is given {count}")
        return self.sources[index]

    def shared_source(self, source: SharedTile, quarters: list[int]) -> Tile:
        """Some quarters of a shared tile, once their PEs have written them."""
        offers = self.pe.shared.read(self.pe.number, source, quarters)
        if offers:
            return joined({number: self.accept(offer) for number, offer in offers.items()})
        if quarters:
            return self.pe.unwritten(f"S{source.number}", self.header)
        return Tile.blank(UNDEFINED_SIZE)

    def share(self, target: SharedTile, tile: Tile) -> None:
        """Write this PE's quarters of a shared tile."""
        self.pe.shared.write(self.pe.number, target, Offer(tile, self.block))

    def accept(self, offer: Offer) -> Tile:
        """Take a tile from a PE, which puts this block after the one that gave it."""
        if offer.writer is not None and offer.writer not in self.block.after:
            self.block.after = (*self.block.after, offer.writer)
        return offer.tile

    def view(self, tile: Tile, descriptor: Descriptor) -> Array:
        """The matrix in a tile, counted as read."""
        matrix = tile.matrix(descriptor)
        self.read_bytes = max(self.read_bytes, matrix.size * descriptor.format.bits // 8)
        return matrix

    def read(self, index: int, format: Format | None = None, shape: Shape | None = None) -> Array:
        """A source as a matrix, by default of the block's own type and shape."""
        tile, format = self.source(index), format or self.format
        valid = shape or self.shape(format)
        return self.view(tile, tile.seen_as(format, valid, self.pitch(format), self.layouts[0]))

    def own(self, index: int) -> Descriptor:
        """The descriptor of a source whose shape the header does not give."""
        descriptor = self.source(index).descriptor
        if descriptor is None:
            name = f"source {index + 1}"
            raise KernelError(f"{self.header.function} needs the shape of {name}, which has none")
        return descriptor

    def typed(self, index: int) -> Array:
        """A source with its own shape, as the block's type."""
        return self.read(index, shape=self.own(index).valid)

    def whole(self, index: int) -> Array:
        """A source with the shape and type that its own descriptor gives."""
        return self.view(self.source(index), self.own(index))

    def scalar(self, index: int, default: int = 0) -> int:
        """A register of the B.IOR, as an unsigned number."""
        return self.scalars[index] if index < len(self.scalars) else default

    def element(self, index: int, format: Format | None = None, default: int = 0) -> Array:
        """The low bits of a register, as a stored element."""
        format = format or self.format
        bits = self.scalar(index, default) % (1 << format.bits)
        return np.array([[bits]], format.raw).view(format.dtype)

    @property
    def result_size(self) -> int:
        """The bytes in the next result tile."""
        index = len(self.results)
        if index >= len(self.header.results):
            raise KernelError(f"{self.header.function} needs {index + 1} result tiles")
        return self.header.results[index].size

    def write(
        self,
        matrix: Array,
        format: Format,
        pitch: int | None,
        layout: str | None = None,
        padding: Array | None = None,
    ) -> None:
        """Make the next result. The B.DATR gives the layout and the padding by default."""
        rows, columns = matrix.shape
        size, layout = self.result_size, layout or self.layouts[1] or "ND"
        descriptor = Descriptor.fit(format, (rows, columns), size, pitch, layout)
        fill = self.padding(format) if padding is None else padding
        self.results.append(Tile.of(matrix, descriptor, size, fill))
        self.written_bytes += matrix.size * format.bits // 8

    def give(self, matrix: Array, format: Format | None = None) -> None:
        """Make the next result, with the block's own pitch."""
        format = format or self.format
        self.write(matrix, format, self.pitch(format))

    def padding(self, format: Format) -> Array | int:
        """The PadValue of the B.DATR. Null is undefined, and is zero here."""
        pad = self.header.attributes.pad if self.header.attributes else 0
        if pad not in (PAD_MAX, PAD_MIN):
            return 0
        if format.is_float:
            largest = GRIDS[format.name].largest
            return constant(largest if pad == PAD_MAX else -largest, format)
        return constant(format.integer_range[pad == PAD_MAX], format)


Operation = Callable[[Call], BlockWork | None]
"""Computes a block's results. One that returns no work is a plain sweep over its tiles."""
