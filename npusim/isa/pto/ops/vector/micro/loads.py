"""Contiguous loads. A distribution says how many bytes are read and which lanes they go to."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from npusim.core.work.aicore import BLOCK_BYTES, VECTOR_BYTES
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.values import Buffer
from npusim.isa.pto.ir.kinds import BUFFER, INTEGER, MASK
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers
from npusim.isa.pto.ops.vector import rules
from npusim.isa.pto.ops.vector.micro.addressing import Addressing
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.access_log import LiveParts
from npusim.isa.pto.vecscope.instruction import VectorInstruction, inferred, keyword, word
from npusim.isa.pto.vecscope.registers import (
    BLOCKS,
    WIDTHS,
    Mask,
    Number,
    join,
    reinterpret,
    same_type,
    split,
    vector_type,
)
from npusim.isa.pto.vecscope.unit import VectorUnit
from npusim.isa.tile.masks import unpack_mask

ops = OpTable(flow="move")


class Distribution(NamedTuple):
    """A load of `size` bytes, aligned to that or to 32, which `arrange` turns into a register."""

    size: int
    arrange: Callable[[Array], Array]
    parts: int
    """The number of equal parts of the bytes that each make the same part of the register."""


def _repeated(width: int, times: int) -> Distribution:
    """Describe a load that repeats each element of `width` bytes several times."""
    count = VECTOR_BYTES // (width * times)
    return Distribution(
        count * width, lambda octets: join(split(octets, count).repeat(times, axis=-2)), count
    )


def _sampled(width: int, step: int) -> Distribution:
    """Describe a load that keeps the first of every `step` elements."""
    element, count = f"u{width}", VECTOR_BYTES // width
    return Distribution(
        VECTOR_BYTES * step, lambda octets: octets.view(element)[..., ::step], count
    )


def _widened(width: int, times: int) -> Distribution:
    """Describe a load that extends each element with zeros."""
    narrow, wide, count = f"u{width}", f"u{width * times}", VECTOR_BYTES // (width * times)
    return Distribution(count * width, lambda octets: octets.view(narrow).astype(wide), count)


_DISTRIBUTIONS = {
    "NORM": Distribution(VECTOR_BYTES, lambda octets: octets, VECTOR_BYTES),
    **{f"BRC_{name}": _repeated(size, VECTOR_BYTES // size) for name, size in WIDTHS.items()},
    "BRC_BLK": _repeated(BLOCK_BYTES, BLOCKS),
    "US_B8": _repeated(1, 2),
    "US_B16": _repeated(2, 2),
    "E2B_B16": _repeated(2, BLOCK_BYTES // 2),
    "E2B_B32": _repeated(4, BLOCK_BYTES // 4),
    "DS_B8": _sampled(1, 2),
    "DS_B16": _sampled(2, 2),
    **{f"UNPK_{name}": _widened(size, 2) for name, size in WIDTHS.items()},
    "UNPK4": _widened(1, 4),
    "UNPK4_B8": _widened(1, 4),
    "SPLT4CHN": _sampled(1, 4),
    "SPLT4CHN_B8": _sampled(1, 4),
    "SPLT2CHN_B8": _sampled(1, 2),
    "SPLT2CHN_B16": _sampled(2, 2),
}
_DEINTERLEAVED = {"BDINTLV": BLOCK_BYTES, **{f"DINTLV_{name}": n for name, n in WIDTHS.items()}}

_MASK_BYTES = VECTOR_BYTES // 8
_MASK_DISTRIBUTIONS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "NORM": (_MASK_BYTES, lambda bits: bits),
    "US": (_MASK_BYTES // 2, lambda bits: bits.repeat(2, axis=-1)),
    "DS": (_MASK_BYTES * 2, lambda bits: bits[..., ::2]),
}
_OLDER_NAMES = ("UNPK4_B8", "SPLT4CHN_B8")
_LOAD = (numbers("index"), rules.updated_base)


@ops.instruction("pto.vlds", "pto.uvld", price="load", rules=_LOAD)
def vlds(node: Node) -> VectorInstruction:
    """Load a register. `vlds` needs an aligned address, and `uvld` takes any."""
    node.takes(BUFFER, INTEGER)
    mode = str(node.attribute("dist", "NORM")).upper()
    size, arrange, parts = node.choose("distribution", mode, _DISTRIBUTIONS)
    if mode in _OLDER_NAMES:
        node.illegal(f"has no distribution {mode}", f"write {mode.removesuffix('_B8')}")
    if mode.startswith("SPLT"):
        inferred(node, f"which channel {mode} loads")
    place = Addressing(node, 0, results=1)
    dtype = vector_type(node.results[0]).element.dtype
    site = place.reader(1 if node.name == "pto.uvld" else min(size, BLOCK_BYTES))

    def step(
        unit: VectorUnit, src: Buffer, offset: Number, wanted: LiveParts | None = None
    ) -> Array:
        return reinterpret(arrange(unit.load(site, src, offset * place.scale, size, wanted)), dtype)

    return VectorInstruction(step, place.advance, "load", mode, load_parts=parts)


@ops.instruction("pto.vldsx2", price="load", rules=(*_LOAD, rules.one_type))
def vldsx2(node: Node) -> VectorInstruction:
    """Load two registers: the even elements or blocks into one, and the odd into the other."""
    node.takes(BUFFER, INTEGER)
    mode = str(word(node, "dist")).upper()
    pairs = VECTOR_BYTES // keyword(node, "distribution", mode, _DEINTERLEAVED)
    place = Addressing(node, 0, results=2)
    dtype = same_type(*node.results[:2]).element.dtype
    site, chunk = place.reader(BLOCK_BYTES), np.dtype(f"V{VECTOR_BYTES // pairs}")

    def step(
        unit: VectorUnit, src: Buffer, offset: Number, wanted: LiveParts | None = None
    ) -> tuple[Array, Array]:
        chunks = unit.load(site, src, offset * place.scale, 2 * VECTOR_BYTES, wanted).view(chunk)
        return reinterpret(chunks[..., 0::2], dtype), reinterpret(chunks[..., 1::2], dtype)

    return VectorInstruction(step, place.advance, "load", mode, load_parts=pairs)


@ops.instruction("pto.plds", flow=None, price="load", rules=_LOAD)
@ops.instruction("pto.pldi", flow=None, price="load", rules=(*_LOAD, rules.immediate_offset))
def load_mask(node: Node) -> VectorInstruction:
    """Load a mask. The offset of `plds` counts bytes, and that of `pldi` aligned units."""
    node.takes(BUFFER, INTEGER)
    mode = str(word(node, "dist")).upper()
    size, arrange = keyword(node, "distribution", mode, _MASK_DISTRIBUTIONS)
    alignment = min(size, BLOCK_BYTES)
    place = Addressing(node, 0, results=1, unit=alignment if node.name == "pto.pldi" else 1)
    site = place.reader(alignment)
    node.require(node.results[0], MASK)

    def step(unit: VectorUnit, src: Buffer, offset: Number) -> Mask:
        octets = unit.load(site, src, offset * place.scale, size)
        return Mask(arrange(unpack_mask(octets, 8 * size)))

    return VectorInstruction(step, place.advance, "load", mode, indirect=True)
