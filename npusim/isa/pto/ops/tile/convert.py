"""Changes of element type: plain conversion, and integer and MX quantisation."""

from collections.abc import Mapping

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.task import Operand
from npusim.isa.numerics.convert import convert, decode, encode
from npusim.isa.numerics.formats import F16, F32, FORMATS, I8, I16, I32, I64, U8, Array, Format
from npusim.isa.numerics.rounding import Rounding, round_to_integral
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Scratch
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    flat,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.matmul import MX_GROUP
from npusim.isa.tile.quantize import ScaleRule, dequantize, mx_quantize, quantize
from npusim.memory.layout import FRACTAL_ROWS, Pair, blocks, scales

ops = TileOps(pipe="V")

ROUND_MODES: Mapping[str, Rounding] = {
    "NONE": "rint",
    "RINT": "rint",
    "CAST_RINT": "rint",
    "ROUND": "round",
    "FLOOR": "floor",
    "CEIL": "ceil",
    "TRUNC": "trunc",
    "ODD": "odd",
}
SCALE_RULES: Mapping[str, ScaleRule] = {"ocp": "ocp", "nv": "nv"}
MX_TARGETS = {"MXFP8": FORMATS["e4m3"], "MXFP4_E2M1": FORMATS["e2m1x2"]}
_HIF8 = FORMATS["hif8"]
_UNSATURATED_IN_TILELIB = {F16: (I8, U8, I16, _HIF8), F32: (I16, _HIF8), I32: (I16,), I64: (I32,)}
"""For each source type, the results that TileLib's templates do not saturate."""


