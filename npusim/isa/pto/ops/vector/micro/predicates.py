"""Instructions that make and combine masks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base.errors import UnsupportedError
from npusim.core.work.aicore import VECTOR_BYTES
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.ir.facts import Rule
from npusim.isa.pto.ir.kinds import INTEGER, MASK, VECTOR
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers, one_of
from npusim.isa.pto.ops.vector import rules
from npusim.isa.pto.ops.vector.micro.rearrange import HALVES, shuffler
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
    group_count,
    keyword,
    mnemonic,
    require_results,
    word,
)
from npusim.isa.pto.vecscope.registers import (
    Mask,
    Number,
    first_lanes,
    mask_shape,
    reinterpret,
    spread,
)
from npusim.isa.pto.vecscope.unit import VectorUnit

ops = OpTable()

_PATTERNS: dict[str, Callable[[Array, int], Array]] = {
    "PAT_ALL": lambda lane, lanes: lane >= 0,
    "PAT_ALLF": lambda lane, lanes: lane < 0,
    "PAT_H": lambda lane, lanes: lane < lanes // 2,
    "PAT_Q": lambda lane, lanes: lane < lanes // 4,
    "PAT_M3": lambda lane, lanes: lane % 3 == 0,
    "PAT_M4": lambda lane, lanes: lane % 4 == 0,
}
"""The manual puts the half and the quarter at the top; PTO-Gym's results have them lowest."""

LOGIC: dict[str, np.ufunc] = {
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "not": np.logical_not,
}


_COUNTS = (1, 2, 3, 4, 8, 16, 32, 64, 128)
"""The values of n that the instruction has a `PAT_VL<n>` for."""


def _encodable(node: Node) -> str | None:
    written = word(node, "pattern")
    if written in _PATTERNS or written in [f"PAT_VL{count}" for count in _COUNTS]:
        return None
    return f"has no {written}: n is {one_of(list(map(str, _COUNTS)))}, and pto.plt takes any count"


def _regrained(ratio: float) -> Rule:
    """Make the rule that a result's lanes are as wide as the source's, or this many times that."""

    def rule(node: Node) -> str | None:
        source, result = (rules.granularity(mask) for mask in rules.masks_of(node))
        if int(result[1:]) / int(source[1:]) in (1, ratio):
            return None
        return f"cannot make !pto.mask<{result}> of !pto.mask<{source}>"

    return rule


