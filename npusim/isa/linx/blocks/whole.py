"""Shared tiles since release 0.58.5: one PE writes a whole one, or several assemble it.

PEs run at their own pace, so each write makes a new version, and a PE reads the version whose
write it has most recently passed. A PE that branches around the writes reads the newest.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.op import Op
from npusim.isa.linx.blocks.ranges import assembled
from npusim.isa.linx.blocks.shared import PES, Offer, Pending, includes
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.header import SharedTile


class Piece(NamedTuple):
    """A piece is what one PE writes, at a byte of the shared tile."""

    offer: Offer
    start: int = 0
    final: bool = False
    """Whether it is that PE's last piece, whatever the B.ASSEMBLE says."""


class Taken(NamedTuple):
    """A reader takes a tile, and comes after the blocks that wrote it."""

    tile: Tile
    writers: list[Op]
    overtaken: bool
    """Whether nothing chose this version over an earlier one that the reader has not seen."""


@dataclass
class _Version:
    size: int = 0
    pieces: list[Piece] = field(default_factory=list)
    unfinished: set[int] = field(default_factory=set)
    """The PEs that must give a piece, and have not given their last."""
    finished: set[int] = field(default_factory=set)
    has_last: bool = False
    tile: Tile | None = None

    def is_ready(self) -> bool:
        if self.tile is not None:
            return True
        full = sum(piece.offer.tile.data.size for piece in self.pieces) == self.size
        complete = self.size > 0 and self.has_last and (full or not self.unfinished)
        return complete and all(writer.done for writer in self.writers())

    def writers(self) -> list[Op]:
        return [piece.offer.writer for piece in self.pieces if piece.offer.writer is not None]

    def joined(self) -> Tile:
        if self.tile is None:
            self.tile = _joined(self.pieces, self.size)
        return self.tile


def _joined(pieces: list[Piece], size: int) -> Tile:
    if len(pieces) == 1 and pieces[0].offer.tile.data.size == size and not pieces[0].start:
        return pieces[0].offer.tile
    whole, reached = Tile.blank(size), 0
    for piece in sorted(pieces, key=lambda each: each.start):
        part, start = piece.offer.tile, piece.start
        earlier = whole.data[start:reached][: part.data.size]
        if not np.array_equal(earlier, part.data[: earlier.size]):
            raise KernelError(f"two parts of this shared tile overlap at its byte {start}")
        whole, reached = assembled(whole, part, start), max(reached, start + part.data.size)
    return whole


class _Register:
    def __init__(self, pes: int) -> None:
        self.versions: dict[int, _Version] = defaultdict(_Version)
        self.newest = 0
        self.current = [0] * pes
        """The version that each PE last passed or read."""
        self.passes = [False] * pes
        self.assembling = [False] * pes

    def move(self, pe: int, number: int) -> None:
        oldest = min(self.current)
        self.current[pe], self.newest = number, max(self.newest, number)
        for gone in range(oldest, min(self.current)):
            self.versions.pop(gone, None)


class WholeTiles:
    """Holds the shared tiles of one run. With fewer than four PEs, those write for the others."""

    def __init__(self, pes: int) -> None:
        self._pes = pes
        self._arrivals = 0
        self._registers: dict[int, _Register] = defaultdict(lambda: _Register(pes))

    def writers(self, target: SharedTile) -> set[int]:
        """Give the PEs that write a shared result."""
        return {number % self._pes for number in range(PES) if includes(target.pe_mask, number)}

    def write(self, pe: int, target: SharedTile, piece: Piece | None) -> None:
        """Pass a block that writes a shared tile, with a piece if this PE is one that writes."""
        register, part = self._registers[target.number], target.part
        if part is None or part.first or not register.assembling[pe]:
            register.move(pe, register.current[pe] + 1)
        last = part is None or part.last or (piece is not None and piece.final)
        register.passes[pe], register.assembling[pe] = True, not last
        version = register.versions[register.current[pe]]
        version.size, version.has_last = max(version.size, target.size), version.has_last or last
        if piece is not None:
            version.pieces.append(piece)
        if last:
            version.finished.add(pe)
        version.unfinished = (version.unfinished | self.writers(target)) - version.finished

    def read(self, pe: int, number: int) -> Taken:
        """Take a shared tile, or raise `Pending` if it is not complete."""
        register = self._registers[number]
        seen = register.current[pe]
        wanted = seen if register.passes[pe] else max(register.newest, 1)
        version = register.versions[wanted]
        if not version.is_ready():
            others = " and ".join(f"PE {each}" for each in sorted(version.unfinished))
            raise Pending(version.is_ready, f"{others or 'a PE'} to finish writing S{number}")
        register.assembling[pe] = False
        register.move(pe, wanted)
        return Taken(version.joined(), version.writers(), overtaken=wanted > seen + 1)

    def version(self, pe: int, number: int) -> int:
        """Give the version of a shared tile that a PE has last passed or read."""
        return self._registers[number].current[pe]

    def arrive(self) -> None:
        """Count a PE in at a barrier. Once all are there, each has the newest versions."""
        self._arrivals += 1
        if self._arrivals % self._pes == 0:
            for register in self._registers.values():
                for pe in range(self._pes):
                    register.move(pe, register.newest)
