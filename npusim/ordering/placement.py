"""Chooses the sync that removes a hazard, and where it goes.

A set and its wait always stand in one block, so they balance on every path. A flag that crosses
iterations is waited for and then set again, with one more set before the loops and a wait after.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from npusim.core.op import SCALAR
from npusim.isa.pto.ir.sync_operands import ALL
from npusim.ordering.guesses import UNKNOWN
from npusim.ordering.model import Model
from npusim.ordering.outline import Block, Gap, Item, Position, Sync, Verb, position, set_live
from npusim.ordering.pending import Work

_SEALED = ("call", "section")
"""A flag is not primed outside these, since other callers or the other cores would miss it."""
RemedyKey = tuple[tuple[str, str], Position]


@dataclass(frozen=True)
class Spot:
    """The place straight before an item, or straight after it."""

    side: Literal["before", "after"]
    item: Item

    @property
    def gap(self) -> Gap:
        """The gap that it lies in."""
        return self.item.after if self.side == "after" else self.item.before


@dataclass(eq=False)
class Remedy:
    """A barrier, or a flag with all its sets and waits, and the hazard that called for it."""

    first: Work
    second: Work
    pipe: str | None
    """The pipe of a barrier, or None for a flag."""
    wait: Spot
    """Where the wait or the barrier goes."""
    set: Spot | None = None
    loop: Item | None = None
    """The loop around which the flag is primed and drained, if it crosses iterations."""
    is_in_arm: bool = False
    """Whether it has been put inside a branch, where each arm may need one of its own."""
    syncs: list[Sync] = field(default_factory=list)

    @property
    def pair(self) -> tuple[str, str]:
        """The source and target pipes of a flag."""
        return self.first.unit, self.second.unit

    @property
    def key(self) -> RemedyKey:
        """What stays the same when a plan is made again: the pipes, and the place of the wait."""
        return self.pair, position(self.wait.item.location)

    @property
    def deeper(self) -> list[Item]:
        """The items inside the one that a flag's wait precedes, on the way to the waiting op."""
        is_outside = self.set and self.wait.item in self.second.item.path
        return self.second.item.path[len(self.wait.item.path) :] if is_outside else []

    def sunk(self, levels: int) -> "Remedy":
        """Make a flag that is set and waited for further inside, once more of that has run."""
        spot = Spot("before", self.deeper[:levels][-1])
        return Remedy(self.first, self.second, None, spot, spot)

    @property
    def spots(self) -> list[Spot]:
        """The place of each op in the order of execution, in which sets and waits take turns."""
        if self.set is None:
            return [self.wait]
        if self.loop is None:
            return [self.set, self.wait]
        return [Spot("before", self.loop), self.wait, self.set, Spot("after", self.loop)]

    def insert(self, event: int) -> None:
        """Put the remedy's sync into the outline, under an id that nothing else has."""
        for number, spot in enumerate(self.spots):
            if self.set is None:
                self._put(Sync("barrier", self.pipe or ALL), spot)
            else:
                verb: Verb = "wait" if number % 2 else "set"
                self._put(Sync(verb, self.pair[number % 2], self.pair, event), spot)

    def withdraw(self) -> None:
        """Take the remedy's sync out of the kernel."""
        set_live(self.syncs, live=False)

    @contextmanager
    def left_out(self) -> Iterator[None]:
        """Take the remedy's sync out for a while."""
        self.withdraw()
        yield
        set_live(self.syncs, live=True)

    def _put(self, sync: Sync, spot: Spot) -> None:
        sync.trails = spot.side == "after"
        place = 0 if sync.trails else len(spot.gap)
        if self.loop and not self.syncs:  # A prime must not queue behind its pipe's other waits.
            waits = (
                n
                for n, each in enumerate(spot.gap)
                if each.verb == "wait" and each.pipe == sync.pipe
            )
            place = next(waits, place)
        elif sync.verb == "wait" and self.set == spot and not self.loop:
            place = spot.gap.index(self.syncs[-1]) + 1
        spot.gap.put(place, sync)
        self.syncs.append(sync)


def remedies(
    first: Work, second: Work, age: int, model: Model, *, in_arms: bool
) -> Iterator[Remedy]:
    """Yield ways to order two works, from the one that holds up least to the one that is surest.

    An `age` above 0 says that the second need not wait for the latest execution of the first.
    With `in_arms`, a flag may go inside a branch to spare the other arm.
    """
    a, b = siblings(first.item, second.item)
    is_forward = a.index < b.index and "section" not in (a.form, b.form)
    here = Spot("before", second.item)
    if UNKNOWN in (first.unit, second.unit):
        pass
    elif first.unit == second.unit:
        if is_forward:
            yield Remedy(first, second, first.unit, Spot("before", b))
        yield Remedy(first, second, first.unit, here)
    else:
        if in_arms and (spot := _inside_a_branch(first, second, age, model)):
            yield Remedy(first, second, None, spot, spot, is_in_arm=True)
        if is_forward:
            if age:
                yield Remedy(first, second, None, Spot("before", b), Spot("before", a))
            yield Remedy(first, second, None, Spot("before", b), Spot("after", a))
        else:
            yield from _across_iterations(first, second, age)
        yield Remedy(first, second, None, here, here)
    yield Remedy(first, second, ALL, here)


