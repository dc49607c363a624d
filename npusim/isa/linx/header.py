"""The header of a tile block, gathered once from its BSTART and the commands that follow."""

from collections.abc import Mapping
from dataclasses import dataclass

from npusim.core.block import TileResult, TileSource
from npusim.core.location import Location
from npusim.isa.linx.generation import Generation

ALL_PES = 0b1111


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
    canonical: bool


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
