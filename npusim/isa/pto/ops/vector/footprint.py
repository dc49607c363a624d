"""Follows a scope's accesses byte by byte: its footprint, and the hazards inside it."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from npusim.core.access import Access, AccessKind
from npusim.core.finding import Finding
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.ops.vector.registers import per_row
from npusim.isa.pto.ops.vector.touches import Port, Touch
from npusim.isa.pto.ops.vector.unit import Entry
from npusim.memory.space import Space

_CLASSES = {"V": ("VLD", "VST"), "S": ("LD", "ST")}
FENCES: dict[str, tuple[tuple[str, str], ...]] = {
    f"{first}{second}_ALL": tuple((a, b) for a in _CLASSES[first] for b in _CLASSES[second])
    for first in _CLASSES
    for second in _CLASSES
}
FENCES |= {
    "_".join(pair): (pair,)
    for pairs in FENCES.values()
    for pair in pairs
    if "ST" in pair[0] + pair[1]
}
"""Each kind of `mem_bar`, and the (earlier, later) kinds of access that it orders."""


class Tracker:
    """Is fed the accesses of one run of a scope, in order."""

    def __init__(self, space: Space, report: Callable[[Finding], None] | None) -> None:
        self.space = space
        self.report = report
        self._size = space.allocations[0].data.size
        self._covered: dict[tuple[Port, str | None], Array] = {}
        self._stores: dict[Port, int] = {}
        self._writer = np.zeros(self._size, np.int32)
        """For each byte, the number in `_stores` of the last store to it; 0 for none."""
        self._stamp = np.zeros(self._size, np.int32)
        """And how many fences had been passed by then."""
        self._fences = 0
        self._ordered: dict[tuple[str, str], int] = {}

    def feed(self, log: Iterable[Entry]) -> None:
        """Take the next accesses and fences."""
        for entry in log:
            if isinstance(entry, str):
                self._fences += 1
                self._ordered.update(dict.fromkeys(FENCES[entry], self._fences))
            else:
                self._follow(Touch(*entry))

    def accesses(self) -> list[Access]:
        """What each instruction wrote, and what it read that the scope had not written."""
        found: list[Access] = []
        for (port, name), covered in self._covered.items():
            kind: AccessKind = "write" if port.writes else "read"
            access = Access(self.space, kind, 0, 0, name=name, location=port.site.location)
            found += _patterns(access, covered)
        return found

    def _follow(self, touch: Touch) -> None:
        port = touch.port
        starts, size = touch.pieces()
        index: slice | Array
        if starts.size == 1:
            index = slice(starts[0], starts[0] + size)
        else:
            index = (per_row(starts) + np.arange(size)).ravel()
        covered = self._covered.get((port, touch.name))
        if covered is None:
            covered = self._covered[port, touch.name] = np.zeros(self._size, np.bool_)
        writers = self._writer[index]
        if self.report and writers.any():
            for finding in self._hazards(port, writers, self._stamp[index]):
                self.report(finding)
        if port.writes:
            covered[index] = True
            self._writer[index] = self._stores.setdefault(port, len(self._stores) + 1)
            self._stamp[index] = self._fences
        else:
            covered[index] |= writers == 0

    def _hazards(self, port: Port, writers: Array, stamps: Array) -> Iterator[Finding]:
        """Hardware orders two accesses by itself only if they use the same register."""
        for store, number in self._stores.items():
            if port.writes and port.register is store.register:
                continue
            fenced_before = self._ordered.get((store.kind, port.kind), 0)
            if (stamps[writers == number] >= fenced_before).any():
                yield _race(store, port)


def _race(store: Port, later: Port) -> Finding:
    verb = "overwrites" if later.writes else "reads"
    return Finding(
        "race",
        "warning",
        f"{later.site.name} {verb} bytes of UB that {store.site.name} at "
        f"{store.site.location.brief} stored earlier in the same vector scope, "
        "with no fence between them",
        (later.site.location.labelled(verb), store.site.location.labelled("stores")),
        hint=f'put pto.mem_bar "{store.kind}_{later.kind}" between them',
    )


def _patterns(access: Access, covered: Array) -> Iterator[Access]:
    """The covered bytes as one access for each length of run, strided where it can be."""
    edges = np.flatnonzero(np.diff(covered, prepend=False, append=False))
    starts, sizes = edges[::2], edges[1::2] - edges[::2]
    for size in sorted(set(sizes.tolist())):
        same = starts[sizes == size]
        strides = np.diff(same)
        run = access._replace(address=int(same[0]), size=size)
        if not strides.size:
            yield run
        elif (strides == strides[0]).all():
            yield run._replace(dims=((same.size, int(strides[0])),))
        else:
            yield run._replace(offsets=same - same[0])
