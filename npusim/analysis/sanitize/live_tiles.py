"""Finds two tiles that are in use on the same bytes, though every access is in order.

Compilers give one variable several names on purpose: `%next = %sum + x` is placed over `%sum`, and
the next iteration reads `%sum`. So a tile that is read after an exact alias has replaced it is a
fault only if the kernel also uses the alias's value under the alias's own name.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from npusim.analysis.sanitize.finding_log import FindingLog
from npusim.analysis.sanitize.op_access import OpAccess
from npusim.analysis.sanitize.races import labelled
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.core.access import Access, TileName, describe_bytes, overlap
from npusim.core.work.aicore import TileWork, Work


@dataclass(slots=True)
class _Value:
    """What a tile was last given."""

    write: OpAccess
    extent: tuple[int, int]
    start: OpAccess
    """The write that began it. The later ones, under any name, updated it in place."""
    used: bool = False
    """Whether it has been read under its own name."""


class _Loss(NamedTuple):
    """A tile's last write, and the first write under another name that replaced it."""

    owner: OpAccess
    overwriter: OpAccess
    in_place: bool
    """Whether the overwriting op read those bytes."""
    by_name: bool
    """Whether it read them under the tile's own name."""


class _Suspicion(NamedTuple):
    """A read through an alias, which was a fault if the alias turns out to be in use too."""

    read: OpAccess
    owner: OpAccess
    alias: _Value
    lasting: bool
    """Whether that holds even after the alias has been replaced in its turn."""


class LiveTiles:
    """Tracks which tiles of one on-chip buffer still hold what was written to them."""

    def __init__(self, log: FindingLog) -> None:
        self._log = log
        self._intact: dict[Hashable, _Value] = {}
        self._lost: dict[Hashable, _Loss] = {}
        self._suspicions: dict[Hashable, _Suspicion] = {}
        """The open suspicions, by the alias."""

    def read(self, op_access: OpAccess) -> None:
        """Report a read that shows two tiles to be in use on the same bytes."""
        tile = _identity(op_access.access)
        value = self._intact.get(tile)
        if value:
            value.used = True
        elif loss := self._lost.get(tile):
            self._read_lost(op_access, loss)
        if self._suspicions and (suspicion := self._suspicions.pop(tile, None)):
            read, owner, alias, lasting = suspicion
            if (value or lasting) and _is_same_tile(alias.write, op_access):
                self._report(read, alias.write, owner)

    def write(self, op_access: OpAccess, footprint: Sequence[Access], work: Work | None) -> None:
        """Give the bytes of a write to its tile. `footprint` holds all the accesses of its op."""
        access = op_access.access
        name = access.name
        if name is None or access.location or access.scratch or op_access.scalar:
            return
        if isinstance(name, TileName) and name.is_view:
            return
        tile = _identity(access)
        if self._suspicions:
            self._suspicions.pop(tile, None)
        reads = [each for each in footprint if each.space is access.space and each.kind == "read"]
        value = self._intact.get(tile)
        if value and _has_same_bytes(value.write.access, access):
            # Intact tiles share no bytes, so this write can replace no other.
            if not (reads and any(overlap(read, access) for read in reads)):
                value.start = op_access
            value.write, value.used = op_access, False
            return
        self._lost.pop(tile, None)
        renames = _is_copy(work) and any(read.pattern == access.pattern for read in reads)
        if not renames:
            self._replace(tile, op_access, reads)

    def _replace(self, tile: Hashable, write: OpAccess, reads: Sequence[Access]) -> None:
        """Give a tile a new value, and mark the tiles that held any of its bytes as lost."""
        (low, high), start = write.access.extent, write
        for other, value in list(self._intact.items()):
            old = value.write.access
            if value.extent[0] < high and low < value.extent[1] and overlap(old, write.access):
                sources = [_identity(read) for read in reads if overlap(read, old)]
                if sources:
                    start = value.start
                if other != tile:
                    del self._intact[other]
                    self._lost[other] = _Loss(value.write, write, bool(sources), other in sources)
        self._intact[tile] = _Value(write, (low, high), start)

    def _read_lost(self, read: OpAccess, loss: _Loss) -> None:
        owner, overwriter = loss.owner, loss.overwriter
        if not (_is_same_tile(owner, read) and overlap(read.access, owner.access)):
            return
        patterns = owner.access.pattern, read.access.pattern
        for value in self._intact.values():
            is_update = loss.by_name and value.write is overwriter
            if is_update or value.write.access.pattern in patterns:
                self._read_through(read, loss, value)
                return
        if not (loss.in_place or overwriter.access.pattern in patterns):
            self._report(read, overwriter, owner)

    def _read_through(self, read: OpAccess, loss: _Loss, alias: _Value) -> None:
        """Judge a read of a tile whose bytes now hold the value of an alias.

        A loop hands a value on through an alias, so more is excused if a loop's edge lies between.
        """
        owner = loss.owner
        is_fresh = alias.start.serial > owner.serial
        straight = alias.write.trip == read.trip and (is_fresh or loss.by_name)
        if alias.used:
            if straight or (is_fresh and alias.start is alias.write):
                self._report(read, alias.write, owner)
        elif straight or is_fresh:
            lasting = is_fresh and _place(owner.location) < _place(alias.start.location)
            suspicion = _Suspicion(read, owner, alias, lasting)
            self._suspicions.setdefault(_identity(alias.write.access), suspicion)

    def _report(self, read: OpAccess, overwriter: OpAccess, owner: OpAccess) -> None:
        shared = overlap(read.access, overwriter.access)
        if shared is None:
            return
        name, other = read.access.name, overwriter.access.name
        message = (
            f"{name} is read after {overwriter.location.brief} has overwritten it as {other}, "
            f"at {describe_bytes(read.access.space, *shared)}"
        )
        places = labelled(read), labelled(overwriter), labelled(owner)
        hint = f"if that is not meant, move {other} to bytes that are free while {name} is in use"
        self._log.record(Finding("overwritten", "warning", message, places, hint))


def _identity(access: Access) -> Hashable:
    """Tell apart tiles that have one name in different regions."""
    name = access.name
    return (name, name.declared.line) if isinstance(name, TileName) else name


def _has_same_bytes(a: Access, b: Access) -> bool:
    return a.offsets is None and b.offsets is None and (a is b or a.pattern == b.pattern)


def _is_copy(work: Work | None) -> bool:
    """Whether an op only copies, so that over its own source it changes no byte."""
    return isinstance(work, TileWork) and (work.pattern, work.operation) == ("unary", "copy")


def _place(location: Location) -> tuple[int, int]:
    return location.line or 0, location.column or 0


def _is_same_tile(earlier: OpAccess, later: OpAccess) -> bool:
    """Whether no loop has declared a tile anew between two accesses to it."""
    return _iterations(earlier) == _iterations(later)


def _iterations(op_access: OpAccess) -> list[int]:
    """List the iterations of the loops around an access that hold its tile's declaration too."""
    name, trip, found = op_access.access.name, op_access.trip, []
    while trip and isinstance(name, TileName):
        loop, iteration, trip = trip
        if _place(loop.location) < _place(name.declared):
            found.append(iteration)
    return found
