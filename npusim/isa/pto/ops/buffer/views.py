"""Tensor views of global memory."""

from operator import mul

from npusim.base.errors import InputError
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, View
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.buffer import name_rules as rules
from npusim.isa.pto.syntax.types import ViewType
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(pure=True, uniform=True)
_LAYOUTS = {word: word for word in ("nd", "dn", "nz", "mx_a_zz", "mx_b_nn", None)}


def _rank(node: Node, first: str, second: str) -> int:
    """The length of an op's two lists. The generic form has them unnamed, after the source."""
    lengths = len(node.group(first).values), len(node.group(second).values)
    if lengths[0] != lengths[1] or len(node.operands) % 2 == 0:
        raise InputError(f"{node.name} needs as many {second} as it has entries in {first}")
    return len(node.operands) // 2


@ops.value("pto.make_tensor_view", rules=(rules.view_of_pointer,))
def make_tensor_view(node: Node) -> Step:
    element, layout = node.result_type(ViewType).element, node.choice("layout", _LAYOUTS)
    rank = _rank(node, "shape", "strides")

    def step(core: AICore, base: Buffer, *sizes: int) -> View:
        return View(base.pointer, element, sizes[:rank], sizes[rank:], layout)

    return step


@ops.value("pto.partition_view", rules=(rules.part_of_view,))
def partition_view(node: Node) -> Step:
    written = tuple(size for size in node.group("sizes").items if isinstance(size, int))
    rank = len(written) or _rank(node, "offsets", "sizes")
    node.require_operands(1 + 2 * rank - len(written))
    node.ignore("layout")

    def step(core: AICore, view: View, *box: int) -> View:
        base, element, _, strides, layout = view
        if len(strides) != rank:
            raise InputError(f"{node.name} has {rank} offsets for a view of rank {len(strides)}")
        offset = sum(map(mul, box, strides)) * element.size
        return View(base.plus(offset), element, written or box[rank:], strides, layout)

    return step
