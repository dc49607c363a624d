"""Finds warps of one launch that share bytes of UB with no barrier between their accesses."""

from collections.abc import Callable

import numpy as np

from npusim.base.finding import Finding
from npusim.core.access import AccessKind
from npusim.core.op import Site
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.simt.undo_log import Cells

_VERBS = {"read": "reads", "write": "stores", "atomic": "updates"}
_NONE, _SEVERAL = 0, -1
"""The marks that stand in for a warp's number, which counts from 1 here."""


class _Marks:
    """A record of the warp, and the instruction, that has accessed each byte in one way."""

    def __init__(self, size: int) -> None:
        self.warps = np.zeros(size, np.int8)
        self.sites = np.zeros(size, np.int32)

    def add(self, positions: Array, warps: Array, site: int) -> None:
        before = self.warps[positions]
        self.warps[positions], self.sites[positions] = warps, site
        shared = (self.warps[positions] != warps) | ((before != _NONE) & (before != warps))
        self.warps[positions[shared]] = _SEVERAL


class RaceCheck:
    """Compares each access with those of the other kinds since the last barrier.

    Warps that store to one byte are taken to agree on its value, as in a store of a constant.
    """

    def __init__(self, report: Callable[[Finding], None]) -> None:
        self._report = report
        self._marks: dict[AccessKind, _Marks] = {}
        self._sites: dict[Site, int] = {}
        self._fenced = False

    def barrier(self) -> None:
        """Forget the accesses so far, since all the warps have met."""
        self._fenced = False
        for marks in self._marks.values():
            marks.warps.fill(_NONE)

    def fence(self) -> None:
        """Stop until the next barrier: after a fence, flags or locks may order the warps."""
        self._fenced = True

    def access(self, site: Site, kind: AccessKind, cells: Cells, warps: Array) -> None:
        """Take the next access, with the warp of each cell."""
        if self._fenced:
            return
        positions, warps = cells.positions(), (warps + 1).astype(np.int8)[:, np.newaxis]
        for earlier, marks in self._marks.items():
            if earlier != kind:
                self._compare(site, kind, earlier, marks, positions, warps)
        if kind not in self._marks:
            self._marks[kind] = _Marks(cells.allocation.data.size)
        self._marks[kind].add(positions, warps, self._sites.setdefault(site, len(self._sites)))

    def _compare(
        self,
        site: Site,
        kind: AccessKind,
        earlier: AccessKind,
        marks: _Marks,
        positions: Array,
        warps: Array,
    ) -> None:
        seen = marks.warps[positions]
        clash = (seen != _NONE) & (seen != warps)
        if (earlier, kind) == ("write", "read"):
            clash &= seen != _SEVERAL
        if not clash.any():
            return
        byte = int(positions[clash][0])
        other = list(self._sites)[marks.sites[byte]]
        message = (
            f"{site.name} {_VERBS[kind]} UB byte {byte}, which {other.name} at "
            f"{other.location.brief} {_VERBS[earlier]} in another warp, "
            "with no barrier between them"
        )
        places = site.location.labelled(_VERBS[kind]), other.location.labelled(_VERBS[earlier])
        hint = "put pto.syncthreads between them"
        self._report(Finding("race", "warning", message, places, hint))
