"""Gathers from GM and scatters to it, of whole rows or of single elements."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.core.op import Op
from npusim.core.task import Operand, Task
from npusim.core.work.aicore import Transfer
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, View
from npusim.isa.pto.ir.facts import by_target
from npusim.isa.pto.ir.kinds import TILE, VIEW
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import (
    OpTable,
    Step,
)
from npusim.memory.layout import Pair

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
_NZ_ROW_AXES, _NZ_COLUMN_AXES = (2, 3), (0, 1, 4)
_ATOMICS = {"none": None, "add": "add", "max": "max", "min": "min"}


@ops.issue("pto.mgather", pipe=by_target(a3="MTE2", a5="V"))
def mgather(node: Node) -> Step:
    """`dst[r, j] = mem[idx[r], j]` by row, or `dst[i, j] = mem[idx[i, j]]` by element."""
    node.require_operands(3, 4)  # a result in L1 may be staged in a GM scratch view
    type = node.operand_type(-1, TileType)
    policy = node.choice("gatherOob", {**_POLICIES, "zero": _drop}, "undefined")
    indexes_rows = _coalescing(node)
    unit = node.pipe if type.space == "ub" else "MTE2"

    def compute(entries: Array, indices: Array, table: Table, shape: Pair) -> Array:
        indices, kept = policy(indices.ravel(), table.entries)
        gathered = np.zeros((len(indices), *table.entry_shape), entries.dtype)
        gathered[kept] = entries[table.pick(indices[kept])]
        return gathered.reshape(shape).view(type.element.dtype)

    def step(core: AICore, mem: View, idx: Tile | View, *rest: Any) -> Op:
        dst = rest[-1]
        if 0 in dst.shape:
            return Op(node.site, unit)
        by_row = indexes_rows(idx, dst)
        table, indices = _table(node, mem, dst, by_row), _indices(idx, dst, by_row)
        work = _transfer("gm", type.space, dst, by_row)
        scalars = table, dst.shape
        return Task(node.site, unit, work, compute, (table, indices), [dst.valid], scalars)

    return step


@ops.issue("pto.mscatter", pipe=by_target(a3="MTE3", a5="V"))
def mscatter(node: Node) -> Step:
    """`mem[idx[r], j] = src[r, j]` by row, or `mem[idx[i, j]] = src[i, j]` by element."""
    node.takes(TILE, TILE, VIEW)
    policy = node.choice("scatterOob", {**_POLICIES, "skip": _drop}, "undefined")
    combine = node.choice("scatterAtomicOp", _ATOMICS, "none")
    node.choice("scatterConflict", dict.fromkeys(("default", "last")), "default")  # the last wins
    indexes_rows = _coalescing(node)
    unit = node.pipe

    def compute(src: Array, indices: Array, table: Table) -> Array:
        indices, kept = policy(indices.ravel(), table.entries)
        table.pick(indices[kept])
        entries = src.reshape(len(indices), *table.entry_shape)
        return entries[kept].view(table.window.dtype)

    def step(core: AICore, src: Tile, idx: Tile, mem: View) -> Op:
        if 0 in src.shape:
            return Op(node.site, unit)
        by_row = indexes_rows(idx, src)
        table, indices = _table(node, mem, src, by_row, combine), _indices(idx, src, by_row)
        work = _transfer(src.type.space, "gm", src, by_row)
        return Task(node.site, unit, work, compute, [src.valid, indices], [table], [table])

    return step


def _coalescing(node: Node) -> Callable[[Tile | View, Tile], bool]:
    """Whether an index stands for a row. Unless the op says, its shape does."""
    if node.attribute("coalesce") is None:
        return lambda idx, tile: prod(idx.shape) != prod(tile.shape)
    by_row = node.choice("coalesce", _BY_ROW)
    return lambda idx, tile: by_row


def _rows_first(node: Node, mem: View) -> View:
    """An NZ view with its axes in the order that indices count in."""
    order = _NZ_ROW_AXES + _NZ_COLUMN_AXES
    if node.machine.is_a5 or len(mem.shape) != len(order):
        raise UnsupportedError(f"{node.name} takes NZ tables only of five axes, on A2 and A3")
    shape = tuple(mem.shape[axis] for axis in order)
    return mem._replace(shape=shape, strides=tuple(mem.strides[axis] for axis in order))


def _table(node: Node, mem: View, tile: Tile, by_row: bool, combine: str | None = None) -> Table:
    """The table in GM, whose entries are rows as wide as the tile, or elements."""
    element, cols = tile.type.element, tile.shape[1]
    if mem.element.size != element.size:
        raise KernelError(f"{node.name} cannot convert between {mem.element} and {element}")
    is_nz = mem.layout == "nz" or (tile.type.space == "ub" and tile.layout.boxed)
    if is_nz:
        mem = _rows_first(node, mem)
    if not by_row:
        return Table(mem.window(), len(mem.shape), combine)
    if not is_nz:
        if len(mem.shape) == 1:
            mem = mem._replace(shape=(1, *mem.shape), strides=(0, *mem.strides))
        narrowed = mem._replace(shape=(*mem.shape[:-1], cols))
        return Table(narrowed.window(), len(mem.shape) - 1, combine)
    table = Table(mem.window(), len(_NZ_ROW_AXES), combine)
    if (width := prod(table.entry_shape)) != cols:
        raise KernelError(f"{tile.name} has {cols} columns, and the NZ table has {width}")
    return table


def _indices(idx: Tile | View, tile: Tile, by_row: bool) -> Operand:
    """One index for each element of the tile, or a row or column of one for each of its rows."""
    rows, cols = tile.shape
    height = prod(idx.shape[:-1])
    if by_row:
        rows, cols = (1, rows) if height == 1 else (rows, 1)
    if isinstance(idx, Tile):
        return idx.region(rows, cols)
    if prod(idx.shape) == rows * cols:
        return idx.window()
    if len(idx.shape) < 2:
        return idx._replace(shape=(rows * cols,)).window()
    return idx._replace(shape=(rows, cols), strides=idx.strides[-2:]).window()


def _transfer(source: str, target: str, tile: Tile, by_row: bool) -> Transfer:
    """The work of moving a tile in one burst for each index."""
    rows, cols = tile.shape
    size = rows * cols * tile.type.element.size
    return Transfer(source, target, size, rows if by_row else rows * cols)
