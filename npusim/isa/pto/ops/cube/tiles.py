"""`tmatmul` and `tgemv`, plain or with MX scales, onto zero, an accumulator or a bias."""

from npusim.core.errors import KernelError
from npusim.core.task import Operand, Task
from npusim.core.work import Matmul
from npusim.isa.pto.control import Control
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.buffer.scales import is_bound, scale_pointer
from npusim.isa.pto.ops.buffer.unit_flags import PHASES
from npusim.isa.pto.ops.cube.product import Product
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.values import Tile
from npusim.isa.tile.matmul import MX_GROUP
from npusim.memory.layout import blocks

ops = OpTable()

_NAMES = [
    f"pto.{kind}{scaled}{addend}"
    for kind in ("tmatmul", "tgemv")
    for scaled in ("", ".mx")
    for addend in ("", ".acc", ".bias")
]


def _scales(core: AICore, scales: Tile, operand: Tile, rows: int, cols: int) -> Operand:
    """Scales that no tile op has placed are where the hardware looks for them."""
    if not is_bound(scales):
        start = scale_pointer(core, operand.pointer)
        scales = scales.twin(start.space, start.address)
    return scales.region(rows, cols)


@ops.issue(*_NAMES)
def tmatmul(node: Node) -> Step:
    """M is the left tile's valid rows, N the right's valid columns, and K the left's columns."""
    words = node.name.split(".")
    gemv, scaled = "tgemv" in words, "mx" in words
    accumulates, biased = "acc" in words, "bias" in words
    first = int(accumulates)
    second = first + 1 + scaled
    node.require_operands(second + scaled + biased + 2)
    types = [node.operand_type(index, TileType) for index in range(len(node.operands))]
    product = Product(node.site, types[first].element, types[second].element, scaled)
    product.require_result(types[-1].element)
    phase = node.choice("accPhase", PHASES, "unspecified")
    deepest, tallest, widest = types[second].rows, types[-1].rows, types[-1].cols

    def step(core: AICore, *tiles: Tile) -> Task:
        left, right, result = tiles[first], tiles[second], tiles[-1]
        (m, k), n = (1, right.shape[0]) if gemv else left.shape, right.shape[1]
        if m > tallest or k > deepest or n > widest:
            raise KernelError(
                f"a product of {m}x{k} by {k}x{n} does not fit {right.name} or {result.name}",
                kind="out-of-bounds",
            )
        sources: list[Operand] = [left.region(m, k), right.region(k, n)]
        if scaled:
            groups = blocks(k, MX_GROUP)
            sources.append(_scales(core, tiles[first + 1], left, m, groups))
            sources.append(_scales(core, tiles[second + 1], right, groups, n))
        if accumulates:
            sources.append(tiles[0].region(m, n))
        elif biased:
            sources.append(tiles[-2].region(1, n))
        work, control = Matmul(m, k, n, product.left.name, accumulates), core.state(Control).value
        return product.task(core, work, sources, result.region(m, n), control, phase)

    return step
