"""Quantisation to integers and to MX formats, after pto-isa's `TQuant.hpp` and `TDequant.hpp`."""

from collections.abc import Mapping

import numpy as np

from npusim.base.errors import KernelError
from npusim.base.finding import Finding
from npusim.core.task import Operand
from npusim.core.work.aicore import VECTOR_BYTES
from npusim.isa.numerics.convert import encode
from npusim.isa.numerics.formats import BF16, F32, FORMATS, I8, U8, Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import S_TO_V, V_TO_S, Need, Scratch, by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    col_major,
    each,
    holds,
    on_scratch,
    row_major,
    same_shape,
    same_valid_rows,
    same_valid_shape,
)
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    flat,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.convert import sizes_scratch
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.element_types import FLOATS, INT8, INT16, full_precision
from npusim.isa.pto.ops.tile.mx_rules import MX_RULES, is_unrolled
from npusim.isa.pto.ops.tile.spills import overrun, row_tails
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.matmul import MX_GROUP
from npusim.isa.tile.quantize import ScaleRule, dequantize, mx_quantize, quantize
from npusim.memory.layout import FRACTAL_ROWS, Pair, round_up, scales

ops = TileOps(pipe="V", price="convert")

SCALE_RULES: Mapping[str, ScaleRule] = {"ocp": "ocp", "nv": "nv"}
MX_TARGETS = {"MXFP8": FORMATS["e4m3"], "MXFP4_E2M1": FORMATS["e2m1x2"]}


def _for_each_row(parameters: Tile, rows: int) -> Operand:
    """Find a scale or an offset for each row, in the first column of a tile or its only row."""
    return flat(parameters, rows, 1) if parameters.type.rows == 1 else parameters.region(rows, 1)


def _quant_operands(node: Node) -> str | None:
    """Apply the rules of `tquant`, whose result comes after one or two tiles of parameters."""
    dst = len(node.group("ins").values)
    rules = [holds(INT8, dst), same_valid_shape(0, dst), full_precision(1)]
    rules += [holds("f32", *range(2, dst))] if dst > 2 else []
    rules.append(on_scratch(lambda tmp: holds("f32", tmp)))
    if not node.machine.is_a5:
        parameters = range(1, dst)
        rules += [
            row_major(0, dst),
            on_scratch(row_major, lambda at: same_shape(0, at), lambda at: same_valid_shape(0, at)),
            col_major(*parameters),
            same_valid_rows(dst, *parameters),
            each(lambda type: type.valid_cols in (1, None), "to be one column", *parameters),
        ]
        rules += [sizes_scratch(0)] if node.scratch_at is None else []
    return next(filter(None, (rule(node) for rule in rules)), None)


def _rounded_values(src: Tile, *others: Tile) -> int:
    rows, cols = src.shape
    return ((rows - 1) * src.type.cols + cols) * F32.size


@ops.issue(
    "pto.tquant",
    flow="convert",
    overlap=("forward", "never", "never"),
    scratch=Scratch(-1, Need(_rounded_values, "as much as the source")),
    types="f32",
    rules=(_quant_operands,),
)
def tquant(node: Node) -> Step:
    """`dst[i, j] = saturate(rint(src[i, j] * scale[i] + offset[i]))`; `offset` is optional.

    Before A5 the library works in place, so `src` does not survive.
    """
    target, inputs = node.choice("quant_type", {"INT8_SYM": (I8, 2), "INT8_ASYM": (U8, 3)})
    if len(node.group("ins").values) != inputs or tile_element(node, 0) is not F32:
        raise KernelError(f"this form of {node.name} takes {inputs} f32 tiles as inputs")
    op = TileOp(node, "convert", target.name, F32, result_bits=target.bits)
    destroys_source = not node.machine.is_a5

    def compute(src: Array, scale: Array, offset: Array | float = 0.0) -> Array:
        return quantize(src, scale, offset, target)

    def step(core: AICore, src: Tile, *tiles: Tile) -> TileTask:
        *parameters, dst = tiles
        source = src.region(*dst.shape)
        by_row = [_for_each_row(tile, dst.shape[0]) for tile in parameters]
        task = op.task(dst, compute, [source, *by_row], [dst.valid])
        task.scratch = (source,) if destroys_source else ()
        return task

    return with_scratch(node, step, inputs + 1)


def _stores_whole_registers(node: Node, dst: Tile) -> bool:
    """Whether `tdequant` stores a row's last register whole: pto-isa makes one mask for all."""
    is_wide = dst.shape[1] * F32.size > VECTOR_BYTES
    return is_wide and node.machine.is_a5 and not follows_tilelib(node)


