"""Tensor views of global memory."""

from operator import mul

from npusim.isa.pto.node import Node
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore
from npusim.isa.pto.syntax.types import ViewType
from npusim.isa.pto.values import Pointer, View

ops = OpTable()


@ops.value("pto.make_tensor_view")
def make_tensor_view(node: Node) -> Step:
    element, layout = node.result_type(ViewType).element, node.attribute("layout")
    rank = len(node.group("shape").values)

    def step(core: AICore, base: Pointer, *sizes: int) -> View:
        return View(base, element, sizes[:rank], sizes[rank:], layout)

    return step


@ops.value("pto.partition_view")
def partition_view(node: Node) -> Step:
    rank = len(node.group("offsets").values)

    def step(core: AICore, view: View, *box: int) -> View:
        offset = sum(map(mul, box[:rank], view.strides)) * view.element.size
        return View(view.base.plus(offset), view.element, box[rank:], view.strides, view.layout)

    return step
