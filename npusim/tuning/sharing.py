"""Finds waits that exist only because two tiles, or two trips' data, share an address.

Such a wait keeps one pipe from overwriting bytes that another still uses. The remedy gives the
tile a second slot, or an address of its own. Its edit takes out the sync that made the write wait,
and orders only the conflicts that are left.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from npusim.analysis.wording import listed
from npusim.core.access import Access
from npusim.core.op import SCALAR
from npusim.core.profile import Cause
from npusim.report.text import size_text
from npusim.tuning.barriers import written_barriers
from npusim.tuning.evidence import MOST_LISTED, Evidence, Suspect, places
from npusim.tuning.tape import Recording, Tape, merged, total_size

if TYPE_CHECKING:
    from npusim.tuning.order import Order, Piece

Key = tuple[str, str]
"""A buffer's name and a tile's."""


@dataclass
class _Tile:
    """A tile that one pipe overwrites after another has used its bytes."""

    name: str
    neighbour: str | None
    """The other tile whose bytes it takes, or None if they hold its own earlier values."""
    extents: set[tuple[int, int]] = field(default_factory=set)
    waits: list[tuple[int, int]] = field(default_factory=list)
    """The positions of each earlier use, and of the write that has to wait for it."""

    @property
    def size(self) -> int:
        return total_size(self.extents)


def find(evidence: Evidence) -> Iterator[Suspect]:
    """Give, for each kernel, the tiles whose addresses hold it up."""
    idle = evidence.result.running_cycles * (1 - 1 / evidence.profile.headroom)
    for sample in evidence.samples:
        waited = min(sum(use.waited for use in evidence.uses(sample, sample.steps)), idle)
        if waited < evidence.floor or not (tiles := _reused(order := evidence.order(sample))):
            continue
        ideal, ops = evidence.trial(sample, _moved(evidence, tiles, sample))
        gained = {
            key: sum(max(ops[use].end - ops[write].start, 0) for use, write in tile.waits)
            for key, tile in tiles.items()
        }
        useful = {key: tiles[key] for key in sorted(tiles, key=lambda k: -gained[k]) if gained[key]}
        if min(ideal, waited) < evidence.floor or not useful:
            continue
        fitting = _fitting(evidence, sample, useful)
        saved = ideal if fitting else 0
        if fitting and len(fitting) < len(tiles):
            saved = evidence.trial(sample, _moved(evidence, fitting, sample))[0]
        if saved >= evidence.floor + _saved_in_place(evidence, order, useful):
            yield _suspect(evidence, order, fitting, min(saved, waited), has_room=True)
        elif (
            not evidence.is_memory_bound
            and _lack_room(evidence, sample, useful)
            and ideal >= evidence.floor + _saved_in_place(evidence, order, tiles)
        ):
            yield _suspect(evidence, order, useful, min(ideal, waited), has_room=False)


def _saved_in_place(evidence: Evidence, order: "Order", tiles: Mapping[Key, _Tile]) -> float:
    """Guess what tighter sync around some tiles would save, with none of them moved."""
    tighter = order.resynced(_holding_up(order, tiles), order.conflicts)
    return max(evidence.trial(order.tape, tighter)[0], 0)


def _lack_room(evidence: Evidence, sample: Tape, tiles: Mapping[Key, _Tile]) -> bool:
    return any(
        _size_in(buffer, tiles) > _free_bytes(evidence, sample, buffer)
        for buffer in {buffer for buffer, _ in tiles}
    )


def _size_in(buffer: str, tiles: Mapping[Key, _Tile]) -> int:
    return sum(tile.size for key, tile in tiles.items() if key[0] == buffer)


def _key(access: Access) -> Key:
    """Name an access's tile. The slots of a multi-buffer, such as `%m[0]`, are one tile."""
    name = (access.name or "").partition("[")[0]
    return access.space.name, name or f"the tile at {access.address:#x}"


def _overwrites(order: "Order", position: int, access: Access) -> bool:
    """Whether an access replaces on-chip bytes that its op does not read."""
    if access.kind != "write" or access.scratch or not access.space.on_chip:
        return False
    low, high = access.extent
    reads = (a for a in order.footprints[position] if a.kind == "read" and a.space is access.space)
    return not any(each.extent[0] < high and low < each.extent[1] for each in reads)


def _reused(order: "Order") -> dict[Key, _Tile]:
    """Find the tiles that one pipe overwrites when another has read what was there."""
    tiles: dict[Key, _Tile] = {}
    owners: dict[Piece, str] = {}
    readers: dict[Piece, dict[str, int]] = defaultdict(dict)
    for position, (step, accesses) in enumerate(zip(order.steps, order.footprints, strict=True)):
        for access in (each for each in accesses if each.space.on_chip):
            pieces, key = order.pieces(access), _key(access)
            if access.kind == "read":
                for piece in pieces:
                    readers[piece][step.unit] = position
            elif _overwrites(order, position, access):
                uses = {
                    (at, p) for p in pieces for at in readers.pop(p, {}).values() if p in owners
                }
                uses = {(at, piece) for at, piece in uses if order.steps[at].unit != step.unit}
                if uses:
                    neighbour = min({owners[piece] for _, piece in uses} - {key[1]}, default=None)
                    tile = tiles.setdefault(key, _Tile(key[1], neighbour))
                    tile.extents.add(access.extent)
                    tile.waits += sorted({(at, position) for at, _ in uses})
                owners.update(dict.fromkeys(pieces, key[1]))
    return tiles


