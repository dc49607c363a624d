"""Gathers from GM and scatters to it, of whole rows or of single elements."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from npusim.core.errors import UnsupportedError
from npusim.core.task import Operand, Task
from npusim.core.work import Transfer
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.library import is_a5
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.tile.base import Shape, element_of, require_custom_form
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.values import Tile, View

ops = OpTable()

Policy = Callable[[Array, int], tuple[Array, Array]]
"""From indices and the table's length: the indices to use, and which of them count."""


def _all_of(indices: Array) -> tuple[Array, Array]:
    return indices, np.ones(indices.shape, np.bool_)


def _drop(indices: Array, length: int) -> tuple[Array, Array]:
    return indices, indices.astype(np.uint32) < length


_POLICIES: Mapping[str, Policy] = {
    "undefined": lambda indices, length: _all_of(indices),
    "clamp": lambda indices, length: _all_of(np.minimum(indices.astype(np.uint32), length - 1)),
    "wrap": lambda indices, length: _all_of(indices.astype(np.uint32) % length),
}
_BY_ROW = {"row": True, "elem": False}
_ATOMICS = {"none": None, "add": "add", "max": "max", "min": "min"}


@ops.issue("pto.mgather")
def mgather(node: Node) -> Step:
    """`dst[r, j] = mem[idx[r], j]` by row, or `dst[i, j] = mem[idx[i, j]]` by element."""
    if node.require_operands(3, 4) == 4:  # an L1 result is staged in GM on the way
        require_custom_form(node)
    type = node.operand_type(-1, TileType)
    policy = node.choice("gatherOob", {**_POLICIES, "zero": _drop}, "undefined")
    by_row = _coalescing(node)
    unit = "V" if is_a5(node) and type.space == "ub" else "MTE2"

    def compute(entries: Array, indices: Array, table: Table, shape: Shape) -> Array:
        indices, kept = policy(indices.ravel(), table.entries)
        gathered = np.zeros((len(indices), *entries.shape[table.axes :]), entries.dtype)
        gathered[kept] = entries[table.pick(indices[kept])]
        return gathered.reshape(shape).view(type.element.dtype)

    def step(core: AICore, mem: View, idx: Tile | View, *rest: Any) -> Task:
        dst = rest[-1]
        table, indices, work = _operands(mem, idx, dst, by_row(idx, dst))
        scalars = table, dst.shape
        return Task(node.site, unit, work, compute, (table, indices), [dst.valid], scalars)

    return step


@ops.issue("pto.mscatter")
def mscatter(node: Node) -> Step:
    """`mem[idx[r], j] = src[r, j]` by row, or `mem[idx[i, j]] = src[i, j]` by element."""
    node.require_operands(3)
    element_of(node, 0)
    policy = node.choice("scatterOob", {**_POLICIES, "skip": _drop}, "undefined")
    combine = node.choice("scatterAtomicOp", _ATOMICS, "none")
    node.choice("scatterConflict", dict.fromkeys(("default", "last")), "default")  # the last wins
    by_row = _coalescing(node)
    unit = "V" if is_a5(node) else "MTE3"

    def compute(src: Array, indices: Array, table: Table) -> Array:
        indices, kept = policy(indices.ravel(), table.entries)
        table.pick(indices[kept])
        entries = src.reshape(len(indices), *table.window.shape[table.axes :])
        return entries[kept].view(table.window.dtype)

    def step(core: AICore, src: Tile, idx: Tile, mem: View) -> Task:
        table, indices, inwards = _operands(mem, idx, src, by_row(idx, src), combine)
        work = inwards._replace(source=inwards.target, target=inwards.source)
        return Task(node.site, unit, work, compute, [src.valid, indices], [table], [table])

    return step


def _coalescing(node: Node) -> Callable[[Tile | View, Tile], bool]:
    """Whether an index stands for a row. Unless the op says, its shape does."""
    if node.attribute("coalesce") is None:
        return lambda idx, tile: prod(idx.shape) != prod(tile.shape)
    by_row = node.choice("coalesce", _BY_ROW)
    return lambda idx, tile: by_row


def _operands(
    mem: View, idx: Tile | View, tile: Tile, by_row: bool, combine: str | None = None
) -> tuple[Table, Operand, Transfer]:
    """The table in GM, the indices, and the work of bringing the picked entries into the tile."""
    if mem.layout == "nz":
        raise UnsupportedError("gathers and scatters need a table in ND layout")
    rows, cols = tile.shape
    if by_row:
        mem = mem._replace(shape=(*mem.shape[:-1], cols))
    table = Table(mem.window(), len(mem.shape) - by_row, combine)
    if isinstance(idx, View):
        indices: Operand = idx.window()
    elif by_row:
        indices = idx.region(1, rows) if idx.shape[0] == 1 else idx.region(rows, 1)
    else:
        indices = idx.region(rows, cols)
    bursts = rows if by_row else rows * cols
    return table, indices, Transfer("gm", tile.type.space, rows * cols * mem.element.size, bursts)
