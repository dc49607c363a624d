"""What can be said about Linx code without running it."""

from collections.abc import Iterator, Sequence

from npusim.base.errors import Error
from npusim.base.finding import Finding
from npusim.isa.linx.code import Code
from npusim.isa.linx.header import TileHeader

_TILE_START_MASK, _TILE_START = 0x7FFF, 0x1181
_SPILL_TYPE = "S64"


def lint(code: Code) -> list[Finding]:
    """Every bare TMOV, the tile spills, and the tile blocks that cannot be decoded."""
    findings, headers = [], []
    for pc, word in code.image.all_words():
        if (word & _TILE_START_MASK) == _TILE_START:
            try:
                headers.append(code.header(code.block(pc)))
            except Error as error:
                findings += error.findings
    return [*findings, *_bare_moves(headers), *_spills(headers), *code.doubts]


def _bare_moves(headers: Sequence[TileHeader]) -> Iterator[Finding]:
    for header in headers:
        if header.inherits:
            yield Finding(
                "bare-tmov",
                "warning",
                "this TMOV has neither B.DATR nor B.DIM; gfsim has deadlocked on such blocks",
                (header.location,),
                "give it its source's type and dimensions; --timing shows whether it stalls",
            )


def _spills(headers: Sequence[TileHeader]) -> Iterator[Finding]:
    """The compiler moves a tile of any type to the stack as S64, with a base and no stride."""
    spills = [h for h in headers if h.dtype == _SPILL_TYPE and not any(h.registers[1:])]
    stores = [header.location.labelled("spill") for header in spills if header.function == "TSTORE"]
    loads = [header.location.labelled("reload") for header in spills if header.function == "TLOAD"]
    if stores and loads:
        yield Finding(
            "tile-spill",
            "note",
            f"tiles are spilled to memory as S64 (stores: {len(stores)}, loads: {len(loads)})",
            (*stores, *loads),
            "an array of tiles cannot stay in registers if its index is known only at run time",
        )
