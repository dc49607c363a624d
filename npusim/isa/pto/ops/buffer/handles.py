"""Ops on a tile's name, address and valid shape. None of them moves a byte."""

from dataclasses import replace

from npusim.base.errors import InputError, KernelError
from npusim.isa.pto.hardware.scales import is_bound, scale_pointer
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, Pointer, Tile, View, in_elements, layout_of
from npusim.isa.pto.hardware.views import view_at
from npusim.isa.pto.ir.facts import by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.operand_rules import NARROW_TYPES, PLAIN_TYPES
from npusim.isa.pto.ir.tile_rules import in_space
from npusim.isa.pto.ops.buffer import name_rules as rules
from npusim.isa.pto.ops.buffer.views import partition_view
from npusim.isa.pto.syntax.types import MemRefType, TileType, ViewType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.layout import Pair

ops = OpTable()


def as_expanded(node: Node, type: TileType) -> TileType:
    """A new tile's type as `ptoas` takes it.

    The target decides the order of L0A's boxes, and TileLib makes every tile in L0 compact.
    """
    if type.space == "l0a" and type.slayout == "row_major":
        type = replace(type, blayout="col_major" if node.machine.is_a5 else "row_major")
    if type.space.startswith("l0") and follows_tilelib(node):
        return replace(type, compact="normal")
    return type


def valid_shape(type: TileType, otherwise: Pair | None = None) -> Pair:
    """A type's valid shape. A `?` in it stands for `otherwise`, or else for the whole."""
    rows, cols = otherwise or (type.rows, type.cols)
    return (
        rows if type.valid_rows is None else type.valid_rows,
        cols if type.valid_cols is None else type.valid_cols,
    )


def require_room(type: TileType, name: str, rows: int, cols: int) -> None:
    """Fault on a valid shape that a tile cannot hold."""
    if not (0 <= rows <= type.rows and 0 <= cols <= type.cols):
        raise KernelError(
            f"the valid shape {rows}x{cols} does not fit the {type.rows}x{type.cols} of {name}",
            kind="out-of-bounds",
        )


@ops.value("pto.subview", repeatable=True, rules=(rules.part_of_tile,))
def subview(node: Node) -> Step:
    """A rectangle of a tile, which keeps its parent's strides."""
    if isinstance(node.results[0].type, ViewType):
        return partition_view(node)
    node.require_operands(3, 5)
    node.ignore("sizes")
    type, name = as_expanded(node, node.result_type(TileType)), node.results[0].name
    type = replace(type, compact="null")
    stated = valid_shape(type)

    def step(core: AICore, parent: Tile, top: int, left: int, *valid: int) -> Tile:
        shape = (min(valid[0], type.rows), min(valid[1], type.cols)) if valid else stated
        return _part(parent, type, name, (top, left), shape)

    return step


@ops.value("pto.subset", repeatable=True)
def subset(node: Node) -> Step:
    """The older `subview`, which states no result type. What is valid follows from its parent."""
    node.require_operands(3)
    sizes = [size for size in node.group("sizes").items if isinstance(size, int) and size > 0]
    if len(sizes) != 2:
        raise InputError(f"{node.name} needs two positive sizes")
    (rows, cols), name = sizes, node.results[0].name
    type = replace(node.operand_type(0, TileType), rows=rows, cols=cols, compact="null")

    def step(core: AICore, parent: Tile, top: int, left: int) -> Tile:
        below, beside = max(parent.shape[0] - top, 0), max(parent.shape[1] - left, 0)
        return _part(parent, type, name, (top, left), (min(rows, below), min(cols, beside)))

    return step


def _part(parent: Tile, type: TileType, name: str, corner: Pair, shape: Pair) -> Tile:
    parent.require_inside(shape, corner)
    address, layout = parent.address, parent.current_layout
    for axis, index in zip(layout, in_elements(type, *corner), strict=True):
        if index % axis.box:
            message = f"{name} starts at {list(corner)}, inside a fractal of {parent.name}"
            raise KernelError(message, kind="misaligned")
        address += axis.offset(index)
    return Tile(type, parent.space, address, shape, parent.name, layout)


@ops.value("pto.treshape", repeatable=True, types=PLAIN_TYPES, rules=(rules.same_bytes,))
@ops.value("pto.bitcast", repeatable=True, rules=(rules.other_element,))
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
        shape = valid_shape(new, carried.get(dims, dims))
        strides = tile.layout if keeps_strides else layout
        return Tile(new, tile.space, tile.address, shape, tile.name, strides)

    return step


@ops.value("pto.set_validshape", rules=(rules.settable,))
def set_validshape(node: Node) -> Step:
    type = node.operand_type(0, TileType)

    def step(core: AICore, tile: Tile, rows: int, cols: int) -> None:
        require_room(type, tile.name, rows, cols)
        tile.shape = rows, cols

    return step


@ops.value("pto.get_validshape")
def get_validshape(node: Node) -> Step:
    return lambda core, tile: tile.shape


@ops.value("pto.tile_valid_rows", "pto.tile_valid_cols")
def tile_valid_extent(node: Node) -> Step:
    axis = int(node.name.endswith("cols"))
    return lambda core, tile: tile.shape[axis]


@ops.value("pto.tile_buf_addr", pure=True, uniform=True, rules=(rules.address_of_same,))
def tile_buf_addr(node: Node) -> Step:
    type = node.results[0].type

    def step(core: AICore, tile: Buffer) -> Pointer | View:
        return view_at(tile.pointer, type) if isinstance(type, MemRefType) else tile.pointer

    return step


@ops.value("pto.tassign", rules=(rules.assignable,))
def tassign(node: Node) -> Step:
    def step(core: AICore, target: Tile | View, address: int) -> Tile | View:
        if isinstance(target, View):
            return target._replace(base=target.base._replace(address=address))
        target.rebind(target.space, address)
        return target

    return step


@ops.value(
    "pto.tget_scale_addr",
    types=by_target(a3="", a5=f"{PLAIN_TYPES} {NARROW_TYPES}"),
    rules=(in_space("l0a l0b", 0), in_space("fb", 1), rules.scales_of_operand),
)
def tget_scale_addr(node: Node) -> Step:
    """Place a scale tile beside its operand, unless a move has already filled it elsewhere."""

    def step(core: AICore, operand: Tile, scales: Tile) -> None:
        if not is_bound(scales):
            start = scale_pointer(core, operand.pointer)
            scales.rebind(start.space, start.address)

    return step
