"""Lays the ops that a core ran back on the outline, to tell which way it went."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from npusim.base.errors import UnsupportedError
from npusim.core.op import Core, Trip
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.ordering.outline import Block, Gap, Item, Key, Outline, position
from npusim.ordering.recorded import Event


class Passage(NamedTuple):
    """A core goes through a gap."""

    gap: Gap
    block: Block
    ids: dict[Value, int]
    """The event ids that were computed on this trip through the block."""


class Execution(NamedTuple):
    """A core runs an item, which issues some ops."""

    item: Item
    events: Sequence[Event]


class Path(NamedTuple):
    """All that one core did in one run."""

    core: Core
    stops: list[Passage | Execution]


@dataclass
class Visits:
    """Which ways the cores went, over all runs."""

    blocks: set[Block] = field(default_factory=set)
    syncs: set[Operation | None] = field(default_factory=set)
    outcomes: dict[Item, set[int]] = field(default_factory=lambda: defaultdict(set))
    """The trip counts of each loop, and the arms of each branch. -1 is an arm that issued no op."""


def follow(outline: Outline, core: Core, events: Sequence[Event], visits: Visits) -> Path:
    """Find the path of a core, and add it to `visits`."""
    body = outline.bodies[core.kind]
    follower = _Follower([each for each in events if each.key in body.keys], visits)
    follower.block(body, None)
    if event := follower.upcoming(None):
        message = f"{event.site.name} ran where the kernel's loops and branches cannot reach it"
        raise UnsupportedError(message, event.site.location)
    return Path(core, follower.stops)


class _Follower:
    """Parses a core's events, with the outline as the grammar."""

    def __init__(self, events: list[Event], visits: Visits) -> None:
        self.stops: list[Passage | Execution] = []
        self._events = events
        self._next = 0
        self._visits = visits

    def upcoming(self, trip: Trip | None) -> Event | None:
        """Look at the next event, unless it comes after the end of a trip."""
        if self._next == len(self._events):
            return None
        event = self._events[self._next]
        own = event.trip
        while own is not trip and own is not None:
            own = own[2]
        return event if own is trip else None

    def block(self, block: Block, trip: Trip | None) -> None:
        self._visits.blocks.add(block)
        ids: dict[Value, int] = {}
        for gap, item in zip(block.gaps, [*block.items, None], strict=True):
            self.stops.append(Passage(gap, block, ids))
            for sync in gap:
                assert sync.operation is not None
                self._visits.syncs.add(sync.operation)
                for event in self._take({block.key(position(sync.operation.location))}, trip):
                    if event.flag and isinstance(sync.event, Value):
                        ids[sync.event] = event.flag[2]
            if item:
                self._item(item, trip)

    def _take(self, keys: set[Key], trip: Trip | None) -> list[Event]:
        """Take the events of one instruction, if it comes next."""
        first, start, events = self.upcoming(trip), self._next, self._events
        if first is None or first.key not in keys:
            return []
        end = start + 1
        while end < len(events) and events[end].key in keys:
            if events[end].steps != first.steps and len(keys) == 1:
                break
            if events[end].trip is not first.trip:
                break
            end += 1
        self._next = end
        return events[start:end]

    def _item(self, item: Item, trip: Trip | None) -> None:
        if item.form == "op":
            if events := self._take(item.keys, trip):
                self.stops.append(Execution(item, events))
        elif item.is_loop:
            self._loop(item, trip)
        elif item.form == "branch" and len(item.blocks) > 1:
            event = self.upcoming(trip)
            arms = (n for n, arm in enumerate(item.blocks) if event and event.key in arm.keys)
            self._visits.outcomes[item].add(arm := next(arms, -1))
            if arm >= 0:
                self.block(item.blocks[arm], trip)
        else:
            for block in item.blocks:
                self.block(block, trip)

    def _loop(self, item: Item, outer: Trip | None) -> None:
        trips, where = 0, item.location
        while (event := self.upcoming(outer)) and event.key in item.keys:
            trip = event.trip
            while trip is not None and trip[2] is not outer:
                trip = trip[2]
            if trip is None or trip[0].location != where or trip[1] < trips:
                break
            trips = trip[1] + 1
            for block in item.blocks:
                event = self.upcoming(trip)
                if block is item.blocks[0] or (event and event.key in block.keys):
                    self.block(block, trip)
        self._visits.outcomes[item].add(trips)
