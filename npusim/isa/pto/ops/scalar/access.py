"""Loads and stores of one element by the scalar unit."""

from collections.abc import Callable
from typing import Any

from npusim.base.errors import KernelError
from npusim.core.op import Op
from npusim.core.task import ScalarStore
from npusim.core.unknown import UNKNOWN
from npusim.core.work.aicore import Transfer
from npusim.isa.pto.arith.arrays import as_lanes, format_of
from npusim.isa.pto.arith.scalars import TypedLoad
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, Pointer, View, require_aligned
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import DEVICE_ACCESS, pointee_is_value
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import MemRefType, Type, VectorType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.window import Window

ops = OpTable()
_BYPASS_CACHE = ("pto.ld_dev", "pto.st_dev")


def _addressing(node: Node, buffer: Value, type: Type) -> Callable[..., Window]:
    """Build the function that finds an element's bytes from a buffer and its indices."""
    element = format_of(type)
    dims = [(type.lanes, element.size)] if isinstance(type, VectorType) else []
    size = element.size * (dims[0][0] if dims else 1)
    by_strides = node.name.startswith("memref.") and isinstance(buffer.type, MemRefType)

    def locate(base: Buffer, *indices: int) -> Window:
        strides = base.strides if by_strides and isinstance(base, View) else (1,)
        offset = sum(int(index) * stride for index, stride in zip(indices, strides, strict=True))
        pointer: Pointer = base.pointer.plus(offset * size)
        require_aligned(pointer, element.size)
        return pointer.window(element, *dims)

    return locate


def _cached(node: Node, window: Window) -> bool:
    return not window.space.on_chip and node.name not in _BYPASS_CACHE


@ops.issue("pto.load_scalar", "pto.load", loads=True, rules=(pointee_is_value,))
@ops.issue("pto.ld_dev", loads=True, rules=DEVICE_ACCESS)
@ops.issue("memref.load", loads=True)
def load(node: Node) -> Step:
    type = node.results[0].type
    locate = _addressing(node, node.operands[0], type)
    from_gm = Transfer("gm", "scalar", format_of(type).size)

    def step(core: AICore, base: Buffer, *indices: int) -> Op:
        source = locate(base, *indices)
        op = TypedLoad(node.site, source, type, cached=_cached(node, source))
        if not source.space.on_chip:
            op.work = from_gm
        return op

    return step


@ops.issue("pto.store_scalar", "pto.store", rules=(pointee_is_value,))
@ops.issue("pto.st_dev", rules=DEVICE_ACCESS)
@ops.issue("memref.store")
def store(node: Node) -> Step:
    if node.name == "pto.st_dev" and not node.machine.is_a5:
        hint = "write through UB and MTE3, or use pto.store_scalar and pto.dcci on ordinary memory"
        raise KernelError("pto.st_dev needs A5: A2 and A3 lose such stores", hint=hint)
    type = node.operands[0].type
    locate = _addressing(node, node.operands[1], type)

    def step(core: AICore, value: Any, base: Buffer, *indices: int) -> Op:
        target = locate(base, *indices)
        stored = value if value is UNKNOWN else as_lanes(value, type)
        return ScalarStore(node.site, target, stored, cached=_cached(node, target))

    return step
