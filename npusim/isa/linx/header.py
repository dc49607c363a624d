"""The header of a tile block, gathered once from its BSTART and the commands that follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from npusim.base.errors import UnsupportedError
from npusim.base.location import Location
from npusim.core.block import HAND_DEPTH, TileResult, TileSource
from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.forms import Instruction
from npusim.isa.linx.encoding.headers import TILE_SIZES
from npusim.isa.linx.generation import KNOWN_UP_TO, Generation

ALL_PES = 0b1111
_BINDINGS = ("B.IOT", "B.IOS", "B.SUBVIEW", "B.ASSEMBLE")
COMMANDS = ("B.DIM", "B.DATR", "B.FPATR", "B.IOR", "B.TEXT", *_BINDINGS)

Fields = Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Dimension:
    """A B.DIM gives the value of a register plus a constant."""

    register: int
    constant: int


@dataclass(frozen=True, slots=True)
class Range:
    """A range of a tile starts at a cell, a register plus a constant, and has `size` bytes."""

    register: int
    constant: int
    size: int


@dataclass(frozen=True, slots=True)
class Part:
    """A B.ASSEMBLE makes a block's result one range of a larger tile."""

    range: Range
    first: bool
    last: bool
    parent: TileSource | None = None
    """The local tile that a part other than the first goes into."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DataAttributes:
    """The fields of a B.DATR. The defaults do what a block without one does."""

    layout: str = "NORM"
    dtype: str | None = None
    pad: int = 0
    """Zero, Max, Min or Null; THISTOGRAM's byte; or a late product's accumulator hints."""
    compare: int = 0
    """A compare's relation, or an atomic TSTORE's operation."""
    rounding: int = 0
    """A rounding mode, or the byte offset of a row expansion or of TGPR2T."""
    saturate: bool = False
    atomic: bool = False
    inverts_mask: bool = False
    zeroes_idle: bool = False
    """Whether elements outside the execution mask become zero, and do not keep their old value."""


@dataclass(frozen=True, slots=True)
class SharedTile:
    """A B.IOS names a shared tile as a source or as a result."""

    number: int
    size: int
    """The bytes of a result. It is zero for a source, and for a part other than the first."""
    pe_mask: int
    view: Range | None = None
    part: Part | None = None

    @property
    def is_result(self) -> bool:
        """Tell whether the block writes this tile."""
        return self.size > 0 or self.part is not None


_NO_ATTRIBUTES = DataAttributes()


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class TileHeader:
    """A header holds all that a tile block's own words say. Names are those of `encoding.names`."""

    location: Location
    generation: Generation
    instructions: int
    kind: str
    function: str
    """The operation, such as "TLOAD", "TMATMUL.ACC" or "TADD"; for a SIMT block, its kind again."""
    dtype: str | None = None
    attributes: DataAttributes | None = None
    fixpipe: Fields | None = None
    """The fields of the B.FPATR, named as in `encoding.headers`."""
    dims: tuple[Dimension | None, ...] = (None, None, None)
    sources: tuple[TileSource, ...] = ()
    results: tuple[TileResult, ...] = ()
    """The tiles that it pushes, with the accumulator and the spill tile; none has size zero."""
    views: Mapping[int, Range] = field(default_factory=dict)
    """The B.SUBVIEWs, by the index of their source."""
    parts: Mapping[int, Part] = field(default_factory=dict)
    """The B.ASSEMBLEs of local tiles, by their index among all that the block makes."""
    placeholder: str | None = None
    """The hand that a block names, if it has no sources and its only result has size zero."""
    shared: tuple[SharedTile, ...] = ()
    pe_mask: int = ALL_PES
    """The PEs that take part, as the listings print them: the highest of four bits is PE 0."""
    registers: tuple[int, ...] = ()
    """The three sources of each B.IOR in order, `zero` included."""
    result_registers: tuple[int, ...] = ()
    mask_in_registers: bool = False
    """Whether an execution mask follows the operation's own registers."""
    body: int | None = None
    """The address that B.TEXT gives."""

    @property
    def controls(self) -> DataAttributes:
        """Give the B.DATR, or its defaults."""
        return self.attributes or _NO_ATTRIBUTES

    @property
    def inherits(self) -> bool:
        """Tell whether this is a bare TMOV, which takes its type and shape from its source."""
        whole = self.shared and self.generation.since(Generation.EARLY)
        return self.function == "TMOV" and not (self.attributes or any(self.dims) or whole)

    @property
    def ranges(self) -> list[Range]:
        """List the ranges of all its views and parts."""
        parts = [*self.parts.values(), *(each.part for each in self.shared if each.part)]
        views = [*self.views.values(), *(each.view for each in self.shared if each.view)]
        return views + [part.range for part in parts]


