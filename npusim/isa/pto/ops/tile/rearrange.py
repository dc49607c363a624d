"""Ops that move elements in a fixed pattern, and the scalar unit's access to single elements."""

from typing import Any

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.task import ScalarLoad, ScalarStore, copy
from npusim.core.unknown import UNKNOWN
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Scratch
from npusim.isa.pto.ir.kinds import INTEGER, NUMBER, TILE
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    element_count,
    require_vec_tiles,
    shared_element,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.translate.registry import Step
from npusim.memory.window import Window

ops = TileOps(pipe="V")


@ops.issue("pto.trowexpand", price="copy")
def trowexpand(node: Node) -> Step:
    """`dst[i, j] = src[i, 0]`."""
    op = TileOp(node, "row_expand", "copy", shared_element(node, -1, 0))
    return lambda core, src, dst: op.task(dst, copy, [src.region(dst.shape[0], 1)], [dst.valid])


@ops.issue("pto.tcolexpand", price="copy")
def tcolexpand(node: Node) -> Step:
    """`dst[i, j] = src[0, j]`."""
    op = TileOp(node, "column_expand", "copy", shared_element(node, -1, 0))
    return lambda core, src, dst: op.task(dst, copy, [src.region(1, dst.shape[1])], [dst.valid])


@ops.issue("pto.ttrans", price="gather", scratch=Scratch(1))
def ttrans(node: Node) -> Step:
    """`dst[j, i] = src[i, j]`."""
    op = TileOp(node, "transpose", "copy", shared_element(node, -1, 0))

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        rows, cols = min(src.shape[0], dst.type.cols), min(src.shape[1], dst.type.rows)
        return op.task(src, np.transpose, [src.region(rows, cols)], [dst.region(cols, rows)])

    return with_scratch(node, step, 2)


@ops.issue("pto.tconcat", price="copy")
def tconcat(node: Node) -> Step:
    """Each row of `dst` is the valid part of that row of `src0`, and then of `src1`."""
    node.require_operands(3)
    op = TileOp(node, "unary", "copy", shared_element(node, 2, 0, 1))

    def step(core: AICore, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        rows, left, right = dst.shape[0], src0.shape[1], src1.shape[1]
        if left + right > dst.type.cols:
            raise KernelError(
                f"{left} + {right} columns do not fit the {dst.type.cols} of {dst.name}",
                kind="out-of-bounds",
            )
        sources = [src0.region(rows, left), src1.region(rows, right)]
        return op.task(dst, _side_by_side, sources, [dst.region(rows, left + right)])

    return step


def _side_by_side(left: Array, right: Array) -> Array:
    return np.concatenate((left, right), axis=1)


@ops.issue("pto.tconcatidx", price="gather")
def tconcatidx(node: Node) -> Step:
    """`tconcat` with two lengths for each row; the rest of the row stays as it was.

    The device divides each length by the size of the type that holds it.
    """
    node.require_operands(5)
    op = TileOp(node, "gather", "copy", shared_element(node, 4, 0, 1))
    unit = shared_element(node, 2, 3).size

    def compute(src0: Array, src1: Array, length0: Array, length1: Array, table: Table) -> Array:
        taken0 = np.arange(src0.shape[1]) < length0 // unit
        taken1 = np.arange(src1.shape[1]) < length1 // unit
        return table.pack_rows(_side_by_side(src0, src1), _side_by_side(taken0, taken1))

    def step(core: AICore, src0: Tile, src1: Tile, idx0: Tile, idx1: Tile, dst: Tile) -> TileTask:
        rows, table = dst.shape[0], Table.of_valid(dst)
        sources = [src0.region(rows, src0.shape[1]), src1.region(rows, src1.shape[1])]
        sources += [idx0.region(rows, 1), idx1.region(rows, 1)]
        return op.task(dst, compute, sources, [table], [table])

    return step


@ops.issue("pto.tgetval", pipe="S", loads=True)
def tgetval(node: Node) -> Step:
    """The element at an offset from the start of a tile."""
    node.takes(TILE, INTEGER)
    require_vec_tiles(node)
    return lambda core, src, offset: ScalarLoad(node.site, _element_at(src, offset))


@ops.issue("pto.tsetval", pipe="S")
def tsetval(node: Node) -> Step:
    """Set the element at an offset from the start of a tile."""
    node.takes(INTEGER, NUMBER, TILE)
    require_vec_tiles(node)
    element = tile_element(node, -1)

    def step(core: AICore, offset: int, number: Any, dst: Tile) -> ScalarStore:
        value = number if number is UNKNOWN else constant(number, element)
        return ScalarStore(node.site, _element_at(dst, offset), value)

    return step


def _element_at(tile: Tile, offset: int) -> Window:
    if not 0 <= offset < element_count(tile):
        raise KernelError(
            f"offset {offset} is outside the {element_count(tile)} elements of {tile.name}",
            kind="out-of-bounds",
        )
    element = tile.type.element
    return tile.pointer.plus(offset * element.size).window(element)
