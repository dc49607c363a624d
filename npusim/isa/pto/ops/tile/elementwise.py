"""Ops that compute each element of the result from the matching elements of their sources.

All of them run over the valid region of the result. Each row of the tables names a function of
`isa/tile/elementwise.py`, and the price class of each instruction that computes it. What a row says
of the card is from the op's header in pto-isa's `npu/a2a3` and `npu/a5`.
"""

from typing import Any

import numpy as np

from npusim.base.finding import Finding
from npusim.isa.numerics.convert import constant, convert
from npusim.isa.numerics.formats import F32, I32, Array, Format
from npusim.isa.pto.arith.elementwise import function_of
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.element_types import (
    BYTES,
    EVERY_NUMBER,
    FLOATS,
    HALVES,
    INTEGERS,
    NUMBERS,
    NUMBERS_AND_A5_ALL,
    NUMBERS_AND_A5_BYTES,
    WORDS,
)
from npusim.isa.pto.ir.facts import S_TO_V, V_TO_S, Facts, Need, Scratch, by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import spelt
from npusim.isa.pto.ops.tile import elementwise_rules as rules
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    lies_on,
    operand_counts,
    refine,
    shared_element,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.masks import mask_row_size
from npusim.isa.pto.ops.tile.scratch import LIKE_RESULT, ONE_BLOCK, UNUSED
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.elementwise import Function, elementwise
from npusim.isa.tile.remainder import through_f32

ops = TileOps(flow="aligned", pipe="V", overlap="exact", rules=rules.ROW_MAJOR_ALIKE)


def _skipped_unless_alike(node: Node, *operands: Any) -> Finding | None:
    """Report valid shapes that differ, for which some ops of A2 and A3 do nothing at all."""
    src, dst = (each for each in operands if isinstance(each, Tile))
    if src.shape == dst.shape:
        return None
    message = (
        f"{node.name} does nothing on A2 and A3, because the valid shape of {src.name} is "
        f"{spelt(src.shape)} and that of {dst.name} is {spelt(dst.shape)}"
    )
    return node.finding("device", "error", message, "give both tiles the same valid shape")


_IN_STEPS = Facts(overlap=by_target(a3="never", a5="exact"))
"""The facts of an op whose first steps, on A2 and A3, write the result before a source is read."""
_STRICT = Facts(pitfalls=by_target(a3=(_skipped_unless_alike,), a5=()))
_SHIFT = Facts(
    rules=rules.LIKE_RESULT,
    pipe=by_target(a3="S", a5="V"),
    flags_before=by_target(a3=(V_TO_S,), a5=()),
    flags_after=by_target(a3=(S_TO_V,), a5=()),
)
"""The facts of a shift by a tile, which A2 and A3 compute in a scalar loop, between two flags."""
_POWER = Facts(
    "pow",
    price=("log", "multiply", "exp"),
    types=by_target(a3=f"{INTEGERS} f32", a5=EVERY_NUMBER),
    scratch=Scratch(2, LIKE_RESULT),
    flags_after=by_target(a3=(V_TO_S, S_TO_V), a5=()),
).over(_IN_STEPS)
_BITS_WITH_SCALAR = Facts(
    price="simple",
    types=by_target(a3=f"{BYTES} {HALVES}", a5=INTEGERS),
    rules=rules.BITS_WITH_SCALAR,
).over(_IN_STEPS)
_MASK_AND_A_ROW = Need(
    lambda src, slope, dst: (dst.shape[0] + 1, mask_row_size(dst)),
    "a mask of the result, and one row more",
)

