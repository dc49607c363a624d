"""Tile renaming: which result a name means, and when the tile file has room for another."""

from collections import defaultdict, deque

from npusim.core.block import ACCUMULATOR, HAND_DEPTH, BlockCode, TileSource
from npusim.core.rob import Entry, Tile


class TileFile:
    """One PE's hands over one pool of bytes.

    A tile is freed when the block commits that reads it for the last time, or that pushes it off
    the far end of its hand.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.hands: defaultdict[str, deque[Tile]] = defaultdict(deque)
        """Newest first."""
        self._used = 0
        self._freeing: deque[tuple[Entry, int]] = deque()
        """Blocks in program order, and the bytes that each one's commit gives back."""

    def resolve(self, source: TileSource) -> Tile | None:
        """The tile that a name means now, if its hand reaches that far."""
        hand = self.hands[source.hand]
        return hand[source.distance - 1] if source.distance <= len(hand) else None

    def make_room(self, code: BlockCode, now: float) -> tuple[bool, Entry | None]:
        """Whether a block's results will ever fit, and the commit after `now` that they need."""
        needed = sum(result.size for result in code.results if result.hand != ACCUMULATOR)
        freeing, awaited = self._freeing, None
        while freeing and (freeing[0][0].commit <= now or self._used + needed > self.capacity):
            entry, size = freeing.popleft()
            self._used -= size
            if entry.commit > now:
                awaited, now = entry, entry.commit
        return self._used + needed <= self.capacity, awaited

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
                self._freeing.append((entry, tile.size))
                tile.size = 0
