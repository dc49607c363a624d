"""Contiguous stores, and the fence that orders them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from npusim.core.work.aicore import BLOCK_BYTES, VECTOR_BYTES
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.values import Buffer
from npusim.isa.pto.ir.kinds import BUFFER, INTEGER, MASK, VECTOR
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers
from npusim.isa.pto.ops.vector import rules
from npusim.isa.pto.ops.vector.micro.addressing import Addressing
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.fences import FENCES
from npusim.isa.pto.vecscope.instruction import VectorInstruction, inferred, keyword, word
from npusim.isa.pto.vecscope.registers import (
    BLOCKS,
    WIDTHS,
    Mask,
    Number,
    interleave,
    reinterpret,
    same_lanes,
    vector_type,
)
from npusim.isa.pto.vecscope.unit import VectorUnit
from npusim.isa.tile.masks import pack_mask

ops = OpTable(flow="move")


class Distribution(NamedTuple):
    """`arrange` turns a register into the bytes to store, of which the mask picks equal parts."""

    arrange: Callable[[Array], Array]
    lanes: int
    """The number of parts that the mask picks from, or 0 if it is ignored."""
    alignment: int = BLOCK_BYTES


def _whole(width: int) -> Distribution:
    return Distribution(lambda vector: vector, VECTOR_BYTES // width)


def _first(width: int) -> Distribution:
    return Distribution(lambda vector: reinterpret(vector, f"u{width}")[..., :1], 0, width)


def _packed(width: int, kept: int) -> Distribution:
    """Describe a store of the low `kept` bytes of each element."""
    return Distribution(
        lambda vector: reinterpret(vector, f"u{kept}")[..., :: width // kept], VECTOR_BYTES // width
    )


def _merged(width: int, channels: int) -> Distribution:
    """Describe a store that interleaves the channels that each block holds one after another."""

    def arrange(vector: Array) -> Array:
        leading = vector.shape[:-1]
        planes = reinterpret(vector, f"u{width}").reshape(*leading, BLOCKS, channels, -1)
        return planes.swapaxes(-1, -2).reshape(*leading, -1)

    return Distribution(arrange, VECTOR_BYTES // (width * channels))


_DISTRIBUTIONS = {
    **{f"NORM_{name}": _whole(width) for name, width in WIDTHS.items()},
    **{f"1PT_{name}": _first(width) for name, width in WIDTHS.items()},
    "PK_B16": _packed(2, 1),
    "PK_B32": _packed(4, 2),
    "PK_B64": _packed(8, 4),
    "PK4_B32": _packed(4, 1),
    "MRG4CHN_B8": _merged(1, 4),
    "MRG2CHN_B8": _merged(1, 2),
    "MRG2CHN_B16": _merged(2, 2),
}
_INTERLEAVED = {f"INTLV_{name}": np.dtype(f"u{width}") for name, width in WIDTHS.items()}
_MASK_STEPS = {"NORM": 1, "PK": 2}
_MASK_BITS = {
    "PK_B16": 16,
    "PK_B32": 32,
    "PK_B64": 32,
    "PK4_B32": 32,
    "MRG4CHN_B8": 32,
    "MRG2CHN_B8": 16,
    "MRG2CHN_B16": 32,
}
"""The width of the mask, for the distributions that do not take that of the stored lanes."""
_STORE = (numbers("index"), rules.updated_base)


def _mask_fits_distribution(node: Node) -> str | None:
    bits = _MASK_BITS.get(node.attribute("dist"))
    is_plain = vector_type(node.operands[0]).element.name in rules.COMPUTABLE.split()
    return rules.masks_are(node, bits) if bits and is_plain else rules.masks_fit(node)


@ops.instruction("pto.vsts", price="store", rules=(*_STORE, _mask_fits_distribution))
def vsts(node: Node) -> VectorInstruction:
    node.takes(VECTOR, BUFFER, INTEGER, MASK)
    bits = min(vector_type(node.operands[0]).element.bits, 32)
    mode = str(node.attribute("dist", f"NORM_B{bits}")).upper()
    arrange, lanes, alignment = node.choose("distribution", mode, _DISTRIBUTIONS)
    if merges := mode.startswith("MRG"):
        inferred(node, f"the layout that {mode} merges")
    place = Addressing(node, 1)
    site = place.writer(alignment)

    def step(unit: VectorUnit, vector: Array, dst: Buffer, offset: Number, mask: Mask) -> None:
        live = mask.live(lanes) if lanes else None
        unit.store(site, dst, offset * place.scale, arrange(vector), live)

    return VectorInstruction(step, place.advance, "store", mode, mask_lanes=0 if merges else lanes)


@ops.instruction("pto.vstsx2", price="store", rules=(*_STORE, rules.one_type, rules.masks_fit))
def vstsx2(node: Node) -> VectorInstruction:
    """Store two registers, interleaved. The mask is ignored."""
    node.takes(VECTOR, VECTOR, BUFFER, INTEGER, MASK)
    same_lanes(*node.operands[:2])
    mode = str(word(node, "dist")).upper()
    dtype, place = keyword(node, "distribution", mode, _INTERLEAVED), Addressing(node, 2)
    site = place.writer(BLOCK_BYTES)

    def step(
        unit: VectorUnit, low: Array, high: Array, dst: Buffer, offset: Number, mask: Mask
    ) -> None:
        both = interleave(reinterpret(low, dtype), reinterpret(high, dtype))
        unit.store(site, dst, offset * place.scale, both)

    return VectorInstruction(step, place.advance, "store", mode)


@ops.instruction("pto.psts", flow=None, price="store", rules=_STORE)
@ops.instruction("pto.psti", flow=None, price="store", rules=(*_STORE, rules.immediate_offset))
def store_mask(node: Node) -> VectorInstruction:
    """Store a mask. The offset of `psts` counts bytes, and that of `psti` whole stores."""
    node.takes(MASK, BUFFER, INTEGER)
    mode = str(word(node, "dist")).upper()
    bits = VECTOR_BYTES // keyword(node, "distribution", mode, _MASK_STEPS)
    place = Addressing(node, 1, unit=bits // 8 if node.name == "pto.psti" else 1)
    site = place.writer(bits // 8)

    def step(unit: VectorUnit, mask: Mask, dst: Buffer, offset: Number) -> None:
        unit.store(site, dst, offset * place.scale, pack_mask(mask.lanes(bits)))

    return VectorInstruction(step, place.advance, "store", mode)


@ops.instruction("pto.mem_bar", price="fence")
def mem_bar(node: Node) -> VectorInstruction:
    """Pass a fence. Accesses already run in order, so only timing and the race check see it."""
    node.require_operands(0)
    kind = node.choose("kind", word(node, "kind"), {kind: kind for kind in FENCES})
    return VectorInstruction(lambda unit: unit.fence(kind), mode=kind)
