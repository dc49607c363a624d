"""Finds the first op that reads different data in two runs, and the write that explains it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

from numpy.lib.stride_tricks import sliding_window_view

from npusim.base.location import Location, LocationKey
from npusim.core.access import Access, AddressSpace, overlap
from npusim.core.block import Block
from npusim.core.observer import Observer
from npusim.core.op import Op, Trip, iteration
from npusim.core.sync import Claim

Source = tuple[int, int, str, str, LocationKey]
"""A static op on a core, in terms that hold in every run: launch, rank, core, unit and place."""
Execution = tuple[Source, int]
"""One execution of a static op: its source, and how many of its executions had published."""


class AccessEvent(NamedTuple):
    """One access by one execution of an op."""

    execution: Execution
    access: Access
    location: Location
    trip: Trip | None

    def labelled(self, part: str) -> Location:
        """Label the access's line with who made it, what part it played, and when."""
        _, _, core, unit, _ = self.execution[0]
        return self.location.labelled(f"{unit} of {core} {part}{iteration(self.trip)}")


class DivergentRead(NamedTuple):
    """A read that saw different data in two runs, and the state of its run at that moment."""

    read: AccessEvent
    writes: list[AccessEvent]
    """The writes that had reached the read's bytes, newest first."""
    landed: Mapping[Source, int]
    """How many times each op had published."""

    def has_seen(self, write: AccessEvent) -> bool:
        """Whether a write of the other run had happened in this one."""
        source, number = write.execution
        return self.landed.get(source, 0) > number


class Tracer(Observer):
    """Takes a checksum of every read, until one differs from a reference or is the one sought."""

    def __init__(self, reference: "Tracer | None" = None) -> None:
        self.checksums: dict[tuple[Execution, int], int] = {}
        self.divergent: DivergentRead | None = None
        self.has_atomics = False
        self._reference = reference
        self._landed: Counter[Source] = Counter()
        self._running: dict[Op, list[AccessEvent]] = {}
        self._writes: dict[AddressSpace, dict[Hashable, AccessEvent]] = defaultdict(dict)

    def issued(self, op: Op) -> None:
        if isinstance(op, Block):  # it has already run
            self._land(op, self._read(op))

    def started(self, op: Op) -> None:
        if not isinstance(op, Block | Claim):
            self._running[op] = self._read(op)

    def finished(self, op: Op) -> None:
        if op in self._running:
            self._land(op, self._running.pop(op))

    def _read(self, op: Op) -> list[AccessEvent]:
        source = _source(op)
        execution = source, self._landed[source]
        events = [
            AccessEvent(execution, a, a.location or op.site.location, op.trip)
            for a in op.footprint()
        ]
        self.has_atomics |= any(event.access.kind == "atomic" for event in events)
        for position, event in enumerate(events):
            if self.divergent is None and event.access.kind == "read":
                self._compare(event, (execution, position))
        return events

    def _compare(self, read: AccessEvent, key: tuple[Execution, int]) -> None:
        access, reference = read.access, self._reference
        self.checksums[key] = checksum = _checksum(access)
        if reference is None or reference.checksums.get(key, checksum) == checksum:
            return
        if reference.divergent is None or reference.divergent.read.execution == read.execution:
            newest_first = reversed(self._writes[access.space].values())
            writes = [write for write in newest_first if overlap(write.access, access)]
            self.divergent = DivergentRead(read, writes, dict(self._landed))

    def _land(self, op: Op, events: Sequence[AccessEvent]) -> None:
        self._landed[_source(op)] += 1
        for event in events:
            if event.access.kind != "read":
                writes, key = (
                    self._writes[event.access.space],
                    (event.execution[0], event.access.pattern),
                )
                writes.pop(key, None)
                writes[key] = event


def _source(op: Op) -> Source:
    return op.core.launch, op.core.rank, op.core.name, op.unit, op.site.location.key


def _checksum(access: Access) -> int:
    low, high = access.extent
    mapped = access.space.below(low)
    if mapped is None or high > mapped.base + mapped.data.size:
        return 0
    starts = access.starts() - mapped.base
    return crc32(sliding_window_view(mapped.data, access.size)[starts].tobytes())


def explain(meant: DivergentRead, timed: DivergentRead) -> tuple[str, tuple[Location, ...]]:
    """Say why a read saw other data in time than in program order, and give the places."""
    read = timed.read
    text = f"{read.location.brief} is the first to read different data"
    name = read.access.space.name_of(read.access.address) or read.access.name or "memory"
    places = [read.labelled(f"reads {name}")]
    if missed := next((write for write in meant.writes if not timed.has_seen(write)), None):
        text += f": it starts before the write at {missed.location.brief} has landed"
        places.append(missed.labelled("writes it too late"))
    elif early := next((write for write in timed.writes if not meant.has_seen(write)), None):
        text += f": {early.location.brief} has overwritten it too early"
        places.append(early.labelled("writes it too early"))
    elif meant.writes and timed.writes and meant.writes[0].execution != timed.writes[0].execution:
        lost, late = meant.writes[0], timed.writes[0]
        text += f": the write at {late.location.brief} lands on top of {lost.location.brief}'s"
        places += [late.labelled("writes last"), lost.labelled("should have written last")]
    return text, tuple(places)
