"""VMI's ops that make vectors from scalars and constants, or move lanes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.core.work.aicore import VECTOR_BYTES
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.ir.kinds import MASK, VECTOR, Kind
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro import arithmetic, rearrange
from npusim.isa.pto.ops.vector.rules import (
    differing,
    indices_as_wide,
    one_type,
    scalar_fits,
    vectors_of,
)
from npusim.isa.pto.ops.vector.vmi.layouts import Layout, layout_of
from npusim.isa.pto.ops.vector.vmi.rules import (
    LANEWISE,
    all_or_no_layouts,
    lanes_of,
    masks_govern,
    one_element,
    scalar_is_element,
    vmi,
)
from npusim.isa.pto.syntax.tree import Group, Item, Value
from npusim.isa.pto.syntax.types import VectorType
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
    group_count,
    require_results,
)
from npusim.isa.pto.vecscope.registers import (
    interleave,
    reinterpret,
    require_lanes,
    same_lanes,
    same_type,
    vector_type,
)

ops = OpTable(flow="move", rules=vmi())


def _groups_tile_registers(node: Node) -> str | None:
    type = vector_type(node.results[0])
    size, per_register = (
        type.lanes // group_count(node, type.lanes),
        VECTOR_BYTES // type.element.size,
    )
    if size < type.lanes and size % per_register and per_register % size:
        return f"has groups of {size} lanes, which must divide or fill registers of {per_register}"
    return None


def _picks_own_lanes(node: Node) -> str | None:
    source, indices, result = vectors_of(node)
    if lanes_of(indices) != lanes_of(result):
        return f"has {lanes_of(indices)} indices for {lanes_of(result)} lanes"
    return differing([source, result], lanes=False)


def _from_one_lane_each(node: Node) -> str | None:
    source, groups = node.operands[0], group_count(node, lanes_of(node.results[0]))
    if VECTOR.holds(source.type) and lanes_of(source) != groups:
        return f"needs one lane for each group in {source.name}, which has {lanes_of(source)}"
    return None


ops.instruction(
    "pto.vmi.vci",
    "pto.vmi.iota",
    "pto.vmi.group_iota",
    price="simple",
    types=rearrange.RAMPS,
    rules=vmi(scalar_fits, _groups_tile_registers),
)(rearrange.vci)
ops.instruction("pto.vmi.vselr", price="shuffle", rules=vmi(_picks_own_lanes, indices_as_wide))(
    rearrange.vselr
)


@ops.instruction(
    "pto.vmi.vbrc",
    "pto.vmi.broadcast",
    "pto.vmi.group_broadcast",
    price="simple",
    rules=vmi(one_element, scalar_is_element, _from_one_lane_each),
)
def broadcast(node: Node) -> VectorInstruction:
    """Copy a scalar to every lane, or each lane of a short vector to its group."""
    node.require_operands(1)
    lanes = vector_type(node.results[0]).lanes
    groups = group_count(node, lanes)
    if groups == 1:
        return rearrange.broadcast(node)
    require_lanes(node.operands[0], groups)
    return VectorInstruction(lambda unit, vector: vector.repeat(lanes // groups, axis=-1))


@ops.instruction("pto.vmi.constant", price="simple")
def vector_constant(node: Node) -> VectorInstruction:
    type, written = vector_type(node.results[0]), node.attribute("value")
    numbers = written if isinstance(written, list) else [written]
    if len(numbers) not in (1, type.lanes):
        raise InputError(f"{node.name} has {len(numbers)} values for {type.lanes} lanes")
    vector = np.broadcast_to([constant(each, type.element) for each in numbers], type.lanes).copy()
    return _pure(node, lambda: vector)


@ops.instruction(
    "pto.vmi.vintlv",
    "pto.vmi.vdintlv",
    price="interleave",
    rules=vmi(one_type, all_or_no_layouts, masks_govern(0), merges=True),
)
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
    require_lanes(half, vector_type(whole).lanes)
    return rearrange.require_halved(whole, half)


@ops.instruction("pto.vmi.compress", price="shuffle", rules=LANEWISE)
def compress(node: Node) -> VectorInstruction:
    same_lanes(*node.results, *node.operands[:1])
    return _pure(node, rearrange.squeeze, VECTOR, MASK)


def _signless(node: Node) -> str | None:
    result = node.results[0]
    return None if vector_type(result).signless else f"needs i8, i16 or i32 in {result.name}"


@ops.instruction(
    "pto.vmi.active_prefix_index", flow=None, price="shuffle", rules=(*LANEWISE, _signless)
)
def active_prefix_index(node: Node) -> VectorInstruction:
    type = vector_type(node.results[0])
    dtype = type.element.dtype
    return _pure(node, lambda mask: rearrange.active_before(mask, type.lanes).astype(dtype), MASK)


def _numbers_in(items: Sequence[Item]) -> list[int]:
    """List the integers among some operands, inside any number of brackets."""
    inner = (_numbers_in(item.items) if isinstance(item, Group) else [item] for item in items)
    return [each for found in inner for each in found if isinstance(each, int)]


def _channel_layouts(node: Node) -> str | None:
    """Require two or four contiguous channels, of a whole that is contiguous or dealt to them."""
    whole, *channels = sorted(vectors_of(node), key=lanes_of, reverse=True)
    if len(channels) not in (2, 4):
        return f"takes 2 or 4 channels, not {len(channels)}"
    for vector in (whole, *channels):
        layout = layout_of(vector)
        is_dealt = vector is whole and layout == Layout("deinterleaved", len(channels))
        if layout and layout.kind != "contiguous" and not is_dealt:
            return f"cannot take the {layout.kind} layout of {vector.name}"
    return None


_CHANNELS = vmi(one_element, all_or_no_layouts, _channel_layouts)


@ops.instruction("pto.vmi.shuffle", price="shuffle", rules=vmi(one_element, all_or_no_layouts))
def shuffle(node: Node) -> VectorInstruction:
    """Put the lanes that a list of constants names into the result."""
    indices = np.array(node.attribute("indices", _numbers_in(node.operation.items)), np.intp)
    lanes = vector_type(node.operands[0]).lanes
    require_lanes(node.results[0], indices.size)
    if indices.min() < 0 or indices.max() >= lanes:
        raise InputError(f"the indices of {node.name} must be from 0 to {lanes - 1}")
    return _pure(node, lambda vector: vector[..., indices], VECTOR)


@ops.instruction("pto.vmi.channel_split", price="interleave", rules=_CHANNELS)
def channel_split(node: Node) -> VectorInstruction:
    count = _channel_count(node.operands[0], node.results)
    return _pure(node, lambda vector: _channels(vector, count), VECTOR)


@ops.instruction("pto.vmi.channel_merge", price="interleave", rules=_CHANNELS)
def channel_merge(node: Node) -> VectorInstruction:
    return _pure(node, interleave, *[VECTOR] * _channel_count(node.results[0], node.operands))


def _channels(vector: Array, count: int) -> list[Array]:
    return [vector[..., channel::count].copy() for channel in range(count)]


def _channel_count(whole: Value, channels: Sequence[Value]) -> int:
    if len(channels) < 2:
        raise InputError(f"{whole.name} needs two or more channels")
    require_lanes(whole, same_type(*channels).lanes * len(channels))
    return len(channels)


def _pure(node: Node, function: Callable[..., Any], *kinds: Kind) -> VectorInstruction:
    node.takes(*kinds)
    return VectorInstruction(lambda unit, *values: function(*values))
