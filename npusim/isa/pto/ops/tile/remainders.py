"""Remainders, with the rounding of each library: pto-isa's `TRem.hpp` and `TFmod.hpp`, and TileLib.

`trem` floors the quotient, so its result has the divisor's sign. `tfmod` truncates it.
"""

import numpy as np

from npusim.core.work.aicore import VECTOR_BYTES
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import F16, F32, I32, Array, Format
from npusim.isa.pto.arith.elementwise import function_of
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.element_types import NUMBERS, WORDS
from npusim.isa.pto.ir.facts import Facts, Need, Rule, Scratch, by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    is_precise,
    scalar_of_element_type,
    scratch_bytes,
    scratch_of_same_element,
    scratch_valid,
)
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    Unseen,
    operand_counts,
    row_pitch,
    shared_element,
    valid_row_size,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.elementwise_rules import ROW_MAJOR_ALIKE, ROW_MAJOR_SCRATCH, Rules
from npusim.isa.pto.ops.tile.masks import mask_row_size
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.elementwise import Function, elementwise
from npusim.isa.tile.remainder import of_i32_in_f32, stepwise, through_f32, widened, with_sign_of

ops = TileOps(
    flow="aligned",
    pipe="V",
    price=("divide", "convert", "multiply", "add"),
    overlap=by_target(a3="never", a5="exact"),
)


def _rules(scratch_rows: int, *more: Rule) -> Rules:
    """Make the rules of `trem` or `trems`, whose scratch has some of the result's rows."""
    common = (*ROW_MAJOR_ALIKE, *more, ROW_MAJOR_SCRATCH)
    valid = scratch_valid(lambda *tiles: (scratch_rows, tiles[-1].valid[1]))
    size = scratch_bytes(lambda *tiles: scratch_rows * tiles[-1].row_size)
    return by_target(a3=(*common, scratch_of_same_element, valid, size), a5=common)


def _row_and_mask(src0: Tile, src1: Tile, dst: Tile) -> int:
    """Count a row of quotients and, after it, the bytes that are cleared for a mask of signs."""
    cleared = VECTOR_BYTES if dst.type.element.is_float else valid_row_size(dst)
    return row_pitch(dst) + max(cleared, mask_row_size(dst))


_ROW_AND_MASK = Need(_row_and_mask, "a row of the result, and 256 bytes (i32: a second row)")
_ONE_ROW = Need(lambda src, number, dst: valid_row_size(dst), "a valid row of the result")
_REM_TYPES = by_target(a3=f"{WORDS} f32", a5=NUMBERS)

OF_TILES = {
    "pto.trem": Facts("rem", types=_REM_TYPES, rules=_rules(2), scratch=Scratch(2, _ROW_AND_MASK)),
    "pto.tfmod": Facts("fmod", types=NUMBERS, rules=ROW_MAJOR_ALIKE),
}
BY_SCALAR = {
    "pto.trems": Facts(
        "rem",
        types=_REM_TYPES,
        rules=_rules(1, scalar_of_element_type),
        scratch=Scratch(2, _ONE_ROW),
    ),
    "pto.tfmods": Facts("fmod", types=NUMBERS, rules=(*ROW_MAJOR_ALIKE, scalar_of_element_type)),
}


def _remainder(node: Node, element: Format) -> Function:
    """Choose the steps by which the op's library works a remainder out."""
    floors, of_tiles = node.facts.operation == "rem", node.name in OF_TILES
    if not element.is_float:
        truncates = floors and follows_tilelib(node)
        return elementwise("fmod", element) if truncates else function_of(node, element)
    tilelib, whole = follows_tilelib(node), np.floor if floors else np.trunc
    if element not in (F16, F32) or (
        element is F32 and is_precise(node) and node.machine.is_a5 and not tilelib
    ):
        return function_of(node, element)
    if tilelib:
        mends_sign = of_tiles and element is F32
    else:
        mends_sign = floors and (of_tiles or not node.machine.is_a5)
    widens = element is F16 and not tilelib

    def function(a: Array, b: Array) -> Array:
        rest = widened(a, b, whole, element) if widens else stepwise(a, b, whole)
        return with_sign_of(rest, b) if mends_sign else rest

    return function


def _converts_sources(node: Node, element: Format) -> bool:
    """Whether the op turns its sources into f32 where they lie, as A2 and A3 do for i32."""
    return element is I32 and node.facts.operation == "rem" and not node.machine.is_a5


@ops.issue(OF_TILES)
def of_tiles(node: Node) -> Step:
    """`dst[i, j] = src0[i, j] % src1[i, j]`.

    For i32, A2 and A3 leave `src0` rounded to 24 bits, and `src1` holding floats.
    """
    node.require_operands(*operand_counts(node, 3))
    element = shared_element(node, -1, 0, 1)
    function, converts = _remainder(node, element), _converts_sources(node, element)
    op = TileOp(node, "binary", node.facts.operation, element)

    def converting(a: Array, b: Array) -> tuple[Array, Array, Array]:
        rest = of_i32_in_f32(a, b, through_f32(b))
        return rest, through_f32(a), b.astype(F32.dtype).view(I32.dtype)

    def step(core: AICore, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        sources = [src0.region(*dst.shape), src1.region(*dst.shape)]
        if not converts:
            return op.task(dst, function, sources, [dst.valid])
        task = op.task(dst, converting, sources, [dst.valid, *map(Unseen, sources)])
        task.scratch = (sources[1],)
        return task

    return with_scratch(node, step, 3)


@ops.issue(BY_SCALAR)
def by_scalar(node: Node) -> Step:
    """`dst[i, j] = src[i, j] % scalar`. For i32, A2 and A3 leave `src` rounded to 24 bits."""
    node.require_operands(*operand_counts(node, 3))
    node.operand_type(1, Format)
    element = shared_element(node, -1, 0)
    function, converts = _remainder(node, element), _converts_sources(node, element)
    op = TileOp(node, "scalar", node.facts.operation, element)

    def compute(a: Array, number: float) -> Array | tuple[Array, Array]:
        b = constant(number, element)
        return (of_i32_in_f32(a, b, b), through_f32(a)) if converts else function(a, b)

    def step(core: AICore, src: Tile, number: float, dst: Tile) -> TileTask:
        source = src.region(*dst.shape)
        results = (dst.valid, Unseen(source)) if converts else (dst.valid,)
        return op.task(dst, compute, [source], results, [number])

    return with_scratch(node, step, 3)
