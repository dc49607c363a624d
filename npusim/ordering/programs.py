"""Makes steps of an outline: for every path that its text allows, and for the paths of its runs."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from npusim.ordering.guards import FIRST, LAST, MIDDLE, ONLY, Phase, arm_taken, has_guards
from npusim.ordering.outline import Block, Gap, Item
from npusim.ordering.paths import Passage
from npusim.ordering.pending import Bits, Choice, Cross, Handover, Repeat, Step, Use, Work
from npusim.ordering.recorded import Event

Shape = tuple[Work | Gap, ...]
"""What one execution of an item issues: its work, and the sync inside it."""
Parts = Sequence[tuple[Work | Gap, Event]]
"""The same for one recorded execution, with the op behind each part."""
_STRETCH = 64
_MAX_PEELED = 3
"""How many nested loops have their first and last trips told apart. Each quadruples the steps."""


class Trace(NamedTuple):
    """The recorded steps of one core, or of the cores of a block that signal each other."""

    steps: tuple[Step, ...]
    cores: int

    @property
    def fingerprint(self) -> Hashable:
        """A value that is equal for traces that went the same way."""
        return tuple(
            (step.gap, step.core, *(step.ids or {}).values()) if type(step) is Cross else step
            for step in self.steps
        )


def program(
    block: Block, shapes: Mapping[Item, Iterable[Shape]], bits: Bits, phases: Mapping[Item, Phase]
) -> list[Step]:
    """Give the steps of a block, on those trips of the loops around it that `phases` names."""

    def inner(blocks: Sequence[Block], known: Mapping[Item, Phase] = phases) -> list[Step]:
        return [step for each in blocks for step in program(each, shapes, bits, known)]

    steps: list[Step] = [Cross(block.gaps[0])]
    for item in block.items:
        if item.form == "op":
            steps += _one_of([[*_shaped(shape, bits)] for shape in shapes.get(item, ())])
        elif item.form == "branch":
            arm = arm_taken(item, phases) if phases else None
            arms = item.blocks if arm is None else [item.blocks[arm]]
            steps += _one_of([inner([each]) for each in arms])
        elif item.is_loop:
            aged = [work for work in bits.works if work.ages and item in work.item.path]
            if item.trips != 0 and len(phases) < _MAX_PEELED and has_guards(item):
                order = ONLY, FIRST, MIDDLE, LAST
                trips = [inner(item.blocks, {**phases, item: phase}) for phase in order]
                steps += [*_peeled(item.trips, *trips), Repeat([], item.trips, aged)]
            else:
                steps += inner(item.blocks[:1]) if item.form == "while" else []
                steps.append(Repeat(inner(item.blocks[::-1]), item.trips, aged))
        else:
            steps += inner(item.blocks)
        steps.append(Cross(item.after))
    return steps if len(steps) < 2 * _STRETCH else list(_in_stretches(steps))


def _in_stretches(steps: Sequence[Step]) -> Iterator[Step]:
    """Cut long straight code into stretches, so that an edit has only its own followed again."""
    for is_straight, group in groupby(steps, lambda step: type(step) in (Use, Cross)):
        run = list(group)
        if not is_straight:
            yield from run
        for start in range(0, len(run) if is_straight else 0, _STRETCH):
            stretch, memo = run[start : start + _STRETCH], dict[Hashable, Any]()
            for step in stretch:
                if type(step) is Cross:
                    step.gap.memos.append(memo)
            yield Choice([stretch], memo)


def _one_of(arms: list[list[Step]]) -> list[Step]:
    return [Choice(arms)] if len(arms) > 1 else [step for arm in arms for step in arm]


def _peeled(
    trips: int | None, only: list[Step], first: list[Step], middle: list[Step], last: list[Step]
) -> list[Step]:
    several = [*first, Repeat(middle, trips and trips - 2, []), *last]
    return _one_of([[], only, several] if trips is None else [only if trips == 1 else several])


def _shaped(shape: Shape, bits: Bits) -> Iterator[Step]:
    others = -1
    for part in shape:
        if isinstance(part, Gap):
            yield Cross(part)
        else:
            yield Use(part, others)
            others &= ~bits.at_any_age(1 << part.number)


def trace(
    paths: Sequence[Sequence[Passage | Parts]], needs: Sequence[Iterable[int]], bits: Bits
) -> Trace:
    """Interleave some cores' paths as they ran, given what each of their executions needs."""
    parts = (
        part for path in paths for stop in path if not isinstance(stop, Passage) for part in stop
    )
    events = {event.serial: event for part, event in parts if isinstance(part, Work)}
    order = {serial: number for number, serial in enumerate(sorted(events))}
    tokens: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for taker, event in events.items():
        for giver in filter(events.__contains__, dict.fromkeys(event.after)):
            tokens[giver].append(token := (order[giver], order[taker]))
            tokens[taker].append(token)
    timed: list[tuple[int, Step]] = []
    for core, (path, needed) in enumerate(zip(paths, map(iter, needs), strict=True)):
        time = 0
        for stop in path:
            if isinstance(stop, Passage):
                timed.append((time, Cross(stop.gap, stop.ids, core)))
                continue
            others = -1
            for part, event in stop:
                time = event.serial
                if isinstance(part, Gap):
                    timed.append((time, Cross(part, None, core)))
                    continue
                own = [
                    Handover(t[0] == order[time], t, event.unit, core) for t in tokens.get(time, ())
                ]
                timed += ((time, each) for each in own if not each.gives)
                timed.append((time, Use(part, others, next(needed) & others, core)))
                timed += ((time, each) for each in own if each.gives)
                others &= ~bits.at_any_age(1 << part.number)
    timed.sort(key=lambda each: each[0])
    return Trace(tuple(step for _, step in timed), len(paths))
