"""Finds hazards: work that may still be running when an op that conflicts with it starts.

A set of work is an integer. Bit `number + age * count` stands for the execution of a `Work` that
`age` later ones have followed, so that a double buffer can wait for the last but one.
"""

from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from npusim.core.op import SCALAR
from npusim.isa.pto.ir.sync_operands import ALL
from npusim.isa.pto.syntax.tree import Value
from npusim.ordering.outline import BUFFER, Gap, Item, Sync
from npusim.ordering.recorded import Action

FENCE = "fence"
"""The pipe of a barrier that only makes the scalar unit's stores land."""
_REMEMBERED = 8
_ENOUGH_TRIPS = 64
"""A loop's sets stop growing long before this, as each trip can only add to them."""


@dataclass(eq=False, slots=True)
class Work:
    """What one item does on one pipe."""

    number: int
    item: Item
    unit: str
    action: Action
    ages: int = 0
    """The bits for its earlier executions, if any op needs to tell those from the last."""


class Use(NamedTuple):
    """A core starts some work."""

    work: Work
    others: int = -1
    """All work but that which the same instruction has just issued, and orders by itself."""
    needs: int = 0
    """On a recorded path, the work that this very execution conflicts with."""
    core: int = 0


class Cross(NamedTuple):
    """A core goes through the sync of a gap, or through that inside an op."""

    gap: Gap
    ids: Mapping[Value, int] | None = None
    core: int = 0


class Handover(NamedTuple):
    """On a recorded path, what one op knew passes to another by other means than a flag."""

    gives: bool
    token: tuple[int, int]
    """The serials of the two ops."""
    unit: str
    core: int = 0


class Repeat(NamedTuple):
    """A loop, with the work in it whose executions are told apart."""

    body: list["Step"]
    trips: int | None
    aged: list[Work]


class Choice(NamedTuple):
    """Lists of steps, of which one runs."""

    arms: list[list["Step"]]
    memo: dict[Hashable, Any] | None = None
    """For a stretch of long code, its hazards and its last lanes by its first, until it changes."""


Step = Use | Cross | Handover | Repeat | Choice
Lanes = dict[Hashable, int]
"""The pending work for each pipe of each core, and for each flag that is raised."""


class Hazard(NamedTuple):
    """Some work, and what it conflicts with that may not have ended."""

    work: Work
    late: int


class Bits:
    """The layout of sets of work."""

    def __init__(self, works: Sequence[Work], depth: int, pipes: Sequence[str]) -> None:
        self.works = works
        self.count = len(works)
        self.width = self.count * depth
        """The bits for one core. Where cores are followed together, each has its own."""
        self.tables: dict[tuple[int, ...], int] = {}
        """A number for each table of needs that has been checked."""
        self._depth = depth
        self.on = dict.fromkeys([SCALAR, *pipes, *(work.unit for work in works)], 0)
        """All the work of each pipe, at every age."""
        for work in works:
            self.on[work.unit] |= self.at_any_age(1 << work.number)

    def at_any_age(self, latest: int) -> int:
        """Extend a set of latest executions to the earlier ones too."""
        return sum(latest << age * self.count for age in range(self._depth))

    def latest(self, bits: int) -> int:
        """Replace each execution in a set by the latest of the same work."""
        found = 0
        while bits:
            found, bits = found | bits & (1 << self.count) - 1, bits >> self.count
        return found

    def members(self, bits: int) -> Iterator[tuple[Work, int]]:
        """Yield each work in a set with its age, youngest first."""
        while bits:
            lowest = bits & -bits
            age, number = divmod(lowest.bit_length() - 1, self.count)
            yield self.works[number], age
            bits ^= lowest