@ops.instruction(
    "pto.pset_b8",
    "pto.pset_b16",
    "pto.pset_b32",
    "pto.pge_b8",
    "pto.pge_b16",
    "pto.pge_b32",
    price="simple",
    rules=(rules.masks_as_named, _encodable),
)
def pattern(node: Node) -> VectorInstruction:
    """Make a named mask, or with `PAT_VL<n>` the first n lanes. VMI can repeat it in groups."""
    node.require_operands(0)
    lanes, width = mask_shape(node.results[0])
    size = lanes // group_count(node, lanes)
    name, lane = str(word(node, "pattern")).upper(), np.arange(lanes) % size
    count = name.removeprefix("PAT_VL")
    if name in _PATTERNS:
        mask = Mask.of(_PATTERNS[name](lane, size), width)
    elif count != name and count.isdecimal():
        mask = first_lanes(int(count[:9]), lanes, width, lanes // size)
    else:
        hint = f"try PAT_VL<n>, {', '.join(_PATTERNS)}"
        raise UnsupportedError(f"{node.name} has the unknown pattern '{name[:40]}'", hint=hint)
    return VectorInstruction(lambda unit: mask)


@ops.instruction(
    "pto.plt_b8",
    "pto.plt_b16",
    "pto.plt_b32",
    price="simple",
    rules=(rules.masks_as_named, numbers("i32", "i32")),
)
def plt(node: Node) -> VectorInstruction:
    """Give the mask for what remains of a count, and what will remain after it."""
    node.takes(INTEGER)
    node.ignore("post_update")
    lanes, width = mask_shape(node.results[0])

    def advance(unit: VectorUnit, remaining: int) -> int:
        return (remaining - lanes) * (remaining > lanes)  # no branch, so an unknown count flows on

    return VectorInstruction(lambda unit, remaining: first_lanes(remaining, lanes, width), advance)


@ops.instruction(
    "pto.pltm_b8",
    "pto.pltm_b16",
    "pto.pltm_b32",
    price="simple",
    rules=(rules.masks_as_named, numbers("i16", "i32")),
)
def pltm(node: Node) -> VectorInstruction:
    node.takes(INTEGER, INTEGER)
    lanes, width = mask_shape(node.results[0])

    def step(unit: VectorUnit, trip: Number, bound: Number) -> Mask:
        return first_lanes(bound - trip * lanes, lanes, width)

    return VectorInstruction(step)


@ops.instruction("pto.pand", "pto.por", "pto.pxor", price="simple")
@ops.instruction("pto.pnot", price="simple", rules=(rules.masks_alike,))
def logic(node: Node) -> VectorInstruction:
    """Combine masks bit by bit. The result is off wherever the last mask is."""
    function = LOGIC[mnemonic(node).removeprefix("p")]
    node.takes(*[MASK] * (function.nin + 1))

    def step(unit: VectorUnit, *masks: Mask) -> Mask:
        return Mask(function(*[mask.bits for mask in masks[:-1]]) & masks[-1].bits)

    return VectorInstruction(step, lanewise=True)


@ops.instruction("pto.psel", price="simple", rules=(rules.masks_alike,))
def psel(node: Node) -> VectorInstruction:
    node.takes(MASK, MASK, MASK)
    return VectorInstruction(lambda unit, a, b, choice: Mask(np.where(choice.bits, a.bits, b.bits)))


@ops.instruction("pto.pbitcast", price="simple")
def same_value(node: Node) -> VectorInstruction:
    """Give a register another type, and keep its lanes."""
    kind = VECTOR if node.name == "pto.vmi.ensure_layout" else MASK
    node.takes(kind)
    node.require(require_results(node, 1)[0], kind)
    return VectorInstruction(lambda unit, value: value, lanewise=True)


@ops.instruction("pto.ppack", price="simple", rules=(_regrained(1 / 2),))
def ppack(node: Node) -> VectorInstruction:
    """Pack every other bit of a mask into one half of the result."""
    start = _half(node).start
    return VectorInstruction(
        lambda unit, mask: Mask(spread(mask.bits[..., ::2], VECTOR_BYTES, start))
    )


@ops.instruction("pto.punpack", price="simple", rules=(_regrained(2),))
def punpack(node: Node) -> VectorInstruction:
    """Spread one half of a mask's bits, with a zero after each."""
    half = _half(node)
    return VectorInstruction(lambda unit, mask: Mask.of(mask.bits[..., half], VECTOR_BYTES))


def _half(node: Node) -> slice:
    node.takes(MASK)
    node.require(require_results(node, 1)[0], MASK)
    size = VECTOR_BYTES // 2
    start = keyword(node, "part", word(node, "part"), HALVES) * size
    return slice(start, start + size)


@ops.instruction(
    "pto.pintlv_b8",
    "pto.pintlv_b16",
    "pto.pintlv_b32",
    "pto.pdintlv_b8",
    "pto.pdintlv_b16",
    "pto.pdintlv_b32",
    price="simple",
    rules=(rules.masks_as_named,),
)
def pintlv(node: Node) -> VectorInstruction:
    """Interleave or deinterleave two masks. All the bits of a lane move together."""
    node.takes(MASK, MASK)
    shuffle, lane = shuffler(node), np.dtype(f"uint{node.name.rpartition('_b')[2]}")

    def step(unit: VectorUnit, lhs: Mask, rhs: Mask) -> tuple[Any, ...]:
        halves = shuffle(reinterpret(lhs.bits, lane), reinterpret(rhs.bits, lane))
        return tuple(Mask(reinterpret(half, np.bool_)) for half in halves)

    return VectorInstruction(step)
