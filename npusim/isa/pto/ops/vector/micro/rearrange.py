"""Instructions that make vectors from scalars, or move lanes within and between registers."""

from collections.abc import Callable
from operator import itemgetter

import numpy as np

from npusim.base.errors import InputError, KernelError
from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.ir.kinds import ANY, INTEGER, MASK, NUMBER, VECTOR, is_vector
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers
from npusim.isa.pto.ops.vector import rules
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import VectorType
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
    group_count,
    inferred,
    keyword,
    optional,
    require_results,
    word,
)
from npusim.isa.pto.vecscope.registers import (
    Mask,
    Number,
    interleave,
    invariant,
    lifter,
    reinterpret,
    same_lanes,
    same_type,
    spread,
    vector_type,
)
from npusim.isa.pto.vecscope.unit import VectorUnit

ops = OpTable()

HALVES = {"LOWER": 0, "HIGHER": 1}
_POSITIONS = {"LOWEST": slice(1), "HIGHEST": slice(-1, None)}
RAMPS = f"{rules.INTEGERS} f16 f32"
"""The elements that an index vector can have."""


def zipped(lhs: Array, rhs: Array) -> tuple[Array, Array]:
    """Interleave two vectors, and return the low and the high half."""
    both, lanes = interleave(lhs, rhs), lhs.shape[-1]
    return both[..., :lanes], both[..., lanes:]


def unzipped(lhs: Array, rhs: Array) -> tuple[Array, Array]:
    """Join two vectors, and return the even and the odd lanes."""
    both = np.concatenate(np.broadcast_arrays(lhs, rhs), axis=-1)
    return both[..., 0::2].copy(), both[..., 1::2].copy()


def shuffler(node: Node) -> Callable[[Array, Array], tuple[Array, Array]]:
    """Choose between interleaving and deinterleaving by an op's name."""
    return unzipped if "dintlv" in node.name else zipped


def squeeze(vector: Array, mask: Mask) -> Array:
    """Move the active lanes to the front, in order, and clear the rest."""
    inactive = ~mask.lanes(vector.shape[-1])
    return permute(mask.zeroing(vector), inactive.argsort(kind="stable"))


def active_before(mask: Mask, lanes: int) -> Array:
    """Count, for each lane, the lower ones that are active."""
    active = mask.lanes(lanes)
    return active.cumsum(-1) - active


def permute(vector: Array, indices: Array) -> Array:
    """Put `vector[indices[i]]` into each lane `i`."""
    if vector.ndim == 1:
        return vector[indices]
    return np.take_along_axis(vector, np.atleast_2d(indices), axis=-1)


def require_halved(wide: Value, narrow: Value) -> VectorType:
    """Return the type of a vector, whose lanes must be twice as wide as those of another."""
    type = vector_type(wide)
    if type.element.size != 2 * vector_type(narrow).element.size:
        raise InputError(f"the lanes of {wide.name} must be twice as wide as {narrow.name}'s")
    return type


def _position_needs_vector(node: Node) -> str | None:
    source = node.operands[0]
    if node.attribute("position") and not is_vector(source.type):
        return f"has a position, and {source.name} is not a vector"
    return None


def _from_scalar(node: Node) -> str | None:
    source = node.operands[0]
    return f"needs a scalar as {source.name}" if is_vector(source.type) else None


@ops.instruction("pto.vbr", flow="move", price="simple", rules=(_from_scalar, rules.scalar_fits))
@ops.instruction(
    "pto.vdup",
    flow="move",
    price="simple",
    types=rules.MASKABLE,
    rules=(rules.one_type, rules.scalar_fits, rules.masks_fit, _position_needs_vector),
)
def broadcast(node: Node) -> VectorInstruction:
    """Copy a scalar, or the lowest or highest lane of a vector, to every active lane."""
    node.takes(ANY, *optional(MASK, node.name == "pto.vdup"))
    type = vector_type(node.results[0])
    lane = keyword(node, "position", node.attribute("position", "LOWEST"), _POSITIONS)
    source = node.operands[0]
    lift = itemgetter((..., lane)) if is_vector(source.type) else lifter(source, type.element)

    def step(unit: VectorUnit, value: Number, mask: Mask | None = None) -> Array:
        vector = lift(value).repeat(type.lanes, axis=-1)
        return mask.zeroing(vector) if mask else vector

    used = np.zeros(type.lanes, np.bool_)
    used[lane] = True
    return VectorInstruction(step, only_lanes=Mask(used))


@ops.instruction("pto.vci", price="simple", types=RAMPS, rules=(rules.scalar_fits,))
def vci(node: Node) -> VectorInstruction:
    """Put `base + i` or `base - i` into lane `i`. VMI can start again in each group."""
    node.takes(NUMBER)
    type = vector_type(node.results[0])
    element, size = type.element, type.lanes // group_count(node, type.lanes)
    sign = keyword(node, "order", node.attribute("order", "ASC"), {"ASC": 1, "DESC": -1})
    ramp = sign * (np.arange(type.lanes) % size)
    lift = lifter(node.operands[0], element)
    return VectorInstruction(lambda unit, base: encode(decode(lift(base), element) + ramp, element))


