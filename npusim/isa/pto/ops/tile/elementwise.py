"""Ops that compute each element of the result from the matching elements of their sources.

All of them run over the valid region of the result. Each row of the tables names a function of
`isa/tile/elementwise.py`, and the price class of each instruction that computes it.
"""

from typing import Any

import numpy as np

from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.convert import constant, convert
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.arith.elementwise import function_of
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Facts, Price, Scratch, by_target
from npusim.isa.pto.ir.library import follows_tilelib, pad_value
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    operand_counts,
    shared_element,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.elementwise import elementwise, partial, partial_arg
from npusim.isa.tile.indexing import padded
from npusim.memory.layout import Pair
from npusim.memory.matrix import Matrix

ops = TileOps(pipe="V")


_REMAINDER: Price = ("divide", "convert", "multiply", "add")

UNARY = {
    "pto.tabs": Facts("abs", price="simple"),
    "pto.tneg": Facts("neg", price="add"),
    "pto.tnot": Facts("not", price="simple"),
    "pto.trelu": Facts("relu", price="simple"),
    "pto.texp": Facts("exp", price="exp"),
    "pto.tlog": Facts("log", price="log"),
    "pto.tsqrt": Facts("sqrt", price="sqrt"),
    "pto.trsqrt": Facts(
        "rsqrt", price=by_target(a3="simple", a5=("sqrt", "divide")), scratch=Scratch(1)
    ),
    "pto.trecip": Facts("recip", price=by_target(a3="simple", a5="divide")),
}
BINARY = {
    "pto.tadd": Facts("add", price="add"),
    "pto.tsub": Facts("sub", price="add"),
    "pto.tmul": Facts("mul", price="multiply"),
    "pto.tdiv": Facts("div", price="divide", scratch=Scratch(2)),
    "pto.trem": Facts("rem", price=_REMAINDER, scratch=Scratch(2)),
    "pto.tfmod": Facts("fmod", price=_REMAINDER),
    "pto.tpow": Facts("pow", price=("log", "multiply", "exp"), scratch=Scratch(2)),
    "pto.tmax": Facts("max", price="simple"),
    "pto.tmin": Facts("min", price="simple"),
    "pto.tand": Facts("and", price="simple"),
    "pto.tor": Facts("or", price="simple"),
    "pto.txor": Facts("xor", price="simple", scratch=Scratch(2)),
    "pto.tshl": Facts("shl", price="simple"),
    "pto.tshr": Facts("shr", price="simple"),
    "pto.tprelu": Facts("prelu", price=("multiply", "simple"), scratch=Scratch(2)),
    "pto.taddrelu": Facts("addrelu", price=("add", "simple")),
}
TERNARY = {
    "pto.taddc": Facts("addc", price=("add", "add")),
    "pto.tsubc": Facts("subc", price=("add", "add")),
}
WITH_SCALAR = {
    "pto.tadds": Facts("add", price="add"),
    "pto.tsubs": Facts("sub", price="add"),
    "pto.tmuls": Facts("mul", price="multiply"),
    "pto.tdivs": Facts("div", price=by_target(a3=("simple", "divide"), a5="divide")),
    "pto.trems": Facts("rem", price=_REMAINDER, scratch=Scratch(2)),
    "pto.tfmods": Facts("fmod", price=_REMAINDER),
    "pto.tpows": Facts("pow", price=("log", "multiply", "exp"), scratch=Scratch(2)),
    "pto.tmaxs": Facts("max", price="simple"),
    "pto.tmins": Facts("min", price="simple"),
    "pto.tands": Facts("and", price="simple"),
    "pto.tors": Facts("or", price="simple"),
    "pto.txors": Facts("xor", price="simple", scratch=Scratch(2)),
    "pto.tshls": Facts("shl", price="simple"),
    "pto.tshrs": Facts("shr", price="simple"),
    "pto.tlrelu": Facts("prelu", price=by_target(a3="simple", a5=("multiply", "simple"))),
}
TERNARY_WITH_SCALAR = {
    "pto.taddsc": Facts("addc", price=("add", "add")),
    "pto.tsubsc": Facts("subc", price=("add", "add")),
}
BY_ROW = {
    "pto.trowexpandadd": Facts("add", price="add"),
    "pto.trowexpandsub": Facts("sub", price="add"),
    "pto.trowexpandmul": Facts("mul", price="multiply"),
    "pto.trowexpanddiv": Facts("div", price="divide"),
    "pto.trowexpandmax": Facts("max", price="simple"),
    "pto.trowexpandmin": Facts("min", price="simple"),
    "pto.trowexpandexpdif": Facts("expdif", price=("add", "exp")),
}
BY_COLUMN = {
    "pto.tcolexpandadd": Facts("add", price="add"),
    "pto.tcolexpandsub": Facts("sub", price="add"),
    "pto.tcolexpandmul": Facts("mul", price="multiply"),
    "pto.tcolexpanddiv": Facts("div", price="divide"),
    "pto.tcolexpandmax": Facts("max", price="simple"),
    "pto.tcolexpandmin": Facts("min", price="simple"),
    "pto.tcolexpandexpdif": Facts("expdif", price=("add", "exp")),
}
PARTIAL = {
    "pto.tpartadd": Facts("add", price="add"),
    "pto.tpartmul": Facts("mul", price="multiply"),
    "pto.tpartmax": Facts("max", price="simple"),
    "pto.tpartmin": Facts("min", price="simple"),
}
PARTIAL_ARG = {
    "pto.tpartargmax": Facts("max", price="simple"),
    "pto.tpartargmin": Facts("min", price="simple"),
}