def _inside_a_branch(first: Work, second: Work, age: int, model: Model) -> Spot | None:
    """Find a place in an arm for a set and its wait, if a flag around the branch would cost more.

    That is so if the arm never ran. It is also so if the wait would hold up other work, and the
    set can be put off without coming after more.
    """
    a, b = siblings(first.item, second.item)
    ran = model.visits.blocks
    for work, outer in ((second, b), (first, a)):
        inner = work.item.path[len(outer.path) :]
        cold = next((item for item in inner if item.block not in ran), None)
        if cold and outer.block in ran and cold.block.owner and cold.block.owner.form == "branch":
            return Spot("before" if work is second else "after", cold)
    sunk = b
    for item in second.item.path[len(b.path) :]:
        if sunk.form != "branch":
            break
        sunk = item
    if (
        sunk is b
        or age
        or all(_starts_with_need(arm, first, second.unit, model) for arm in b.blocks)
    ):
        return None
    items = a.block.items
    between = (
        items[a.index + 1 : b.index]
        if a.index < b.index
        else items[a.index + 1 :] + items[: b.index]
    )
    between += [
        each for item in sunk.path[len(b.path) :] for each in item.block.items[: item.index]
    ]
    return None if any(model.works_in(between, first.unit)) else Spot("before", sunk)


def _starts_with_need(arm: Block, needed: Work, unit: str, model: Model) -> bool:
    """Whether a pipe's first work in an arm has to wait for some other work."""
    works = model.works_in(arm.items, unit)
    start = min(works, key=lambda work: [item.index for item in work.item.path], default=None)
    return start is not None and bool(model.needs[start.number] >> needed.number & 1)


def _across_iterations(first: Work, second: Work, age: int) -> Iterator[Remedy]:
    a, b = siblings(first.item, second.item)
    while not loops_around(a.block) and a.block.owner and a.block.owner.form != "section":
        a = b = a.block.owner
    if not (loops := loops_around(a.block)) or "section" in (a.form, b.form):
        return
    if age:  # A set early in a trip covers the trip before, and the next trip waits for it.
        early = Spot("before" if a is b else "after", b)
        yield Remedy(first, second, None, Spot("before", b), early, loops[-1])
        for loop in loops[:-1]:
            yield Remedy(first, second, None, Spot("before", loop), Spot("after", loop), loops[-1])
    yield Remedy(first, second, None, Spot("before", b), Spot("after", a), loops[-1])


def holds_up_more(remedy: Remedy, model: Model) -> bool:
    """Whether a wait before a loop or a branch may hold up more than has to wait."""
    works = model.works_in([remedy.wait.item], remedy.second.unit)
    is_needless = (not model.needs[work.number] >> remedy.first.number & 1 for work in works)
    return bool(remedy.deeper) and (remedy.second.unit == SCALAR or any(is_needless))


def can_shorten(remedy: Remedy, model: Model) -> bool:
    """Whether a primed flag would be raised as early by a set just before its wait.

    Its source pipe must have nothing to do or to wait for between the two places.
    """
    end, start, pipe = remedy.set, remedy.wait.item, remedy.first.unit
    if not (remedy.loop and end and end.side == "after"):
        return False
    items, gaps = start.block.items, start.block.gaps
    skipped = items[end.item.index + 1 :] + items[: start.index]
    crossed = [*gaps[end.item.index + 1 :], *gaps[: start.index + 1], remedy.loop.before]
    for owner, inner in pairwise(start.path[len(remedy.loop.path) - 1 :]):
        skipped += (item for arm in owner.blocks if arm is not inner.block for item in arm.items)
        if inner is not start:
            skipped += (item for item in inner.block.items if item is not inner)
            crossed += inner.block.gaps
    waits = (s for gap in crossed for s in gap if s.live and s.verb == "wait" and s.pipe == pipe)
    works = (w for w in model.works_in(skipped, pipe) if w.item.block in model.visits.blocks)
    return not (any(works) or any(waits))


def siblings(first: Item, second: Item) -> tuple[Item, Item]:
    """Find the items of one block that hold two items, or the one item that holds both."""
    found = first.path[0], second.path[0]
    for a, b in zip(first.path, second.path, strict=False):
        if a.block is not b.block:
            break
        found = a, b
    return found


def loops_around(block: Block) -> list[Item]:
    """List the loops that hold a block in its own function and section, innermost first."""
    loops = []
    for owner in block.around():
        if owner.form in _SEALED:
            break
        loops += [owner] if owner.is_loop else []
    return loops


def lateness(work: Work, before: Work) -> tuple[int, ...]:
    """Rank some work by how shortly it runs before another. The nearest has the highest rank."""
    a, b = siblings(work.item, before.item)
    depth = len(a.path)
    is_forward = a.index < b.index
    return is_forward, depth if is_forward else -depth, *(item.index for item in work.item.path)
