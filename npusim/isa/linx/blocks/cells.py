"""The cube's layouts, which cut a matrix into cells of 128 bytes.

| Layout | A cell                                 | Cells run       |
|--------|----------------------------------------|-----------------|
| M32    | 32 rows of 4 bytes, row by row         | along the rows  |
| M16    | 16 rows of 8 bytes, row by row         | along the rows  |
| N8     | 8 columns of 16 bytes, column by column | down each column |

So an 8-byte column takes two cells of M32: its low words, and then its high words. The functions
here take whole cells of stored elements, in which 4-bit values are paired along the rows.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from npusim.isa.numerics.convert import repack_nibbles
from npusim.isa.numerics.formats import Array, Format
from npusim.memory.space import Bytes

Shape = tuple[int, int]

CELL_BYTES = 128


class Cell(NamedTuple):
    """A cell holds a run of `width` bytes from each of its `lines`, which are rows except in N8."""

    lines: int
    width: int


CELLS: Mapping[str, Cell] = {"M32": Cell(32, 4), "M16": Cell(16, 8), "N8": Cell(8, 16)}
_M16_PAIR_ORDER = [0, 1, 4, 5, 2, 3, 6, 7]
"""A row of an M16 cell has its 4-bit columns 4 to 7 and 8 to 11 in each other's places."""


def cell_shape(format: Format, layout: str) -> Shape:
    """Give the rows and stored columns of a cell, or of the pair that an 8-byte column takes."""
    lines, width = CELLS[layout]
    run = max(1, width // format.size)
    if layout == "N8":
        return run * format.packed, lines // format.packed
    return lines, run


def to_cells(matrix: Array, format: Format, layout: str) -> Bytes:
    """Lay a matrix out as cells."""
    if layout == "N8":
        matrix = (matrix if format.packed == 1 else repack_nibbles(matrix, axis=1)).T
    lines, width = CELLS[layout]
    data = np.ascontiguousarray(matrix).view(np.uint8)
    runs = data.reshape(len(data) // lines, lines, data.shape[1] // width, width)
    return _reordered(runs, format, layout).view(f"V{width}").swapaxes(1, 2).ravel().view(np.uint8)


def from_cells(data: Bytes, shape: Shape, format: Format, layout: str) -> Array:
    """Read a matrix of this shape from the first cells of a tile."""
    lines, width = CELLS[layout]
    rows, columns = shape
    count, length = (columns * format.packed, rows // format.packed) if layout == "N8" else shape
    length *= format.size
    cells = data[: count * length].view(f"V{width}")
    runs = cells.reshape(count // lines, length // width, lines, 1).swapaxes(1, 2)
    ordered = _reordered(np.ascontiguousarray(runs).view(np.uint8), format, layout)
    matrix = ordered.reshape(count, length).view(format.dtype)
    if layout != "N8":
        return matrix
    return matrix.T if format.packed == 1 else repack_nibbles(matrix.T, axis=0)


def _reordered(runs: Bytes, format: Format, layout: str) -> Bytes:
    swaps = layout == "M16" and format.packed > 1
    return runs.take(_M16_PAIR_ORDER, axis=-1) if swaps else runs
