"""Pointers, and the casts between them, integers, memrefs and views."""

from typing import Any

from npusim.base.errors import UnsupportedError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Pointer, Tile, View
from npusim.isa.pto.hardware.views import view_at
from npusim.isa.pto.ir.kinds import described
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.scalar import rules
from npusim.isa.pto.syntax.types import MemRefType, PointerType, TileType, Type, ViewType
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()
_ADDRESSED = (PointerType, MemRefType, ViewType, TileType)


@ops.value("pto.addptr", pure=True, rules=(rules.keeps_its_type,))
def addptr(node: Node) -> Step:
    size = node.operand_type(0, PointerType).step

    def step(core: AICore, pointer: Pointer, offset: int) -> Pointer:
        return pointer.plus(int(offset) * size)

    return step


@ops.value("pto.castptr", pure=True, rules=(rules.keeps_its_space,))
@ops.value("pto.ptrtoint", pure=True, rules=(rules.address_has_64_bits,))
@ops.value(
    "pto.inttoptr", pure=True, rules=(rules.address_has_64_bits, rules.only_for_scalar_access)
)
@ops.value("llvm.inttoptr", "llvm.ptrtoint", "memref.extract_aligned_pointer_as_index", pure=True)
@ops.value(
    "pto.tensor_view_addr", "memref.cast", "memref.memory_space_cast", pure=True, uniform=True
)
def reinterpretation(node: Node) -> Step:
    """Give an address another type: a pointer, a memref, a tile or an integer."""
    node.require_operands(1)
    source, target = node.operands[0].type, node.results[0].type
    if source == target or (_is_view(source) and _is_view(target)):
        return lambda core, value: value
    if isinstance(source, TileType) and isinstance(target, TileType):
        return lambda core, tile: Tile(target, tile.space, tile.address, tile.shape, tile.name)
    if isinstance(source, _ADDRESSED) and isinstance(target, Format) and not target.is_float:
        least, count = target.integer_range[0], 1 << target.bits
        return lambda core, value: (value.pointer.address - least) % count + least
    if isinstance(source, (Format, *_ADDRESSED)) and isinstance(target, PointerType | MemRefType):
        return _to_address(target, node.results[0].name)
    raise UnsupportedError(f"{node.name} cannot cast {described(source)} to {described(target)}")


def _is_view(type: Type) -> bool:
    return isinstance(type, MemRefType | ViewType)


def _to_address(target: PointerType | MemRefType, name: str) -> Step:
    def step(core: AICore, value: Any) -> Pointer | View:
        space = core.space(target.space)
        if not isinstance(value, Pointer | View | Tile):
            pointer = Pointer(space, int(value), name)
        elif (pointer := value.pointer).space.name != space.name:
            pointer = Pointer(space, pointer.address, name)
        return pointer if isinstance(target, PointerType) else view_at(pointer, target)

    return step
