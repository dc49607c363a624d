"""The six controls of a load from L1 into L0, and how ptoas derives them from a shape."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from npusim.base.errors import InputError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.hardware.values import require_route
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Group
from npusim.isa.tile.matmul import MX_GROUP
from npusim.memory.layout import (
    FRACTAL_ROW_BYTES,
    FRACTAL_ROWS,
    SCALE_GROUPS,
    Pair,
    blocks,
    round_up,
)

T = TypeVar("T")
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


class Form:
    """Which of its forms a static load has, and where its controls stand."""

    def __init__(self, node: Node, full_names: Sequence[str]) -> None:
        self.right = "_l0b" in node.name or "_to_cb" in node.name
        require_route(node, "l1", "l0b" if self.right else "l0a")
        count = node.require_operands(4, 6, 8, 9) - 2
        self.full = count >= len(full_names)
        shape = ("k", "n") if self.right else ("m", "k")
        names = full_names if self.full else (*shape, "start_row", "start_col")[:count]
        self._order = list(range(len(names)))
        if any(isinstance(item, Group) for item in node.operation.items):
            named = [node.span(name) for name in names]
            if not all(span.stop for span in named):
                raise InputError(f"{node.name} needs all of {', '.join(names)}")
            self._order = [span.start - 2 for span in named]

    def ordered(self, operands: Sequence[T]) -> list[T]:
        """Put the operands that follow the two pointers into the order of the manual."""
        return [operands[index] for index in self._order]

    def controls(self, numbers: Sequence[int]) -> LoadControls:
        """The six controls of the full form."""
        return LoadControls(*self.ordered(numbers))

    def shape(self, numbers: Sequence[int]) -> tuple[int, int, Pair]:
        """M or N, K, and the start, which older kernels leave out."""
        first, second, *start = self.ordered(numbers)
        row, col = start or (0, 0)
        return (second, first, (row, col)) if self.right else (first, second, (row, col))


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
