"""Finds which earlier work each execution of an op conflicts with, by the sanitizer's rules."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from npusim.analysis.sanitize.clocks import Agent, Stamp
from npusim.analysis.sanitize.history import History
from npusim.analysis.sanitize.op_access import OpAccess
from npusim.analysis.sanitize.races import is_chained, overlapping_units
from npusim.base.bits import set_bits
from npusim.core.access import LIBRARY_SCRATCH, Access, AddressSpace, overlap
from npusim.core.op import SCALAR, Core
from npusim.machines import Machine
from npusim.ordering.guesses import Reach
from npusim.ordering.pending import Work
from npusim.ordering.recorded import Event

MAX_AGE = 7
"""Executions further back than this are not told apart, as a ring has at most eight event ids."""
_MAX_VARIANTS = 16
"""Work with more on-chip footprints than this is taken to use all their range each time."""
_FAR = 1 << 62

Run = Sequence[tuple[Work, Event]]
"""One core's work in one run, in program order."""
Aged = dict[Work, int]
"""Earlier work, each with the age of its latest execution that matters."""


class _Touch(NamedTuple):
    """On-chip bytes that an op reads or writes, on whichever core it runs."""

    space: str
    writes: bool
    address: int
    size: int
    dims: tuple[tuple[int, int], ...] = ()
    is_library: bool = False

    @classmethod
    def of(cls, access: Access) -> "_Touch":
        low, high = access.extent if access.offsets is not None else (0, 0)
        pattern = access.pattern if access.offsets is None else (low, high - low, ())
        is_library = access.name == LIBRARY_SCRATCH
        return cls(access.space.name, access.kind != "read", *pattern, is_library)

    @property
    def access(self) -> Access:
        return Access(None, "read", self.address, self.size, self.dims)  # type: ignore[arg-type]


class _Variant(NamedTuple):
    """One of the on-chip footprints of some work. A double buffer has two."""

    work: Work
    touches: tuple[_Touch, ...]
    chained: tuple[_Touch, ...] = ()
    """The tiles that it takes from its own pipe in order."""
    keeps_order: bool = False


