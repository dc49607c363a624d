"""VMI's arithmetic, conversions, reductions and rearrangements."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.isa.numerics.convert import constant, decode
from npusim.isa.numerics.formats import FORMATS, U8, Array, Format
from npusim.isa.pto.ir.kinds import MASK, VECTOR, Kind, is_mask
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro import arithmetic, convert, rearrange, reduce
from npusim.isa.pto.ops.vector.vmi.masks import mask_logic
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import VectorType
from npusim.isa.pto.vecscope.instruction import (
    Behaviour,
    Instructions,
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

ops = Instructions("pto.vmi.")

ops.define("vaddc", "vaddcs", "vsubc", "vsubcs")(arithmetic.with_carry)
ops.define("vmull")(arithmetic.vmull)
ops.define("vinterpret_cast", "bitcast")(convert.vbitcast)
ops.define("vci", "iota", "group_iota")(rearrange.vci)
ops.define("vselr")(rearrange.vselr)

_TYPED = {
    **{
        f"{name}{kind}": f"v{name}" for name in ("add", "sub", "mul", "min", "max") for kind in "fi"
    },
    **{f"{name}{kind}": f"v{name}" for name in ("neg", "abs") for kind in "fi"},
    **{name: f"v{name}" for name in ("sqrt", "exp", "ln", "relu", "not")},
    **{f"{name}i": f"v{name}" for name in ("and", "or", "xor", "shl")},
    "divf": "vdiv",
    "shrui": "vshr",
    "shrsi": "vshr",
    "fma": "vmadd",
}
"""The older names of elementwise ops."""
_STATED_SIGNS = {"shrsi": "i", "extsi": "i", "sitofp": "i", "fptosi": "i"} | dict.fromkeys(
    ("shrui", "extui", "fptoui"), "u"
)
_UNSIGNED_IF_SIGNLESS = ("max", "min", "shr")
_PREDICATES = {prefix + name: (prefix, name) for name in COMPARISONS for prefix in ("", *"osu")}


def _read_as(value: Value, sign: str | None = None, signless: str = "u") -> Format:
    """The format of a vector's lanes, if an op states a sign or has one for signless integers."""
    type = vector_type(value)
    if type.element.is_float or not (sign or type.signless):
        return type.element
    return FORMATS[f"{sign or signless}{type.element.bits}"]


@ops.define(*(name for name in arithmetic.ELEMENTWISE if name != "vmadd"), *_TYPED)
def elementwise(node: Node) -> Behaviour:
    name = mnemonic(node)
    function, order = arithmetic.ELEMENTWISE[_TYPED.get(name, name)]
    if is_mask(node.results[0].type):
        return mask_logic(node, function)
    element = vector_type(node.results[0]).element
    if function in _UNSIGNED_IF_SIGNLESS:
        element = _read_as(node.results[0], _STATED_SIGNS.get(name))
    return arithmetic.lane_arithmetic(node, function, order, element)


@ops.define("vexpdif")
def vexpdif(node: Node) -> Behaviour:
    """`exp(x - max)`, always in f32."""
    element = same_type(*node.operands[:2]).element
    return arithmetic.governed(
        node, 2, lambda x, m: np.exp(decode(x, element) - decode(m, element))
    )


@ops.define("vcmp", "vcmps", "cmpf", "cmpi")
def vcmp(node: Node) -> Behaviour:
    """A predicate may say that it is ordered (`o`), signed (`s`) or unsigned (`u`)."""
    written = node.attribute("cmp") or word(node, "predicate")
    prefix, name = node.choose("comparison", written, _PREDICATES)
    element = _read_as(node.operands[0], {"s": "i", "u": "u"}.get(prefix))

    def test(lhs: Array, rhs: Array) -> Array:
        holds = compare(name, lhs, rhs, element)
        if prefix not in ("o", "u") or not element.is_float:
            return holds
        unordered = np.isnan(decode(lhs, element)) | np.isnan(decode(rhs, element))
        return np.where(unordered, prefix == "u", holds)

    return arithmetic.comparison(node, test, element)


@ops.define("vsel", "select")
def vsel(node: Node) -> Behaviour:
    """The mask comes first here."""
    arithmetic.accept_pmode(node, masked=False)
    node.takes(MASK, VECTOR, VECTOR)
    physical = arithmetic.selection(node)
    return physical._replace(step=lambda unit, mask, a, b: physical.step(unit, a, b, mask))


@ops.define("vcvt", "extf", "truncf", "fptosi", "fptoui", "sitofp", "extsi", "extui", "trunci")
def vcvt(node: Node) -> Behaviour:
    """Every lane keeps its place."""
    node.takes(VECTOR, *optional(MASK, has_mask(node)))
    given, made = vector_type(node.operands[0]), vector_type(node.results[0])
    if given.lanes * given.element.packed != made.lanes * made.element.packed:
        raise InputError(f"{node.name} must keep the number of lanes")
    sign, signless = _STATED_SIGNS.get(mnemonic(node)), _signless_in_conversion(node)
    source = _read_as(node.operands[0], sign, signless)
    target = _read_as(node.results[0], sign, signless)
    modes = node.attribute("rounding"), node.attribute("saturate")
    lanes = convert.converter(node, source, target, *modes)
    return arithmetic.governed(node, 1, lambda vector: lanes(vector).view(made.element.dtype))