@ops.issue(UNARY, BINARY, TERNARY)
def on_tiles(node: Node) -> Step:
    """`dst[i, j] = f(src0[i, j], ...)`."""
    name = node.facts.operation
    arity = 1 if node.name in UNARY else 2 if node.name in BINARY else 3
    node.require_operands(*operand_counts(node, arity + 1))
    element = shared_element(node, -1, *range(arity))
    function = function_of(node, element)
    op = TileOp(node, "unary" if arity == 1 else "binary", name, element)

    def step(core: AICore, *tiles: Tile) -> TileTask:
        dst = tiles[-1]
        return op.task(dst, function, [src.region(*dst.shape) for src in tiles[:-1]], [dst.valid])

    return with_scratch(node, step, arity + 1)


@ops.issue(WITH_SCALAR)
def with_scalar(node: Node) -> Step:
    """`dst[i, j] = f(src[i, j], scalar)`. `tdivs` may also divide the scalar by the tile."""
    node.require_operands(*operand_counts(node, 3))
    name = node.facts.operation
    scalar_first = name == "div" and isinstance(node.operands[0].type, Format)
    node.operand_type(0 if scalar_first else 1, Format)
    element = shared_element(node, -1, 1 if scalar_first else 0)
    function = function_of(node, element)
    op = TileOp(node, "scalar", name, element)

    def compute(src: Array, number: float) -> Array:
        scalar = constant(number, element)
        return function(scalar, src) if scalar_first else function(src, scalar)

    def step(core: AICore, first: Any, second: Any, dst: Tile) -> TileTask:
        src, number = (second, first) if scalar_first else (first, second)
        return op.task(dst, compute, [src.region(*dst.shape)], [dst.valid], [number])

    return with_scratch(node, step, 3)


@ops.issue(TERNARY_WITH_SCALAR)
def ternary_with_scalar(node: Node) -> Step:
    """`dst[i, j] = src0[i, j] +- scalar + src1[i, j]`."""
    node.require_operands(4)
    name, element = node.facts.operation, shared_element(node, 3, 0, 2)
    function = function_of(node, element)
    op = TileOp(node, "binary", name, element)

    def compute(src0: Array, src1: Array, number: float) -> Array:
        return function(src0, constant(number, element), src1)

    def step(core: AICore, src0: Tile, number: float, src1: Tile, dst: Tile) -> TileTask:
        sources = [src0.region(*dst.shape), src1.region(*dst.shape)]
        return op.task(dst, compute, sources, [dst.valid], [number])

    return step


@ops.issue("pto.taxpy", price="multiply")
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


@ops.issue(BY_ROW, scratch=Scratch(2))
def by_row(node: Node) -> Step:
    """`dst[i, j] = f(src0[i, j], src1[i, 0])`; either source may be the narrow one.

    In pto-isa, a narrow source with one 32-byte block in each row repeats that block instead.
    """
    node.require_operands(3, 4)
    node.ignore("src1Col", "src0eqdst", "highPrecision")  # the shapes say the same
    name, element = node.facts.operation, shared_element(node, -1, 0, 1)
    function = function_of(node, element)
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


@ops.issue(BY_COLUMN)
def by_column(node: Node) -> Step:
    """`dst[i, j] = f(src0[i, j], src1[0, j])`."""
    node.require_operands(3)
    name, element = node.facts.operation, shared_element(node, 2, 0, 1)
    function = function_of(node, element)
    op = TileOp(node, "column_expand", name, element)

    def step(core: AICore, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        sources = [src0.region(*dst.shape), src1.region(1, dst.shape[1])]
        return op.task(dst, function, sources, [dst.valid])

    return step


@ops.issue(PARTIAL)
def on_overlap(node: Node) -> Step:
    """`dst = f(src0, src1)` where both are valid, and a copy where only one is.

    Where neither is, `max` leaves the least value, `min` the greatest and the others zero.
    """
    node.require_operands(3)
    name, element = node.facts.operation, shared_element(node, 2, 0, 1)
    function = function_of(node, element)
    neither = pad_value(node, {"max": "min", "min": "max"}.get(name, "zero"), element)
    op = TileOp(node, "binary", name, element)

    def compute(src0: Array, src1: Array, shape: Pair) -> Array:
        return padded(partial(function, src0, src1, neither), shape, neither)

    def step(core: AICore, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        sources = [_within(src0, dst), _within(src1, dst)]
        return op.task(dst, compute, sources, [dst.valid], [dst.shape])

    return step


@ops.issue(PARTIAL_ARG)
def on_overlap_with_index(node: Node) -> Step:
    """`dst = max(src0, src1)` or `min` where both are valid. Each value brings its index along."""
    node.require_operands(6)
    name, element = node.facts.operation, shared_element(node, 4, 0, 1)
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
