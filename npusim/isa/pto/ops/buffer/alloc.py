"""The ops that give a name to on-chip bytes: tiles and multi-tiles."""

from typing import NamedTuple

from npusim.base.cache import BoundedCache
from npusim.base.errors import InputError, KernelError
from npusim.core.access import TileName
from npusim.isa.pto.hardware.state import AICore, capacity
from npusim.isa.pto.hardware.values import MAX_REGIONS, Regions, Tile, layout_of
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.buffer import name_rules as rules
from npusim.isa.pto.ops.buffer.handles import as_expanded, require_room, valid_shape
from npusim.isa.pto.syntax.types import MultiTileType, TileType
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.placement import slot_stride
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(repeatable=True)
_NEW_TILE = (rules.known_fractal, rules.whole_blocks, rules.aligned_address, rules.valid_operands)


class Slots(NamedTuple):
    """A multi-tile: each slot starts at the next aligned address after the one before."""

    first: Tile


def _regions(core: AICore, node: Node, address: int) -> Regions:
    """Make the cache of operands that a tile which is declared in a loop keeps between trips."""
    return BoundedCache(MAX_REGIONS)


def _allocate(out: Emitter, node: Node, type: TileType) -> str:
    """The expression that makes the tile."""
    type = as_expanded(node, type)
    is_view = node.attribute("pto.view_semantics") == "subview"  # what ptoas makes of pto.subview
    name = TileName.of(node.results[0].name, node.site.location, is_view=is_view)
    layout = layout_of(type)

    def operand(keyword: str, otherwise: int) -> str:
        given = node.group(keyword).values
        return out.name(given[0]) if given else out.bind(otherwise)

    def allocate(core: AICore, address: int, rows: int, cols: int) -> Tile:
        require_room(type, name, rows, cols)
        regions = core.state(_regions, node, address)
        return Tile(type, core.space(type.space), address, (rows, cols), name, layout, regions)

    placed = 0 if node.group("addr").values else out.translator.addresses[node.operation]
    address = operand("addr", placed)
    rows, cols = map(operand, ("valid_row", "valid_col"), valid_shape(type))
    return f"{out.bind(allocate)}(core, {address}, {rows}, {cols})"


@ops.inline("pto.alloc_tile", idempotent=True, rules=_NEW_TILE)
def alloc_tile(out: Emitter, node: Node) -> None:
    type = node.result_type(TileType)
    if type.image:
        node.ignore("config")  # The ops that unfold the image read it.
    out.assign(node.results, _allocate(out, node, type))


@ops.value("pto.declare_tile", rules=(rules.known_fractal,))
def declare_tile(node: Node) -> Step:
    """Make a tile that lies past the end of its buffer until `tassign` or `tpop` places it."""
    type, name = node.result_type(TileType), node.results[0].name
    address = capacity(node.machine, type.space)
    return lambda core: Tile(type, core.space(type.space), address, valid_shape(type), name)


@ops.inline("pto.alloc_multi_tile", rules=(rules.slots, *_NEW_TILE))
def alloc_multi_tile(out: Emitter, node: Node) -> None:
    first = _allocate(out, node, node.result_type(MultiTileType).tile)
    out.assign(node.results, f"{out.bind(Slots)}({first})")


@ops.value("pto.multi_tile_get", rules=(rules.slot_exists,))
def multi_tile_get(node: Node) -> Step:
    source = node.operand_type(0, MultiTileType)
    if node.result_type(TileType) != source.tile:
        raise InputError("pto.multi_tile_get must give the type of the multi-tile's slots")
    stride = slot_stride(source.tile)

    def step(core: AICore, slots: Slots, slot: int) -> Tile:
        first = slots.first
        if not 0 <= slot < source.count:
            message = f"{first.name} has {source.count} slots, and so no slot {slot}"
            raise KernelError(message, kind="out-of-bounds")
        address, name = first.address + slot * stride, f"{first.name}[{slot}]"
        return Tile(first.type, first.space, address, first.shape, name, first.layout)

    return step
