"""Conversion between element types, after pto-isa's `TCvt.hpp` and TileLib's `tcvt.py`."""

from collections.abc import Callable, Mapping

import numpy as np

from npusim.core.work.aicore import BLOCK_BYTES, VECTOR_BYTES
from npusim.isa.numerics.convert import convert, decode, encode
from npusim.isa.numerics.formats import F16, F32, FORMATS, I8, I16, I32, I64, U8, Array, Format
from npusim.isa.numerics.rounding import Rounding, round_to_integral
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Need, Rule, Scratch, by_target
from npusim.isa.pto.ir.legality import target_name
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    Named,
    differ,
    each,
    on_scratch,
    row_major,
    scratch_tile,
    spelt,
    tiles,
)
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    refine,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.element_types import (
    FP4,
    FP8,
    INT64,
    UP_TO_32_BITS,
    full_precision,
    is_low_precision,
)
from npusim.isa.pto.ops.tile.scratch import UNUSED, gives_addresses
from npusim.isa.pto.translate.registry import Step
from npusim.memory.layout import Pair, blocks, round_up

ops = TileOps(flow="convert", pipe="V")

ROUND_MODES: Mapping[str, Rounding | None] = {
    "NONE": None,
    "RINT": "rint",
    "CAST_RINT": "rint",
    "ROUND": "round",
    "FLOOR": "floor",
    "CEIL": "ceil",
    "TRUNC": "trunc",
    "ODD": "odd",
}
_HIF8 = FORMATS["hif8"]
_LANES = VECTOR_BYTES // I32.size
_MAX_REPEATS = 255

_WRAPPING = {F16: (I8, U8, I16), F32: (I16,), I32: (I16,), I64: (I32,)}
"""For each source type, the narrower integers that both libraries can leave unsaturated."""
_PAIRS_ON_A3 = {
    "f32": "f16 bf16 f32 i16 i32 i64",
    "f16": "f32 i8 u8 i16 i32 i4x2",
    "bf16": "f32 i32",
    "i8": "f16",
    "u8": "f16",
    "i4x2": "f16",
    "i16": "f16 f32",
    "i32": "f16 f32 i16 i64",
    "i64": "f32 i32",
}
"""For each source type, the results for which the A2/A3 library has an instruction."""
_LOW_PRECISION_PAIRS = {
    "f32": FP8,
    "f16": "hif8",
    "bf16": FP4,
    **dict.fromkeys(FP4.split(), "bf16"),
    **dict.fromkeys(FP8.split(), "f32"),
}
"""The conversions to and from small floats that A5 has."""


def _asks_to_saturate(node: Node, default: bool = False) -> bool:
    word = node.attribute("satmode", node.attribute("sat_mode", "ON" if default else "OFF"))
    return node.choose("satmode", word, {"ON": True, "OFF": False})


def _staged_bytes(source: Format, target: Format, shape: Pair, source_cols: int) -> int:
    """Count the bytes in which A2 and A3 hold i32 values, on the way to a narrower integer."""
    rows, cols = shape
    if not cols or target.is_float or (source, target.bits) not in ((F32, 16), (F16, 16), (F16, 8)):
        return 0
    if source is F16:
        width = min(cols, _LANES)
        masked = VECTOR_BYTES // 2 + round_up(width * I16.size, BLOCK_BYTES)
        return max(round_up(width * I32.size, BLOCK_BYTES), masked if target.bits == 8 else 0)
    repeats, rest = divmod(cols, _LANES)
    tails = (min(rows, _MAX_REPEATS) - 1) * source_cols + rest if rest else 0
    return round_up(max(min(repeats, _MAX_REPEATS) * _LANES, tails) * I32.size, BLOCK_BYTES)


def _staging(src: Tile, dst: Tile) -> int:
    source, target = src.type.element, dst.type.element
    return _staged_bytes(source, target, dst.shape, src.type.cols) if target in (I8, I16) else 0


def _counted(tile: Named, sizes: tuple[int | None, int | None]) -> list[int | None]:
    """Turn a tile's sizes into counts of values, where FP4 has two in each element."""
    axis = int(tile.type.blayout == "row_major") if tile.type.element.name in FP4.split() else None
    return [size * 2 if size and index == axis else size for index, size in enumerate(sizes)]


def _same_extents(node: Node) -> str | None:
    src, dst = tiles(node)
    owners = [value.owner for value in node.operands if value.owner]
    extents = {"valid shape": (_counted(src, src.valid), _counted(dst, dst.valid))}
    if all(owner.attributes.get("pto.view_semantics") != "subview" for owner in owners):
        extents["shape"] = _counted(src, src.shape), _counted(dst, dst.shape)
    for what, (ours, theirs) in extents.items():
        if any(map(differ, ours, theirs)):
            sizes = f"{src.name} has {spelt(ours)} values and {dst.name} has {spelt(theirs)}"
            return f"needs one {what}, but {sizes}"
    return None


def _low_precision_pair(node: Node) -> str | None:
    source, target = (tile.type.element.name for tile in tiles(node))
    is_small = is_low_precision(source) or is_low_precision(target)
    if is_small and target not in _LOW_PRECISION_PAIRS.get(source, "").split():
        return f"cannot convert {source} to {target} on {target_name(node)}"
    return None