@ops.issue("pto.tcvt", price="convert", scratch=Scratch(1))
def tcvt(node: Node) -> Step:
    """`dst = saturate(round(src))`. Between floats of one type it rounds to whole numbers."""
    node.require_operands(2, 3)
    source, target = tile_element(node, 0), tile_element(node, -1)
    rounding = node.choice("rmode", ROUND_MODES, "CAST_RINT")
    if target is _HIF8:
        rounding = "round"  # both libraries always ask for this
    saturate = _saturates(node, source, target)
    op = TileOp(node, "convert", target.name, source, result_bits=target.bits // target.packed)

    def compute(src: Array) -> Array:
        if source is target and source.is_float:
            return encode(round_to_integral(decode(src, source), rounding), target)
        return convert(src, source, target, rounding, saturate)

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        rows, cols = dst.shape
        source_cols = blocks(cols * target.packed, source.packed)
        result = dst.region(rows, source_cols * source.packed // target.packed)
        return op.task(dst, compute, [src.region(rows, source_cols)], [result])

    return with_scratch(node, step, 2)


def _saturates(node: Node, source: Format, target: Format) -> bool:
    by_default = follows_tilelib(node) and target not in _UNSATURATED_IN_TILELIB.get(source, ())
    word = node.attribute("satmode", node.attribute("sat_mode", "ON" if by_default else "OFF"))
    widens = source.is_float and target.is_float and target.bits > source.bits
    return node.choose("satmode", word, {"ON": True, "OFF": False}) and not widens


def _for_each_row(parameters: Tile, rows: int) -> Operand:
    """A scale or an offset for each row, from the first column of a tile or from its only row."""
    return flat(parameters, rows, 1) if parameters.type.rows == 1 else parameters.region(rows, 1)


@ops.issue("pto.tquant", price="convert", scratch=Scratch(-1))
def tquant(node: Node) -> Step:
    """`dst[i, j] = saturate(rint(src[i, j] * scale[i] + offset[i]))`; `offset` is optional.

    Before A5 the library works in place, so `src` does not survive.
    """
    target, inputs = node.choice("quant_type", {"INT8_SYM": (I8, 2), "INT8_ASYM": (U8, 3)})
    if len(node.group("ins").values) != inputs or tile_element(node, 0) is not F32:
        raise KernelError(f"this form of {node.name} takes {inputs} f32 tiles as inputs")
    op = TileOp(node, "convert", target.name, F32, result_bits=target.bits)
    in_place = not node.machine.is_a5

    def compute(src: Array, scale: Array, offset: Array | float = 0.0) -> Array:
        return quantize(src, scale, offset, target)

    def step(core: AICore, src: Tile, *tiles: Tile) -> TileTask:
        *parameters, dst = tiles
        source = src.region(*dst.shape)
        by_row = [_for_each_row(tile, dst.shape[0]) for tile in parameters]
        task = op.task(dst, compute, [source, *by_row], [dst.valid])
        task.scratch = (source,) if in_place else ()
        return task

    return with_scratch(node, step, inputs + 1)


@ops.issue("pto.tdequant", price="convert")
def tdequant(node: Node) -> Step:
    """`dst[i, j] = (src[i, j] - offset[i]) * scale[i]`."""
    node.require_operands(4)
    op = TileOp(node, "convert", F32.name, tile_element(node, 0), result_bits=F32.bits)

    def step(core: AICore, src: Tile, scale: Tile, offset: Tile, dst: Tile) -> TileTask:
        by_row = [_for_each_row(tile, dst.shape[0]) for tile in (scale, offset)]
        return op.task(dst, dequantize, [src.region(*dst.shape), *by_row], [dst.valid])

    return step


@ops.issue("pto.tquant.mx", price="convert")
def tquant_mx(node: Node) -> Step:
    """Quantise in groups of 32, and write each group's exponent, maximum and multiplier."""
    axis = node.choice("grpAxis", {"axis0": 0, "axis1": 1}, "axis1")
    also_fragments = node.require_operands(*((5, 6) if axis else (5,))) == 6
    source, target = tile_element(node, 0), node.choice("quant_type", MX_TARGETS)
    rule = node.choice("quantScaleAlg", SCALE_RULES, "ocp")
    interleave = bool(node.attribute("interleave"))
    node.ignore("storeMode")  # the result's own type gives its layout
    if interleave and axis:
        raise KernelError(f"{node.name} interleaves exponents only for groups along axis0")
    op = TileOp(
        node, "convert", f"mx_{target.name}", source, result_bits=target.bits // target.packed
    )
    dst_dtype, exp_dtype = tile_element(node, 1).dtype, tile_element(node, 2).dtype

    def compute(src: Array) -> tuple[Array, ...]:
        elements, exponents, maxima, multipliers = mx_quantize(src, source, target, axis, rule)
        stored = _interleave_row_pairs(exponents) if interleave else exponents
        facts = stored.view(exp_dtype), encode(maxima, source), encode(multipliers, source)
        results = elements.view(dst_dtype), *facts
        return (*results, exponents) if also_fragments else results

    def step(core: AICore, src: Tile, dst: Tile, *facts: Tile) -> TileTask:
        rows, cols = src.shape
        multiple = 2 * MX_GROUP if interleave else MX_GROUP
        if src.shape[axis] % multiple:
            raise KernelError(f"{src.name} is {rows} x {cols}: not whole groups of {multiple}")
        if axis:
            results = _facts_along_rows((rows, cols // MX_GROUP), *facts)
        else:
            results = _facts_along_columns((rows // MX_GROUP, cols), interleave, *facts)
        elements = dst.region(rows, cols // target.packed)
        return op.task(src, compute, [src.valid], [elements, *results])

    return step


def _facts_along_rows(
    groups: Pair, exp: Tile, maxima: Tile, scaling: Tile, exp_zz: Tile | None = None
) -> list[Operand]:
    """Where the facts about `axis1` groups go: end to end, but for exponents with several rows."""
    exponents = flat(exp, *groups) if exp.type.rows == 1 else exp.region(*groups)
    facts: list[Operand] = [exponents, flat(maxima, *groups), flat(scaling, *groups)]
    if exp_zz:
        facts.append(exp_zz.pointer.matrix(U8, scales(FRACTAL_ROWS, groups[1]), groups))
    return facts


def _facts_along_columns(
    groups: Pair, interleave: bool, exp: Tile, maxima: Tile, scaling: Tile
) -> list[Operand]:
    """Where the facts about `axis0` groups go."""
    rows, cols = groups
    exponents = exp.region(rows // 2, cols * 2) if interleave else exp.region(rows, cols)
    return [exponents, maxima.region(rows, cols), scaling.region(rows, cols)]


def _interleave_row_pairs(exponents: Array) -> Array:
    return np.stack((exponents[0::2], exponents[1::2]), axis=-1).reshape(len(exponents) // 2, -1)
