"""Tile loads and stores."""

import numpy as np

from npusim.core.task import Task
from npusim.core.work import Transfer
from npusim.isa.pto.node import Node
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.values import Tile, View

ops = OpTable()


@ops.issue("pto.tload")
def tload(node: Node) -> Step:
    type = node.operand_type(1, TileType)

    def step(core: AICore, view: View, tile: Tile) -> Task:
        rows, cols = tile.shape
        work = Transfer("gm", type.space, rows * cols * type.element.size, rows)
        return Task(
            node.site, "MTE2", work, np.reshape, [view.window()], [tile.valid], [tile.shape]
        )

    return step


@ops.issue("pto.tstore")
def tstore(node: Node) -> Step:
    type = node.operand_type(0, TileType)
    unit = "FIX" if type.space == "l0c" else "MTE3"

    def step(core: AICore, tile: Tile, view: View) -> Task:
        rows, cols = tile.shape
        work = Transfer(type.space, "gm", rows * cols * type.element.size, rows)
        return Task(node.site, unit, work, np.reshape, [tile.valid], [view.window()], [view.shape])

    return step
