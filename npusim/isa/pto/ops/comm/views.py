"""What the communication ops ask of their views, and how they cut them to fit a tile."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from npusim.base.errors import InputError, KernelError
from npusim.isa.pto.hardware.values import Tile, View
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import MemRefType, ViewType
from npusim.memory.window import Window

Shaped = ViewType | MemRefType


class Piece(NamedTuple):
    """A rectangle in the last two dimensions of a view."""

    corner: tuple[int, ...]
    rows: int
    cols: int

    def of(self, view: View) -> Window:
        """Select the piece's elements in a view."""
        strides = [stride * view.element.size for stride in _as_matrices(view).strides]
        start = sum(index * stride for index, stride in zip(self.corner, strides, strict=True))
        dims = (self.rows, strides[-2]), (self.cols, strides[-1])
        return view.base.plus(start).window(view.element, *dims)


def view_type(node: Node, index: int) -> Shaped:
    """The type of an operand that has to be a view of GM."""
    if index >= len(node.operands):
        raise InputError(f"{node.name} has too few operands")
    type = node.operands[index].type
    return type if isinstance(type, MemRefType) else node.operand_type(index, ViewType)


def static_view(node: Node, index: int) -> Shaped:
    """The type of an operand of an asynchronous op, which has to be one row of a known length."""
    type = view_type(node, index)
    if None in type.shape or any(size != 1 for size in type.shape[:-1]):
        name = node.operands[index].name
        raise KernelError(f"{node.name} needs {name} to be a single row of a static length")
    return type


def require_alike(node: Node, first: Shaped, *others: Shaped) -> None:
    """Refuse views that differ in element type or shape."""
    if any((each.element, each.shape) != (first.element, first.shape) for each in others):
        raise KernelError(f"{node.name} needs views of one element type and shape")


def _as_matrices(view: View) -> View:
    """A view with at least two dimensions."""
    if len(view.shape) > 1:
        return view
    return view._replace(shape=(1, *view.shape), strides=(0, *view.strides))


def fits(view: View, tile: Tile) -> bool:
    """Whether a tile's valid region has room for all the rows of a view at once."""
    *rows, cols = _as_matrices(view).shape
    return prod(rows) <= tile.shape[0] and cols <= tile.shape[1]


def pieces(view: View, tile: Tile) -> Iterator[Piece]:
    """A view in rectangles no larger than a tile's valid region, in row-major order."""
    *outer, rows, cols = _as_matrices(view).shape
    if min(*outer, rows, cols) < 0 or min(tile.shape) <= 0:
        raise KernelError(f"a view of {view.shape} cannot pass through a tile of {tile.shape}")
    height, width = tile.shape
    fixed = tile.type.valid_rows, tile.type.valid_cols
    is_cut = rows > height or cols > width
    if is_cut and any(
        size and whole % size for size, whole in zip(fixed, (rows, cols), strict=True)
    ):
        raise KernelError(
            f"the static valid shape {height}x{width} of {tile.name} does not divide {rows}x{cols}",
            hint="give the tile a dynamic valid shape, so that the last chunk can be short",
        )
    for corner in product(*map(range, outer), range(0, rows, height), range(0, cols, width)):
        yield Piece(corner, min(height, rows - corner[-2]), min(width, cols - corner[-1]))
