"""Finds the sets that nothing waits for, and that may have been meant for a stuck wait."""

from typing import NamedTuple

from npusim.analysis.deadlock.graph import WaitGraph
from npusim.base.location import Location
from npusim.core.sync import Counter, Wait

_MAX_COUNTERS = 2


class Stray(NamedTuple):
    """A set that nothing waits for, and the name of the counter that it raises."""

    location: Location
    target: str


def strays(wait: Wait, graph: WaitGraph) -> list[Stray]:
    """List the spare sets that differ from a wait's in one pipe, id or core, likeliest first."""
    wanted = wait.counter
    cores = [wanted.core, *([] if wanted.local else graph.ended_beside(wanted.core))]
    spare = [
        other
        for core in cores
        for other in core.counters
        if other.kind == wanted.kind and other is not wanted
        if _has_spare(other) and _distance(other, wanted) <= 1
    ]
    spare.sort(key=lambda other: (other.core is not wanted.core, other.tickets > 0))
    found = []
    for other in spare[:_MAX_COUNTERS]:
        name = other.name if other.core is wanted.core else f"{other.name} of {other.core.name}"
        oldest = next(iter(other.tokens.values()), ())
        signals = filter(None, [*oldest[-1:], other.last_set])
        found += [Stray(signal.site.location, name) for signal in signals]
    return found


def _has_spare(counter: Counter) -> bool:
    """Whether a counter has a set that no wait takes.

    A set that is still held at its meeting counts too, if the counter has no wait at all.
    """
    if counter.local:
        return bool(counter.tokens) and counter.sets > counter.tickets
    return counter.posted > counter.tickets or (counter.sets > 0 and counter.tickets == 0)


def _distance(one: Counter, other: Counter) -> int:
    """Count the parts in which two counters' keys differ. Two swapped pipes count as one."""
    swapped = one.key[:2] == other.key[:2][::-1]
    return sum(a != b for a, b in zip(one.key, other.key, strict=True)) - swapped