def _signless_in_conversion(node: Node) -> str:
    """`ptoas` makes them unsigned in `vcvt`. Where it then has no instruction, the manual holds."""
    source, target = vector_type(node.operands[0]).element, vector_type(node.results[0]).element
    has_unsigned_form = not target.is_float and (not source.is_float or target.bits == U8.bits)
    return "u" if mnemonic(node) == "vcvt" and has_unsigned_form else "i"


_REDUCTIONS = {
    form.format(short): name
    for short, name in reduce.REDUCTIONS.items()
    for form in ("vc{}", "reduce_{}f", "reduce_{}i", "group_reduce_{}f", "group_reduce_{}i")
}


@ops.define(*_REDUCTIONS)
def reduction(node: Node) -> Behaviour:
    """One lane for each group."""
    node.ignore("reassoc")
    arithmetic.accept_pmode(node, masked=False)
    name, lanes = _REDUCTIONS[mnemonic(node)], vector_type(node.operands[0]).lanes
    groups, type = group_count(node, lanes), vector_type(node.results[0])
    _require_lanes(node.results[0], groups)
    element = _read_as(node.results[0]) if name in _UNSIGNED_IF_SIGNLESS else type.element
    compute = reduce.reducer(node, name, groups, element)
    return Behaviour(
        lambda unit, vector, mask: compute(vector, mask).view(type.element.dtype), gate=lanes
    )


@ops.define("vchist", "vdhist")
def histogram(node: Node) -> Behaviour:
    node.takes(VECTOR, VECTOR, MASK)
    dtype = same_lanes(*node.results, node.operands[0]).element.dtype
    cumulative = mnemonic(node) == "vchist"

    def step(unit: VectorUnit, bins: Array, samples: Array, mask: Mask) -> Array:
        return reduce.add_histogram(bins.view(dtype), samples, mask, 0, cumulative=cumulative)

    return Behaviour(step)


@ops.define("vbrc", "broadcast", "group_broadcast")
def broadcast(node: Node) -> Behaviour:
    """A scalar to every lane, or each lane of a short vector to its group."""
    node.require_operands(1)
    lanes = vector_type(node.results[0]).lanes
    groups = group_count(node, lanes)
    if groups == 1:
        return rearrange.broadcast(node)
    _require_lanes(node.operands[0], groups)
    return Behaviour(lambda unit, vector: vector.repeat(lanes // groups, axis=-1))


@ops.define("constant")
def vector_constant(node: Node) -> Behaviour:
    type, written = vector_type(node.results[0]), node.attribute("value")
    numbers = written if isinstance(written, list) else [written]
    vector = np.broadcast_to([constant(each, type.element) for each in numbers], type.lanes).copy()
    return _pure(node, lambda: vector)


@ops.define("vintlv", "vdintlv")
def vintlv(node: Node) -> Behaviour:
    node.takes(VECTOR, VECTOR, MASK)
    arithmetic.accept_pmode(node, masked=False)
    return rearrange.interleaving(node)


@ops.define("vunzip")
def vunzip(node: Node) -> Behaviour:
    """The low and the high half of each lane."""
    low, high = require_results(node, 2)
    dtype = same_type(low, high).element.dtype
    _require_halves(node.operands[0], low)
    return _pure(node, lambda vector: _channels(reinterpret(vector, dtype), 2), VECTOR)


@ops.define("vzip")
def vzip(node: Node) -> Behaviour:
    """Lanes from their low and high halves."""
    same_type(*node.operands)
    dtype = _require_halves(node.results[0], node.operands[0]).element.dtype
    return _pure(node, lambda low, high: interleave(low, high).view(dtype), VECTOR, VECTOR)


def _require_halves(whole: Value, half: Value) -> VectorType:
    _require_lanes(half, vector_type(whole).lanes)
    return rearrange.require_halved(whole, half)


@ops.define("compress")
def compress(node: Node) -> Behaviour:
    same_lanes(*node.results, *node.operands[:1])
    return _pure(node, rearrange.squeeze, VECTOR, MASK)


@ops.define("active_prefix_index")
def active_prefix_index(node: Node) -> Behaviour:
    type = vector_type(node.results[0])
    dtype = type.element.dtype
    return _pure(node, lambda mask: rearrange.active_before(mask, type.lanes).astype(dtype), MASK)


@ops.define("shuffle")
def shuffle(node: Node) -> Behaviour:
    indices = np.array(node.attribute("indices", node.literals), np.intp)
    lanes = vector_type(node.operands[0]).lanes
    _require_lanes(node.results[0], indices.size)
    if indices.min() < 0 or indices.max() >= lanes:
        raise InputError(f"the indices of {node.name} must be from 0 to {lanes - 1}")
    return _pure(node, lambda vector: vector[..., indices], VECTOR)


@ops.define("channel_split")
def channel_split(node: Node) -> Behaviour:
    count = _channel_count(node.operands[0], node.results)
    return _pure(node, lambda vector: _channels(vector, count), VECTOR)


@ops.define("channel_merge")
def channel_merge(node: Node) -> Behaviour:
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


def _pure(node: Node, function: Callable[..., Any], *kinds: Kind) -> Behaviour:
    node.takes(*kinds)
    return Behaviour(lambda unit, *values: function(*values))
