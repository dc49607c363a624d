"""The header of a tile block, gathered once from its BSTART and the commands that follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from npusim.base.location import Location
from npusim.core.block import HAND_DEPTH, TileResult, TileSource
from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.commands import TILE_SIZES
from npusim.isa.linx.encoding.forms import Instruction
from npusim.isa.linx.generation import Generation

ALL_PES = 0b1111
COMMANDS = ("B.DIM", "B.DATR", "B.FPATR", "B.IOT", "B.IOS", "B.IOR", "B.TEXT")


@dataclass(frozen=True, slots=True)
class Dimension:
    """A B.DIM: the value of a register plus a constant."""

    register: int
    constant: int


@dataclass(frozen=True, slots=True, kw_only=True)
class DataAttributes:
    """A B.DATR."""

    layout: str
    dtype: str | None
    pad: int
    """Zero, Max, Min or Null; the byte's number for THISTOGRAM."""
    compare: int
    rounding: int
    saturate: bool


@dataclass(frozen=True, slots=True)
class SharedTile:
    """A B.IOS."""

    number: int
    size: int
    """In bytes for a result, and zero for a source."""
    pe_mask: int


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class TileHeader:
    """Everything that a tile block's own words say. Names are those of `encoding.names`."""

    location: Location
    generation: Generation
    instructions: int
    kind: str
    function: str
    """Such as "TLOAD", "TMATMUL.ACC" or "TADD"; for a SIMT block, its kind again."""
    dtype: str | None = None
    attributes: DataAttributes | None = None
    fixpipe: Mapping[str, int] | None = None
    """B.FPATR: quant, relu, group, row_max, group_max, row_max_init, max_abs, trans_a, trans_b."""
    dims: tuple[Dimension | None, ...] = (None, None, None)
    sources: tuple[TileSource, ...] = ()
    results: tuple[TileResult, ...] = ()
    """With the accumulator and the spill tile where B.IOT names them; never of size zero."""
    placeholder: str | None = None
    """The hand that a block names, if it has no sources and its only result has size zero."""
    shared: tuple[SharedTile, ...] = ()
    pe_mask: int = ALL_PES
    """As the listings print it: the highest of its four bits is PE 0."""
    registers: tuple[int, ...] = ()
    """The three sources of each B.IOR in order, `zero` included."""
    result_registers: tuple[int, ...] = ()
    body: int | None = None
    """The address that B.TEXT gives."""

    @property
    def inherits(self) -> bool:
        """Whether it is a bare TMOV, which takes its type and shape from its source."""
        return self.function == "TMOV" and self.attributes is None and not any(self.dims)


def gather(block: Sequence[Instruction], location: Location, generation: Generation) -> TileHeader:
    """The header that a tile block's instructions make up."""
    start = block[0].fields
    kind, sizes = names.KINDS[start["kind"]], TILE_SIZES[generation]
    given = {name: [each.fields for each in block if each.operation == name] for name in COMMANDS}
    dims = {
        dim["loop"]: Dimension(dim.get("left", names.ZERO), dim.get("imm", 0))
        for dim in given["B.DIM"]
    }
    bindings = given["B.IOT"]
    masks = [_pe_mask(fields, generation) for fields in bindings + given["B.IOS"]]
    return TileHeader(
        location=location,
        generation=generation,
        instructions=len(block),
        kind=kind,
        function=names.FUNCTIONS[kind][start["function"]] if "function" in start else kind,
        dtype=names.DTYPES.get(start.get("dtype", names.NO_DTYPE)),
        attributes=_attributes(given["B.DATR"][-1]) if given["B.DATR"] else None,
        fixpipe=given["B.FPATR"][-1] if given["B.FPATR"] else None,
        dims=(dims.get(0), dims.get(1), dims.get(2)),
        sources=tuple(source for fields in bindings for source in _sources(fields)),
        results=tuple(
            TileResult(names.HANDS[fields["hand"]], sizes[fields["size"]])
            for fields in bindings
            if "size" in fields and sizes[fields["size"]]
        ),
        placeholder=_placeholder(bindings, sizes) if kind in names.SIMT_KINDS else None,
        shared=tuple(
            SharedTile(fields["number"], sizes[fields.get("size", 0)], _pe_mask(fields, generation))
            for fields in given["B.IOS"]
        ),
        pe_mask=masks[0] if masks else ALL_PES,
        registers=tuple(
            fields.get(name, names.ZERO)
            for fields in given["B.IOR"]
            for name in ("left", "right", "third")
        ),
        result_registers=tuple(fields["dest"] for fields in given["B.IOR"] if fields["dest"]),
        body=given["B.TEXT"][-1]["target"] if given["B.TEXT"] else None,
    )


def _pe_mask(fields: Mapping[str, int], generation: Generation) -> int:
    if generation.since(Generation.V0_58_3):
        return names.PE_MASKS_BY_MODE[fields["mask"]]
    return fields.get("mask", ALL_PES)


def _placeholder(bindings: Sequence[Mapping[str, int]], sizes: Sequence[int]) -> str | None:
    if len(bindings) != 1 or "tile" in bindings[0] or sizes[bindings[0]["size"]]:
        return None
    return names.HANDS[bindings[0]["hand"]]


def _sources(fields: Mapping[str, int]) -> list[TileSource]:
    sources = []
    for tile, reuse in (("tile", "reuse"), ("tile2", "reuse2")):
        if tile in fields:
            hand, back = divmod(fields[tile], HAND_DEPTH)
            sources.append(TileSource(names.HANDS[hand], back + 1, fields.get(reuse) == 0))
    return sources


def _attributes(fields: Mapping[str, int]) -> DataAttributes:
    return DataAttributes(
        layout=names.LAYOUTS[fields.get("layout", 0)],
        dtype=names.DTYPES.get(fields["dtype"]),
        pad=fields["pad"],
        compare=fields.get("compare", 0),
        rounding=fields.get("rounding", 0),
        saturate=bool(fields.get("saturate")),
    )
