"""Finds reads of on-chip bytes that nothing has written, or that another tile has overwritten."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.analysis.sanitize.finding_log import FindingLog
from npusim.analysis.sanitize.op_access import OpAccess
from npusim.analysis.sanitize.races import labelled
from npusim.base.finding import Finding
from npusim.core.access import Access, describe_bytes, overlap


class Contents:
    """Tracks which bytes of one on-chip buffer are written, and which named tiles are intact."""

    def __init__(self, log: FindingLog) -> None:
        self._log = log
        self._written = np.zeros(0, np.bool_)
        self._whole: set[Hashable] = set()
        """Patterns whose every byte has been written."""
        self._live: dict[str, tuple[int, int, OpAccess]] = {}
        """Each name's last write, and its extent."""
        self._lost: dict[str, tuple[OpAccess, OpAccess]] = {}
        """Names whose last write another name has overwritten since, with both writes."""
        self._used: set[str | None] = set()
        """Names that have been read since their last write."""

    def read(self, op_access: OpAccess) -> None:
        """Report a read of unwritten bytes, or of a tile that another has overwritten."""
        access = op_access.access
        self._used.add(access.name)
        if access.name in self._lost:
            self._read_lost(op_access, *self._lost[access.name])
        if access.offsets is None and access.pattern in self._whole:
            return
        runs, index = self._runs(access)
        if not runs[index].all():
            where = (op_access.location,)
            self._log.add(
                "uninitialized",
                "warning",
                where,
                op_access.serial,
                lambda: self._unwritten(op_access),
            )
        elif access.offsets is None:
            self._whole.add(access.pattern)

    def write(self, op_access: OpAccess, footprint: Sequence[Access]) -> None:
        """Mark the bytes of a write as written. `footprint` holds all the accesses of its op."""
        access = op_access.access
        if access.offsets is not None or access.pattern not in self._whole:
            runs, index = self._runs(access)
            runs[index] = True
            if access.offsets is None:
                self._whole.add(access.pattern)
        if access.name is not None and access.location is None and not op_access.scalar:
            self._rename(access.name, op_access, footprint)

    def _runs(self, access: Access) -> tuple[NDArray[np.bool_], Any]:
        """Return a view of the written marks, and the index of an access's bytes in it."""
        end = access.extent[1]
        if end > self._written.size:
            self._written = np.pad(self._written, (0, 2 * end - self._written.size))
        if access.offsets is not None:
            return self._written, access.starts()[:, None] + np.arange(access.size)
        shape, strides = zip(*access.dims, (access.size, 1), strict=True)
        return np.ndarray(shape, np.bool_, self._written, access.address, strides), ...

    def _unwritten(self, op_access: OpAccess) -> Finding:
        access = op_access.access
        addresses = np.unique(access.starts()[:, None] + np.arange(access.size))
        missing = addresses[~self._written[addresses]]
        place = describe_bytes(access.space, int(missing[0]), int(missing[-1]) + 1)
        message = (
            f"{op_access.agent.unit} reads {missing.size} bytes of {access.name or 'a buffer'} "
            f"that nothing has written, in {place}"
        )
        hint = "they hold what an earlier kernel left; fill them first, unless they are padding"
        return Finding("uninitialized", "warning", message, (labelled(op_access),), hint)

    def _rename(self, name: str, op_access: OpAccess, footprint: Sequence[Access]) -> None:
        """Give the written bytes to a name, and mark the other names that held them as lost.

        An op that reads the bytes which it replaces works in place, and loses nothing.
        """
        access = op_access.access
        low, high = access.extent
        self._lost.pop(name, None)
        self._used.discard(name)
        for other, (start, stop, last) in list(self._live.items()):
            if other != name and start < high and low < stop and overlap(last.access, access):
                del self._live[other]
                reads = (a for a in footprint if a.kind == "read" and a.space is access.space)
                if not any(overlap(read, last.access) for read in reads):
                    self._lost[other] = last, op_access
        self._live[name] = low, high, op_access

    def _read_lost(self, op_access: OpAccess, owner: OpAccess, overwriter: OpAccess) -> None:
        """Report a read of a tile that was overwritten under another name.

        Compilers update a tile through an exact alias that nothing reads by its own name, so that
        case passes.
        """
        name, other = op_access.access.name, overwriter.access.name
        is_alias = owner.access.pattern == overwriter.access.pattern
        if is_alias and not (other in self._used and other in self._live):
            return
        shared = overlap(op_access.access, overwriter.access)
        if shared is None or not overlap(op_access.access, owner.access):
            return
        message = (
            f"{name} is read after {overwriter.location.brief} has overwritten it as {other}, "
            f"at {describe_bytes(op_access.access.space, *shared)}"
        )
        places = labelled(op_access), labelled(overwriter), labelled(owner)
        hint = f"if that is not meant, move {other} to bytes that are free while {name} is in use"
        self._log.record(Finding("overwritten", "warning", message, places, hint))