class Flow:
    """One pass of the analysis.

    `needs` has a set for each work; without it, each `Use` says what it needs. Irregular sync
    counts only if `irregular` is set, and with `any_trips` no loop's trip count is relied on.
    """

    def __init__(
        self,
        bits: Bits,
        needs: Sequence[int] | None,
        *,
        irregular: bool = False,
        any_trips: bool = False,
    ) -> None:
        self._bits = bits
        self._needs = needs
        self._needs_key = needs and bits.tables.setdefault(tuple(needs), len(bits.tables))
        self._irregular = irregular
        self._any_trips = any_trips
        self._exits: dict[Hashable, Lanes] = {}
        self._releasers: dict[Hashable, str] = {}

    def hazards(self, steps: Sequence[Step], cores: int = 1) -> Iterator[Hazard]:
        """Yield the hazards in the order of execution. One in a loop may come several times."""
        lanes: Lanes = {(core, pipe): 0 for core in range(cores) for pipe in self._bits.on}
        return self._run(steps, lanes)

    def _run(self, steps: Sequence[Step], lanes: Lanes) -> Generator[Hazard, None, Lanes]:
        table, count, width = self._needs, self._bits.count, self._bits.width
        for step in steps:
            if type(step) is Cross:
                for sync in step.gap:
                    if sync.live and (sync.regular or self._irregular):
                        self._apply(sync, step, lanes)
            elif type(step) is Use:
                work, others, needs, core = step
                needs = needs if table is None else table[work.number] & others
                shift = core * width
                if late := lanes[core, work.unit] >> shift & needs:
                    yield Hazard(work, late)
                bit, ages = 1 << work.number + shift, work.ages << shift
                if ages:
                    lanes = {key: old | bit | old << count & ages for key, old in lanes.items()}
                else:
                    lanes = {key: old | bit for key, old in lanes.items()}
            elif type(step) is Choice:
                lanes = yield from self._choose(step, lanes)
            elif type(step) is Repeat:
                key = id(step), *lanes.items()
                if key not in self._exits:
                    self._exits[key] = yield from self._repeat(step, lanes)
                lanes = dict(self._exits[key])
            elif type(step) is Handover and self._irregular:
                if step.gives:
                    lanes[step.token] = self._after(step.core, step.unit, lanes)
                else:
                    self._learn(step.core, step.unit, lanes.pop(step.token), lanes)
        return lanes

    def _choose(self, choice: Choice, lanes: Lanes) -> Generator[Hazard, None, Lanes]:
        if choice.memo is not None:
            found, lanes = self._recall(choice.arms[0], choice.memo, lanes)
            yield from found
            return lanes
        ends = []
        for arm in choice.arms:
            ends.append((yield from self._run(arm, dict(lanes))))
        return _joined(*ends)

    def _recall(
        self, steps: Sequence[Step], memo: dict[Hashable, Any], lanes: Lanes
    ) -> tuple[list[Hazard], Lanes]:
        key = self._needs_key, *lanes.items()
        if key not in memo:
            if len(memo) > _REMEMBERED:
                memo.clear()
            ends: list[Lanes] = []

            def run() -> Iterator[Hazard]:
                ends.append((yield from self._run(steps, lanes)))

            memo[key] = list(run()), ends[0]
        return memo[key][0], dict(memo[key][1])

    def _repeat(self, loop: Repeat, entry: Lanes) -> Generator[Hazard, None, Lanes]:
        trips = None if self._any_trips else loop.trips
        if trips == 0:
            return entry
        lanes = yield from self._run(loop.body, dict(entry))
        for _ in range(1, min(trips or _ENOUGH_TRIPS, _ENOUGH_TRIPS)):
            more = _joined(lanes, (yield from self._run(loop.body, dict(lanes))))
            if more == lanes:
                break
            lanes = more
        if trips is not None:
            return lanes
        for work in loop.aged:  # The last trip may have used any of its buffers.
            lanes = {
                k: old | work.ages if old >> work.number & 1 else old for k, old in lanes.items()
            }
        return _joined(entry, lanes)

    def _apply(self, sync: Sync, step: Cross, lanes: Lanes) -> None:
        core, pipe = step.core, sync.pipe
        if sync.verb == "barrier":
            bits = self._bits
            if pipe == ALL:
                self._learn(core, SCALAR, ~((1 << bits.width) - 1 << core * bits.width), lanes)
            elif pipe == FENCE:
                self._learn(core, SCALAR, ~(bits.on[SCALAR] << core * bits.width), lanes)
            else:
                lanes[core, pipe] = self._after(core, pipe, lanes)
            return
        flag = core, sync.pair, (step.ids or {}).get(sync.event, sync.event)  # type: ignore[arg-type]
        if sync.verb == "set":
            lanes[flag] = self._after(core, pipe, lanes)
            self._releasers[flag] = pipe
        elif flag in lanes:
            pending = lanes.pop(flag)
            if sync.pair != BUFFER or self._releasers[flag] != pipe:
                self._learn(core, pipe, pending, lanes)

    def _after(self, core: int, pipe: str, lanes: Lanes) -> int:
        """Give what may still be running once a pipe has ended its own work."""
        return lanes[core, pipe] & ~(self._bits.on[pipe] << core * self._bits.width)

    def _learn(self, core: int, pipe: str, pending: int, lanes: Lanes) -> None:
        """Tell a pipe that only some work is pending. What S knows, all later ops know."""
        for each in self._bits.on if pipe == SCALAR else (pipe,):
            lanes[core, each] &= pending


def _joined(first: Lanes, *others: Lanes) -> Lanes:
    for other in others:
        first = {key: pending | other.get(key, -1) for key, pending in first.items()}
    return first