def _dequant_overrun(node: Node, src: Tile, scale: Tile, offset: Tile, dst: Tile) -> Finding | None:
    if not _stores_whole_registers(node, dst):
        return None
    written = round_up(dst.shape[1] * F32.size, VECTOR_BYTES)
    hint = f"give {dst.name} a multiple of {VECTOR_BYTES // F32.size} columns"
    return overrun(node, dst, dst.shape[0], written, "stores whole registers", hint)


@ops.issue(
    "pto.tdequant",
    flow="aligned",
    overlap="never",
    flags_before=by_target(a3=(V_TO_S, S_TO_V), a5=()),
    pitfalls=(_dequant_overrun,),
    types=f"{INT8} {INT16}",
    rules=by_target(a3=(holds("f32", 1, 2, 3), row_major(0, 3)), a5=(holds("f32", 1, 2, 3),)),
)
def tdequant(node: Node) -> Step:
    """`dst[i, j] = (src[i, j] - offset[i]) * scale[i]`."""
    node.require_operands(4)
    op = TileOp(node, "convert", F32.name, tile_element(node, 0), result_bits=F32.bits)

    def step(core: AICore, src: Tile, scale: Tile, offset: Tile, dst: Tile) -> TileTask:
        rows, cols = dst.shape
        by_row = [_for_each_row(tile, rows) for tile in (scale, offset)]
        task = op.task(dst, dequantize, [src.region(rows, cols), *by_row], [dst.valid])
        if _stores_whole_registers(node, dst):
            task.scratch = row_tails(dst, rows, cols * F32.size, VECTOR_BYTES)
        return task

    return step


@ops.issue("pto.tquant.mx", overlap="never", types=by_target(a3="", a5=FLOATS), rules=MX_RULES)
def tquant_mx(node: Node) -> Step:
    """Quantise in groups of 32, and write each group's exponent, maximum and multiplier.

    The multipliers of a 16-bit source are bf16, and that source's padding columns become zero.
    """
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
    scale_format = BF16 if source.size == BF16.size else source
    copies = 2 if axis and is_unrolled(node) else 1

    def compute(src: Array, zeros: int) -> tuple[Array | int, ...]:
        elements, exponents, maxima, multipliers = mx_quantize(src, source, target, axis, rule)
        stored = _interleave_row_pairs(exponents) if interleave else exponents
        scaling = encode(multipliers, scale_format).view(source.dtype).repeat(copies, axis=1)
        results = elements.view(dst_dtype), stored.view(exp_dtype), encode(maxima, source), scaling
        return (*results, *[exponents] * also_fragments, *[0] * zeros)

    def step(core: AICore, src: Tile, dst: Tile, *facts: Tile) -> TileTask:
        rows, cols = src.shape
        multiple = 2 * MX_GROUP if interleave else MX_GROUP
        if src.shape[axis] % multiple:
            raise KernelError(f"{src.name} is {rows} x {cols}: not whole groups of {multiple}")
        if axis:
            results = _facts_along_rows((rows, cols // MX_GROUP), copies, *facts)
        else:
            results = _facts_along_columns((rows // MX_GROUP, cols), interleave, *facts)
        spare = src.type.cols - cols if source is not F32 else 0
        padding = [src.region(rows, spare, 0, cols)] if spare else []
        elements = dst.region(rows, cols // target.packed)
        return op.task(src, compute, [src.valid], [elements, *results, *padding], [len(padding)])

    return step


def _facts_along_rows(
    groups: Pair, copies: int, exp: Tile, maxima: Tile, scaling: Tile, exp_zz: Tile | None = None
) -> list[Operand]:
    """Place the facts about `axis1` groups: end to end, but for exponents with several rows."""
    exponents = flat(exp, *groups) if exp.type.rows == 1 else exp.region(*groups)
    multipliers = flat(scaling, groups[0], groups[1] * copies)
    facts: list[Operand] = [exponents, flat(maxima, *groups), multipliers]
    if exp_zz:
        facts.append(exp_zz.pointer.matrix(U8, scales(FRACTAL_ROWS, groups[1]), groups))
    return facts


def _facts_along_columns(
    groups: Pair, interleave: bool, exp: Tile, maxima: Tile, scaling: Tile
) -> list[Operand]:
    """Place the facts about `axis0` groups, each at the pitch of its own tile."""
    rows, cols = groups
    exponents = exp.region(rows // 2, cols * 2) if interleave else exp.region(rows, cols)
    return [exponents, maxima.region(rows, cols), scaling.region(rows, cols)]


def _interleave_row_pairs(exponents: Array) -> Array:
    return np.stack((exponents[0::2], exponents[1::2]), axis=-1).reshape(len(exponents) // 2, -1)
