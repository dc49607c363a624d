"""Phrases that several analyses use."""

from collections.abc import Sequence

ONE_BIT = "a flag is one bit; wait for it between the two sets, or use another event id"
_LONGEST_LIST = 4


def listed(names: Sequence[str], most: int = _LONGEST_LIST) -> str:
    """Join names into a phrase. A long list is cut to its first few and a count of the rest."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def set_flag(source: object, target: object, event: object) -> str:
    """Write the `pto.set_flag` line that a hint suggests."""
    return f"pto.set_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{event}>]"