def sizes_scratch(position: int) -> Rule:
    """Ask for a static valid shape in the tile from which `ptoas` checks or makes an op's scratch.

    It makes none in a function that gives its own addresses.
    """
    wanted = "to have its valid shape in its type, to size the scratch"
    rule = each(lambda type: None not in (type.valid_rows, type.valid_cols), wanted, position)
    return lambda node: (
        rule(node) if scratch_tile(node) or not gives_addresses(node.function) else None
    )


def _room_to_stage(node: Node) -> str | None:
    (src, dst), tmp = tiles(node), scratch_tile(node)
    formats = src.type.element, dst.type.element
    if _asks_to_saturate(node) or not _staged_bytes(*formats, (1, 1), 1):
        return None
    rows, cols = dst.valid
    if tmp is None or rows is None or cols is None:
        return sizes_scratch(-1)(node)
    needed = _staged_bytes(*formats, (rows, cols), src.type.cols)
    return (
        f"needs {needed} bytes in {tmp.name}, which has {tmp.size}" if tmp.size < needed else None
    )


_COMMON_RULES = _same_extents, on_scratch(row_major, full_precision)


@ops.issue(
    "pto.tcvt",
    price="convert",
    overlap="forward",
    scratch=Scratch(1, Need(_staging, "i32 values, for a float that wraps to i8 or i16")),
    types=by_target(a3=f"{UP_TO_32_BITS} {INT64}", a5=f"{UP_TO_32_BITS} {INT64} {FP8} {FP4}"),
    rules=by_target(
        a3=(full_precision(), *_COMMON_RULES, _room_to_stage),
        a5=(_low_precision_pair, *_COMMON_RULES),
    ),
)
def tcvt(node: Node) -> Step:
    """`dst = saturate(round(src))`. Between floats of one type it rounds to whole numbers."""
    node.require_operands(2, 3)
    source, target = tile_element(node, 0), tile_element(node, -1)
    saturate = _saturates(node, source, target)
    if saturate:
        refine(node, scratch=Scratch(1, UNUSED))
    if not node.machine.is_a5:
        _warn_of_missing_pair(node, source, target)
    compute = _conversion(node, source, target, saturate)
    op = TileOp(node, "convert", target.name, source, result_bits=target.bits // target.packed)

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        rows, cols = dst.shape
        source_cols = blocks(cols * target.packed, source.packed)
        result = dst.region(rows, source_cols * source.packed // target.packed)
        return op.task(dst, compute, [src.region(rows, source_cols)], [result])

    return with_scratch(node, step, 2)


def _saturates(node: Node, source: Format, target: Format) -> bool:
    can_wrap = target in _WRAPPING.get(source, ())
    asked = _asks_to_saturate(node, follows_tilelib(node) and not can_wrap and target is not _HIF8)
    if target.is_float:
        return asked and not (source.is_float and target.bits > source.bits)
    # The A2/A3 overload without a scratch tile ignores OFF for every other pair.
    return asked or not (can_wrap or node.machine.is_a5 or len(node.operands) == 3)


def _rounding(node: Node, source: Format, target: Format) -> Rounding:
    rounding = node.choice("rmode", ROUND_MODES, "CAST_RINT")
    if target is _HIF8:
        return "round"  # both libraries always ask for this
    if follows_tilelib(node) or rounding not in (None, "odd"):
        return rounding or "rint"
    if rounding and (source, target) == (F32, F16):
        return rounding
    return "trunc" if source.is_float and not target.is_float else "rint"


def _conversion(
    node: Node, source: Format, target: Format, saturate: bool
) -> Callable[[Array], Array]:
    """Choose the function from stored source elements to stored results."""
    rounding = _rounding(node, source, target)
    if source is target and source.is_float:
        return lambda src: encode(round_to_integral(decode(src, source), rounding), target)
    wraps = source.is_float and not saturate and target in _WRAPPING.get(source, ())
    if not wraps or follows_tilelib(node):
        return lambda src: convert(src, source, target, rounding, saturate)

    # pto-isa keeps the low bits of an i32, which A2 and A3 saturate and A5 only does for infinity.
    def by_way_of_i32(src: Array) -> Array:
        wide = convert(src, source, I32, rounding, saturate=not node.machine.is_a5)
        return np.where(np.isposinf(src), -1, wide).astype(target.dtype)

    return by_way_of_i32


def _warn_of_missing_pair(node: Node, source: Format, target: Format) -> None:
    known = _PAIRS_ON_A3.get(source.name, "").split()
    if target.name in known or is_low_precision(source.name) or is_low_precision(target.name):
        return
    message = (
        f"A2 and A3 have no instruction from {source} to {target}, "
        f"so there {node.name} leaves {node.operands[-1].name} as it was"
    )
    steps = [name for name in known if target.name in _PAIRS_ON_A3.get(name, "").split()]
    hint = f"convert to {steps[0]} first" if steps else "go by way of signed integers, f16 or f32"
    node.report("device", "warning", message, hint)
