"""Where each element of a matrix lies: plain rows or columns, or fractal boxes."""

from typing import NamedTuple

FRACTAL_ROWS = 16
FRACTAL_ROW_BYTES = 32
FRACTAL_BYTES = FRACTAL_ROWS * FRACTAL_ROW_BYTES
ACCUMULATOR_COLS = 16
"""The columns of an accumulator's fractal, which is square and has 4-byte elements."""
SCALE_GROUPS = 2
FRAGMENT_BYTES = FRACTAL_ROWS * SCALE_GROUPS
"""The size of a fragment of MX scales: 16 rows by 2 groups, at one byte a scale."""

Pair = tuple[int, int]
"""Rows and columns: a shape, or a place in a matrix."""


class Axis(NamedTuple):
    """One axis of a layout, where index i lies `i // box * outer + i % box * inner` bytes along."""

    box: int
    outer: int
    inner: int = 0

    @property
    def step(self) -> int:
        """The bytes from index 0 to index 1."""
        return self.offset(1)

    def offset(self, index: int) -> int:
        """The bytes from index 0 to a given index."""
        return index // self.box * self.outer + index % self.box * self.inner

    def cut(self, first: int, count: int) -> list[tuple[int, int, int]]:
        """Split a range of indices into a partial box, whole boxes and another partial box.

        Each piece that is not empty is given as (start, boxes, indices in each).
        """
        head = min(-first % self.box, count)
        boxes, tail = divmod(count - head, self.box)
        pieces = [(0, 1, head), (head, boxes, self.box), (count - tail, 1, tail)]
        return [piece for piece in pieces if piece[1] and piece[2]]


class Layout(NamedTuple):
    """A matrix layout, in which element (r, c) lies at `rows.offset(r) + cols.offset(c)`."""

    rows: Axis
    cols: Axis

    @property
    def boxed(self) -> bool:
        """Whether this is a fractal layout."""
        return self.rows.box > 1 or self.cols.box > 1

    @property
    def transposed(self) -> "Layout":
        """The layout that shows the same bytes with rows and columns swapped."""
        return Layout(self.cols, self.rows)


def plain(row_stride: int, col_stride: int) -> Layout:
    """Make a layout of plain rows or columns, with strides in bytes."""
    return Layout(Axis(1, row_stride), Axis(1, col_stride))


def nz(height: int, width: int, size: int) -> Layout:
    """Make an NZ layout: strips of `width` columns, each with room for `height` rows."""
    return Layout(Axis(1, width * size), Axis(width, height * width * size, size))


def scales(rows: int, groups: int) -> Layout:
    """Make the layout of E8M0 scales by row and group: fragments in row order, or one flat row."""
    if rows == 1:
        return plain(groups, 1)
    box = FRACTAL_ROWS, SCALE_GROUPS
    return fractal((rows, groups), box, 1, boxes_by_row=True, elements_by_row=True)


def blocks(count: int, size: int) -> int:
    """How many blocks of this size it takes to hold `count`."""
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    """The least multiple of `size` that is at least `count`."""
    return count + -count % size


def fractal(
    shape: Pair,
    box: Pair,
    size: int,
    *,
    boxes_by_row: bool,
    elements_by_row: bool,
) -> Layout:
    """Make a layout of boxes, whose elements have `size` bytes.

    NZ has its boxes by column and their elements by row.
    """
    (rows, cols), (box_rows, box_cols) = shape, box
    box_bytes = box_rows * box_cols * size
    down, across = blocks(rows, box_rows), blocks(cols, box_cols)
    outer = (across * box_bytes, box_bytes) if boxes_by_row else (box_bytes, down * box_bytes)
    inner = (box_cols * size, size) if elements_by_row else (size, box_rows * size)
    return Layout(Axis(box_rows, outer[0], inner[0]), Axis(box_cols, outer[1], inner[1]))
