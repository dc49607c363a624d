"""Which steps of a tape touch the same bytes, and which of those its sync puts in order.

A clock holds, for each unit, the position of its last step that is known to have ended. An edit
that takes sync away has to keep every conflict as well ordered as it was, which `resynced` does
with ideal edges.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from npusim.core.access import Access, AddressSpace, overlap
from npusim.core.op import SCALAR
from npusim.tuning.tape import Step, Tape, set_of_each_wait, total_size

Clock = tuple[int, ...]
Piece = tuple[AddressSpace, int]
"""A buffer, and the number of a run of its bytes that no access of the tape divides."""
Slots = Callable[[int, Access, Piece], Hashable]
"""A function that says which copy of a piece an access uses, given its step's position."""

ACTS = ("work", "send", "receive", "poll")
"""The kinds of step that sync is there to order."""
_GM_ACCESSES_COMPARED = 16
"""An access to GM is compared with this many earlier ones, and with the hull of all the rest."""


class Conflict(NamedTuple):
    """Two steps that touch the same bytes, of which at least one writes them."""

    earlier: int
    later: int
    access: Access | None = None
    """The later step's access. None means that one of the two is only feared to matter."""


class _GmHistory:
    """One unit's reads, or its writes, of one buffer in GM."""

    def __init__(self) -> None:
        self._recent: deque[tuple[int, Access]] = deque()
        self._older: tuple[int, int, int] | None = None

    def add(self, position: int, access: Access) -> None:
        self._recent.appendleft((position, access))
        if len(self._recent) > _GM_ACCESSES_COMPARED:
            position, access = self._recent.pop()
            low, high = access.extent
            _, lowest, highest = self._older or (0, low, high)
            self._older = position, min(low, lowest), max(high, highest)

    def conflicts(self, position: int, access: Access) -> list[Conflict]:
        for earlier, other in self._recent:
            if not access.kind == other.kind == "atomic" and overlap(access, other):
                return [Conflict(earlier, position, access)]
        low, high = access.extent
        if self._older and self._older[1] < high and low < self._older[2]:
            return [Conflict(self._older[0], position)]
        return []


