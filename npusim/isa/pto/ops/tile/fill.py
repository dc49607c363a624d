"""Ops that make a tile's values from scalars: constants, padding, sequences and random bits."""

from functools import partial
from typing import Any

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.op import Op
from npusim.core.task import Task
from npusim.core.work.aicore import VECTOR_BYTES, Transfer, Work
from npusim.isa.numerics.convert import constant, encode
from npusim.isa.numerics.formats import U32, Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Scratch
from npusim.isa.pto.ir.kinds import NUMBER, TILE
from npusim.isa.pto.ir.library import pad_value
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import TileOp, TileTask, tile_element, with_scratch
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.indexing import padded
from npusim.isa.tile.philox import WORDS, philox
from npusim.memory.layout import Pair, blocks

ops = TileOps(pipe="V")


@ops.issue("pto.texpands", price="copy")
def texpands(node: Node) -> Step:
    """`dst[i, j] = scalar`. In L1 a DMA pipe does it, for the whole tile."""
    node.takes(NUMBER, TILE)
    type = node.operand_type(1, TileType)
    compute = partial(constant, format=type.element)
    if type.space == "l1":
        work = _l1_fill(type)
        return lambda core, number, dst: Task(
            node.site, "MTE2", work, compute, [], [dst.whole], [number]
        )
    op = TileOp(node, "fill", "copy", type.element)
    return lambda core, number, dst: op.task(dst, compute, [], [dst.valid], [number])


@ops.issue("pto.tfillpad", "pto.tfillpad_inplace", "pto.tfillpad_expand", price="copy")
def tfillpad(node: Node) -> Step:
    """Copy the valid region of `src`, and fill all the rest of `dst` with its pad value."""
    node.require_operands(2)
    source, type = node.operand_type(0, TileType), node.operand_type(1, TileType)
    word = node.attribute("padValue", type.pad)
    if word == "null":
        raise KernelError(f"{node.name} needs a pad value in the type of {node.operands[1].name}")
    if source.element.size != type.element.size:
        raise KernelError(f"{node.name} cannot copy {source.element} to {type.element}")
    padding = pad_value(node, word, type.element)
    whole = type.rows, type.cols
    work: Work
    if type.space == "l1":
        unit, work = "MTE1", _l1_fill(type)
    else:
        unit, work = "V", TileOp(node, "unary", "copy", type.element).work(*whole, pitch=type.cols)

    def compute(src: Array) -> Array:
        return padded(src.view(padding.dtype), whole, padding)

    def step(core: AICore, src: Tile, dst: Tile) -> Op:
        if 0 in dst.shape:
            return Op(node.site, unit)
        kept = src.region(min(src.shape[0], type.rows), min(src.shape[1], type.cols))
        return Task(node.site, unit, work, compute, [kept], [dst.whole])

    return step


def _l1_fill(type: TileType) -> Transfer:
    return Transfer("l1", "l1", type.rows * type.cols * type.element.size)


@ops.issue("pto.tci", pipe="S", price="simple", scratch=Scratch(1))
def tci(node: Node) -> Step:
    """`dst[0, j] = start + j`, or counting down. No library writes any other row."""
    node.require_operands(2, 3)
    element = tile_element(node, -1)
    direction = -1 if node.attribute("descending") else 1
    op = TileOp(node, "scalar_loop", "iota", element)

    def compute(start: int, cols: int) -> Array:
        return encode(start + direction * np.arange(cols), element)

    def step(core: AICore, start: int, dst: Tile) -> TileTask:
        cols = dst.shape[1]
        return op.task(dst, compute, [], [dst.region(1, cols)], [start, cols])

    return with_scratch(node, step, 2)


@ops.issue("pto.ttri", price=("simple", "simple"))
def ttri(node: Node) -> Step:
    """`dst[i, j] = j <= i + diagonal` for a lower triangle, and `>=` for an upper one."""
    node.require_operands(2)
    element = tile_element(node, 1)
    inside = node.choice("upperOrLower", {0: np.less_equal, 1: np.greater_equal}, 0)
    op = TileOp(node, "fill", "triangle", element)

    def compute(diagonal: int, shape: Pair) -> Array:
        rows, cols = np.indices(shape, sparse=True)
        return encode(inside(cols - rows, diagonal), element)

    def step(core: AICore, diagonal: int, dst: Tile) -> TileTask:
        return op.task(dst, compute, [], [dst.valid], [diagonal, dst.shape])

    return step


@ops.issue("pto.trandom", price=("multiply", "simple") * 5)
def trandom(node: Node) -> Step:
    """Philox bits from two key words and four counter words. Each counter fills four columns.

    A pass takes one counter for each lane. After a row's last pass the counter moves on only by
    the columns in the row's last register.
    """
    node.require_operands(7)
    rounds = node.choice("rounds", {7: 7, 10: 10}, 10)
    element = tile_element(node, 6)
    if element.size != U32.size:
        raise KernelError(f"{node.name} makes 32-bit elements, not {element}")
    op = TileOp(node, "fill", "random", element)
    lanes = VECTOR_BYTES // element.size

    def compute(shape: Pair, *words: int) -> Array:
        rows, cols = shape
        row_step = (cols - 1) // (WORDS * lanes) * lanes + (cols - 1) % lanes + 1
        offsets = row_step * np.arange(rows)[:, np.newaxis] + np.arange(blocks(cols, WORDS))
        bits = philox(words[:2], words[2:], offsets, rounds)
        return bits.reshape(rows, -1)[:, :cols].view(element.dtype)

    def step(core: AICore, *operands: Any) -> TileTask:
        *words, dst = operands
        return op.task(dst, compute, [], [dst.valid], [dst.shape, *words])

    return step
