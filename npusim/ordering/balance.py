"""Checks that each flag's sets and waits pair up, and mends the flags whose do not.

A flag is *regular* if they alternate on every path of the text. It is *irregular* if that depends
on values, as with a computed id or a set that the last trip skips, and every run bears it out.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from npusim.isa.pto.syntax.tree import Value
from npusim.ordering.model import Model
from npusim.ordering.outline import BUFFER, Block, Item, Sync, Verb, set_live
from npusim.ordering.paths import Passage
from npusim.ordering.pending import Choice, Cross, Repeat, Step
from npusim.ordering.placement import loops_around

Family = list[Sync]
"""The sets and waits of one flag. The flags that a computed id may stand for count as one."""
_Insertion = tuple[Block, int, int, Sync]
"""A block, one of its gaps, a place in that gap, and the sync to put there."""
_MAX_GAPS = 300
"""A flag whose missing op could go in more gaps than this is rewritten instead."""


class _UnbalancedError(Exception):
    """A path sets a raised flag, waits for a lowered one, or leaves one raised."""


def _is_plain(family: Family) -> bool:
    return family[0].pair != BUFFER and not any(isinstance(each.event, Value) for each in family)


class _Pairing:
    """Follows one flag along every path, and groups each wait with the sets that it may take."""

    def __init__(self, family: Family) -> None:
        self.groups = {sync: [sync] for sync in family}
        self._flag = family[0].pair, family[0].event

    def walk(self, steps: Sequence[Step], setters: frozenset[Sync]) -> frozenset[Sync]:
        """Give the sets that may have raised the flag after some steps. None means it is down."""
        for step in steps:
            if type(step) is Cross:
                for sync in step.gap:
                    if sync.live and (sync.pair, sync.event) == self._flag:
                        if bool(setters) != (sync.verb == "wait"):
                            raise _UnbalancedError
                        self._join([sync, *setters])
                        setters = frozenset(() if setters else [sync])
            elif type(step) is Choice:
                setters = _agreed([self.walk(arm, setters) for arm in step.arms])
            elif type(step) is Repeat:
                setters = _agreed([setters, self.walk(step.body, setters)])
                self._join(setters)  # Whatever takes one of these sets may take any of them.
        return setters

    def _join(self, syncs: Iterable[Sync]) -> None:
        own = {id(self.groups[sync]): self.groups[sync] for sync in syncs if sync in self.groups}
        if len(own) > 1:
            whole = [sync for group in own.values() for sync in group]
            self.groups.update(dict.fromkeys(whole, whole))


class Balance:
    """Judges and mends the flags of one kernel."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def families(self, syncs: Iterable[Sync]) -> list[Family]:
        """Group sets and waits by their flag."""
        found: dict[Hashable, Family] = defaultdict(list)
        for sync in (sync for sync in syncs if sync.verb != "barrier"):
            flag = sync.pair, sync.event
            found[sync.pair if flag in self._computed else flag].append(sync)
        return list(found.values())

    @cached_property
    def _computed(self) -> set[tuple[tuple[str, str], int | Value]]:
        """The computed ids, those that they came to, and those that may prime or drain them."""
        found: set[tuple[tuple[str, str], int | Value]] = set()
        for block in self._model.outline.blocks:
            for sync in (s for gap in block.gaps for s in gap if isinstance(s.event, Value)):
                events = [sync.event, *self.computed_ids([sync]), *_primes(block, sync.pair)]
                found.update((sync.pair, event) for event in events)
        return found

    def pairings(self, family: Family) -> list[Family] | None:
        """Split a regular flag into the groups that can go without the rest, or else give None."""
        if not _is_plain(family):
            return None
        pairing = _Pairing(family)
        try:
            is_left = any(pairing.walk(program, frozenset()) for program in self._model.programs)
        except _UnbalancedError:
            return None
        return (
            None if is_left else list({id(each): each for each in pairing.groups.values()}.values())
        )

    def classify(self, family: Family) -> bool:
        """Mark a family as regular or not, and return whether it balances."""
        is_regular = self.pairings(family) is not None
        for sync in family:
            sync.regular = is_regular
        set_live(family, live=True)  # so that analyses see the change
        return is_regular or self._holds_in_runs(family)

    def mend(self, family: Family, hazards: Callable[[], tuple[int, int]]) -> None:
        """Add or remove the one op that leaves the fewest hazards, or else remove the flag."""
        loose = self._loose(family)
        edits: list[tuple[Family, Sequence[_Insertion]]] = [
            ([], each) for each in self._completions(loose)
        ]
        edits += (([sync], ()) for sync in (loose if len(loose) < _MAX_GAPS else ()))
        ranks = {}
        for number, (spare, insertions) in enumerate(edits):
            if self._is_balanced_by(family, spare, insertions):
                preference = self._preference(*insertions[0]) if insertions else ()
                ranks[number] = hazards(), bool(spare), len(insertions), preference
            set_live(spare, live=True)
            for block, gap, _, sync in insertions:
                block.gaps[gap].remove(sync)
                block.gaps[gap].changed()
        if ranks:
            self._is_balanced_by(family, *edits[min(ranks, key=ranks.__getitem__)])
        elif not self._is_balanced_by(family, loose, ()):
            set_live(family, live=False)

    def _is_balanced_by(
        self, family: Family, spare: Family, insertions: Sequence[_Insertion]
    ) -> bool:
        """Make an edit to a family, and say whether it then balances."""
        set_live(spare, live=False)
        for block, gap, place, sync in insertions:
            block.gaps[gap].put(place, sync)
        edited = [sync for sync in family if sync.live] + [sync for *_, sync in insertions]
        if edited and _is_plain(edited) and self.pairings(edited) is None:
            return False  # An edit that only these runs bear out may fit them by chance.
        return not edited or self.classify(edited)

    @cached_property
    def _passages(self) -> list[list[Passage]]:
        """The gaps that each core went through, without the cores that went the same way."""
        paths = ([s for s in path.stops if type(s) is Passage] for path in self._model.paths)
        return [*{tuple((s.gap, *s.ids.values()) for s in path): path for path in paths}.values()]

    def _holds_in_runs(self, family: Family) -> bool:
        """Whether a family balances in every run, and those have tried whatever could upset it."""
        members, outcomes = set(family), self._model.visits.outcomes
        if not all(_alternates(members, path) for path in self._passages):
            return False
        is_hidden = (*family[0].pair, family[0].event) in self._model.hidden_flags
        ran = self._model.visits.blocks
        blocks = (block for block in self._model.outline.blocks if block not in ran)
        if _is_plain(family) and (is_hidden or any(_holds(block, members) for block in blocks)):
            return False
        uneven: list[Item] = []
        for body in self._model.outline.bodies.values():
            _surplus(body, members, uneven)
        for item in uneven:
            seen = outcomes.get(item, set())
            if not item.is_loop and len(seen) < 2:
                return False
            if item.is_loop and item.trips is None:
                if max(seen, default=0) < 2:
                    return False
                inside = {each for block in item.blocks for each in block.walk()}
                skipping = ([s for s in path if s.block not in inside] for path in self._passages)
                if 0 not in seen and not all(_alternates(members, path) for path in skipping):
                    return False
        return True

    def _loose(self, family: Family) -> Family:
        """Leave out of a family each set that its wait follows in the same block."""
        if not _is_plain(family):
            return family
        members, paired = set(family), set[Sync]()
        for block in self._model.outline.blocks:
            raised = None
            for gap, item in zip(block.gaps, [*block.items, None], strict=True):
                for sync in filter(members.__contains__, gap):
                    paired |= {raised, sync} if raised and sync.verb == "wait" else set()
                    raised = sync if sync.verb == "set" else None
                inner = (each for arm in (item.blocks if item else ()) for each in arm.walk())
                if any(_holds(each, members) for each in inner):
                    raised = None
        return [sync for sync in family if sync not in paired]

    def _completions(self, loose: Family) -> Iterator[Sequence[_Insertion]]:
        """Yield each way to add one set or wait, and each way to prime and drain a loop."""
        members = set(loose)
        homes = [block for block in self._model.outline.blocks if _holds(block, members)]
        blocks = dict.fromkeys(
            [*homes, *(owner.block for home in homes for owner in home.around())]
        )
        blocks |= dict.fromkeys(
            arm
            for home in homes
            if home.owner and home.owner.form == "branch"
            for arm in home.owner.blocks
        )
        if not loose or sum(len(block.gaps) for block in blocks) > _MAX_GAPS:
            return
        pair = loose[0].pair
        events = dict.fromkeys(sync.event for sync in loose)
        if not _is_plain(loose):
            events |= dict.fromkeys(self.computed_ids(loose))
        pipes = dict.fromkeys(sync.pipe for sync in loose)
        kinds: list[tuple[Verb, str]] = [("set", pair[0]), ("wait", pair[1])]
        if pair == BUFFER:
            kinds = [(verb, pipe) for verb in ("set", "wait") for pipe in pipes]
        for block in (block for block in blocks if block.items):
            for number, gap in enumerate(block.gaps):
                for place in range(len(gap) + 1):
                    for event in (e for e in events if _is_known(e, block, number, place)):
                        for verb, pipe in kinds:
                            yield [(block, number, place, Sync(verb, pipe, pair, event))]
        numbers = [event for event in events if isinstance(event, int) and pair != BUFFER][::-1]
        for loop in dict.fromkeys(loop for home in homes if numbers for loop in loops_around(home)):
            start, end = (loop.block, loop.index, len(loop.before)), (loop.block, loop.index + 1, 0)
            primes = [(*start, Sync("set", pair[0], pair, event)) for event in numbers]
            yield primes + [(*end, Sync("wait", pair[1], pair, n, trails=True)) for n in numbers]

    def computed_ids(self, family: Family) -> list[int]:
        """List the ids that a family's computed ones came to in the runs."""
        return sorted({n for sync in family for n in self._ids.get(sync.event, ())})

    @cached_property
    def _ids(self) -> dict[int | Value, set[int]]:
        found: dict[int | Value, set[int]] = defaultdict(set)
        for stop in (stop for path in self._passages for stop in path):
            for value, number in stop.ids.items():
                found[value].add(number)
        return found

    def _preference(self, block: Block, gap: int, place: int, sync: Sync) -> tuple[int, ...]:
        """Rank a set by how early it is, and a wait by how late. A prime stays by its loop."""
        is_set = sync.verb == "set"
        outside = block.items[:gap] if is_set else block.items[gap:]
        passed = len([*self._model.works_in(outside, sync.pipe)])
        sync.trails = is_set == bool(passed)
        return (passed, gap, place) if sync.trails else (passed, -gap, -place)