@ops.instruction(
    "pto.vintlv", "pto.vdintlv", flow="move", price="interleave", rules=(rules.one_type,)
)
def vintlv(node: Node) -> VectorInstruction:
    node.takes(VECTOR, VECTOR)
    return interleaving(node)


def interleaving(node: Node) -> VectorInstruction:
    """Build an interleave or deinterleave of two vectors. VMI's mask changes nothing."""
    same_type(*node.operands[:2])
    same_lanes(node.operands[0], *require_results(node, 2))
    shuffle = shuffler(node)
    return VectorInstruction(lambda unit, lhs, rhs, *mask: shuffle(lhs, rhs))


@ops.instruction(
    "pto.vintlvv2", "pto.vdintlvv2", flow="move", price="interleave", rules=(rules.one_type,)
)
def vintlvv2(node: Node) -> VectorInstruction:
    """Give one of the two results of `vintlv` or `vdintlv`."""
    node.takes(VECTOR, VECTOR)
    inferred(node, node.name)
    shuffle, half = shuffler(node), keyword(node, "part", word(node, "part"), HALVES)
    return VectorInstruction(lambda unit, lhs, rhs: shuffle(lhs, rhs)[half])


@ops.instruction(
    "pto.vselr",
    "pto.vselrv2",
    flow="gather",
    price="shuffle",
    rules=(rules.keeps_type, rules.indices_as_wide),
)
def vselr(node: Node) -> VectorInstruction:
    """Pick lanes of a vector by index. An index past the last lane wraps round."""
    node.takes(VECTOR, VECTOR)
    if node.name == "pto.vselrv2":
        inferred(node, node.name)
    lanes, raw = vector_type(node.operands[0]).lanes, vector_type(node.operands[1]).element.raw
    return VectorInstruction(
        lambda unit, vector, indices: permute(vector, indices.view(raw).astype(np.intp) % lanes)
    )


@ops.instruction(
    "pto.vsqz", flow="move", price="shuffle", types=rules.COMPUTABLE, rules=(rules.one_type,)
)
def vsqz(node: Node) -> VectorInstruction:
    """Move the active lanes to the front, and leave their size in bytes for `vstur`."""
    node.takes(VECTOR, MASK)
    type = same_lanes(*node.results, node.operands[0])

    def step(unit: VectorUnit, vector: Array, mask: Mask) -> Array:
        unit.special.squeezed = int(mask.lanes(type.lanes).sum()) * type.element.size
        return squeeze(vector, mask)

    return VectorInstruction(step, mask_lanes=type.lanes, serial=True)


@ops.instruction("pto.vusqz", price="shuffle", types="i8 i16 i32", rules=(rules.one_type,))
def vusqz(node: Node) -> VectorInstruction:
    """Give each lane the number of active lanes below it. The vector operand is not used."""
    node.takes(VECTOR, MASK)
    type = vector_type(node.results[0])
    return VectorInstruction(
        lambda unit, _, mask: active_before(mask, type.lanes).astype(type.element.dtype)
    )


@ops.instruction(
    "pto.vpack",
    flow="move",
    price="simple",
    types="i16 u16 i32 u32",
    rules=(rules.holds(-1, "u8 u16"),),
)
def vpack(node: Node) -> VectorInstruction:
    """Pack the low half of each lane into one half of the result."""
    node.takes(VECTOR)
    require_halved(node.operands[0], node.results[0])
    type = vector_type(node.results[0])
    start = keyword(node, "part", word(node, "part"), HALVES) * type.lanes // 2
    dtype = type.element.dtype
    return VectorInstruction(
        lambda unit, v: spread(reinterpret(v, dtype)[..., ::2], type.lanes, start)
    )


@ops.instruction(
    "pto.vsunpack",
    "pto.vzunpack",
    price="simple",
    types=rules.INTEGERS,
    rules=(rules.holds(-1, rules.ALL_INTEGERS), numbers("index")),
)
def unpack(node: Node) -> VectorInstruction:
    """Widen one half of the lanes, with their sign or with zeros."""
    node.takes(VECTOR, INTEGER)
    type = require_halved(node.results[0], node.operands[0])
    size = type.element.size // 2
    narrow = np.dtype(f"{'i' if node.name == 'pto.vsunpack' else 'u'}{size}")

    def step(unit: VectorUnit, vector: Array, part: int) -> Array:
        if invariant(part) not in HALVES.values():
            raise KernelError(f"the part to unpack is {part}, and must be 0 or 1")
        half = vector[..., part * type.lanes : (part + 1) * type.lanes]
        return half.view(narrow).astype(type.element.dtype)

    return VectorInstruction(step)