def gather(block: Sequence[Instruction], location: Location, generation: Generation) -> TileHeader:
    """Make the header that a tile block's instructions describe."""
    start = block[0].fields
    kind, tiles = names.KINDS[start["kind"]], _Tiles(generation, location)
    given = {name: [each.fields for each in block if each.operation == name] for name in COMMANDS}
    for instruction in block:
        if instruction.operation in _BINDINGS:
            tiles.bind(instruction)
    dims = {
        dim["loop"]: Dimension(dim.get("left", names.ZERO), dim.get("imm", 0))
        for dim in given["B.DIM"]
    }
    masks = [_pe_mask(fields, generation) for fields in given["B.IOT"] + given["B.IOS"]]
    is_simt = kind in names.SIMT_KINDS
    return TileHeader(
        location=location,
        generation=generation,
        instructions=len(block),
        kind=kind,
        function=kind if is_simt else names.functions(kind, generation)[start["function"]],
        dtype=names.DTYPES.get(start.get("dtype", names.NO_DTYPE)),
        attributes=_attributes(given["B.DATR"][-1], generation) if given["B.DATR"] else None,
        fixpipe=given["B.FPATR"][-1] if given["B.FPATR"] else None,
        dims=(dims.get(0), dims.get(1), dims.get(2)),
        sources=tuple(tiles.sources),
        results=tuple(tiles.results),
        views=tiles.views,
        parts=tiles.parts,
        placeholder=_placeholder(given["B.IOT"], TILE_SIZES[generation]) if is_simt else None,
        shared=tuple(tiles.shared),
        pe_mask=masks[0] if masks else ALL_PES,
        registers=tuple(
            fields.get(name, names.ZERO)
            for fields in given["B.IOR"]
            for name in ("left", "right", "third")
        ),
        result_registers=tuple(fields["dest"] for fields in given["B.IOR"] if fields["dest"]),
        mask_in_registers=any(fields.get("masked") for fields in given["B.IOR"]),
        body=given["B.TEXT"][-1]["target"] if given["B.TEXT"] else None,
    )


class _Tiles:
    """Collects a block's tiles. A B.SUBVIEW or B.ASSEMBLE modifies the B.IOT or B.IOS before it."""

    def __init__(self, generation: Generation, location: Location) -> None:
        self.sources: list[TileSource] = []
        self.results: list[TileResult] = []
        self.shared: list[SharedTile] = []
        self.views: dict[int, Range] = {}
        self.parts: dict[int, Part] = {}
        self._generation, self._location = generation, location
        self._sizes = TILE_SIZES[generation]
        self._binder = ""
        self._first_source = self._first_result = 0

    def bind(self, instruction: Instruction) -> None:
        """Take the next word that names a tile or a range."""
        fields, operation = instruction.fields, instruction.operation
        size = self._sizes[fields.get("size", 0)]
        if operation == "B.IOT":
            self._first_source, self._first_result = len(self.sources), len(self.results)
            self.sources += _sources(fields)
            if size and "size" in fields:
                self.results.append(TileResult(names.HANDS[fields["hand"]], size))
        elif operation == "B.IOS":
            mask = _pe_mask(fields, self._generation)
            self.shared.append(SharedTile(fields["number"], size, mask))
        else:
            modify = self._view if operation == "B.SUBVIEW" else self._part
            if not modify(fields, Range(fields["left"], fields["imm"], size)):
                message = f"`{instruction}` does not fit the B.IOT or B.IOS before it"
                raise UnsupportedError(f"{message}; {KNOWN_UP_TO}", self._location)
            return
        self._binder = operation

    def _view(self, fields: Fields, extent: Range) -> bool:
        if self._binder == "B.IOS":
            self.shared[-1] = replace(self.shared[-1], view=extent)
            return extent.size > 0 and not (fields["source"] or self.shared[-1].is_result)
        index = self._first_source + fields["source"]
        self.views[index] = extent
        return extent.size > 0 and index < len(self.sources)

    def _part(self, fields: Fields, extent: Range) -> bool:
        """Early code has the part's size in the binding, and the whole tile's in the B.ASSEMBLE."""
        first, is_late = bool(fields["first"]), self._generation.since(Generation.LATE)
        part = Part(extent, first, bool(fields["last"]))
        if self._binder == "B.IOS":
            size = self.shared[-1].size
            if not is_late:
                part, size = replace(part, range=replace(extent, size=size)), extent.size
            self.shared[-1] = replace(self.shared[-1], size=size, part=part)
            return part.range.size > 0 and first == (size > 0)
        pushes = len(self.results) > self._first_result
        if not (is_late and extent.size and pushes == first):
            return False
        index = self._first_result + sum(not each.first for each in self.parts.values())
        if not first:
            if len(self.sources) <= self._first_source or self.sources[-1].last_use:
                return False
            part = replace(part, parent=self.sources.pop())
        self.parts[index] = part
        return True


def _pe_mask(fields: Fields, generation: Generation) -> int:
    if generation.since(Generation.V0_58_3):
        return names.PE_MASKS_BY_MODE[fields["mask"]]
    return fields.get("mask", ALL_PES)


def _placeholder(bindings: Sequence[Fields], sizes: Sequence[int]) -> str | None:
    if len(bindings) != 1 or "tile" in bindings[0] or sizes[bindings[0]["size"]]:
        return None
    return names.HANDS[bindings[0]["hand"]]


def _sources(fields: Fields) -> list[TileSource]:
    sources = []
    for tile, reuse in (("tile", "reuse"), ("tile2", "reuse2")):
        if tile in fields:
            hand, back = divmod(fields[tile], HAND_DEPTH)
            sources.append(TileSource(names.HANDS[hand], back + 1, fields.get(reuse) == 0))
    return sources


def _attributes(fields: Fields, generation: Generation) -> DataAttributes:
    return DataAttributes(
        layout=names.LAYOUTS[fields.get("layout", 0)],
        dtype=names.DTYPES.get(fields["dtype"]),
        pad=fields["pad"],
        compare=fields.get("compare", 0),
        rounding=fields.get("rounding", 0),
        saturate=bool(fields.get("saturate")),
        atomic=bool(fields.get("canonical")) and generation.since(Generation.LATE),
        inverts_mask=bool(fields.get("invert")),
        zeroes_idle=bool(fields.get("zero")),
    )
