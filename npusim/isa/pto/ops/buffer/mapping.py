"""Which element of a view, of any rank and layout, goes with which element of a tile."""

from math import prod
from typing import NamedTuple

from npusim.base.errors import KernelError, UnsupportedError
from npusim.core.access import Dims
from npusim.core.task import Operand
from npusim.core.work.aicore import Transfer
from npusim.isa.numerics.formats import U8, Format
from npusim.isa.pto.hardware.values import Pointer, holds_scales, in_elements, is_nz, packed_axis
from npusim.isa.pto.syntax.types import TileType
from npusim.memory.layout import FRACTAL_ROWS, Layout, Pair, blocks, scales
from npusim.memory.matrix import Reshaped
from npusim.memory.window import runs

_BOXED_RANK = 5
_BOXED_AXES = {
    "nz": ((2, 3), (0, 1, 4)),
    "mx_a_zz": ((0, 1, 3), (2, 4)),
    "mx_b_nn": ((2, 4), (0, 1, 3)),
}
"""The axes of a boxed view that make up the rows, and those that make up the columns."""


class Mapping(NamedTuple):
    """The part of a view that a load or a store moves."""

    shape: Pair
    """The tile's rows and columns that take part."""
    element: Format
    dims: Dims
    """The view's axes in bytes: those of the rows, then those of the columns."""
    row_axes: int
    """How many of `dims` make up the rows."""
    layout: str | None
    whole: Pair
    """The rows and columns of all the view."""
    stored: Pair
    work: Transfer
    warning: str | None = None
    """How the view fails to match the tile's valid shape, if it does."""
    boxes: Layout | None = None
    """The layout of a two-dimensional view whose bytes are fragments of scales all the same."""

    def operand(self, base: Pointer) -> Operand:
        """The view's elements as a matrix."""
        if self.boxes:
            return base.matrix(U8, self.boxes, self.stored)
        window = base.window(self.element, *self.dims)
        return window if window.shape == self.stored else Reshaped(window, self.stored)


def map_view(
    type: TileType,
    element: Format,
    loads: bool,
    valid: Pair,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    layout: str | None,
) -> Mapping:
    """Pair a view with a tile's valid region. Where they differ, only what both have is moved."""
    element = U8 if holds_scales(type) else element
    dims = tuple((n, stride * element.size) for n, stride in zip(shape, strides, strict=True))
    stated, layout = layout, _boxed_layout(type, shape, layout)
    rows, cols = _rows_and_columns(type, dims, layout)
    found, wanted = (_count(rows), _count(cols)), in_elements(type, *valid)
    if found != wanted and found[::-1] == wanted:
        rows, cols = cols, rows
    whole = _count(rows), _count(cols)
    rows, cols = _clip(rows, wanted[0]), _clip(cols, wanted[1])
    stored = _count(rows), _count(cols)
    moved = valid if stored == wanted else _in_values(type, stored)
    if moved[0] > type.rows or moved[1] > type.cols:
        raise KernelError(
            f"a view of {stored[0]}x{stored[1]} does not fit a tile of {type.rows}x{type.cols}",
            kind="out-of-bounds",
        )
    boxes = _fragments(layout, shape) if layout and len(dims) != _BOXED_RANK else None
    if boxes:
        bursts = blocks(stored[1 - packed_axis(type)], FRACTAL_ROWS)
    else:
        bursts = runs(element.size, rows + cols)
    gathers = _has_gaps((rows, cols)[packed_axis(type)], element.size)
    reshapes = gathers or (type.slayout != "none_box" and not layout)
    route = ("gm", type.space) if loads else (type.space, "gm")
    work = Transfer(*route, prod(stored) * element.size, bursts, reshapes)
    axes = rows + cols, len(rows), layout or stated
    return Mapping(moved, element, *axes, whole, stored, work, _mismatch(found, wanted), boxes)


def _rows_and_columns(type: TileType, dims: Dims, layout: str | None) -> tuple[Dims, Dims]:
    """The axes of a view that make up the tile's rows, and those that make up its columns."""
    if layout and len(dims) == _BOXED_RANK:
        rows, cols = (tuple(dims[axis] for axis in axes) for axes in _BOXED_AXES[layout])
        return rows, cols
    if layout == "nz":
        raise UnsupportedError(f"an NZ view has five dimensions, not {len(dims)}")
    return _plain_axes(type, dims)


def _mismatch(found: Pair, wanted: Pair) -> str | None:
    """Say how a view fails a valid region. It may be larger, empty, or a row for a column."""
    view = f"the view is {found[0]}x{found[1]}"
    if 0 in (*found, *wanted) or (found[0] >= wanted[0] and found[1] >= wanted[1]):
        return None
    if found[::-1] != wanted:
        return f"{view}, so npusim moves only what both have; pto-isa asserts that they agree"
    if 1 not in wanted:
        return f"{view}, so npusim transposes it; hardware does that only for DN strides"
    return None


def _has_gaps(axes: Dims, size: int) -> bool:
    """Whether neighbours along the innermost of these axes lie apart in memory."""
    count, stride = axes[-1] if axes else (1, size)
    return count > 1 and stride != size


def _boxed_layout(type: TileType, shape: tuple[int, ...], stated: str | None) -> str | None:
    """The view's layout if it is not ND or DN, inferred from the tile as ptoas infers it."""
    if stated in _BOXED_AXES:
        return stated
    if holds_scales(type) and type.rows > 1 and not stated:
        return "mx_a_zz" if packed_axis(type) else "mx_b_nn"
    if is_nz(type) and not stated and len(shape) == _BOXED_RANK and prod(shape[:3]) > 1:
        return "nz"
    return None


def _fragments(layout: str, shape: tuple[int, ...]) -> Layout:
    rows, cols = shape[-2:]
    return scales(rows, cols) if layout == "mx_a_zz" else scales(cols, rows).transposed


def _plain_axes(type: TileType, dims: Dims) -> tuple[Dims, Dims]:
    """Split an ND or DN view's axes. Leading ones add rows, or columns to a column-major tile."""
    if len(dims) < 2:
        return (dims, ()) if type.cols == 1 else ((), dims)
    leading = tuple(dim for dim in dims[:-2] if dim[0] != 1)
    if packed_axis(type):
        return (*leading, dims[-2]), dims[-1:]
    return dims[-2:-1], (*leading, dims[-1])


def _count(dims: Dims) -> int:
    return prod(count for count, _ in dims)


def _clip(dims: Dims, limit: int) -> Dims:
    """The first `limit` indices of merged axes, or as few more as a strided pattern allows."""
    if _count(dims) <= limit:
        return dims
    if not dims or not limit:
        return ((0, 0),)
    inner = _count(dims[1:])
    if inner >= limit:
        return _clip(dims[1:], limit)
    return ((blocks(limit, inner), dims[0][1]), *dims[1:])


def _in_values(type: TileType, stored: Pair) -> Pair:
    packed = 1 if type.space == "ub" else type.element.packed
    rows, cols = stored
    return (rows, cols * packed) if packed_axis(type) else (rows * packed, cols)