class Conflicts:
    """Relates the executions of all work, on chip by their variants and in GM by a history."""

    def __init__(
        self,
        works: Sequence[Work],
        runs: Sequence[Run],
        guesses: dict[Work, list[Reach]],
        is_fixed: Callable[[Work], bool],
        machine: Machine,
    ) -> None:
        self._works = works
        self._overlapping = overlapping_units(machine)
        self._is_fixed = is_fixed
        seen: dict[Hashable, _Variant] = {}
        sequences = [[self._variant(work, event, seen) for work, event in run] for run in runs]
        guessed = [_Variant(work, tuple(map(_touch, reaches))) for work, reaches in guesses.items()]
        self._variants, renumbered = _numbered(works, [*dict.fromkeys(seen.values()), *guessed])
        self._hits = self._relate()
        self.steady = [0] * len(works)
        """For each work, that with one footprint which it conflicts with, at any age."""
        self.ages: dict[Work, dict[Work, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
        """For each work, the other work that it was seen to conflict with, and at which ages."""
        self.in_gm: dict[tuple[Work, Work], None] = {}
        """The earlier and the later work of each conflict that was seen in GM."""
        self.preceded = [0] * len(works)
        """For each work, all that was seen to run before it."""
        self.exact = [
            self._scan(run, [renumbered[each] for each in sequence])
            for run, sequence in zip(runs, sequences, strict=True)
        ]
        """For each execution in each run, its steady conflicts and its others."""
        self.possible: dict[Work, set[Work]] = defaultdict(set)
        """For each work, that with several footprints of which one could conflict with it."""
        for variant, (steady, varying) in zip(self._variants, self._hits, strict=True):
            self.steady[variant.work.number] |= steady
            self.possible[variant.work].update(self._variants[each].work for each in varying)

    def _variant(self, work: Work, event: Event, seen: dict[Hashable, _Variant]) -> _Variant:
        chip = [each for each in event.footprint if each.space.on_chip]
        key = work, event.keeps_order, *[_key(each) for each in chip]
        if key not in seen:
            chained = [_Touch.of(each) for each in chip if is_chained(each, work.unit, chip)]
            is_safe = (chained or event.keeps_order) and self._is_fixed(work)
            order = (tuple(chained), event.keeps_order) if is_safe else ((), False)
            seen[key] = _Variant(work, tuple(map(_Touch.of, chip)), *order)
        return seen[key]

    def _relate(self) -> list[tuple[int, list[int]]]:
        """Find the variants that each conflicts with: a set of steady work, and the others."""
        users: dict[_Touch, int] = defaultdict(int)
        on: dict[str, int] = defaultdict(int)
        claims = 0
        for number, variant in enumerate(self._variants):
            work = variant.work
            on[work.unit] |= 1 << number
            claims |= (work.action == "claim") << number
            for touch in variant.touches:
                if touch.writes or work.unit != SCALAR:  # S has read before it issues more.
                    users[touch] |= 1 << number
        touches = dict.fromkeys(touch for each in self._variants for touch in each.touches)
        rivals = _rivals(list(touches))
        hits, count = [], len(self._works)
        for variant in self._variants:
            unit, found = variant.work.unit, 0
            is_ordered = variant.keeps_order or unit not in self._overlapping
            safe = on[unit] if is_ordered or variant.work.action == "claim" else on[unit] & claims
            for touch in variant.touches:
                for rival in rivals[touch]:
                    exempt = safe
                    if touch.is_library and rival.is_library:
                        exempt = on[unit]
                    elif touch in variant.chained and rival[2:5] == touch[2:5]:
                        exempt |= on[unit] & users.get(rival._replace(writes=True), 0)
                    found |= users.get(rival, 0) & ~exempt
            hits.append((found & (1 << count) - 1, [count + n for n in set_bits(found >> count)]))
        return hits

    def _scan(self, run: Run, variants: Sequence[int]) -> list[tuple[int, Aged]]:
        counts, last, ran = [0] * len(self._works), dict[int, int](), 0
        memory = _GlobalMemory(run)
        found = []
        for (work, event), variant in zip(run, variants, strict=True):
            steady, varying = self._hits[variant]
            earlier = [(self._variants[n].work, last[n]) for n in varying if n in last]
            for other, execution in memory.conflicts(work, event, counts[work.number] + 1):
                if other.unit != work.unit or (work.unit in self._overlapping):
                    earlier.append((other, execution))
                    self.in_gm[other, work] = None
            aged: Aged = {}
            for other, execution in earlier:
                aged[other] = min(counts[other.number] - execution, aged.get(other, MAX_AGE))
            for other, age in aged.items():
                self.ages[work][other][age] += 1
            found.append((steady, aged))
            self.preceded[work.number] |= ran
            ran |= 1 << work.number
            last[variant] = counts[work.number] = counts[work.number] + 1
        return found


class _GlobalMemory:
    """The sanitizer's histories of one core's accesses to GM, with an agent for each work."""

    def __init__(self, run: Run) -> None:
        accesses = (each for _, event in run for each in event.footprint)
        written = [each for each in accesses if each.kind != "read" and not each.space.on_chip]
        self._written = {id(each.space.below(each.address)) for each in written}
        self._histories: dict[tuple[AddressSpace, str], History] = defaultdict(History)
        self._agents: dict[Work, Agent] = {}
        self._works: dict[Agent, Work] = {}

    def conflicts(self, work: Work, event: Event, execution: int) -> list[tuple[Work, int]]:
        """Add an execution, and list the earlier ones that it conflicts with."""
        accesses = [
            each
            for each in event.footprint
            if not each.space.on_chip and id(each.space.below(each.address)) in self._written
        ]
        found = [
            (self._works[conflict.stamp.agent], conflict.stamp.epoch)
            for access in accesses
            for kind in ("read", "write", "atomic")
            if kind != access.kind or kind == "write"
            if (history := self._histories.get((access.space, kind)))
            for conflict in history.conflicts(access, {}, None)
        ]
        for place, access in enumerate(accesses):
            if work.unit != SCALAR or not (access.kind == "read" or access.cached):
                if work not in self._agents:
                    self._agents[work] = Agent(Core("", ""), work.unit)
                    self._works[self._agents[work]] = work
                agent = self._agents[work]
                recorded = OpAccess(access, event.site, agent, event.serial, None, scalar=False)
                history = self._histories[access.space, access.kind]
                history.add(recorded, Stamp(agent, execution, {}), place)
        return found


def _key(access: Access) -> Hashable:
    where = access[1:5] if access.offsets is None else (access.kind, access.extent)
    return access.space.name, where


def _touch(reach: Reach) -> _Touch:
    return _Touch(reach.space, reach.writes, int(reach.low), int(min(reach.high, _FAR) - reach.low))


def _numbered(
    works: Sequence[Work], variants: Iterable[_Variant]
) -> tuple[list[_Variant], dict[_Variant, int]]:
    """Give a work's only variant the work's own number, and the others higher ones."""
    of_work: dict[Work, list[_Variant]] = defaultdict(list)
    for variant in variants:
        of_work[variant.work].append(variant)
    table, numbers = [_Variant(work, ()) for work in works], dict[_Variant, int]()
    for work, own in of_work.items():
        if 1 < len(own) <= _MAX_VARIANTS:
            numbers |= {variant: len(table) + n for n, variant in enumerate(own)}
            table += own
        else:
            table[work.number] = own[0] if len(own) == 1 else _hull(own)
            numbers |= dict.fromkeys(own, work.number)
    return table, numbers


def _hull(variants: Sequence[_Variant]) -> _Variant:
    """Make one variant that covers several, by joining ranges that are near each other."""
    ranges: dict[tuple[str, bool], list[list[int]]] = defaultdict(list)
    touches = {touch for variant in variants for touch in variant.touches}
    for touch in sorted(touches, key=lambda touch: touch.access.extent):
        (low, high), joined = touch.access.extent, ranges[touch.space, touch.writes]
        if joined and low <= joined[-1][1]:
            joined[-1][1] = max(high, joined[-1][1])
        else:
            joined.append([low, high])
    whole = [_Touch(*key, low, high - low) for key, each in ranges.items() for low, high in each]
    keeps_order = all(variant.keeps_order for variant in variants)
    return _Variant(variants[0].work, tuple(whole), (), keeps_order)


def _rivals(touches: Sequence[_Touch]) -> dict[_Touch, list[_Touch]]:
    """List, for each touch, those that share a byte with it where one of the two writes."""
    rivals: dict[_Touch, list[_Touch]] = {}
    for space in {touch.space for touch in touches}:
        own = [touch for touch in touches if touch.space == space]
        accesses = [touch.access for touch in own]
        lows, highs = np.array([access.extent for access in accesses]).T
        writes = np.array([touch.writes for touch in own])
        for n, touch in enumerate(own):
            near = np.flatnonzero((lows < highs[n]) & (lows[n] < highs) & (writes | touch.writes))
            rivals[touch] = [own[m] for m in near.tolist() if overlap(accesses[n], accesses[m])]
    return rivals
