"""Pointers, and the casts between them, integers, memrefs and views."""

from collections.abc import Sequence
from typing import Any

from npusim.base.errors import UnsupportedError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Pointer, Tile, View
from npusim.isa.pto.ir.kinds import described
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import MemRefType, PointerType, TileType, Type, ViewType
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()
_ADDRESSED = (PointerType, MemRefType, ViewType, TileType)


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The strides, in elements, of a row-major array with no gaps."""
    strides = [1]
    for size in shape[:0:-1]:
        strides.append(strides[-1] * size)
    return tuple(strides[::-1][: len(shape)])


def view_at(base: Pointer, type: MemRefType | ViewType, sizes: Sequence[int] | None = None) -> View:
    """A view with its type's shape. What the type leaves open comes from `sizes`, or else is 1."""
    shape = tuple(size or (sizes[axis] if sizes else 1) for axis, size in enumerate(type.shape))
    dense = dense_strides(shape)
    written = type.strides if isinstance(type, MemRefType) else None
    strides = tuple(stride or dense[axis] for axis, stride in enumerate(written or dense))
    return View(base, type.element, shape, strides)


@ops.value("pto.addptr")
def addptr(node: Node) -> Step:
    size = node.operand_type(0, PointerType).step

    def step(core: AICore, pointer: Pointer, offset: int) -> Pointer:
        return pointer.plus(int(offset) * size)

    return step


@ops.value(
    "pto.castptr",
    "pto.ptrtoint",
    "pto.inttoptr",
    "llvm.inttoptr",
    "llvm.ptrtoint",
    "memref.cast",
    "memref.memory_space_cast",
    "pto.tensor_view_addr",
    "memref.extract_aligned_pointer_as_index",
)
def reinterpretation(node: Node) -> Step:
    """The same address as another type."""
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
