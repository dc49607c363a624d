"""Questions about tensor views, and the `memref` ops that make one view from another."""

from collections.abc import Callable, Sequence
from operator import mul
from typing import Any

from npusim.base.errors import InputError, KernelError
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, Pointer, View
from npusim.isa.pto.hardware.views import view_at
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Group, Value
from npusim.isa.pto.syntax.types import MemRefType
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()
_DYNAMIC = -(1 << 63)
"""In generic syntax, stands for the next operand."""
_STATIC = ("static_offsets", "static_sizes", "static_strides")


@ops.value(
    "pto.get_tensor_view_dim", "pto.get_tensor_view_stride", "memref.dim", pure=True, uniform=True
)
def dimension(node: Node) -> Step:
    def step(core: AICore, view: View, axis: int) -> int:
        if not 0 <= axis < len(view.shape):
            raise KernelError(f"a view of {len(view.shape)} dimensions has no dimension {axis}")
        return view.strides[axis] if node.name.endswith("stride") else view.shape[axis]

    return step


@ops.value("memref.rank")
def rank(node: Node) -> Step:
    return lambda core, view: len(view.shape)


@ops.inline("memref.alloc", "memref.alloca")
def alloc(out: Emitter, node: Node) -> None:
    node.ignore("alignment")
    type, address = node.result_type(MemRefType), out.translator.addresses[node.operation]

    def step(core: AICore) -> View:
        return view_at(Pointer(core.space(type.space), address, node.results[0].name), type)

    out.assign(node.results, out.call(node, step))


@ops.value("memref.dealloc", "memref.assume_alignment")
def no_effect(node: Node) -> Step:
    node.ignore("alignment")
    return lambda core, view: view


def _box(node: Node) -> Callable[[Sequence[int]], list[tuple[int, ...]]]:
    """Build the function that merges a view's operands and constants into its box."""
    lists: list[Any] = [item.items for item in node.operation.items if isinstance(item, Group)]
    lists = lists or [node.attribute(name, ()) for name in _STATIC]
    if len(lists) != len(_STATIC):
        raise InputError(f"{node.name} needs lists of offsets, sizes and strides")

    if sum(_is_dynamic(each) for written in lists for each in written) != len(node.operands) - 1:
        raise InputError(f"the lists of {node.name} do not match its operands")

    def fill(operands: Sequence[int]) -> list[tuple[int, ...]]:
        rest = iter(operands)
        return [
            tuple([int(next(rest) if _is_dynamic(each) else each) for each in written])
            for written in lists
        ]

    return fill


def _is_dynamic(entry: object) -> bool:
    return isinstance(entry, Value) or entry == _DYNAMIC


@ops.value("memref.reinterpret_cast", pure=True, uniform=True)
def reinterpret_cast(node: Node) -> Step:
    element, fill = node.result_type(MemRefType).element, _box(node)
    layout = node.attribute("layout")

    def step(core: AICore, source: Buffer, *operands: int) -> View:
        (offset,), sizes, strides = fill(operands)
        return View(source.pointer.plus(offset * element.size), element, sizes, strides, layout)

    return step


@ops.value("memref.subview", pure=True, uniform=True)
def subview(node: Node) -> Step:
    """Take a box of a memref. Axes of size 1 are dropped, outermost first, to fit the result."""
    wanted, fill = node.result_type(MemRefType).shape, _box(node)
    node.ignore("layout")

    def step(core: AICore, view: View, *operands: int) -> View:
        offsets, sizes, steps = fill(operands)
        base = view.base.plus(sum(map(mul, offsets, view.strides)) * view.element.size)
        axes = list(zip(sizes, map(mul, steps, view.strides), strict=True))
        ones = [axis for axis in axes if axis[0] == 1]
        if not 0 <= len(axes) - len(wanted) <= len(ones):
            raise InputError(f"sizes of {list(sizes)} cannot give a memref of rank {len(wanted)}")
        for axis in ones[: len(axes) - len(wanted)]:
            axes.remove(axis)
        shape, strides = tuple(n for n, _ in axes), tuple(stride for _, stride in axes)
        return View(base, view.element, shape, strides, view.layout)

    return step