def _fitting(evidence: Evidence, sample: Tape, tiles: Mapping[Key, _Tile]) -> dict[Key, _Tile]:
    """Choose the tiles that there is room for. Of two on one address, only one has to move."""
    room = {key[0]: _free_bytes(evidence, sample, key[0]) for key in tiles}
    chosen: dict[Key, _Tile] = {}
    for key, tile in tiles.items():
        other = chosen.get((key[0], tile.neighbour or ""))
        if tile.size <= room[key[0]] and not (other and other.neighbour == tile.name):
            room[key[0]] -= tile.size
            chosen[key] = tile
    return chosen


def _free_bytes(evidence: Evidence, sample: Tape, buffer: str) -> int:
    used = max(evidence.order(tape).used_bytes(buffer) for tape in evidence.tapes_like(sample))
    return int(evidence.machine[f"buffers.{buffer}"]) - used


def _moved(evidence: Evidence, chosen: Mapping[Key, _Tile], tape: Tape) -> Tape:
    """Give some tiles their new slots, and take out the sync that they then do not need."""
    order = evidence.order(tape)
    tiles = {key: tile for key, tile in _reused(order).items() if key in chosen}
    turns = {(key, write) for key, tile in tiles.items() for _, write in tile.waits}
    current: dict[Piece, Hashable] = defaultdict(int)

    def slot(position: int, access: Access, piece: "Piece") -> Hashable:
        if access.kind == "write" and _overwrites(order, position, access):
            key = _key(access)
            if key in chosen and chosen[key].neighbour:
                current[piece] = key
            elif (key, position) in turns:
                current[piece] = not current[piece]
            elif isinstance(current[piece], tuple):
                current[piece] = 0
        return current[piece]

    return order.resynced(_holding_up(order, tiles), order.conflicts_with(slot))


def _holding_up(order: "Order", tiles: Mapping[Key, _Tile]) -> set[int]:
    """Find the waits and barriers that keep the tiles' writes behind their earlier uses."""
    written = {id(step.site) for step in written_barriers(order.steps)}
    sync: dict[str, list[int]] = defaultdict(list)
    for at, step in enumerate(order.steps):
        if step.kind == "wait" or (step.unit == SCALAR and id(step.site) in written):
            sync[step.unit].append(at)
    found = set()
    for use, write in (pair for tile in tiles.values() for pair in tile.waits):
        for each in (sync[order.steps[write].unit], sync[SCALAR]):
            for at in each[bisect_left(each, use) : bisect_left(each, write)]:
                source = order.sets.get(at, (at,))[0]
                if order.known[source][order.unit_of(use)] >= use:
                    found.add(at)
    return found


def _suspect(
    evidence: Evidence, order: "Order", tiles: dict[Key, _Tile], saved: float, *, has_room: bool
) -> Suspect:
    first, steps = next(iter(tiles.values())), order.steps
    use, write = (steps[position] for position in first.waits[0])
    message = (
        f"{write.unit} waits at {evidence.lines([write.site])} to overwrite {first.name} until "
        f"{use.unit} at {evidence.lines([use.site])} has read "
    )
    message += f"{first.neighbour}, at the same address" if first.neighbour else "its last values"
    if others := [tile.name for tile in tiles.values()][1:]:
        message += f", and likewise for {listed(others)}"
    locations = [
        place
        for tile in tiles.values()
        for side, label in ((1, f"overwrites {tile.name}"), (0, "still reads those bytes"))
        for place in places((steps[pair[side]].site for pair in tile.waits), label)
    ]
    own = [tile for tile in tiles.values() if not tile.neighbour]
    single = [tile.name for tile in own if len(merged(tile.extents)) == 1]
    several = [tile.name for tile in own if tile.name not in single]
    apart = [tile.name for tile in tiles.values() if tile.neighbour]
    changes = [f"double-buffer {listed(single, MOST_LISTED)}"] * bool(single)
    changes += [f"give {listed(several, MOST_LISTED)} twice as many slots"] * bool(several)
    changes += [f"move {listed(apart, MOST_LISTED)} to free addresses"] * bool(apart)
    if barriers := [steps[at] for at in _holding_up(order, tiles) if steps[at].kind == "barrier"]:
        sites = sorted((step.site for step in barriers), key=lambda site: site.location.line or 0)
        changes.append(f"use flags instead of barriers at {evidence.lines(sites)}")
    change = ", and ".join(changes)
    rooms = [
        f"{size_text(_size_in(buffer, tiles))} more of "
        f"{buffer.upper()}, which has {size_text(_free_bytes(evidence, order.tape, buffer))} free"
        for buffer in dict.fromkeys(buffer for buffer, _ in tiles)
    ]
    hint = f"{change if has_room else f'make the tiles smaller, then {change}'}; "
    hint += f"that {'takes' if has_room else 'would now take'} {', and '.join(rooms)}"
    edit = partial(Recording.edited, edit=partial(_moved, evidence, tiles), like=order.tape)
    cause = Cause("shared-address", message, tuple(locations), hint)
    return Suspect(cause, saved, change, edit if has_room else None)