def _primes(block: Block, pair: tuple[str, str]) -> Iterator[int | Value]:
    """Yield the ids that are set before a block, or waited for after it, and never named in it."""
    for owner in block.around():
        inner = (gap for arm in owner.blocks for each in arm.walk() for gap in each.gaps)
        named = {sync.event for gap in inner for sync in gap if sync.pair == pair}
        gaps = owner.block.gaps
        for side in (gaps[: owner.index + 1], gaps[owner.index + 1 :]):
            counts = Counter(sync.event for gap in side for sync in gap if sync.pair == pair)
            yield from (event for event, n in counts.items() if n % 2 and event not in named)


def _holds(block: Block, members: set[Sync]) -> bool:
    return any(not members.isdisjoint(gap) for gap in block.gaps)


def _agreed(ends: Sequence[frozenset[Sync]]) -> frozenset[Sync]:
    if any(ends) and not all(ends):
        raise _UnbalancedError
    return frozenset().union(*ends)


def _alternates(members: set[Sync], path: Iterable[Passage]) -> bool:
    """Whether sets and waits take turns along a path. A buffer id starts and ends free."""
    holders: dict[Hashable, str] = {}
    for gap, _, ids in path:
        for sync in gap:
            if sync in members:
                event = ids.get(sync.event) if isinstance(sync.event, Value) else sync.event
                is_buffer = sync.pair == BUFFER
                owner = sync.pipe if is_buffer else "flag"
                if (sync.verb == "wait") == is_buffer:
                    if event is None or event in holders:
                        return False
                    holders[event] = owner
                elif holders.pop(event, None) != owner:
                    return False
    return not holders


