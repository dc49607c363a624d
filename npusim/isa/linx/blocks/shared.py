"""What PEs hand to each other: the quarters of shared tiles, and the tiles of a GMOV.

PEs run the same tile blocks in the same order, each at its own pace. So a channel's values are
numbered by the blocks that write it, and a PE reads the one that it has most recently passed.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from npusim.core.op import Op
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.header import SharedTile

PES = 4
"""A full core has this many PEs."""


def includes(mask: int, pe: int) -> bool:
    """Tell whether a PE mask names a PE, or that PE's quarter."""
    return bool((mask >> (PES - 1 - pe)) & 1)


def quarter(size: int, number: int) -> slice:
    """Give the bytes of one quarter of a tile."""
    return slice(size // PES * number, size // PES * (number + 1))


class Pending(Exception):  # noqa: N818
    """A block cannot run until another PE has got further. It has changed nothing yet."""

    def __init__(self, ready: Callable[[], bool], awaited: str) -> None:
        super().__init__(awaited)
        self.ready = ready
        self.awaited = awaited


class Offer(NamedTuple):
    """An offer is a tile on its way to other PEs."""

    tile: Tile
    writer: Op | None
    """The block that a taker comes after. Until its runner is done with it, nobody can take."""


class _Channel:
    def __init__(self, pes: int) -> None:
        self.passed = [0] * pes
        self.offers: dict[int, Offer] = {}

    def offer(self, pe: int, offer: Offer) -> None:
        self.offers[self.passed[pe] + 1] = offer

    def advance(self, pe: int) -> None:
        self.passed[pe] += 1
        self.offers.pop(min(self.passed) - 1, None)

    def take(self, number: int, awaited: str) -> Offer:
        def ready() -> bool:
            offer = self.offers.get(number)
            return offer is not None and (offer.writer is None or offer.writer.done)

        if not ready():
            raise Pending(ready, awaited)
        return self.offers[number]


class SharedTiles:
    """Holds the quarters and GMOV tiles of one run. A lone PE stands in for all four."""

    def __init__(self, pes: int = 1) -> None:
        self.pes = pes
        self._channels: dict[Hashable, _Channel] = defaultdict(lambda: _Channel(pes))

    def quarters(self, pe: int, mask: int) -> list[int]:
        """List those of the quarters in a mask that this PE moves."""
        return [number for number in range(pe, PES, self.pes) if includes(mask, number)]

    def write(self, pe: int, target: SharedTile, offer: Offer) -> None:
        """Pass a block that writes a shared tile, and give this PE's quarters from `offer`."""
        for number in range(PES):
            if includes(target.pe_mask, number):
                channel = self._channels[target.number, number]
                if number % self.pes == pe:
                    channel.offer(pe, offer)
                channel.advance(pe)

    def read(self, pe: int, source: SharedTile, quarters: list[int]) -> dict[int, Offer]:
        """Take those of some quarters of a shared tile that have been written."""
        parts = {}
        for number in quarters:
            channel = self._channels[source.number, number]
            if channel.passed[pe]:
                awaited = f"PE {number % self.pes} to write its quarter of S{source.number}"
                parts[number] = channel.take(channel.passed[pe], awaited)
        return parts

    def exchange(self, pe: int, offer: Offer, peer: int) -> Offer:
        """Pass a GMOV: make an offer, and take the one that `peer` makes at the same block."""
        channels = [self._channels["GMOV", number] for number in range(self.pes)]
        channels[pe].offer(pe, offer)
        theirs = channels[peer % self.pes]
        taken = theirs.take(theirs.passed[pe] + 1, f"PE {peer} to reach the same GMOV")
        for channel in channels:
            channel.advance(pe)
        return taken


def joined(parts: dict[int, Tile]) -> Tile:
    """Make one tile, with each quarter from the tile that is given for it."""
    largest = max(parts.values(), key=lambda part: part.data.size)
    data = np.zeros_like(largest.data)
    for number, part in parts.items():
        place = quarter(part.data.size, number)
        data[place] = part.data[place]
    return Tile(data, largest.descriptor)
