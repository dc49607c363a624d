"""Ops that compute each element from the same element of their sources."""

from npusim.core.task import Task
from npusim.core.work import TileWork
from npusim.isa.pto.node import Node
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.values import Tile
from npusim.isa.tile.elementwise import elementwise

ops = OpTable()


@ops.issue("pto.tadd")
def tadd(node: Node) -> Step:
    type = node.operand_type(-1, TileType)
    element = type.element
    add = elementwise("add", element)

    def step(core: AICore, a: Tile, b: Tile, result: Tile) -> Task:
        shape = result.shape
        work = TileWork("binary", "add", element.name, element.bits, *shape, type.cols)
        return Task(node.site, "V", work, add, [a.region(*shape), b.region(*shape)], [result.valid])

    return step
