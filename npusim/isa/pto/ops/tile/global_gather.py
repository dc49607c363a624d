"""Gathers from GM and scatters to it, of whole rows or of single elements.

Pipes, flags and strides are those of pto-isa's `MGather.hpp` and `MScatter.hpp`.
"""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from npusim.core.access import Access, AccessKind
from npusim.core.launch import Ops
from npusim.core.op import SCALAR
from npusim.core.task import Task, copy
from npusim.core.work.aicore import Transfer
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.flags import hand_over
from npusim.isa.pto.hardware.overlap import overlaps
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, View
from npusim.isa.pto.ir.facts import Facts, Flag, Overlap, by_target
from npusim.isa.pto.ir.kinds import TILE, VIEW
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import element_count
from npusim.isa.pto.ops.tile.element_types import FP8, UP_TO_32_BITS
from npusim.isa.pto.ops.tile.global_rules import gather_operands, scatter_operands
from npusim.isa.pto.ops.tile.global_table import indices_of, report_ignored_strides, table_of
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.isa.tile.indexing import padded
from npusim.memory.layout import Pair

ops = OpTable()

Policy = Callable[[Array, int], tuple[Array, Array]]
"""A policy takes indices and the table's length. It gives those to use, and which of them count."""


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


def _flags(*pairs: str) -> tuple[Flag, ...]:
    return tuple(Flag(source, target) for source, target in (pair.split("->") for pair in pairs))


_SCALAR_LOOP = Facts(
    pipe="S",
    flags_before=_flags("V->S", "MTE2->S", "MTE3->S"),
    flags_after=_flags("S->V", "S->MTE2", "S->MTE3"),
)
"""How A2 and A3 move single elements."""
_ONE_ELEMENT = Facts(pipe="S", flags_before=_flags("V->S"), flags_after=_flags("S->V"))
"""How A5 moves a tile of one element, for which it starts no threads."""
_INTO_L1 = Facts(pipe="MTE2", flags_after=_flags("S->MTE2"))
_ELEMENTS = by_target(a3=UP_TO_32_BITS, a5=f"{UP_TO_32_BITS} {FP8}")


class _Indices:
    """Indices that the scalar unit has read, and now holds in the DMA instructions it issues."""

    stale = False
    name = "the indices"

    def __init__(self) -> None:
        self.values: Array = np.empty(0, np.int32)

    def load(self) -> Array:
        return self.values

    def store(self, values: Array) -> None:
        self.values = np.array(values)

    def invalidate(self) -> None:
        self.stale = True

    def accesses(self, kind: AccessKind) -> list[Access]:
        return []


def _route(node: Node, tile: Tile, by_row: bool) -> Facts:
    """Choose the pipe and the flags of the library's path. The op's own facts are for rows."""
    if tile.type.space != "ub":
        return _INTO_L1
    if by_row:
        return node.facts
    if not node.machine.is_a5:
        return _SCALAR_LOOP
    return _ONE_ELEMENT if (tile.type.valid_rows, tile.type.valid_cols) == (1, 1) else node.facts


def _run(core: AICore, route: Facts, task: Task) -> Ops:
    """Issue a task among its flags. For a DMA pipe, the scalar unit first reads the indices."""
    for flag in route.flags_before:
        yield from hand_over(core, task.site, *flag)
    if task.unit.startswith("MTE"):
        (data, indices), held = task.sources, _Indices()
        yield Task(task.site, SCALAR, None, copy, [indices], [held])
        task.sources = data, held
    yield task
    for flag in route.flags_after:
        yield from hand_over(core, task.site, *flag)


