"""Works out which bytes a tile op overwrites as scratch, and whether they are free for that."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from npusim.base.finding import Finding
from npusim.core.access import extent
from npusim.isa.numerics.formats import U8
from npusim.isa.pto.hardware.overlap import shared_bytes, tile_places
from npusim.isa.pto.hardware.state import AICore, capacity
from npusim.isa.pto.hardware.values import Pointer, Tile, require_aligned
from npusim.isa.pto.ir.facts import Need
from npusim.isa.pto.ir.legality import target_name
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import TileTask, element_count
from npusim.isa.pto.syntax.tree import Operation
from npusim.memory.window import Window

HIDDEN_UB = 184 * 1024
"""Where the A2/A3 library keeps scratch of its own: `TMP_UB_OFFSET` in `common/constants.hpp`."""
HIDDEN_NAME = "the library's scratch"
UNUSED = Need(lambda *operands: 0, "not used")
"""The need of an op that takes a scratch tile and leaves it alone."""


def without_scratch(node: Node, operands: Sequence[Any]) -> list[Any]:
    """List an op's operands as its step took them."""
    return [each for index, each in enumerate(operands) if index != node.scratch_at]


def scratch_of(
    node: Node, core: AICore, operands: Sequence[Any], task: TileTask
) -> tuple[Window | None, list[Finding]]:
    """Find the bytes that an op works in, if any, and what is wrong with them."""
    scratch, others = node.facts.scratch, without_scratch(node, operands)
    findings = []
    if scratch and node.scratch_at is not None:
        if node.machine.is_a5 and not scratch.on_a5:
            return None, []
        tile = operands[node.scratch_at]
        room = element_count(tile) * tile.type.element.size
        size = scratch.need.size(*others) if scratch.need else room
        start, pitch = tile.pointer, _pitch(tile)
    elif node.facts.hidden_ub and _gives_addresses(node.function):
        tile, room, pitch = None, 0, 0
        size = node.facts.hidden_ub.size(*others)
        start = Pointer(core.space("ub"), HIDDEN_UB, HIDDEN_NAME)
    else:
        return None, []
    rows, width = (1, size) if isinstance(size, int) else size
    if not (rows and width):
        return None, []
    require_aligned(start)
    dims: tuple[tuple[int, int], ...] = (rows, pitch or width), (width, 1)
    _, needed = extent(0, 1, dims)
    if tile and scratch and scratch.need and needed > room:
        findings.append(_too_small(node, operands, tile, room, needed, scratch.need))
        dims = ((min(needed, capacity(node.machine, "ub") - start.address), 1),)
    window = start.window(U8, *dims)
    return window, [*findings, *_collisions(node, operands, task, window)]


def _pitch(tile: Tile) -> int:
    by_row = tile.type.blayout == "row_major"
    return (tile.layout.rows if by_row else tile.layout.cols).outer


@lru_cache(maxsize=4)
def _gives_addresses(function: Operation) -> bool:
    """Whether a function places its own tiles. Otherwise nothing shows what lies where in UB."""
    return any(op.name == "pto.alloc_tile" and op.group("addr").values for op in function.walk())


def _too_small(
    node: Node, operands: Sequence[Any], tile: Tile, room: int, needed: int, need: Need
) -> Finding:
    message = (
        f"{node.name} works in {needed} bytes of scratch on {target_name(node)}, and {tile.name} "
        f"has {room}, so it runs on into the bytes that follow"
    )
    hint = f"enlarge {tile.name}: the op needs {need.description}"
    return Finding("scratch", "error", message, tile_places(node, operands, tile.name), hint)


def _collisions(
    node: Node, operands: Sequence[Any], task: TileTask, window: Window
) -> Iterator[Finding]:
    for role, group in (("source", task.sources), ("result", task.results)):
        for shared in filter(None, (shared_bytes(window, operand) for operand in group)):
            _, other, place = shared
            message = (
                f"{node.name} keeps working values in {window.name} on {target_name(node)}, "
                f"which overwrite its {role} {other.name} at {place}"
            )
            hint = f"give {window.name} bytes of its own"
            if window.name == HIDDEN_NAME:
                hint = f"move {other.name} below byte {HIDDEN_UB}, or give the op a scratch tile"
            places = tile_places(node, operands, window.name, other.name)
            yield Finding("scratch", "error", message, places, hint)
