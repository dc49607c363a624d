"""Ops that compute each element of the result from the matching elements of their sources.

All of them run over the valid region of the result. The tables name a function of
`isa/tile/elementwise.py`.
"""

from typing import Any

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.convert import constant, convert
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.library import follows_tilelib, pad_value
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    shared_element,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.isa.tile.elementwise import Function, elementwise, partial, partial_arg
from npusim.isa.tile.indexing import padded
from npusim.memory.layout import Pair
from npusim.memory.matrix import Matrix

ops = OpTable()


def _table(names: str, prefix: str = "t", suffix: str = "") -> dict[str, str]:
    """Ops, and the function that each has in its name."""
    return {f"pto.{name}": name.removeprefix(prefix).removesuffix(suffix) for name in names.split()}


UNARY = _table("tabs tneg tnot trelu texp tlog tsqrt trsqrt trecip")
BINARY = _table(
    "tadd tsub tmul tdiv trem tfmod tpow tmax tmin tand tor txor tshl tshr tprelu taddrelu"
)
TERNARY = _table("taddc tsubc")
WITH_SCALAR = _table(
    "tadds tsubs tmuls tdivs trems tfmods tpows tmaxs tmins tands tors txors tshls tshrs",
    suffix="s",
) | {"pto.tlrelu": "prelu"}
TERNARY_WITH_SCALAR = {"pto.taddsc": "addc", "pto.tsubsc": "subc"}
BY_ROW = _table(
    "trowexpandadd trowexpandsub trowexpandmul trowexpanddiv trowexpandmax trowexpandmin "
    "trowexpandexpdif",
    prefix="trowexpand",
)
BY_COLUMN = _table(
    "tcolexpandadd tcolexpandsub tcolexpandmul tcolexpanddiv tcolexpandmax tcolexpandmin "
    "tcolexpandexpdif",
    prefix="tcolexpand",
)
PARTIAL = _table("tpartadd tpartmul tpartmax tpartmin", prefix="tpart")
PARTIAL_ARG = _table("tpartargmax tpartargmin", prefix="tpartarg")

_TAKE_SCRATCH = _table("trsqrt tdiv trem trems tpow tpows txor txors tprelu")
_ONLY_FLOATS = ("exp", "log", "sqrt", "rsqrt", "expdif")
_ONLY_INTEGERS = ("shl", "shr")


def _function(node: Node, name: str, element: Format) -> Function:
    if name in (_ONLY_INTEGERS if element.is_float else _ONLY_FLOATS):
        raise KernelError(f"{node.name} is not defined for {element} elements")
    return elementwise(name, element)


def _operand_counts(node: Node, count: int) -> tuple[int, ...]:
    return (count, count + 1) if node.name in _TAKE_SCRATCH else (count,)


@ops.issue(*UNARY, *BINARY, *TERNARY)
def on_tiles(node: Node) -> Step:
    """`dst[i, j] = f(src0[i, j], ...)`."""
    name = (UNARY | BINARY | TERNARY)[node.name]
    arity = 1 if node.name in UNARY else 2 if node.name in BINARY else 3
    node.require_operands(*_operand_counts(node, arity + 1))
    element = shared_element(node, -1, *range(arity))
    function = _function(node, name, element)
    op = TileOp(node, "unary" if arity == 1 else "binary", name, element)

    def step(core: AICore, *tiles: Tile) -> TileTask:
        dst = tiles[-1]
        return op.task(dst, function, [src.region(*dst.shape) for src in tiles[:-1]], [dst.valid])

    return with_scratch(node, step, arity + 1)


@ops.issue(*WITH_SCALAR)
def with_scalar(node: Node) -> Step:
    """`dst[i, j] = f(src[i, j], scalar)`. `tdivs` may also divide the scalar by the tile."""
    node.require_operands(*_operand_counts(node, 3))
    name = WITH_SCALAR[node.name]
    scalar_first = name == "div" and isinstance(node.operands[0].type, Format)
    node.operand_type(0 if scalar_first else 1, Format)
    element = shared_element(node, -1, 1 if scalar_first else 0)
    function = _function(node, name, element)
    op = TileOp(node, "scalar", name, element)

    def compute(src: Array, number: float) -> Array:
        scalar = constant(number, element)
        return function(scalar, src) if scalar_first else function(src, scalar)

    def step(core: AICore, first: Any, second: Any, dst: Tile) -> TileTask:
        src, number = (second, first) if scalar_first else (first, second)
        return op.task(dst, compute, [src.region(*dst.shape)], [dst.valid], [number])

    return with_scratch(node, step, 3)


@ops.issue(*TERNARY_WITH_SCALAR)
def ternary_with_scalar(node: Node) -> Step:
    """`dst[i, j] = src0[i, j] +- scalar + src1[i, j]`."""
    node.require_operands(4)
    name, element = TERNARY_WITH_SCALAR[node.name], shared_element(node, 3, 0, 2)
    function = _function(node, name, element)
    op = TileOp(node, "binary", name, element)

    def compute(src0: Array, src1: Array, number: float) -> Array:
        return function(src0, constant(number, element), src1)

    def step(core: AICore, src0: Tile, number: float, src1: Tile, dst: Tile) -> TileTask:
        sources = [src0.region(*dst.shape), src1.region(*dst.shape)]
        return op.task(dst, compute, sources, [dst.valid], [number])

    return step


