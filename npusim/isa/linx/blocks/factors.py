"""The two factors of a matrix product: which tiles hold them, how they lie there, their scales."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.cells import Shape
from npusim.isa.linx.blocks.shared import PES
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.generation import Generation
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import FORMATS, U32, Array, Format
from npusim.isa.tile.matmul import MX_GROUP
from npusim.memory.layout import blocks

_E8M0, _E6M2 = FORMATS["e8m0"], FORMATS["e6m2"]
_HIF4_GROUP = 64


class Side(NamedTuple):
    """A side is the left or the right factor. Both are handled as lines that run along K."""

    is_right: bool
    format: Format
    lines: int
    depth: int
    own: slice
    """The lines that this PE multiplies, of a tile that has those of all four."""
    cells: str | None = None
    """The layout of a local tile that has no fitting descriptor."""


class Factor(NamedTuple):
    """A factor has its scaled values by lines, and says what it cost to fetch them."""

    values: Array
    shared_bytes: int
    cells: str | None


def factors(call: Call, sides: list[Side], local: Iterator[Tile]) -> list[Factor]:
    """Fetch both. Shared tiles stand for the right factor and its scales, or for both factors."""
    header, shared = call.header, call.shared
    scaled = ["MX" in header.function and side.format.size == 1 for side in sides]
    if not call.since(Generation.EARLY):
        shared = [call.take(each, list(range(PES))) for each in header.shared]
    needed = len(sides) + sum(scaled)
    if len(shared) not in (0, 1 + scaled[1], needed):
        raise call.unknown(f"cannot take {len(shared)} shared tiles")
    tiles = iter([*islice(local, needed - len(shared)), *shared])
    are_shared = (len(shared) == needed, bool(shared))
    return [
        _factor(call, side, next(tiles), next(tiles) if has_scales else None, is_shared)
        for side, has_scales, is_shared in zip(sides, scaled, are_shared, strict=True)
    ]


def _factor(call: Call, side: Side, tile: Tile, scales: Tile | None, is_shared: bool) -> Factor:
    if side.depth % side.format.packed:
        message = f"{side.depth} values of {side.format} along K do not fill whole bytes"
        raise UnsupportedError(message)
    if not is_shared:
        side = side._replace(lines=len(range(side.lines)[side.own]), own=slice(None))
    by_lines = _lies_by_lines(call, side, tile, is_shared)
    values = _values(call, tile, side, by_lines, None if is_shared else tile.cells or side.cells)
    size = values.size * side.format.size // side.format.packed
    if scales is not None:
        if not call.since(Generation.EARLY):
            by_lines = not side.is_right
        weights, scale_bytes = _scales(call, scales, side, by_lines, is_shared)
        values, size = values * weights, size + scale_bytes
    return Factor(values, size if is_shared else 0, tile.cells)


def _lies_by_lines(call: Call, side: Side, tile: Tile, is_shared: bool) -> bool:
    """Tell whether a tile is M x K or N x K, and not the transpose.

    A shared B is K x N unless TransB is set. In late code it is the other way round.
    """
    turned = bool((call.header.fixpipe or {}).get("trans_b" if side.is_right else "trans_a"))
    if not (side.is_right and is_shared and call.since(Generation.EARLY)):
        return turned == side.is_right
    is_late = call.since(Generation.LATE)
    by_lines, own = turned != is_late, tile.descriptor
    if own is None:
        return by_lines
    found = (own.valid[0], own.valid[1] * side.format.packed)
    other = Generation.EARLY if is_late else Generation.LATE
    fits = {way: _holds(found, _shape(side, side.depth, way)) for way in (True, False)}
    if fits[not by_lines] and not fits[by_lines]:
        if call.pe.evidence == "stated":
            raise KernelError(
                f"the shared B is {found[0]} x {found[1]}, which is the wrong way round for "
                f"N = {side.lines} and K = {side.depth} in the {call.header.generation} encoding",
                hint=f"flip TransB, or name the generation with --encoding {other}",
            )
        message = "a shared B has the shape of the other generation, so it is read that way round"
        call.pe.doubt_generation(message, call.header, other)
        return not by_lines
    if fits[True] and fits[False] and call.pe.evidence == "open":
        way = "N x K" if by_lines else "K x N"
        message = f"the file does not show which way round a shared B lies; it is read as {way}"
        call.pe.doubt_generation(message, call.header, other)
    return by_lines


def _holds(found: Shape, wanted: Shape) -> bool:
    return found[0] >= wanted[0] and found[1] >= wanted[1]


def _shape(side: Side, length: int, by_lines: bool) -> Shape:
    return (side.lines, length) if by_lines else (length, side.lines)


def _values(call: Call, tile: Tile, side: Side, by_lines: bool, cells: str | None) -> Array:
    """June's factors are fractals with pairs packed along K; later ones pack along their rows."""
    format = side.format
    if call.header.generation is Generation.JUNE:
        shape = _shape(side, side.depth // format.packed, not side.is_right)
        call.multiplies(tile, side.is_right, by_lines=not side.is_right)
        stored = tile.read(format, shape, "ZN" if side.is_right else "NZ")
        return decode(stored.T if side.is_right else stored, format)
    rows, columns = _shape(side, side.depth, by_lines)
    call.multiplies(tile, side.is_right, by_lines, side.own.start or 0)
    stored = tile.read(format, (rows, call.elements(columns, format)), cells)
    return decode(stored[side.own], format) if by_lines else decode(stored, format).T[side.own]


def _scales(
    call: Call, tile: Tile, side: Side, by_lines: bool, is_shared: bool
) -> tuple[Array, int]:
    """Give the factor of each value, and the bytes that those came from."""
    header, is_later = call.header, call.since(Generation.EARLY)
    dtype = header.controls.dtype if is_later and side.is_right else None
    hif4 = (dtype or header.dtype) == "HiF4x2"
    format, group = (U32, _HIF4_GROUP) if hif4 else (_E8M0, MX_GROUP)
    if (hif4 and not is_later) or header.generation is Generation.JUNE:
        message = "no public source fixes the layout of these MX scales, so values may differ"
        call.pe.remark("unverified", "note", message, header)
    in_cells = is_later and not is_shared  # by lines on both sides
    shape = _shape(side, blocks(side.depth, group), by_lines or in_cells)
    call.multiplies(tile, side.is_right, by_lines or in_cells, side.own.start or 0)
    stored = tile.read(format, shape, (tile.cells or "M32") if in_cells else None)
    stored = (stored if by_lines or in_cells else stored.T)[side.own]
    if hif4:
        weights = _hif4_scales(stored)
    else:
        weights = decode(stored, format).astype(np.float64).repeat(group, axis=1)
    return weights[:, : side.depth], stored.nbytes


def _hif4_scales(words: Array) -> Array:
    """A word scales 64 values: an E6M2 byte, then a doubling for each 8 and for each 4 of them."""
    words, four = words[..., np.newaxis], np.arange(_HIF4_GROUP // 4, dtype=np.uint32)
    base = decode((words & 0xFF).astype(np.uint8), _E6M2).astype(np.float64)
    of_eight, of_four = (words >> (8 + four // 2)) & 1, (words >> (16 + four)) & 1
    return (base * (1 << (of_eight + of_four))).reshape(len(words), -1).repeat(4, axis=1)
