"""How a copy between views passes through a kernel's staging tiles, and what can go wrong."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, cycle, product
from typing import NamedTuple

from npusim.base.errors import KernelError
from npusim.core.access import overlap
from npusim.core.task import Operand
from npusim.isa.pto.hardware.atomic import atomic
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, View
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.comm.staging import Chunk
from npusim.isa.pto.ops.comm.views import Piece, fits, pieces
from npusim.memory.window import runs

_GAP_BITS, _MOST_BURSTS = 32, 4095


class Route(NamedTuple):
    """A view, and those of the same shape that it is copied to."""

    source: View
    targets: Sequence[View]
    combine: str | None = None


def chunk_of(route: Route, piece: Piece, tile: Tile, event: int = 0) -> Chunk:
    """Describe the way of one piece of a route through a tile."""
    element, source = route.source.element, piece.of(route.source)
    targets: list[Operand] = [piece.of(target) for target in route.targets]
    if route.combine:
        targets = [atomic(target, element, route.combine) for target in targets]
    size, bursts = piece.rows * piece.cols * element.size, runs(element.size, source.dims)
    return Chunk(source, tile.region(piece.rows, piece.cols), targets, event, size, bursts)


def chunks_of(routes: Sequence[Route], tiles: Sequence[Tile]) -> Iterator[Chunk]:
    """Cut routes into chunks. The tiles take turns, each with the event id of its position.

    Views that fit the first tile use no other.
    """
    is_whole = fits(routes[0].source, tiles[0])
    turns, last = cycle(enumerate(tiles[:1] if is_whole else tiles)), {}
    for route in routes:
        require_shape(route.source, route.targets)
        for piece in pieces(route.source, tiles[0]):
            event, tile = next(turns)
            last[tile] = piece
            yield chunk_of(route, piece, tile, event)
    if not is_whole:
        leave_narrowed(last)


def leave_narrowed(last: Mapping[Tile, Piece]) -> None:
    """Give tiles the valid shape of their last chunk, as pto-isa leaves those of dynamic shape."""
    for tile, piece in last.items():
        tile.shape = tile.type.valid_rows or piece.rows, tile.type.valid_cols or piece.cols


def check_tiles(core: AICore, node: Node, view: View, tiles: Sequence[Tile]) -> None:
    """Report staging tiles that share bytes, and one that is wider than a view that it holds."""
    first, cols = tiles[0], view.shape[-1]
    if fits(view, first) and 0 < cols < first.shape[1]:
        message = (
            f"{node.name} moves all {first.shape[1]} valid columns of {first.name} for each row of "
            f"{cols}, so on the card it reads and writes past the end of the views' rows"
        )
        hint = f"give {first.name} {cols} valid columns"
        core.device.report(node.finding("device", "warning", message, hint))
    is_reduction = node.name == "pto.comm.treduce"
    for one, other in combinations(tiles if is_reduction or not fits(view, first) else (), 2):
        if _share_bytes(one, other):
            message = (
                f"{one.name} and {other.name} share bytes of UB, and {node.name} loads one of "
                "them while it still needs what the other holds"
            )
            hint = "give each of its tiles bytes of its own"
            core.device.report(node.finding("overlap", "error", message, hint))


def check_strides(core: AICore, node: Node, views: Iterable[View], tile: Tile) -> None:
    """Report a view that the bursts of a chunk cannot follow (pto-isa's tload_common.hpp)."""
    for view in views if tile.type.blayout == "row_major" else ():
        if flaw := _burst_flaw(view, tile, is_a5=node.machine.is_a5):
            message = f"on the card {node.name} moves other bytes of {view.base.name}: {flaw}"
            hint = "pass views whose rows are contiguous and apart, through a tile of fewer rows"
            core.device.report(node.finding("device", "error", message, hint))


def _burst_flaw(view: View, tile: Tile, *, is_a5: bool) -> str | None:
    (rows, cols), (pitch, step) = (1, *view.shape)[-2:], (0, *view.strides)[-2:]
    rows, cols = min(rows, tile.shape[0]), min(cols, tile.shape[1])
    if cols > 1 and step != 1:
        return f"each row is one burst, so its stride of {step} between columns is ignored"
    field, size = ("stride", pitch) if is_a5 else ("gap", pitch - cols)
    if rows > 1 and not 0 <= size * view.element.size < 1 << _GAP_BITS:
        return f"a {field} of {size} elements between rows does not fit {_GAP_BITS} unsigned bits"
    if rows > _MOST_BURSTS and not is_a5:
        return f"one copy has at most {_MOST_BURSTS} rows, and a chunk has {rows}"
    return None


def _share_bytes(one: Tile, other: Tile) -> bool:
    pairs = product(one.valid.accesses("write"), other.valid.accesses("write"))
    return one.space is other.space and any(overlap(*pair) for pair in pairs)


def require_shape(view: View, others: Iterable[View]) -> None:
    """Fault on views whose shapes differ at run time."""
    for other in others:
        if other.shape != view.shape:
            names = f"{view.base.name} and {other.base.name}"
            raise KernelError(f"{names} differ in shape: {view.shape} and {other.shape}")
