"""B.SUBVIEW reads a range of a tile's cells, and B.ASSEMBLE writes one.

Both count in cells of 128 bytes, so they cut and join bytes. What is left is to say which rows
and columns those bytes are.
"""

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.isa.linx.blocks.cells import CELL_BYTES, CELLS, Shape, cell_shape
from npusim.isa.linx.blocks.tiles import Descriptor, Tile


def subview(tile: Tile, start: int, size: int) -> Tile:
    """Give the `size` bytes of a tile from `start`, or as many of them as its matrix reaches."""
    where = f"the view from cell {start // CELL_BYTES}"
    if start >= tile.data.size:
        message = f"{where} is outside a tile of {tile.data.size // CELL_BYTES} cells"
        raise KernelError(message, kind="out-of-bounds")
    data, own = tile.data[start : start + size], tile.descriptor
    if own is None or own.format.bits == 1 or 0 in own.physical:
        return Tile(data, later_parts=tile.later_parts)
    if own.layout not in ("ND", *CELLS):
        raise UnsupportedError(f"a view of a tile in the layout {own.layout} is not supported")
    origin, physical = (_cell_range if tile.cells else _row_range)(own, start, data.size)
    rows, columns = (min(p, v - o) for p, v, o in zip(physical, own.valid, origin, strict=True))
    if tile.cells and min(rows, columns) <= 0:
        message = f"{where} is outside the tile's {own.valid[0]} x {own.valid[1]} valid elements"
        raise KernelError(message, kind="out-of-bounds")
    descriptor = own._replace(valid=(max(rows, 0), max(columns, 0)), physical=physical)
    return Tile(data, descriptor, later_parts=tile.later_parts)


def _row_range(own: Descriptor, start: int, size: int) -> tuple[Shape, Shape]:
    """Give the origin and shape of some bytes of rows: whole rows, or a piece of one."""
    pitch, count = own.physical[1], size // own.format.size
    row, column = divmod(start // own.format.size, pitch)
    if count <= pitch - column:
        return (row, column), (1, count)
    if column or count % pitch:
        raise KernelError(f"the view is neither whole rows of {pitch} elements nor part of one")
    return (row, 0), (count // pitch, pitch)


def _cell_range(own: Descriptor, start: int, size: int) -> tuple[Shape, Shape]:
    """Give the origin and shape of some cells, up to the end of the run that they start in."""
    tall, wide = cell_shape(own.format, own.layout)
    group = tall * wide * own.format.size
    if start % group or size % group:
        raise KernelError(f"a range of {own.format} in {own.layout} must be whole pairs of cells")
    along_run = own.physical[0] // tall if own.layout == "N8" else own.physical[1] // wide
    run, first = divmod(start // group, along_run)
    count = min(size // group, along_run - first)
    if own.layout == "N8":
        return (first * tall, run * wide), (count * tall, wide)
    return (run * tall, first * wide), (tall, count * wide)


def require_room(size: int, part: Tile, start: int) -> None:
    """Fault unless a part fits at `start` in a tile of `size` bytes."""
    end = start + part.data.size
    if end > size:
        message = f"the part at bytes {start} to {end - 1} is outside a tile of {size} bytes"
        raise KernelError(message, kind="out-of-bounds")


def assembled(whole: Tile, part: Tile, start: int) -> Tile:
    """Give a copy of a tile with a part at `start`, and its valid matrix grown to hold that."""
    require_room(whole.data.size, part, start)
    data = np.array(whole.data)
    data[start : start + part.data.size] = part.data
    return Tile(data, _grown(whole, part.descriptor, start), later_parts=whole.later_parts)


def _grown(whole: Tile, part: Descriptor | None, start: int) -> Descriptor | None:
    """Parts in rows lie below one another, and parts in cells side by side."""
    if part is None or 0 in part.physical or 0 in part.valid:
        return whole.descriptor
    if part.layout not in ("ND", *CELLS) or part.format.bits == 1:
        raise UnsupportedError(f"an assembly of {part.format} in {part.layout} is not supported")
    (rows, columns), size = part.physical, part.format.size
    if part.layout == "ND":
        physical = (whole.data.size // (columns * size), columns)
        origin = divmod(start // size, columns)
    else:
        wide = cell_shape(part.format, part.layout)[1]
        physical = (rows, whole.data.size // (rows * size * wide) * wide)
        origin = (0, start // (rows * size))
        if start % (rows * size * wide):
            raise KernelError(f"cell {start // CELL_BYTES} starts no column of the assembly")
    own = whole.descriptor or part._replace(valid=(0, 0), physical=physical)
    if (own.format.bits, own.layout, own.physical) != (part.format.bits, part.layout, physical):
        raise KernelError("the parts of an assembly differ in type, layout or pitch")
    if origin[1] + part.valid[1] > physical[1]:
        raise KernelError(f"cell {start // CELL_BYTES} starts no row of the assembly")
    tall, wide = (max(v, o + p) for v, o, p in zip(own.valid, origin, part.valid, strict=True))
    return own._replace(valid=(tall, wide))