UNARY = {
    "pto.tabs": Facts("abs", price="simple", types=FLOATS),
    "pto.tneg": Facts("neg", price="add", types=NUMBERS_AND_A5_ALL, rules=rules.TNEG),
    "pto.tnot": Facts("not", price="simple", types=by_target(a3=HALVES, a5=INTEGERS)),
    "pto.trelu": Facts("relu", price="simple", types=f"{WORDS} {FLOATS}"),
    "pto.texp": Facts("exp", price="exp", types=FLOATS),
    "pto.tlog": Facts("log", price="log", types=FLOATS),
    "pto.tsqrt": Facts("sqrt", price="sqrt", types=FLOATS),
    "pto.trsqrt": Facts(
        "rsqrt",
        price=by_target(a3="simple", a5=("sqrt", "divide")),
        types=FLOATS,
        rules=rules.TRSQRT,
        scratch=Scratch(1, ONE_BLOCK),
    ),
    "pto.trecip": Facts(
        "recip", price=by_target(a3="simple", a5="divide"), types=FLOATS, rules=rules.TRECIP
    ).over(_IN_STEPS),
}
BINARY = {
    "pto.tadd": Facts("add", price="add", types=NUMBERS_AND_A5_ALL),
    "pto.tsub": Facts("sub", price="add", types=NUMBERS_AND_A5_BYTES),
    "pto.tmul": Facts("mul", price="multiply", types=NUMBERS),
    "pto.tdiv": Facts(
        "div", price="divide", types=by_target(a3=FLOATS, a5=NUMBERS), scratch=Scratch(2, UNUSED)
    ),
    "pto.tpow": Facts(rules=rules.TPOW).over(_POWER),
    "pto.tmax": Facts("max", price="simple", types=NUMBERS_AND_A5_BYTES),
    "pto.tmin": Facts("min", price="simple", types=NUMBERS_AND_A5_ALL),
    "pto.tand": Facts("and", price="simple", types=INTEGERS),
    "pto.tor": Facts("or", price="simple", types=INTEGERS),
    "pto.txor": Facts(
        "xor", price="simple", types=INTEGERS, rules=rules.TXOR, scratch=Scratch(2, LIKE_RESULT)
    ),
    "pto.tshl": Facts("shl", price="simple", types=INTEGERS).over(_SHIFT),
    "pto.tshr": Facts("shr", price="simple", types=INTEGERS).over(_SHIFT),
    "pto.tprelu": Facts(
        "prelu",
        price=("multiply", "simple"),
        types=FLOATS,
        rules=rules.TPRELU,
        overlap=by_target(a3=("never", "exact"), a5="exact"),
        scratch=Scratch(2, _MASK_AND_A_ROW),
    ),
    "pto.taddrelu": Facts(
        "addrelu", price=("add", "simple"), types=by_target(a3=f"{HALVES} {FLOATS}", a5="")
    ),
}
TERNARY = {
    "pto.taddc": Facts("addc", price=("add", "add"), rules=rules.ONE_SHAPE),
    "pto.tsubc": Facts("subc", price=("add", "add"), rules=rules.ANY_TILES),
}
WITH_SCALAR = {
    "pto.tadds": Facts("add", price="add").over(_STRICT),
    "pto.tsubs": Facts("sub", price="add").over(_STRICT),
    "pto.tmuls": Facts("mul", price="multiply"),
    "pto.tdivs": Facts(
        "div",
        price=by_target(a3=("simple", "divide"), a5="divide"),
        types=NUMBERS_AND_A5_BYTES,
        rules=rules.TDIVS,
        flags_before=(V_TO_S,),
        flags_after=by_target(a3=(S_TO_V,), a5=()),
    ).over(_STRICT),
    "pto.tpows": Facts(rules=rules.TPOWS).over(_POWER),
    "pto.tmaxs": Facts("max", price="simple"),
    "pto.tmins": Facts("min", price="simple").over(_STRICT),
    "pto.tands": Facts("and").over(_BITS_WITH_SCALAR),
    "pto.tors": Facts("or").over(_BITS_WITH_SCALAR),
    "pto.txors": Facts("xor", rules=rules.TXORS, scratch=Scratch(2, LIKE_RESULT)).over(
        _BITS_WITH_SCALAR
    ),
    "pto.tshls": Facts("shl", price="simple", types=f"{INTEGERS} i64 u64", rules=rules.TSHLS),
    "pto.tshrs": Facts(
        "shr",
        price="simple",
        types=by_target(a3=f"{HALVES} {WORDS}", a5=INTEGERS),
        rules=rules.TSHRS,
    ),
    "pto.tlrelu": Facts(
        "prelu",
        price=by_target(a3="simple", a5=("multiply", "simple")),
        types=FLOATS,
        rules=rules.TLRELU,
    ),
}
TERNARY_WITH_SCALAR = {
    "pto.taddsc": Facts("addc", price=("add", "add"), rules=rules.ONE_SHAPE),
    "pto.tsubsc": Facts("subc", price=("add", "add"), rules=rules.ANY_TILES),
}


