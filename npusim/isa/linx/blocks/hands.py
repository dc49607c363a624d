"""The tile file of one PE: four hands of recent results, and the cube's accumulator."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from npusim.base.errors import KernelError
from npusim.core.block import HAND_DEPTH, TileSource
from npusim.isa.linx.blocks.context import PeContext
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.header import TileHeader


class Hands:
    """Hands resolve relative names. A freed tile keeps its place, as the header of its last use."""

    def __init__(self, pe: PeContext) -> None:
        self._pe = pe
        self._hands: dict[str, deque[Tile | TileHeader]] = defaultdict(
            lambda: deque(maxlen=HAND_DEPTH)
        )

    def resolve(self, source: TileSource, header: TileHeader) -> Tile:
        """Give the tile that a name means now."""
        hand = self._hands[source.hand]
        if source.distance > len(hand):
            return self._pe.unwritten(str(source), header)
        tile = hand[source.distance - 1]
        if isinstance(tile, TileHeader):
            raise KernelError(
                f"{header.function} reads {source}, which the {tile.function} at "
                f"{tile.location.pc:#x} freed as its last use",
                kind="uninitialized",
            )
        return tile

    def live(self) -> Iterator[tuple[TileSource, Tile]]:
        """Yield each tile that a block could read now, with its name."""
        for hand, tiles in self._hands.items():
            for back, tile in enumerate(tiles):
                if isinstance(tile, Tile):
                    yield TileSource(hand, back + 1), tile

    def replace(self, source: TileSource, tile: Tile | TileHeader) -> None:
        """Give a name another value, if its hand reaches that far."""
        hand = self._hands[source.hand]
        if source.distance <= len(hand):
            hand[source.distance - 1] = tile

    def free(self, sources: Iterable[TileSource], header: TileHeader) -> None:
        """End the lives of the tiles that a block has read for the last time."""
        for source in sources:
            self.replace(source, header)

    def push(self, hand: str, tile: Tile) -> None:
        """Make a tile the newest of a hand."""
        self._hands[hand].appendleft(tile)
