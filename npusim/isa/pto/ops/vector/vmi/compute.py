"""VMI's arithmetic, conversions, reductions and rearrangements."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.isa.numerics.convert import constant, decode
from npusim.isa.numerics.formats import U8, Array
from npusim.isa.pto.ir.kinds import MASK, VECTOR, Kind
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro import arithmetic, convert, rearrange, reduce
from npusim.isa.pto.ops.vector.vmi.signs import (
    SIGNLESS_ARE_UNSIGNED,
    read_as,
    stated_sign,
)
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import VectorType
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
    group_count,
    has_mask,
    mnemonic,
    optional,
    require_results,
    word,
)
from npusim.isa.pto.vecscope.registers import (
    Mask,
    interleave,
    reinterpret,
    same_lanes,
    same_type,
    vector_type,
)
from npusim.isa.pto.vecscope.unit import VectorUnit
from npusim.isa.tile.masks import COMPARISONS, compare

ops = OpTable()

ops.instruction("pto.vmi.vaddc", "pto.vmi.vaddcs", "pto.vmi.vsubc", "pto.vmi.vsubcs", price="add")(
    arithmetic.with_carry
)
ops.instruction("pto.vmi.vmull", price="multiply")(arithmetic.vmull)
ops.instruction("pto.vmi.vinterpret_cast", "pto.vmi.bitcast", price="simple")(convert.vbitcast)
ops.instruction("pto.vmi.vci", "pto.vmi.iota", "pto.vmi.group_iota", price="simple")(rearrange.vci)
ops.instruction("pto.vmi.vselr", price="shuffle")(rearrange.vselr)

_PREDICATES = {prefix + name: (prefix, name) for name in COMPARISONS for prefix in ("", *"osu")}


@ops.instruction("pto.vmi.vexpdif", price="exp")
def vexpdif(node: Node) -> VectorInstruction:
    """Compute `exp(x - max)`, always in f32."""
    element = same_type(*node.operands[:2]).element
    return arithmetic.governed(
        node, 2, lambda x, m: np.exp(decode(x, element) - decode(m, element))
    )


@ops.instruction("pto.vmi.vcmp", "pto.vmi.vcmps", "pto.vmi.cmpf", "pto.vmi.cmpi", price="simple")
def vcmp(node: Node) -> VectorInstruction:
    """Compare lanes, by a predicate that may be ordered (`o`), signed (`s`) or unsigned (`u`)."""
    written = node.attribute("cmp") or word(node, "predicate")
    prefix, name = node.choose("comparison", written, _PREDICATES)
    element = read_as(node.operands[0], {"s": "i", "u": "u"}.get(prefix))

    def test(lhs: Array, rhs: Array) -> Array:
        holds = compare(name, lhs, rhs, element)
        if prefix not in ("o", "u") or not element.is_float:
            return holds
        unordered = np.isnan(decode(lhs, element)) | np.isnan(decode(rhs, element))
        return np.where(unordered, prefix == "u", holds)

    return arithmetic.comparison(node, test, element)


@ops.instruction("pto.vmi.vsel", "pto.vmi.select", price="simple")
def vsel(node: Node) -> VectorInstruction:
    """Choose between two vectors by a mask, which is VMI's first operand."""
    arithmetic.accept_pmode(node, masked=False)
    node.takes(MASK, VECTOR, VECTOR)
    physical = arithmetic.selection(node)
    return physical._replace(step=lambda unit, mask, a, b: physical.step(unit, a, b, mask))


