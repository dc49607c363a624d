"""Adds the sync that a kernel lacks, and removes the sync that it does not need."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count

from npusim.isa.pto.ir.sync_operands import ALL
from npusim.ordering import sharing
from npusim.ordering.balance import Balance, Family
from npusim.ordering.event_ids import choose_ids, make_room
from npusim.ordering.model import Model
from npusim.ordering.outline import Block, Sync, set_live
from npusim.ordering.pending import Flow, Hazard, Work
from npusim.ordering.placement import Remedy, RemedyKey, can_shorten, lateness, remedies


class Plan:
    """Changes the sync of a model's outline. The text follows from which `Sync`s are live."""

    def __init__(
        self,
        model: Model,
        wanted: Sequence[int] | None = None,
        sunk: Mapping[RemedyKey, int] | None = None,
        *,
        in_arms: bool = True,
    ) -> None:
        """Prepare to remove every hazard, or else those on the `wanted` set of each work.

        `sunk` names flags that are to go some levels deeper into their loops and branches.
        Without `in_arms`, the others all stand outside the branches that hold their ops.
        """
        self._sunk, self._in_arms = sunk or {}, in_arms
        self.model = model
        self.remedies: list[Remedy] = []
        self._bits = model.bits
        self._wanted = list(wanted or [-1] * len(model.works))
        self._needs = list(model.needs)
        self._balance = Balance(model)
        self._events = count(-1, -1)
        self._attempts: dict[tuple[Work, Work], Iterator[Remedy]] = {}
        self._broken = [
            family
            for family in self._balance.families(model.outline.syncs())
            if not self._balance.classify(family)
        ]
        """The kernel's flags whose sets and waits do not pair up."""
        self._survey()

    def mend(self) -> None:
        """Complete or remove each broken flag."""
        for family in self._broken:
            set_live(family, live=False)
        for family in self._broken:
            set_live(family, live=True)
            self._balance.mend(family, self._count_hazards)
        self._survey()

    def require(self, first: Work, second: Work) -> None:
        """Make one work wait for another, though they share no bytes."""
        self._needs[second.number] |= 1 << first.number

    def add(self) -> None:
        """Add sync until no hazard is left. Flags come first, since they can spare barriers."""
        for flags_only in (True, False):
            while hazard := next(self._hazards(flags_only=flags_only), None):
                self._treat(hazard)
        self._drop([remedy.syncs for remedy in self.remedies], self._is_clean)

    def shorten(self) -> None:
        """Replace a primed flag by a set just before its wait, where that holds up nothing more."""
        for old in [remedy for remedy in self.live() if can_shorten(remedy, self.model)]:
            old.withdraw()
            new = self._insert(Remedy(old.first, old.second, None, old.wait, old.wait))
            if not self._is_clean():
                new.withdraw()
                set_live(old.syncs, live=True)
        self._drop([remedy.syncs for remedy in self.remedies], self._is_clean)

    def trim(self) -> None:
        """Remove the kernel's own sync that orders nothing, whatever its loops' trip counts."""
        self.fit()
        if not self._removable():
            return
        doubts = self._doubts()

        def is_safe() -> bool:
            if not self._is_clean():
                return False
            return all(not late & ~doubts.get(key, 0) for key, late in self._doubts().items())

        while self._drop(self._removable(), is_safe) and self._is_irregular:
            pass  # More pairs may now be left to the irregular sync.

    def fit(self) -> dict[Remedy, int | None]:
        """Join new flags where eight ids are too few, and find an id for each that is left."""
        while True:
            flags = [remedy for remedy in self.live() if remedy.set]
            new = {sync for flag in flags for sync in flag.syncs}
            old = [sync for sync in self.model.outline.syncs() if sync not in new]
            ids = choose_ids(flags, self.model.programs, old, self._reserved(old))
            crowded = next((flag for flag, event in ids.items() if event is None), None)
            if crowded is None:
                return ids
            replaced, remedy = make_room(crowded, flags)
            for flag in replaced:
                flag.withdraw()
            self._insert(remedy)
            self._drop([each.syncs for each in self.remedies], self._is_clean)

    def number(self) -> None:
        """Give the new flags their ids."""
        for flag, event in self.fit().items():
            for sync in flag.syncs:
                sync.event = event or 0
            set_live(flag.syncs, live=True)  # so that analyses see the change

    def hazards(self, *, seen: bool = False) -> dict[Work, int]:
        """Give the work that may still be running when each work starts, and should not be.

        With `seen`, only the recorded paths count, and every hazard on them.
        """
        found: dict[Work, int] = defaultdict(int)
        flow = Flow(self._bits, None, irregular=True)
        for work, late in self._on_traces(flow) if seen else self._hazards():
            found[work] |= self._bits.latest(late)
        return found

    def live(self) -> list[Remedy]:
        """List the remedies that are still in the plan."""
        return [remedy for remedy in self.remedies if remedy.syncs[0].live]

    def _survey(self) -> None:
        syncs = self.model.outline.syncs()
        self._is_irregular = self.model.has_handovers or not all(sync.regular for sync in syncs)

    def _reserved(self, old: Sequence[Sync]) -> set[tuple[str, str, int]]:
        reserved = set(self.model.hidden_flags)
        for family in self._balance.families(sync for sync in old if not sync.regular):
            events = [sync.event for sync in family if isinstance(sync.event, int)]
            reserved |= {(*family[0].pair, n) for n in events + self._balance.computed_ids(family)}
        return reserved

    def _hazards(self, *, flags_only: bool = False) -> Iterator[Hazard]:
        """Yield the hazards on the recorded paths, where those can tell more, and then on all."""
        for work, late in self._all_hazards():
            late &= self._wanted[work.number]
            if late := late & ~self._bits.on[work.unit] if flags_only else late:
                yield Hazard(work, late)

    def _all_hazards(self) -> Iterator[Hazard]:
        if self._is_irregular or self.model.has_ages:
            yield from self._on_traces(Flow(self._bits, None, irregular=True))
        yield from self._on_programs(Flow(self._bits, self._unproven()))

    def _on_traces(self, flow: Flow) -> Iterator[Hazard]:
        return (each for trace in self.model.traces for each in flow.hazards(*trace))

    def _on_programs(self, flow: Flow) -> Iterator[Hazard]:
        return (each for program in self.model.programs for each in flow.hazards(program))

    def _unproven(self) -> list[int]:
        """Give the needs, less those that the runs leave to irregular sync, and so vouch for."""
        needs, bits = list(self._needs), self._bits
        if self._is_irregular:
            for work, late in self._on_traces(Flow(bits, self.model.needs)):
                needs[work.number] &= ~bits.at_any_age(bits.latest(late))
        return needs

    def _is_clean(self) -> bool:
        return next(self._hazards(), None) is None

    def _count_hazards(self) -> tuple[int, int]:
        """Count the hazards, and what other trip counts or other cores might make into one."""
        self._survey()
        sure, doubtful = self.hazards().values(), self._doubts().values()
        return sum(map(int.bit_count, sure)), sum(map(int.bit_count, doubtful))

    @cached_property
    def _wishes(self) -> list[int]:
        return sharing.wishes(self.model)

    def _doubts(self) -> dict[tuple[Work, bool], int]:
        """Find what is unordered with other trip counts, or might be for other cores."""
        wishes = self._wishes
        needs = [need | wish for need, wish in zip(self._unproven(), wishes, strict=True)]
        doubts: dict[tuple[Work, bool], int] = defaultdict(int)
        for work, late in self._on_programs(Flow(self._bits, needs, any_trips=True)):
            doubts[work, False] |= late
        if self._is_irregular and any(wishes):
            for work, late in self._on_traces(Flow(self._bits, wishes, irregular=True)):
                doubts[work, True] |= late
        return doubts

    def _treat(self, hazard: Hazard) -> None:
        """Try the next remedy for the nearest cause of a hazard, or give up on that pair."""
        second = hazard.work
        first, _ = max(self._bits.members(hazard.late), key=lambda each: lateness(each[0], second))
        own = self._bits.at_any_age(1 << first.number)
        if (first, second) not in self._attempts:
            _, age = next(self._bits.members(self._needs[second.number] & own or hazard.late & own))
            self._attempts[first, second] = remedies(
                first, second, age, self.model, in_arms=self._in_arms
            )
        if remedy := next(self._attempts[first, second], None):
            levels = self._sunk.get(remedy.key) if remedy.deeper else None
            self._insert(remedy.sunk(levels) if levels else remedy)
        else:
            self._wanted[second.number] &= ~own

    def _insert(self, remedy: Remedy) -> Remedy:
        remedy.insert(next(self._events))
        self.remedies.append(remedy)
        return remedy

    def _drop(self, groups: Iterable[Family], is_safe: Callable[[], bool]) -> bool:
        """Remove each group of sync that the kernel is safe without. Returns whether any went."""
        dropped = False
        for group in [group for group in groups if group[0].live]:
            set_live(group, live=False)
            if is_safe():
                dropped = True
            else:
                set_live(group, live=True)
        return dropped

    def _removable(self) -> list[Family]:
        """List the groups of sync that ran and could go, with those that hold up most first."""
        outline, ran = self.model.outline, self.model.visits.syncs
        new = {sync for remedy in self.remedies for sync in remedy.syncs}
        syncs = [sync for sync in outline.syncs() if sync.regular and sync not in new]
        closing = {sync for body in outline.bodies.values() for sync in _closing_barriers(body)}
        groups = [[sync] for sync in syncs if sync.verb == "barrier" and sync not in closing]
        for family in self._balance.families(syncs):
            groups += self._balance.pairings(family) or []
        groups = [
            group for group in groups if all(not s.operation or s.operation in ran for s in group)
        ]
        places = {sync: n for b in outline.blocks for n, gap in enumerate(b.gaps) for sync in gap}

        def looseness(group: Family) -> tuple[bool, bool, bool, int, int]:
            gaps = [places[sync] for sync in group]
            is_own = all(sync.operation for sync in group)
            is_barrier = group[0].verb == "barrier"
            return group[0].pipe != ALL, is_own, is_barrier, len(group), max(gaps) - min(gaps)

        return sorted(groups, key=looseness)


def _closing_barriers(block: Block) -> Iterator[Sync]:
    """Yield the barrier on all pipes that ends a kernel. `ptoas` writes one too, so it stays."""
    barriers = [sync for sync in block.gaps[-1] if sync.live and sync.pipe == ALL]
    yield from barriers[-1:]
    for item in [] if barriers else block.items[::-1]:
        if item.form in ("section", "call", "region"):
            yield from (sync for inner in item.blocks for sync in _closing_barriers(inner))
        if item.blocks or item.form == "op":
            break
