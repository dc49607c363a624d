"""The six controls of a load from L1 into L0, and how ptoas derives them from a shape."""

from typing import NamedTuple

from npusim.isa.numerics.formats import Format
from npusim.isa.tile.matmul import MX_GROUP
from npusim.memory.layout import (
    FRACTAL_ROW_BYTES,
    FRACTAL_ROWS,
    SCALE_GROUPS,
    Pair,
    blocks,
    round_up,
)

DATA_NAMES = ("m_start", "k_start", "m_step", "k_step", "src_stride", "dst_stride")
SCALE_NAMES = ("x_start", "y_start", "x_step", "y_step", "src_stride", "dst_stride")
FIELD_BITS = (16, 16, 8, 8, 16, 16)
FRAGMENT_DEPTH = SCALE_GROUPS * MX_GROUP
"""How many values along K the scales of one fragment serve."""


class LoadControls(NamedTuple):
    """Rows count blocks of 16. Columns count strips of 32 bytes, or fragments of scales.

    Strides count fractals from one strip to the next, or fragments from one row block to the next.
    """

    row: int
    col: int
    rows: int
    cols: int
    source_stride: int
    target_stride: int


def strip_width(element: Format) -> int:
    """How many values one row of a fractal holds."""
    return FRACTAL_ROW_BYTES // element.size * element.packed


def data_controls(
    element: Format, extent: int, k: int, start: Pair, transpose: bool
) -> LoadControls:
    """The controls for `extent` (M or N) by K values. For FP4, ptoas halves the start column."""
    row, col, width = start[0], start[1] // element.packed, strip_width(element)
    if not transpose:
        rows = blocks(extent, FRACTAL_ROWS)
        return LoadControls(row, col, rows, blocks(k, width), rows, rows)
    side = max(FRACTAL_ROWS, width)
    rows, extent = round_up(k, side) // FRACTAL_ROWS, round_up(extent, side)
    return LoadControls(row, col, rows, extent // width, rows, extent // FRACTAL_ROWS)


def scale_controls(element: Format, extent: int, k: int, start: Pair, right: bool) -> LoadControls:
    """The controls for the scales of `extent` by K values, taken to be all that L1 holds."""
    cols = blocks(blocks(k, MX_GROUP) * element.size, SCALE_GROUPS)
    stride = blocks(k, FRAGMENT_DEPTH) if right else cols
    return LoadControls(*start, blocks(extent, FRACTAL_ROWS), cols, stride, stride)