@ops.instruction(
    "pto.vmi.vcvt",
    "pto.vmi.extf",
    "pto.vmi.truncf",
    "pto.vmi.fptosi",
    "pto.vmi.fptoui",
    "pto.vmi.sitofp",
    "pto.vmi.extsi",
    "pto.vmi.extui",
    "pto.vmi.trunci",
    price="convert",
)
def vcvt(node: Node) -> VectorInstruction:
    """Convert each lane, which keeps its place."""
    node.takes(VECTOR, *optional(MASK, has_mask(node)))
    given, made = vector_type(node.operands[0]), vector_type(node.results[0])
    if given.lanes * given.element.packed != made.lanes * made.element.packed:
        raise InputError(f"{node.name} must keep the number of lanes")
    sign, signless = stated_sign(node), _signless_in_conversion(node)
    source = read_as(node.operands[0], sign, signless)
    target = read_as(node.results[0], sign, signless)
    modes = node.attribute("rounding"), node.attribute("saturate")
    lanes = convert.converter(node, source, target, *modes)
    return arithmetic.governed(node, 1, lambda vector: lanes(vector).view(made.element.dtype))


def _signless_in_conversion(node: Node) -> str:
    """Choose the sign of signless lanes: unsigned in `vcvt`, if `ptoas` has that instruction."""
    source, target = vector_type(node.operands[0]).element, vector_type(node.results[0]).element
    has_unsigned_form = not target.is_float and (not source.is_float or target.bits == U8.bits)
    return "u" if mnemonic(node) == "vcvt" and has_unsigned_form else "i"


@ops.instruction(
    "pto.vmi.vcadd",
    "pto.vmi.reduce_addf",
    "pto.vmi.reduce_addi",
    "pto.vmi.group_reduce_addf",
    "pto.vmi.group_reduce_addi",
    operation="sum",
    price="reduce_sum",
)
@ops.instruction(
    "pto.vmi.vcmax",
    "pto.vmi.reduce_maxf",
    "pto.vmi.reduce_maxi",
    "pto.vmi.group_reduce_maxf",
    "pto.vmi.group_reduce_maxi",
    operation="max",
    price="reduce_max",
)
@ops.instruction(
    "pto.vmi.vcmin",
    "pto.vmi.reduce_minf",
    "pto.vmi.reduce_mini",
    "pto.vmi.group_reduce_minf",
    "pto.vmi.group_reduce_mini",
    operation="min",
    price="reduce_max",
)
def reduction(node: Node) -> VectorInstruction:
    """Reduce the active lanes of each group to one lane."""
    node.ignore("reassoc")
    arithmetic.accept_pmode(node, masked=False)
    name, lanes = node.facts.operation, vector_type(node.operands[0]).lanes
    groups, type = group_count(node, lanes), vector_type(node.results[0])
    _require_lanes(node.results[0], groups)
    element = read_as(node.results[0]) if name in SIGNLESS_ARE_UNSIGNED else type.element
    compute = reduce.reducer(node, name, groups, element)
    return VectorInstruction(
        lambda unit, vector, mask: compute(vector, mask).view(type.element.dtype), mask_lanes=lanes
    )


@ops.instruction("pto.vmi.vchist", "pto.vmi.vdhist", price="simple")
def histogram(node: Node) -> VectorInstruction:
    node.takes(VECTOR, VECTOR, MASK)
    dtype = same_lanes(*node.results, node.operands[0]).element.dtype
    cumulative = mnemonic(node) == "vchist"

    def step(unit: VectorUnit, bins: Array, samples: Array, mask: Mask) -> Array:
        return reduce.add_histogram(bins.view(dtype), samples, mask, 0, cumulative=cumulative)

    return VectorInstruction(step)