@ops.sequence(
    "pto.mgather",
    flow="gather",
    pipe=by_target(a3="MTE2", a5="V"),
    overlap="never",
    flags_before=by_target(a3=_flags("V->S", "MTE3->S"), a5=()),
    flags_after=by_target(a3=_flags("S->MTE2", "MTE2->V", "MTE2->MTE3", "S->V", "S->MTE3"), a5=()),
    types=_ELEMENTS,
    typed_operand=-1,
    rules=(gather_operands,),
)
def mgather(node: Node) -> Step:
    """`dst[r, j] = mem[idx[r], j]` by row, or `dst[i, j] = mem[idx[i, j]]` by element.

    Elements for L1 are first laid out in a GM scratch view, as a whole tile padded with zeros.
    """
    is_staged = node.require_operands(3, 4) == 4
    if is_staged:
        node.require(node.operands[2], VIEW)
    type = node.operand_type(-1, TileType)
    policy = node.choice("gatherOob", {**_POLICIES, "zero": _drop}, "undefined")
    indexes_rows = _coalescing(node)
    clears = type.space != "ub" and (is_staged or policy is _drop)
    whole, zero = (type.rows, type.cols), np.zeros((), type.element.dtype)

    def compute(entries: Array, indices: Array, table: Table, shape: Pair) -> Any:
        indices, kept = policy(indices.ravel(), table.entries)
        gathered = np.zeros((len(indices), *table.entry_shape), entries.dtype)
        gathered[kept] = entries[table.pick(indices[kept])]
        gathered = gathered.reshape(shape).view(type.element.dtype)
        gathered = padded(gathered, whole, zero) if clears else gathered
        return (gathered, gathered) if is_staged else gathered

    def step(core: AICore, mem: View, idx: Tile | View, *rest: Any) -> Ops:
        *scratch, dst = rest
        if 0 in dst.shape:
            return
        by_row = indexes_rows(idx, dst)
        route = _route(node, dst, by_row)
        table, indices = table_of(node, mem, dst, by_row), indices_of(idx, dst, by_row)
        results = [dst.whole if clears else dst.valid]
        results += [view.base.matrix(type.element, dst.layout, whole) for view in scratch]
        work, unit = _transfer("gm", type.space, dst, by_row), route.pipe or node.pipe
        task = Task(node.site, unit, work, compute, (table, indices), results, (table, dst.shape))
        report_ignored_strides(core, node, mem, dst, by_row)
        if isinstance(idx, Tile) and abs(idx.address - dst.address) < _reach(idx, dst):
            # One index makes way for its own element, but a row covers those of later rows.
            rule: Overlap = "never" if by_row else "forward"
            for finding in overlaps(node, (mem, idx, *rest), task, ("any", rule)):
                core.device.report(finding)
        yield from _run(core, route, task)

    return step


def _reach(*tiles: Tile) -> int:
    return max(element_count(tile) * tile.type.element.size for tile in tiles)


@ops.sequence(
    "pto.mscatter",
    flow="gather",
    pipe=by_target(a3="MTE3", a5="V"),
    overlap="any",
    flags_before=by_target(a3=_flags("V->S", "MTE2->S", "S->MTE3"), a5=()),
    flags_after=by_target(a3=_flags("MTE3->S", "MTE3->V", "MTE3->MTE2"), a5=()),
    types=_ELEMENTS,
    rules=(scatter_operands,),
)
def mscatter(node: Node) -> Step:
    """`mem[idx[r], j] = src[r, j]` by row, or `mem[idx[i, j]] = src[i, j]` by element.

    The scalar loop of A2 and A3 adds by loading and storing, so other cores race with it.
    """
    node.takes(TILE, TILE, VIEW)
    policy = node.choice("scatterOob", {**_POLICIES, "skip": _drop}, "undefined")
    combine = node.choice("scatterAtomicOp", _ATOMICS, "none")
    node.choice("scatterConflict", dict.fromkeys(("default", "last")), "default")  # the last wins
    indexes_rows = _coalescing(node)
    if combine in ("max", "min") and not node.machine.is_a5:
        message = f"the A2/A3 library has no {node.name} with {combine}, so it will not compile"
        node.report("device", "warning", message, "gather, combine in UB, and scatter")

    def compute(src: Array, indices: Array, table: Table) -> Array:
        indices, kept = policy(indices.ravel(), table.entries)
        table.pick(indices[kept])
        entries = src.reshape(len(indices), *table.entry_shape)
        return entries[kept].view(table.window.dtype)

    def step(core: AICore, src: Tile, idx: Tile, mem: View) -> Ops:
        if 0 in src.shape:
            return
        by_row = indexes_rows(idx, src)
        route = _route(node, src, by_row)
        table, indices = table_of(node, mem, src, by_row, combine), indices_of(idx, src, by_row)
        table.is_atomic &= route is not _SCALAR_LOOP
        work, unit = _transfer(src.type.space, "gm", src, by_row), route.pipe or node.pipe
        task = Task(node.site, unit, work, compute, [src.valid, indices], [table], [table])
        report_ignored_strides(core, node, mem, src, by_row)
        yield from _run(core, route, task)

    return step


def _coalescing(node: Node) -> Callable[[Tile | View, Tile], bool]:
    """Make the test of whether an index stands for a row. Unless the op says, its shape does."""
    if node.attribute("coalesce") is None:
        return lambda idx, tile: prod(idx.shape) != prod(tile.shape)
    by_row = node.choice("coalesce", _BY_ROW)
    return lambda idx, tile: by_row


def _transfer(source: str, target: str, tile: Tile, by_row: bool) -> Transfer:
    """Describe the work of moving a tile in one burst for each index."""
    rows, cols = tile.shape
    size = rows * cols * tile.type.element.size
    return Transfer(source, target, size, rows if by_row else rows * cols)