class Order:
    """The conflicts and the happens-before order of one AICore's tape.

    A store to GM of at most `flag_bytes` is taken for a flag that another core may be polling.
    """

    def __init__(self, tape: Tape, flag_bytes: int) -> None:
        self.tape = tape
        self._flag_bytes = flag_bytes
        self.steps: Sequence[Step] = tape.steps
        self.sets = set_of_each_wait(self.steps)
        units = dict.fromkeys([SCALAR, *(step.unit for step in self.steps)])
        self.units = {unit: number for number, unit in enumerate(units)}
        """Each unit's place in a clock."""
        self.footprints = [[each for each in s.footprint() if each.size] for s in self.steps]
        on_chip = {(a.space, a.extent) for each in self.footprints for a in each if a.space.on_chip}
        spaces = {space for space, _ in on_chip}
        cuts = {s: sorted({n for its, ends in on_chip if its is s for n in ends}) for s in spaces}
        self._pieces = {
            (space, ends): [(space, n) for n in range(*(bisect_left(cuts[space], e) for e in ends))]
            for space, ends in on_chip
        }

    def pieces(self, access: Access) -> list[Piece]:
        """List the pieces from an on-chip access's first byte to its last."""
        return self._pieces[access.space, access.extent]

    def used_bytes(self, buffer: str) -> int:
        """Count the bytes of an on-chip buffer that the tape uses."""
        return total_size(ends for space, ends in self._pieces if space.name == buffer)

    def unit_of(self, position: int) -> int:
        """Give the place in a clock of a step's unit."""
        return self.units[self.steps[position].unit]

    @cached_property
    def latest(self) -> list[Clock]:
        """For each step, the last step before it on each unit, of those that sync is to order."""
        clock, clocks = (-1,) * len(self.units), []
        for position, step in enumerate(self.steps):
            clocks.append(clock)
            if step.kind in ACTS:
                clock = _with(clock, self.units[step.unit], position)
        return clocks

    @cached_property
    def known(self) -> list[Clock]:
        """For each step, what its flags and barriers have seen end before it starts."""
        return self.clocks(barriers=True)

    def clocks(self, *, barriers: bool) -> list[Clock]:
        """Work out `known`, with or without what the barriers add."""
        views, clocks = [(-1,) * len(self.units)] * len(self.units), list[Clock]()
        for position, (step, latest) in enumerate(zip(self.steps, self.latest, strict=True)):
            unit = self.units[step.unit]
            clock = _joined(views[unit], views[0])
            for earlier in (position - back for back in step.after):
                clock = _joined(clock, _with(clocks[earlier], self.unit_of(earlier), earlier))
            if (
                step.kind == "wait"
                and (its_set := self.sets.get(position, (position,))[0]) < position
            ):
                clock = _joined(clock, clocks[its_set])
            elif step.kind == "barrier" and barriers:
                clock = _with(clock, unit, latest[unit]) if unit else latest
            if step.kind == "set":  # It waits for its unit's earlier work, but holds up no later.
                clocks.append(_with(clock, unit, latest[unit]))
                continue
            clocks.append(clock)
            views[unit] = _with(clock, 0, position) if not unit and step.kind in ACTS else clock
        return clocks

    @cached_property
    def conflicts(self) -> list[Conflict]:
        """Each step's conflicts with the latest steps of each unit, in the order of the tape."""
        return self.conflicts_with(lambda *_: 0)

    def conflicts_with(self, slots: Slots) -> list[Conflict]:
        """List the conflicts that are left if on-chip pieces have several copies."""
        return sorted([*self._on_chip_conflicts(slots), *self._other_conflicts], key=_second)

    def _on_chip_conflicts(self, slots: Slots) -> Iterator[Conflict]:
        readers: dict[object, dict[str, int]] = defaultdict(dict)
        writers: dict[object, dict[str, int]] = defaultdict(dict)
        for position, (step, accesses) in enumerate(zip(self.steps, self.footprints, strict=True)):
            used = [
                (access, [(piece, slots(position, access, piece)) for piece in self.pieces(access)])
                for access in accesses
                if access.space.on_chip
            ]
            for access, copies in used:
                tables = (writers,) if access.kind == "read" else (writers, readers)
                earlier = {at for table in tables for each in copies for at in table[each].values()}
                yield from (Conflict(at, position, access) for at in earlier)
            for access, copies in used:  # only now, or an op's own read would hide an earlier one
                for each in copies:
                    (readers if access.kind == "read" else writers)[each][step.unit] = position

    @cached_property
    def _other_conflicts(self) -> list[Conflict]:
        """The conflicts in GM, and those of steps that other cores may be watching."""
        return [*self._gm_conflicts(), *self._watched_conflicts()]

    def _gm_conflicts(self) -> Iterator[Conflict]:
        histories: dict[object, dict[tuple[str, bool], _GmHistory]] = defaultdict(dict)
        for position, (step, accesses) in enumerate(zip(self.steps, self.footprints, strict=True)):
            used = [
                (a, histories[a.space.below(a.address)]) for a in accesses if not a.space.on_chip
            ]
            for access, its in used:
                for (_, wrote), history in its.items():
                    if wrote or access.kind != "read":
                        yield from history.conflicts(position, access)
            for access, its in used:
                key = step.unit, access.kind != "read"
                its.setdefault(key, _GmHistory()).add(position, access)

    def _watched_conflicts(self) -> Iterator[Conflict]:
        """Let a step that others may be watching conflict with all before it and all after it."""
        watched: dict[str, int] = {}
        for position, (step, accesses) in enumerate(zip(self.steps, self.footprints, strict=True)):
            if step.kind not in ACTS:
                continue
            is_watched = _may_be_watched(step, accesses, self._flag_bytes)
            for earlier in self.latest[position] if is_watched else watched.values():
                other = self.steps[earlier]
                if earlier >= 0 and (other.unit != step.unit or other.kind == step.kind == "work"):
                    yield Conflict(earlier, position)
            if is_watched:
                watched[step.unit] = position

    def ordered(self, conflicts: Sequence[Conflict]) -> Iterator[tuple[int, int]]:
        """Give the order that the tape's own sync makes of some conflicts, as pairs of steps."""
        for earlier, later, _ in conflicts:
            if (known := min(earlier, self.known[later][self.unit_of(earlier)])) >= 0:
                yield known, later

    def resynced(self, dropped: Collection[int], conflicts: Sequence[Conflict]) -> Tape:
        """Make the tape without some sync steps, and with an edge for each conflict instead."""
        edges: dict[int, set[int]] = defaultdict(set)
        ideal = [each[:2] for each in conflicts if each.access] if self.tape.auto_sync else []
        for earlier, later in [*self.ordered(conflicts), *ideal]:
            edges[later].add(later - earlier)
        steps = [
            step._replace(kind="nothing")
            if position in dropped
            else step._replace(after=(*step.after, *edges.get(position, ())))
            for position, step in enumerate(self.steps)
        ]
        return self.tape.with_steps(steps, auto_sync=False)


def _may_be_watched(step: Step, accesses: Sequence[Access], flag_bytes: int) -> bool:
    """Whether a step can matter beyond its footprint, as a signal or a store of a flag word can."""
    if step.kind != "work" or step.essential or not accesses:
        return True
    stores = (each for each in accesses if each.kind != "read" and not each.space.on_chip)
    return any(each.size <= flag_bytes and not each.dims for each in stores)


def _second(pair: tuple[object, ...]) -> int:
    return pair[1]  # type: ignore[return-value]


def _joined(one: Clock, other: Clock) -> Clock:
    return one if one is other else tuple(map(max, one, other))


def _with(clock: Clock, unit: int, position: int) -> Clock:
    return (*clock[:unit], position, *clock[unit + 1 :]) if position > clock[unit] else clock
