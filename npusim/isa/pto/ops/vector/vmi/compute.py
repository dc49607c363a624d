"""VMI's arithmetic, conversions, reductions and rearrangements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.core.errors import InputError
from npusim.isa.numerics.convert import constant, decode
from npusim.isa.numerics.formats import FORMATS, Array, Format
from npusim.isa.pto.kinds import (
    MASK,
    VECTOR,
    Kind,
    is_mask,
    is_vector,
)
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.vector.micro import arithmetic, convert, rearrange, reduce
from npusim.isa.pto.ops.vector.registers import Mask, interleave, vector_type
from npusim.isa.pto.ops.vector.table import Behaviour, Instructions, group_count, mnemonic, word
from npusim.isa.pto.ops.vector.unit import VectorUnit
from npusim.isa.pto.ops.vector.vmi.masks import mask_logic
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.tile.masks import COMPARISONS, compare

ops = Instructions("pto.vmi.")

ops.define("vaddc", "vaddcs")(arithmetic.with_carry)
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
_STATED_SIGNS = {"shrui": "u", "extui": "u", "shrsi": "i", "extsi": "i", "sitofp": "i"}
_PREDICATES = {prefix + name: (prefix, name) for name in COMPARISONS for prefix in ("", *"osu")}


def _read_as(value: Value, sign: str | None) -> Format:
    """The format of a vector's lanes. Where the sign matters, signless integers are unsigned."""
    type = vector_type(value)
    if type.element.is_float or not (sign or type.signless):
        return type.element
    return FORMATS[f"{sign or 'u'}{type.element.bits}"]


@ops.define(*(name for name in arithmetic.ELEMENTWISE if name != "vmadd"), *_TYPED)
def elementwise(node: Node) -> Behaviour:
    name = mnemonic(node)
    function, order = arithmetic.ELEMENTWISE[_TYPED.get(name, name)]
    if is_mask(node.results[0].type):
        return mask_logic(node, function)
    element = vector_type(node.results[0]).element
    if function == "shr":
        element = _read_as(node.results[0], _STATED_SIGNS.get(name))
    return arithmetic.lane_arithmetic(node, function, order, element)


@ops.define("vexpdif")
def vexpdif(node: Node) -> Behaviour:
    """`exp(x - max)`, always in f32."""
    element = vector_type(node.operands[0]).element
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
    source = _read_as(node.operands[0], _STATED_SIGNS.get(mnemonic(node)))
    target = vector_type(node.results[0])
    if vector_type(node.operands[0]).lanes * source.packed != target.lanes * target.element.packed:
        raise InputError(f"{node.name} must keep the number of lanes")
    modes = node.attribute("rounding"), node.attribute("saturate")
    return arithmetic.governed(node, 1, convert.converter(node, source, target.element, *modes))


@ops.define(
    *(f"vc{name}" for name in reduce.REDUCTIONS),
    *(
        f"{g}reduce_{name}{kind}"
        for g in ("", "group_")
        for name in reduce.REDUCTIONS
        for kind in "fi"
    ),
)
def reduction(node: Node) -> Behaviour:
    """One lane for each group."""
    node.ignore("reassoc")
    arithmetic.accept_pmode(node, masked=False)
    name = next(reduction for key, reduction in reduce.REDUCTIONS.items() if key in node.name)
    lanes = vector_type(node.operands[0]).lanes
    groups = group_count(node, lanes)
    if vector_type(node.results[0]).lanes != groups:
        raise InputError(f"the result of {node.name} needs one lane for each of {groups} groups")
    compute = reduce.reducer(node, name, groups)
    return Behaviour(lambda unit, vector, mask: compute(vector, mask), gate=lanes)


@ops.define("vchist", "vdhist")
def histogram(node: Node) -> Behaviour:
    node.takes(VECTOR, VECTOR, MASK)
    cumulative = mnemonic(node) == "vchist"

    def step(unit: VectorUnit, bins: Array, samples: Array, mask: Mask) -> Array:
        return reduce.add_histogram(bins, samples, mask, 0, cumulative=cumulative)

    return Behaviour(step)


@ops.define("vbrc", "broadcast", "group_broadcast")
def broadcast(node: Node) -> Behaviour:
    """A scalar to every lane, or each lane of a short vector to its group."""
    node.require_operands(1)
    lanes = vector_type(node.results[0]).lanes
    groups = group_count(node, lanes)
    if groups == 1:
        return rearrange.broadcast(node)
    if not is_vector(node.operands[0].type) or vector_type(node.operands[0]).lanes != groups:
        raise InputError(f"{node.name} needs one lane for each of {groups} groups")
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
    arithmetic.accept_pmode(node, masked=True)
    shuffle = rearrange.shuffler(node)
    return Behaviour(lambda unit, lhs, rhs, mask: tuple(map(mask.zeroing, shuffle(lhs, rhs))))


@ops.define("compress")
def compress(node: Node) -> Behaviour:
    return _pure(node, rearrange.squeeze, VECTOR, MASK)


@ops.define("active_prefix_index")
def active_prefix_index(node: Node) -> Behaviour:
    type = vector_type(node.results[0])
    dtype = type.element.dtype
    return _pure(node, lambda mask: rearrange.active_before(mask, type.lanes).astype(dtype), MASK)


@ops.define("shuffle")
def shuffle(node: Node) -> Behaviour:
    indices = np.array(node.attribute("indices", node.literals), np.intp)
    return _pure(node, lambda vector: vector[..., indices], VECTOR)


@ops.define("channel_split")
def channel_split(node: Node) -> Behaviour:
    channels = len(node.results)
    return _pure(node, lambda v: [v[..., i::channels].copy() for i in range(channels)], VECTOR)


@ops.define("channel_merge")
def channel_merge(node: Node) -> Behaviour:
    return _pure(node, interleave, *[VECTOR] * len(node.operands))


def _pure(node: Node, function: Callable[..., Any], *kinds: Kind) -> Behaviour:
    node.takes(*kinds)
    return Behaviour(lambda unit, *values: function(*values))