def _surplus(block: Block, members: set[Sync], uneven: list[Item]) -> int:
    """Count a block's sets less its waits, and list the loops and branches that change that."""
    surplus = sum(1 if s.verb == "set" else -1 for gap in block.gaps for s in gap if s in members)
    for item in block.items:
        before = len(uneven)
        inner = [_surplus(each, members, uneven) for each in item.blocks]
        if item.is_loop:
            uneven += [item] if sum(inner) or len(uneven) > before else []
            surplus += sum(inner) * (item.trips or 0)
        elif item.form == "branch":
            uneven += [item] if len(set(inner)) > 1 else []
            surplus += max(inner, key=abs)
        else:
            surplus += sum(inner)
    return surplus


def _is_known(event: int | Value, block: Block, gap: int, place: int) -> bool:
    """Whether an id is a number, or a value that the block uses and has worked out by then."""
    if not isinstance(event, Value):
        return True
    if not any(sync.event is event for each in block.gaps for sync in each):
        return False
    earlier = [sync.operation for sync in block.gaps[gap][:place] if sync.operation]
    earlier = earlier or (block.items[gap - 1].operations if gap else [])
    later = [sync.operation for sync in block.gaps[gap][place:] if sync.operation]
    later = later or (block.items[gap].operations if gap < len(block.items) else [])
    return all((event.location.line or 0) < op.span[0] for op in earlier[-1:] or later[:1])
