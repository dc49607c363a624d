"""Works out which bytes a tile op overwrites as scratch, and whether they are free for that."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from npusim.base.finding import Finding
from npusim.core.access import LIBRARY_SCRATCH, Dims
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.formats import U8
from npusim.isa.pto.hardware.overlap import shared_bytes, tile_places
from npusim.isa.pto.hardware.state import AICore, capacity
from npusim.isa.pto.hardware.values import Tile, require_aligned
from npusim.isa.pto.ir.facts import Need
from npusim.isa.pto.ir.legality import target_name
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import TileTask, element_count, row_pitch, valid_row_size
from npusim.isa.pto.syntax.tree import Operation
from npusim.memory.window import Window

HIDDEN_UB = 184 * 1024
"""Where the A2/A3 library keeps scratch of its own: `TMP_UB_OFFSET` in `common/constants.hpp`."""
UNUSED = Need(lambda *operands: 0, "not used")
"""The need of an op that takes a scratch tile and leaves it alone."""
ONE_BLOCK = Need(lambda *operands: BLOCK_BYTES, "32 bytes")
LIKE_RESULT = Need(
    lambda *operands: (operands[-1].shape[0], valid_row_size(operands[-1])),
    "the result's valid shape",
)


def without_scratch(node: Node, operands: Sequence[Any]) -> list[Any]:
    """List an op's operands as its step took them."""
    return [each for index, each in enumerate(operands) if index != node.scratch_at]


def scratch_of(
    node: Node, core: AICore, operands: Sequence[Any], task: TileTask
) -> tuple[Window | None, list[Finding]]:
    """Find the bytes that an op works in, if any, and what is wrong with them."""
    scratch, hidden = node.facts.scratch, node.facts.hidden_ub
    window, findings = None, list[Finding]()
    if scratch and node.scratch_at is not None:
        if scratch.on_a5 or not node.machine.is_a5:
            window, findings = _in_tile(node, operands, operands[node.scratch_at], scratch.need)
    elif hidden and gives_addresses(node.function):
        rows, width = _rows_and_width(hidden.size(*operands))
        if rows and width:
            window = scratch_window(core, HIDDEN_UB, ((rows * width, 1),), LIBRARY_SCRATCH)
    return window, findings + list(_collisions(node, operands, task, window) if window else ())


def scratch_window(core: AICore, address: int, dims: Dims, name: str | None) -> Window:
    """Make an operand of scratch bytes. The library's own stay out of the kernel's peak of UB."""
    ub = core.space("ub")
    peak, window = ub.high_water, Window(ub, address, U8.dtype, dims, name)
    if name == LIBRARY_SCRATCH:
        ub.high_water = peak
    return window


def _rows_and_width(size: int | tuple[int, int]) -> tuple[int, int]:
    return (1, size) if isinstance(size, int) else size


def _in_tile(
    node: Node, operands: Sequence[Any], tile: Tile, need: Need | None
) -> tuple[Window | None, list[Finding]]:
    """Find the bytes that an op uses of its scratch tile, and of what follows a small one."""
    room, pitch = element_count(tile) * tile.type.element.size, row_pitch(tile)
    rows, width = _rows_and_width(need.size(*without_scratch(node, operands)) if need else room)
    if not (rows and width):
        return None, []
    require_aligned(tile.pointer)
    span = (rows - 1) * pitch + width
    if need is None or (span <= room and (rows == 1 or width <= pitch)):
        return tile.pointer.window(U8, (rows, pitch), (width, 1)), []
    message = f"{node.name} works in {width} bytes of scratch"
    message += f" for each of {rows} rows" if rows > 1 else ""
    message += f" on {target_name(node)}, and {tile.name} has {room} bytes"
    message += f" in rows of {pitch}" if rows > 1 else ""
    message += ", so it runs on past the tile" if span > room else ", so the rows run together"
    hint = f"enlarge {tile.name}: the op needs {need.description}"
    places = tile_places(node, operands, tile.name)
    if span > room and not gives_addresses(node.function):
        # Only `ptoas` knows what follows a tile that it places, and that may be nothing.
        finding = Finding("scratch", "warning", message, places, hint)
        return tile.pointer.window(U8, (room, 1)), [finding]
    finding = Finding("scratch", "error", message, places, hint)
    span = min(span, capacity(node.machine, "ub") - tile.address)
    return tile.pointer.window(U8, (span, 1)), [finding]


@lru_cache(maxsize=4)
def gives_addresses(function: Operation) -> bool:
    """Whether a function places its own tiles. Otherwise nothing shows what lies where in UB."""
    return any(op.name == "pto.alloc_tile" and op.group("addr").values for op in function.walk())


def _collisions(
    node: Node, operands: Sequence[Any], task: TileTask, window: Window
) -> Iterator[Finding]:
    may_share = node.facts.scratch and node.facts.scratch.may_share
    for role, group in (("source", task.sources), ("result", task.results)):
        for shared in filter(None, (shared_bytes(window, operand) for operand in group)):
            _, other, place = shared
            if may_share and other.address == window.address:
                continue
            message = (
                f"{node.name} keeps working values in {window.name} on {target_name(node)}, "
                f"which overwrite its {role} {other.name} at {place}"
            )
            hint = f"give {window.name} bytes of its own"
            if window.name == LIBRARY_SCRATCH:
                hint = f"move {other.name} below byte {HIDDEN_UB}, or give the op a scratch tile"
            places = tile_places(node, operands, window.name, other.name)
            yield Finding("scratch", "error", message, places, hint)
