"""The generations of the Linx encoding. They differ mostly in the words of tile blocks."""

from enum import StrEnum

from npusim.base.errors import InputError


class Generation(StrEnum):
    """An encoding with its meaning, named by the compiler's date or by pto-spec's release.

    `EARLY` is what the compiler emitted under releases 0.58.4 and 0.58.5, until mid-September 2026.
    `LATE` is what it has emitted since, under 0.58.7 and 0.59.
    """

    JUNE = "2026-06"
    AUGUST = "2026-08"
    V0_58_3 = "0.58.3"
    EARLY = "0.58.5"
    LATE = "0.59"

    def since(self, first: "Generation") -> bool:
        """Tell whether this generation is `first` or a later one."""
        return _RANKS[self] >= _RANKS[first]


NEWEST = Generation.LATE
KNOWN_UP_TO = f"the newest generation that npusim knows is {NEWEST}"
"""Ends each message about code that a later compiler may have written."""
_RANKS = {generation: rank for rank, generation in enumerate(Generation)}
_NICKNAMES = {"early": Generation.EARLY, "late": Generation.LATE}


def onwards(first: Generation) -> tuple[Generation, ...]:
    """List a generation and those after it."""
    every = tuple(Generation)
    return every[every.index(first) :]


def before(first: Generation) -> tuple[Generation, ...]:
    """List the generations that came before one."""
    every = tuple(Generation)
    return every[: every.index(first)]


def generation_named(name: str) -> Generation:
    """Find a generation by its name, its nickname or the name of its preset."""
    short = name.strip().lower().removeprefix("linx-").removesuffix("-4pe")
    try:
        return _NICKNAMES.get(short) or Generation(short)
    except ValueError:
        raise InputError(f"the generations are {', '.join(Generation)}, not '{name}'") from None
