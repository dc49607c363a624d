"""Finds the table in GM and the indices that `mgather` or `mscatter` works with."""

from math import prod

from npusim.base.errors import KernelError, UnsupportedError
from npusim.core.task import Operand
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, View
from npusim.isa.pto.ir.legality import target_name
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.table import Table

_NZ_ROW_AXES, _NZ_COLUMN_AXES = (2, 3), (0, 1, 4)


def _rows_first(node: Node, mem: View) -> View:
    """Put the axes of an NZ view in the order that indices count in."""
    order = _NZ_ROW_AXES + _NZ_COLUMN_AXES
    if node.machine.is_a5 or len(mem.shape) != len(order):
        raise UnsupportedError(f"{node.name} takes NZ tables only of five axes, on A2 and A3")
    shape = tuple(mem.shape[axis] for axis in order)
    return mem._replace(shape=shape, strides=tuple(mem.strides[axis] for axis in order))


def table_of(node: Node, mem: View, tile: Tile, by_row: bool, combine: str | None = None) -> Table:
    """Make the table in GM, whose entries are rows as wide as the tile, or elements."""
    element, cols = tile.type.element, tile.shape[1]
    if mem.element.size != element.size:
        raise KernelError(f"{node.name} cannot convert between {mem.element} and {element}")
    is_nz = _is_nz(mem, tile)
    if is_nz:
        mem = _rows_first(node, mem)
    if not by_row:
        return Table(mem.window(), len(mem.shape), combine)
    if not is_nz:
        if len(mem.shape) == 1:
            mem = mem._replace(shape=(1, *mem.shape), strides=(0, *mem.strides))
        narrowed = mem._replace(shape=(*mem.shape[:-1], cols))
        return Table(narrowed.window(), len(mem.shape) - 1, combine)
    table = Table(mem.window(), len(_NZ_ROW_AXES), combine)
    if (width := prod(table.entry_shape)) != cols:
        raise KernelError(f"{tile.name} has {cols} columns, and the NZ table has {width}")
    return table


def indices_of(idx: Tile | View, tile: Tile, by_row: bool) -> Operand:
    """Find an index for each element of the tile, or a row or column of one for each row."""
    rows, cols = tile.shape
    height = prod(idx.shape[:-1])
    if by_row:
        rows, cols = (1, rows) if height == 1 else (rows, 1)
    if isinstance(idx, Tile):
        return idx.region(rows, cols)
    if prod(idx.shape) == rows * cols:
        return idx.window()
    if len(idx.shape) < 2:
        return idx._replace(shape=(rows * cols,)).window()
    return idx._replace(shape=(rows, cols), strides=idx.strides[-2:]).window()


def report_ignored_strides(core: AICore, node: Node, mem: View, tile: Tile, by_row: bool) -> None:
    """Report a table with gaps. The library heeds only the stride of rows that a DMA pipe moves."""
    if _is_nz(mem, tile) or not mem.shape:
        return
    sizes, strides, expected = mem.shape, mem.strides, 1
    if by_row and len(sizes) > 1:
        is_dma = tile.type.space != "ub" or not node.machine.is_a5
        if tile.shape[1] > 1 and strides[-1] != 1:
            sizes, strides = sizes[-1:], strides[-1:]
        else:
            expected = strides[-2] if is_dma else tile.shape[1]
            sizes, strides = sizes[:-1], strides[:-1]
    for size, stride in zip(reversed(sizes), reversed(strides), strict=True):
        if size > 1 and stride != expected:
            message = (
                f"on {target_name(node)} {node.name} steps through its table by {expected} "
                f"where the view has a stride of {stride}, and so reaches other elements"
            )
            hint = "use a table with no gaps, whose rows are as wide as the tile's valid rows"
            core.device.report(node.finding("device", "error", message, hint))
            return
        expected *= size


def _is_nz(mem: View, tile: Tile) -> bool:
    return mem.layout == "nz" or (tile.type.space == "ub" and tile.layout.boxed)
