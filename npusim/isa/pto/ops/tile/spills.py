"""Describes what the device library writes outside a result's valid region.

Many of its instructions move whole blocks or whole registers. What they leave after the end of a
row is not part of any result, so an op adds it to its task's scratch:

    task.scratch += row_tails(dst, rows, used_bytes, BLOCK_BYTES)
"""

from npusim.base.finding import Finding
from npusim.isa.numerics.formats import U8
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Overlap
from npusim.isa.pto.ir.legality import target_name
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import element_count, row_pitch
from npusim.memory.layout import round_up
from npusim.memory.window import Window

SHORT_INDICES = 1 << 16
"""How many elements a 16-bit index or offset can reach."""


def row_tails(tile: Tile, rows: int, used: int, unit: int) -> tuple[Window, ...]:
    """Find the padding that is overwritten when rows of `used` bytes are written in whole units."""
    size = min(round_up(used, unit), row_pitch(tile)) - used
    if size <= 0 or not rows or tile.layout.boxed:
        return ()
    return (tile.pointer.plus(used).window(U8, (rows, row_pitch(tile)), (size, 1)),)


def overrun(node: Node, tile: Tile, rows: int, written: int, how: str, hint: str) -> Finding | None:
    """Warn if rows of `written` bytes end past a tile. `how` says what the library does."""
    excess = (rows - 1) * row_pitch(tile) + written - element_count(tile) * tile.type.element.size
    if excess <= 0:
        return None
    message = (
        f"{node.name} {how} on {target_name(node)}, "
        f"so it overwrites {excess} bytes past the end of {tile.name}"
    )
    return node.finding("device", "warning", message, hint)


def wrapped_index(node: Node, tile: Tile, reach: int, limit: int = SHORT_INDICES) -> Finding | None:
    """Report an op that reaches more elements of a tile than the library's index can count."""
    if reach <= limit:
        return None
    message = (
        f"{node.name} reaches {reach} elements into {tile.name}, and on {target_name(node)} "
        f"its index wraps at {limit}, so the later ones are misplaced"
    )
    return node.finding("device", "error", message, "split the op into tiles of fewer rows")


def in_place(result: Tile, source: Tile, offset: int = 0) -> Overlap:
    """Allow any overlap with a source that lies `offset` bytes into a result, row on row."""
    same_rows = result.layout == source.layout or result.shape[0] == 1
    return "any" if same_rows and source.address == result.address + offset else "never"
