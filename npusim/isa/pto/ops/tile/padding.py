"""The padding that A2 and A3 copy along with valid elements, since a copy moves whole blocks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ops.tile.base import TileTask, lies_on
from npusim.memory.layout import round_up


def copy_padding(task: TileTask, src: Tile, dst: Tile, rows: range, *, whole_rows: bool) -> None:
    """Make a task also copy what follows the valid columns of `src` in some rows.

    That is the rest of each row if `whole_rows`, and else the rest of its last 32-byte block.
    """
    first, room = src.shape[1], min(src.type.cols, dst.type.cols)
    end = room if whole_rows else min(room, round_up(first, BLOCK_BYTES // src.type.element.size))
    if not (task.results and rows and first < end) or lies_on(dst, src):
        return
    place = len(rows), end - first, rows.start, first
    task.compute = partial(_and_copy, task.compute, len(task.sources), len(task.results))
    task.sources = [*task.sources, src.region(*place)]
    task.results = [*task.results, dst.region(*place)]


def _and_copy(compute: Callable[..., Any], sources: int, results: int, *operands: Any) -> list[Any]:
    values = compute(*operands[:sources], *operands[sources + 1 :])
    return [*(values if results > 1 else [values]), operands[sources]]
