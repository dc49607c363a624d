"""Phrases that several analyses use."""

from collections.abc import Sequence

from npusim.core.op import Trip

ONE_BIT = "a flag is one bit; wait for it between the two sets, or use another event id"
_LONGEST_LIST = 4


def listed(names: Sequence[str]) -> str:
    """A few names in full, and of many only the first."""
    if len(names) > _LONGEST_LIST:
        names = [*names[: _LONGEST_LIST - 1], f"{len(names) - _LONGEST_LIST + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def set_flag(source: object, target: object, event: object) -> str:
    """The line to suggest for raising a flag."""
    return f"pto.set_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{event}>]"


def iteration(trip: Trip | None) -> str:
    """Where in its loops an op was, counted from 0, as the end of a sentence."""
    parts = []
    while trip is not None:
        site, number, trip = trip
        parts.append(f"iteration {number} of the loop at {site.location.brief}")
    return f" in {', '.join(parts)}" if parts else ""
