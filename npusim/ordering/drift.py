"""Finds the conflicts in GM that more trips would bring: a moving access reaches a fixed one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from npusim.core.access import Access, overlap
from npusim.core.op import SCALAR, Trip
from npusim.ordering.conflicts import Run
from npusim.ordering.outline import Item
from npusim.ordering.pending import Work

_MAX_TRIPS = 4096
"""An access that would take more trips than this to pass another is taken to meet it."""


def drifting(runs: Sequence[Run], cores: Sequence[str]) -> Iterator[tuple[Work, Work]]:
    """Yield each pair of works, both ways round, that a loop with a variable bound would join.

    `cores` names the core of each run. An access is fixed if its core always makes it at one place.
    """
    works = {work for run in runs for work, _ in run}
    if not any(item.is_loop and item.trips is None for work in works for item in work.item.path):
        return iter(())
    places: dict[tuple[Work, str], set[object]] = defaultdict(set)
    for run, core in zip(runs, cores, strict=True):
        for work, event in run:
            for access in _in_gm(event.footprint):
                buffer = access.space.below(access.address)
                offset = access.address - (buffer.base if buffer else 0)
                places[work, core].add((offset, access.size, access.dims))
    found: dict[tuple[Work, Work], None] = {}
    for run, core in zip(runs, cores, strict=True):
        fixed = {
            (work, access.pattern): access
            for work, event in run
            for access in _in_gm(event.footprint)
            if len(places[work, core]) == 1
        }
        for mover, accesses, step in _movers(run) if fixed else ():
            for (work, _), target in fixed.items():
                if work is not mover and any(_meets(each, step, target) for each in accesses):
                    found |= dict.fromkeys([(mover, work), (work, mover)])
    return (pair for pair in found if pair[0].unit != SCALAR)


def _in_gm(footprint: Sequence[Access]) -> list[Access]:
    return [each for each in footprint if not each.space.on_chip]


def _movers(run: Run) -> Iterator[tuple[Work, list[Access], int]]:
    """Yield each work that moves with a variable loop, its last trip's accesses, and its step."""
    trips: dict[tuple[Work, Item], list[tuple[Trip, list[Access]]]] = defaultdict(list)
    for work, event in run:
        accesses, trip = _in_gm(event.footprint), event.trip
        for loop in (item for item in work.item.path[::-1] if item.is_loop and accesses):
            if trip is None:
                break
            seen = trips[work, loop]
            if not seen or seen[-1][0] is not trip:
                seen[:] = *seen[-1:], (trip, [])
            seen[-1][1].extend(accesses)
            trip = trip[2]
    for (work, loop), seen in trips.items():
        (earlier, old), (later, new) = seen[0], seen[-1]
        is_next = earlier[2] is later[2] and earlier[1] + 1 == later[1]
        if loop.trips is None and is_next and (step := new[0].address - old[0].address):
            yield work, new, step


def _meets(access: Access, step: int, target: Access) -> bool:
    """Whether an access would share a byte with another after some more steps."""
    if access.kind == target.kind != "write":
        return False
    if access.space.below(access.address) is not target.space.below(target.address):
        return False
    (low, high), (start, stop) = access.extent, target.extent
    near, far = (start - high, stop - low) if step > 0 else (low - stop, high - start)
    first, last = max(near // abs(step) + 1, 1), (far - 1) // abs(step)
    if not 0 <= last - first < _MAX_TRIPS:
        return last >= first
    dims = (last - first + 1, step), *access.dims
    return bool(overlap(access._replace(address=access.address + first * step, dims=dims), target))
