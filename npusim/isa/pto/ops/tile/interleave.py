"""Interleaving of two tiles' columns, and its inverse. Only A5 has them, in `ptoas` after 0.60.

The meanings are those of pto-isa's `TInterleave.hpp` and `TDeInterleave.hpp`.
"""

import numpy as np

from npusim.base.errors import KernelError
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import by_target
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    differ,
    each,
    row_major,
    same_valid_rows,
    same_valid_shape,
    tiles,
)
from npusim.isa.pto.ops.tile.base import TileOp, TileTask, refine, shared_element
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.element_types import UP_TO_32_BITS
from npusim.isa.pto.translate.registry import Step

ops = TileOps(
    pipe="V",
    price=("interleave", "interleave"),
    overlap="never",
    types=by_target(a3="", a5=UP_TO_32_BITS),
)

_EVEN_COLUMNS = each(lambda type: (type.valid_cols or 0) % 2 == 0, "to have pairs of columns", 0)


def _halves(node: Node) -> str | None:
    src, *results = tiles(node)
    half = src.type.valid_cols and src.type.valid_cols // 2
    wrong = (dst for dst in results if differ(half, dst.type.valid_cols))
    return next((f"needs {half} valid columns in {dst.name}" for dst in wrong), None)


def _require_pairs(node: Node, tile: Tile) -> None:
    if tile.shape[1] % 2:
        message = f"{node.name} needs pairs of columns, and {tile.name} has {tile.shape[1]}"
        raise KernelError(message)


@ops.issue("pto.tinterleave", flow="move", rules=(row_major(), same_valid_shape(), _EVEN_COLUMNS))
def tinterleave(node: Node) -> Step:
    """Each row of `dst0`, followed by that of `dst1`, takes from `src0` and `src1` in turn."""
    node.require_operands(4)
    op = TileOp(node, "binary", "interleave", shared_element(node, 0, 1, 2, 3))

    def compute(src0: Array, src1: Array) -> list[Array]:
        return np.hsplit(np.stack((src0, src1), axis=-1).reshape(len(src0), -1), 2)

    def step(core: AICore, src0: Tile, src1: Tile, dst0: Tile, dst1: Tile) -> TileTask:
        _require_pairs(node, dst0)
        regions = [tile.region(*dst0.shape) for tile in (src0, src1, dst0, dst1)]
        return op.task(dst0, compute, regions[:2], regions[2:])

    return step


@ops.issue("pto.tdeinterleave", flow="move", rules=(row_major(), same_valid_shape(), _EVEN_COLUMNS))
def tdeinterleave(node: Node) -> Step:
    """`dst0` takes the even columns and `dst1` the odd ones, of one source or two side by side."""
    count = node.require_operands(3, 4)
    if count == 3:
        rules = row_major(), same_valid_rows(), _EVEN_COLUMNS, _halves
        refine(node, rules=rules)
    op = TileOp(node, "binary", "deinterleave", shared_element(node, *range(count)))

    def compute(*sources: Array) -> tuple[Array, Array]:
        joined = np.hstack(sources)
        return joined[:, 0::2], joined[:, 1::2]

    def step(core: AICore, *operands: Tile) -> TileTask:
        *sources, dst0, dst1 = operands
        sizer = sources[0] if count == 3 else dst0
        _require_pairs(node, sizer)
        rows, cols = sizer.shape
        results = [dst.region(rows, cols * len(sources) // 2) for dst in (dst0, dst1)]
        return op.task(dst0, compute, [src.region(rows, cols) for src in sources], results)

    return step