@ops.instruction("pto.vmi.vbrc", "pto.vmi.broadcast", "pto.vmi.group_broadcast", price="simple")
def broadcast(node: Node) -> VectorInstruction:
    """Copy a scalar to every lane, or each lane of a short vector to its group."""
    node.require_operands(1)
    lanes = vector_type(node.results[0]).lanes
    groups = group_count(node, lanes)
    if groups == 1:
        return rearrange.broadcast(node)
    _require_lanes(node.operands[0], groups)
    return VectorInstruction(lambda unit, vector: vector.repeat(lanes // groups, axis=-1))


@ops.instruction("pto.vmi.constant", price="simple")
def vector_constant(node: Node) -> VectorInstruction:
    type, written = vector_type(node.results[0]), node.attribute("value")
    numbers = written if isinstance(written, list) else [written]
    vector = np.broadcast_to([constant(each, type.element) for each in numbers], type.lanes).copy()
    return _pure(node, lambda: vector)


@ops.instruction("pto.vmi.vintlv", "pto.vmi.vdintlv", price="interleave")
def vintlv(node: Node) -> VectorInstruction:
    node.takes(VECTOR, VECTOR, MASK)
    arithmetic.accept_pmode(node, masked=False)
    return rearrange.interleaving(node)


@ops.instruction("pto.vmi.vunzip", price="interleave")
def vunzip(node: Node) -> VectorInstruction:
    """Split each lane into its low and its high half."""
    low, high = require_results(node, 2)
    dtype = same_type(low, high).element.dtype
    _require_halves(node.operands[0], low)
    return _pure(node, lambda vector: _channels(reinterpret(vector, dtype), 2), VECTOR)


@ops.instruction("pto.vmi.vzip", price="interleave")
def vzip(node: Node) -> VectorInstruction:
    """Join low and high halves into lanes of twice the width."""
    same_type(*node.operands)
    dtype = _require_halves(node.results[0], node.operands[0]).element.dtype
    return _pure(node, lambda low, high: interleave(low, high).view(dtype), VECTOR, VECTOR)


def _require_halves(whole: Value, half: Value) -> VectorType:
    _require_lanes(half, vector_type(whole).lanes)
    return rearrange.require_halved(whole, half)


@ops.instruction("pto.vmi.compress", price="shuffle")
def compress(node: Node) -> VectorInstruction:
    same_lanes(*node.results, *node.operands[:1])
    return _pure(node, rearrange.squeeze, VECTOR, MASK)


@ops.instruction("pto.vmi.active_prefix_index", price="shuffle")
def active_prefix_index(node: Node) -> VectorInstruction:
    type = vector_type(node.results[0])
    dtype = type.element.dtype
    return _pure(node, lambda mask: rearrange.active_before(mask, type.lanes).astype(dtype), MASK)


@ops.instruction("pto.vmi.shuffle", price="shuffle")
def shuffle(node: Node) -> VectorInstruction:
    indices = np.array(node.attribute("indices", node.literals), np.intp)
    lanes = vector_type(node.operands[0]).lanes
    _require_lanes(node.results[0], indices.size)
    if indices.min() < 0 or indices.max() >= lanes:
        raise InputError(f"the indices of {node.name} must be from 0 to {lanes - 1}")
    return _pure(node, lambda vector: vector[..., indices], VECTOR)


@ops.instruction("pto.vmi.channel_split", price="interleave")
def channel_split(node: Node) -> VectorInstruction:
    count = _channel_count(node.operands[0], node.results)
    return _pure(node, lambda vector: _channels(vector, count), VECTOR)


@ops.instruction("pto.vmi.channel_merge", price="interleave")
def channel_merge(node: Node) -> VectorInstruction:
    return _pure(node, interleave, *[VECTOR] * _channel_count(node.results[0], node.operands))


def _channels(vector: Array, count: int) -> list[Array]:
    return [vector[..., channel::count].copy() for channel in range(count)]


def _channel_count(whole: Value, channels: Sequence[Value]) -> int:
    if len(channels) < 2:
        raise InputError(f"{whole.name} needs two or more channels")
    _require_lanes(whole, same_type(*channels).lanes * len(channels))
    return len(channels)


def _require_lanes(value: Value, lanes: int) -> None:
    if (given := vector_type(value).lanes) != lanes:
        raise InputError(f"{value.name} has {given} lanes, and needs {lanes} here")


def _pure(node: Node, function: Callable[..., Any], *kinds: Kind) -> VectorInstruction:
    node.takes(*kinds)
    return VectorInstruction(lambda unit, *values: function(*values))
