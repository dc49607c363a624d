"""Shares out the eight event ids of each pair of pipes among the new flags."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from npusim.core.sync import EVENT_IDS
from npusim.isa.pto.ir.sync_operands import ALL
from npusim.isa.pto.syntax.tree import Value
from npusim.ordering.outline import Sync
from npusim.ordering.pending import Choice, Cross, Repeat, Step
from npusim.ordering.placement import Remedy, loops_around

Pair = tuple[str, str]
_Flag = tuple[Pair, int | Value]


def choose_ids(
    flags: Sequence[Remedy],
    programs: Iterable[Sequence[Step]],
    old: Iterable[Sync],
    reserved: set[tuple[str, str, int]],
) -> dict[Remedy, int | None]:
    """Give each flag the least used id that is free while it is raised, or None if none is."""
    rivals: dict[_Flag, set[int | Value]] = defaultdict(set)
    for program in programs:
        _find_rivals(program, set(), rivals)
    uses = Counter((sync.pair, sync.event) for sync in old)
    computed = {pair for pair, event in uses if isinstance(event, Value)}
    given: dict[int | Value, int] = {}
    chosen: dict[Remedy, int | None] = {}
    for flag in sorted(flags, key=lambda flag: (not flag.loop, *_start(flag))):
        pair, event = flag.pair, flag.syncs[0].event
        taken = {given.get(rival, rival) for rival in rivals[pair, event]}
        free = [n for n in range(EVENT_IDS) if n not in taken and (*pair, n) not in reserved]
        free = free[::-1] if pair in computed else free  # Computed ids count up from 0.
        chosen[flag] = number = min(free, key=lambda n: uses[pair, n], default=None)
        if number is not None:
            given[event] = number
            uses[pair, number] += 1
    return chosen


def _start(flag: Remedy) -> list[int]:
    return [item.index for item in (flag.set or flag.wait).item.path]


def _find_rivals(
    steps: Sequence[Step], raised: set[_Flag], rivals: dict[_Flag, set[int | Value]]
) -> set[_Flag]:
    """Note which regular flags are raised at the same time, and return those left raised."""
    for step in steps:
        if type(step) is Cross:
            for sync in step.gap:
                flag = sync.pair, sync.event
                if sync.live and sync.regular and sync.verb == "set":
                    for other in (other for other in raised if other[0] == sync.pair):
                        rivals[flag].add(other[1])
                        rivals[other].add(sync.event)
                    raised.add(flag)
                elif sync.live and sync.verb == "wait":
                    raised.discard(flag)
        elif type(step) is Choice:
            raised = set().union(*(_find_rivals(arm, set(raised), rivals) for arm in step.arms))
        elif type(step) is Repeat:
            raised = _find_rivals(step.body, raised, rivals)
    return raised


def make_room(crowded: Remedy, flags: Sequence[Remedy]) -> tuple[list[Remedy], Remedy]:
    """Find flags to replace by one remedy, so that a pair of pipes needs fewer ids.

    A primed flag is raised only around its innermost loop. Failing that, two flags of one block
    become one with the later set and the earlier wait.
    """
    for flag in (flag for flag in flags if flag.pair == crowded.pair and flag.loop):
        if (loop := loops_around(flag.wait.item.block)[0]) is not flag.loop:
            return [flag], replace(flag, loop=loop, syncs=[])
    best: tuple[int, list[Remedy], Remedy] | None = None
    for one, other in combinations([flag for flag in flags if flag.pair == crowded.pair], 2):
        if one.wait.item.block is not other.wait.item.block or one.loop is not other.loop:
            continue
        sets = sorted(
            filter(None, [one.set, other.set]), key=lambda s: (s.item.index, s.side == "after")
        )
        waits = sorted([one.wait, other.wait], key=lambda spot: spot.item.index)
        if one.loop or sets[1].item.index + (sets[1].side == "after") <= waits[0].item.index:
            cost = sum(late.item.index - early.item.index for early, late in (sets, waits))
            if best is None or cost < best[0]:
                best = (
                    cost,
                    [one, other],
                    Remedy(one.first, one.second, None, waits[0], sets[1], one.loop),
                )
    if best:
        return best[1:]
    if crowded.loop or crowded.set != crowded.wait:
        return [crowded], Remedy(crowded.first, crowded.second, None, crowded.wait, crowded.wait)
    return [crowded], Remedy(crowded.first, crowded.second, ALL, crowded.wait)
