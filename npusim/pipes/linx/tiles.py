"""Tile renaming: which result a name means, and when the tile file has room for another."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from npusim.core.block import ACCUMULATOR, HAND_DEPTH, Block, BlockCode, TileSource
from npusim.core.op import Op
from npusim.core.rob import NEVER, Entry, Tile

Hands = dict[str, tuple[Tile, ...]]


class Room(NamedTuple):
    """When a block's results fit in the tile file, and the block that it waits for."""

    time: float = 0
    cause: Op | None = None


_AT_ONCE = Room()


def _needed(code: BlockCode) -> int:
    return sum(result.size for result in code.results if result.hand != ACCUMULATOR)


class TileFile:
    """One PE's hands over one pool of bytes.

    A tile is freed when the block commits that reads it for the last time, or that pushes it off
    the far end of its hand.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.hands: defaultdict[str, deque[Tile]] = defaultdict(deque)
        """Each hand's tiles, newest first."""
        self.refused: Entry | None = None
        """The block that found no room, if that became known only at a later one."""
        self._used = 0
        self._freeing: deque[tuple[Entry, int]] = deque()
        """Blocks in program order, and the bytes that each one's commit gives back."""

    def resolve(self, source: TileSource) -> Tile | None:
        """Return the tile that a name means now, if its hand reaches that far."""
        hand = self.hands[source.hand]
        return hand[source.distance - 1] if source.distance <= len(hand) else None

    def make_room(self, block: Block, number: int, now: float) -> Room:
        """Find room for the results of the block with this number, at `now` or later."""
        if not block.code.results:
            return _AT_ONCE
        needed, freeing, room = _needed(block.code), self._freeing, _AT_ONCE
        while freeing and (freeing[0][0].commit <= now or self._used + needed > self.capacity):
            entry, size = freeing.popleft()
            self._used -= size
            if entry.commit > now:
                room, now = Room(entry.commit, entry.last), entry.commit
        return room if self._used + needed <= self.capacity else Room(NEVER)

    def rename(self, entry: Entry) -> None:
        """Push a block's results. Its sources must have been resolved before."""
        code = entry.block.code
        dying = [self.resolve(source) for source in code.sources if source.last_use]
        for result in code.results:
            size = 0 if result.hand == ACCUMULATOR else result.size
            hand = self.hands[result.hand]
            hand.appendleft(Tile(entry, size))
            self._used += size
            if len(hand) > HAND_DEPTH:
                dying.append(hand.pop())
        for tile in dying:
            if tile is not None and tile.size:
                self._release(entry, tile.size)
                tile.size = 0

    def _release(self, entry: Entry, size: int) -> None:
        self._freeing.append((entry, size))

    def live(self) -> Hands:
        """Return each hand's tiles, with no size for those that take no room."""
        return {name: tuple(tiles) for name, tiles in self.hands.items()}


@dataclass(slots=True)
class _Crowding:
    """A block at which the named tiles exceed the file, and those that later prove to be live."""

    entry: Entry
    hands: Hands
    size: int
    live: dict[Tile, int] = field(default_factory=dict)


@dataclass(slots=True)
class _Storage:
    size: int
    last_user: Block
    read: bool = False


class EarlyReleaseFile(TileFile):
    """A tile file that frees a tile as soon as its last reader ends.

    The machine knows which reader is the last because renaming runs far ahead of allocation. This
    model cannot look ahead. It takes the latest reader for the last, and finds an overflow in
    hindsight, when a tile is read again.
    """

    def __init__(self, capacity: int, look_ahead: int) -> None:
        super().__init__(capacity)
        self._stored: dict[Tile, _Storage] = {}
        self._stored_bytes = 0
        self._crowdings: deque[_Crowding] = deque(maxlen=look_ahead)
        self._overflow: _Crowding | None = None

    def make_room(self, block: Block, number: int, now: float) -> Room:
        needed = _needed(block.code)
        sources = [tile for tile in map(self.resolve, block.code.sources) if tile]
        if needed and self._used + needed > self.capacity:
            self._crowdings.append(_Crowding(Entry(number, block), super().live(), needed))
        self._overflow = self._overflowing(sources)
        if self._overflow is not None:
            self.refused = self._overflow.entry
            return Room(NEVER)
        for tile in sources:
            self._store(tile, tile.producer.block)
        if self._stored_bytes + needed <= self.capacity:
            return _AT_ONCE
        return self._evict(needed, sources, now)

    def _overflowing(self, sources: list[Tile]) -> _Crowding | None:
        """Count some tiles as live since they were made, and return a block that then overflows."""
        for tile in sources:
            for crowding in reversed(self._crowdings):
                if tile in crowding.live or crowding.entry.number <= tile.producer.number:
                    break
                crowding.live[tile] = tile.size
                crowding.size += tile.size
        return next((each for each in self._crowdings if each.size > self.capacity), None)

    def _evict(self, needed: int, sources: list[Tile], now: float) -> Room:
        """Free tiles, soonest first. One that has a name and no reader yet goes last."""
        candidates = sorted(
            (bool(tile.size) and not storage.read, storage.last_user.end, index, tile)
            for index, (tile, storage) in enumerate(self._stored.items())
            if tile not in sources
        )
        room = Room(now)
        for wanted, end, _, tile in candidates:
            if self._stored_bytes + needed <= self.capacity and (wanted or end > now):
                break
            storage = self._stored.pop(tile)
            self._stored_bytes -= storage.size
            if end > room.time:
                room = Room(end, storage.last_user)
        return room

    def _store(self, tile: Tile, user: Block) -> None:
        if tile.size and tile not in self._stored:
            self._stored[tile] = _Storage(tile.size, user)
            self._stored_bytes += tile.size

    def rename(self, entry: Entry) -> None:
        block = entry.block
        for tile in map(self.resolve, block.code.sources):
            if tile is not None and (storage := self._stored.get(tile)):
                storage.read = storage.read or not block.code.assembles
                if block.end > storage.last_user.end:
                    storage.last_user = block
        super().rename(entry)
        for result in block.code.results:
            for tile in list(self.hands[result.hand])[: len(block.code.results)]:
                if tile.producer is entry:
                    self._store(tile, block)

    def _release(self, entry: Entry, size: int) -> None:
        self._used -= size

    def live(self) -> Hands:
        if self._overflow is None:
            return super().live()
        sizes = self._overflow.live
        return {
            name: tuple(Tile(tile.producer, sizes.get(tile, 0)) for tile in tiles)
            for name, tiles in self._overflow.hands.items()
        }