@ops.issue("pto.taxpy")
def taxpy(node: Node) -> Step:
    """`dst[i, j] += src[i, j] * scalar`, where `dst` may be wider than `src`."""
    node.require_operands(3)
    narrow, element = tile_element(node, 0), tile_element(node, 2)
    multiply_add = elementwise("muladd", element)
    op = TileOp(node, "binary", "muladd", element)

    def compute(src: Array, total: Array, number: float) -> Array:
        return multiply_add(convert(src, narrow, element), constant(number, element), total)

    def step(core: AICore, src: Tile, number: float, dst: Tile) -> TileTask:
        return op.task(dst, compute, [src.region(*dst.shape), dst.valid], [dst.valid], [number])

    return step


@ops.issue(*BY_ROW)
def by_row(node: Node) -> Step:
    """`dst[i, j] = f(src0[i, j], src1[i, 0])`; either source may be the narrow one.

    In pto-isa, a narrow source with one 32-byte block in each row repeats that block instead.
    """
    node.require_operands(3, 4)
    node.ignore("src1Col", "src0eqdst", "highPrecision")  # the shapes say the same
    name, element = BY_ROW[node.name], shared_element(node, -1, 0, 1)
    function = _function(node, name, element)
    op = TileOp(node, "row_expand", name, element)
    block = 1 if follows_tilelib(node) else BLOCK_BYTES // element.size

    def compute(wide: Array, narrow: Array, narrow_first: bool) -> Array:
        if narrow.shape[1] > 1:
            narrow = narrow.take(np.arange(wide.shape[1]), axis=1, mode="wrap")
        return function(narrow, wide) if narrow_first else function(wide, narrow)

    def step(core: AICore, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        narrow_first = src0.shape != dst.shape and src1.shape == dst.shape
        wide, narrow = (src1, src0) if narrow_first else (src0, src1)
        width = block if narrow.shape[1] == block else 1
        sources = [wide.region(*dst.shape), narrow.region(dst.shape[0], width)]
        return op.task(dst, compute, sources, [dst.valid], [narrow_first])

    return with_scratch(node, step, 3)


@ops.issue(*BY_COLUMN)
def by_column(node: Node) -> Step:
    """`dst[i, j] = f(src0[i, j], src1[0, j])`."""
    node.require_operands(3)
    name, element = BY_COLUMN[node.name], shared_element(node, 2, 0, 1)
    function = _function(node, name, element)
    op = TileOp(node, "column_expand", name, element)

    def step(core: AICore, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        sources = [src0.region(*dst.shape), src1.region(1, dst.shape[1])]
        return op.task(dst, function, sources, [dst.valid])

    return step


@ops.issue(*PARTIAL)
def on_overlap(node: Node) -> Step:
    """`dst = f(src0, src1)` where both are valid, and a copy where only one is.

    Where neither is, `max` leaves the least value, `min` the greatest and the others zero.
    """
    node.require_operands(3)
    name, element = PARTIAL[node.name], shared_element(node, 2, 0, 1)
    function = _function(node, name, element)
    neither = pad_value(node, {"max": "min", "min": "max"}.get(name, "zero"), element)
    op = TileOp(node, "binary", name, element)

    def compute(src0: Array, src1: Array, shape: Pair) -> Array:
        return padded(partial(function, src0, src1, neither), shape, neither)

    def step(core: AICore, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        sources = [_within(src0, dst), _within(src1, dst)]
        return op.task(dst, compute, sources, [dst.valid], [dst.shape])

    return step


@ops.issue(*PARTIAL_ARG)
def on_overlap_with_index(node: Node) -> Step:
    """The same for `max` or `min`, where each value brings its index along."""
    node.require_operands(6)
    name, element = PARTIAL_ARG[node.name], shared_element(node, 4, 0, 1)
    shared_element(node, 5, 2, 3)
    op = TileOp(node, "select", name, element)

    def compute(src0: Array, src1: Array, index0: Array, index1: Array, shape: Pair) -> list[Array]:
        chosen = partial_arg(name, (src0, index0), (src1, index1), element)
        return [padded(part, shape, np.zeros((), part.dtype)) for part in chosen]

    def step(
        core: AICore, src0: Tile, src1: Tile, index0: Tile, index1: Tile, dst: Tile, index: Tile
    ) -> TileTask:
        first, second = _within(src0, dst), _within(src1, dst)
        sources = [first, second, index0.region(*first.shape), index1.region(*second.shape)]
        return op.task(dst, compute, sources, [dst.valid, index.region(*dst.shape)], [dst.shape])

    return step


def _within(src: Tile, dst: Tile) -> Matrix:
    """The part of a source's valid region that lies within the result's."""
    return src.region(min(src.shape[0], dst.shape[0]), min(src.shape[1], dst.shape[1]))