def _choose_unit(node: Node, element: Format) -> None:
    """Integer powers and quotients are a scalar loop in pto-isa, which float quotients are not."""
    name, is_a5 = node.facts.operation, node.machine.is_a5
    if name == "div" and node.facts.flags_before:
        if element.is_float or (is_a5 and follows_tilelib(node)):
            refine(node, flags_before=(), flags_after=())
        elif not is_a5:
            refine(node, pipe="S")
    elif name == "pow" and not element.is_float and not is_a5:
        refine(node, pipe="S", flags_before=(V_TO_S,), flags_after=(S_TO_V,))
        refine(node, overlap="exact", scratch=Scratch(2, UNUSED))


@ops.issue(UNARY, BINARY, TERNARY)
def on_tiles(node: Node) -> Step:
    """`dst[i, j] = f(src0[i, j], ...)`."""
    name = node.facts.operation
    arity = 1 if node.name in UNARY else 2 if node.name in BINARY else 3
    node.require_operands(*operand_counts(node, arity + 1))
    element = shared_element(node, -1, *range(arity))
    function = function_of(node, element)
    _choose_unit(node, element)
    op = TileOp(node, "unary" if arity == 1 else "binary", name, element)

    def step(core: AICore, *tiles: Tile) -> TileTask:
        dst = tiles[-1]
        return op.task(dst, function, [src.region(*dst.shape) for src in tiles[:-1]], [dst.valid])

    return with_scratch(node, step, arity + 1)


@ops.issue(WITH_SCALAR, types=NUMBERS_AND_A5_ALL, rules=rules.ALIKE)
def with_scalar(node: Node) -> Step:
    """`dst[i, j] = f(src[i, j], scalar)`. `tdivs` may also divide the scalar by the tile."""
    node.require_operands(*operand_counts(node, 3))
    name = node.facts.operation
    scalar_first = name == "div" and isinstance(node.operands[0].type, Format)
    node.operand_type(0 if scalar_first else 1, Format)
    element = shared_element(node, -1, 1 if scalar_first else 0)
    function = in_place = function_of(node, element)
    _choose_unit(node, element)
    if not node.machine.is_a5:
        if name == "sub" and element is I32:
            function = in_place = _add_negated_as_float
        elif name == "div" and element.is_float:
            refine(node, overlap="never")  # The scalar is first spread over the result.
            in_place = function if scalar_first else _times_reciprocal(element)
    op = TileOp(node, "scalar", name, element)

    def compute(src: Array, number: float, apply: Function) -> Array:
        scalar = constant(number, element)
        return apply(scalar, src) if scalar_first else apply(src, scalar)

    def step(core: AICore, first: Any, second: Any, dst: Tile) -> TileTask:
        src, number = (second, first) if scalar_first else (first, second)
        apply = in_place if in_place is not function and lies_on(dst, src) else function
        task = op.task(dst, compute, [src.region(*dst.shape)], [dst.valid], [number, apply])
        if apply is not function:
            task.overlap = "exact"
        return task

    return with_scratch(node, step, 3)


def _add_negated_as_float(src: Array, scalar: Array) -> Array:
    """Subtract an i32 scalar as A2 and A3 do, which negate it as an f32."""
    return src + through_f32(-np.atleast_1d(scalar).astype(np.int64))


def _times_reciprocal(element: Format) -> Function:
    """Make the division that A2 and A3 do in place: a product with the scalar's reciprocal."""
    multiply = elementwise("mul", element)
    return lambda src, scalar: multiply(
        src, convert(1 / convert(np.atleast_1d(scalar), element, F32), F32, element)
    )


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


@ops.issue(
    {"pto.taxpy": _STRICT},
    price="multiply",
    types=by_target(a3=FLOATS, a5=f"{FLOATS} bf16"),
    rules=rules.TAXPY,
)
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
