"""Ops on a tile's name, address and valid shape. None of them moves a byte."""

from dataclasses import replace

from npusim.core.errors import InputError, KernelError
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.buffer.backend import as_expanded
from npusim.isa.pto.ops.buffer.views import partition_view
from npusim.isa.pto.ops.scalar.pointers import view_at
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore
from npusim.isa.pto.syntax.types import MemRefType, TileType, ViewType
from npusim.isa.pto.values import Buffer, Pointer, Tile, View, in_elements, layout_of
from npusim.memory.space import Space

ops = OpTable()

SCALE_ADDRESS_SHIFT = 4
"""An operand's MX scales lie in a buffer of their own, at its address divided by 16."""


def scale_pointer(core: AICore, operand: Pointer) -> Pointer:
    """Where the cube looks for the scales of an operand in L0A or L0B."""
    return Pointer(core.space(f"{operand.space.name}_mx"), operand.address >> SCALE_ADDRESS_SHIFT)


def is_bound(scales: Tile) -> bool:
    """Whether a scale tile has its place in an MX buffer. Until then it is only a name."""
    return scales.space.name.endswith("_mx")


def scale_buffer(core: AICore, type: TileType) -> Space:
    """The MX buffer of a scale tile: the left one's scales lie by row, the right's by column."""
    return core.space("l0a_mx" if type.slayout == "row_major" else "l0b_mx")


def _valid(type: TileType, otherwise: tuple[int, int]) -> tuple[int, int]:
    rows, cols = otherwise
    return (
        rows if type.valid_rows is None else type.valid_rows,
        cols if type.valid_cols is None else type.valid_cols,
    )


@ops.value("pto.subview")
def subview(node: Node) -> Step:
    """A rectangle of a tile, which keeps its parent's strides."""
    if isinstance(node.results[0].type, ViewType):
        return partition_view(node)
    node.require_operands(3, 5)
    node.ignore("sizes")
    type, name = replace(node.result_type(TileType), compact="null"), node.results[0].name
    stated = _valid(type, (type.rows, type.cols))

    def step(core: AICore, parent: Tile, top: int, left: int, *valid: int) -> Tile:
        address, layout = parent.address, parent.current_layout
        for axis, index in zip(layout, in_elements(type, top, left), strict=True):
            if index % axis.box:
                message = f"{name} starts at [{top}, {left}], inside a fractal of {parent.name}"
                raise KernelError(message, kind="misaligned")
            address += axis.offset(index)
        shape = (min(valid[0], type.rows), min(valid[1], type.cols)) if valid else stated
        return Tile(type, parent.space, address, shape, parent.name, layout)

    return step


@ops.value("pto.treshape", "pto.bitcast")
def reinterpret(node: Node) -> Step:
    """The same bytes as another type. The `outs` form points an existing tile at them."""
    if not node.results:
        return lambda core, source, target: target.rebind(source.space, source.address)
    old, new = node.operand_type(0, TileType), node.result_type(TileType)
    new = as_expanded(node, new)
    if old.space != new.space:
        raise InputError(f"{node.name} cannot move a tile to another buffer")
    layout, dims = layout_of(new), (new.rows, new.cols)
    same_grid = dims == (old.rows, old.cols) and old.element.size == new.element.size
    keeps_strides = same_grid and layout == layout_of(old)

    def step(core: AICore, tile: Tile) -> Tile:
        rows, cols = tile.shape
        carried = {(old.cols, old.rows): (cols, rows), (old.rows, old.cols): (rows, cols)}
        shape = _valid(new, carried.get(dims, dims))
        strides = tile.layout if keeps_strides else layout
        return Tile(new, tile.space, tile.address, shape, tile.name, strides)

    return step


@ops.value("pto.set_validshape")
def set_validshape(node: Node) -> Step:
    type = node.operand_type(0, TileType)

    def step(core: AICore, tile: Tile, rows: int, cols: int) -> None:
        if not (0 <= rows <= type.rows and 0 <= cols <= type.cols):
            raise KernelError(
                f"{tile.name} is {type.rows}x{type.cols}, so {rows}x{cols} cannot be valid",
                kind="out-of-bounds",
            )
        tile.shape = rows, cols

    return step


@ops.value("pto.get_validshape")
def get_validshape(node: Node) -> Step:
    return lambda core, tile: tile.shape


@ops.value("pto.tile_valid_rows", "pto.tile_valid_cols")
def tile_valid_extent(node: Node) -> Step:
    axis = int(node.name.endswith("cols"))
    return lambda core, tile: tile.shape[axis]


@ops.value("pto.tile_buf_addr")
def tile_buf_addr(node: Node) -> Step:
    type = node.results[0].type

    def step(core: AICore, tile: Buffer) -> Pointer | View:
        return view_at(tile.pointer, type) if isinstance(type, MemRefType) else tile.pointer

    return step


@ops.value("pto.tassign")
def tassign(node: Node) -> Step:
    def step(core: AICore, target: Tile | View, address: int) -> Tile | View:
        if isinstance(target, View):
            return target._replace(base=target.base._replace(address=address))
        target.rebind(target.space, address)
        return target

    return step


@ops.value("pto.tget_scale_addr")
def tget_scale_addr(node: Node) -> Step:
    """Kernels whose tiles are planned do this after filling the scales, which then stay put."""

    def step(core: AICore, operand: Tile, scales: Tile) -> None:
        if not is_bound(scales):
            start = scale_pointer(core, operand.pointer)
            scales.rebind(start.space, start.address)

    return step
