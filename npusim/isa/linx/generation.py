"""The generations of the Linx encoding. They differ in the block commands, mostly in B.IOT."""

from collections.abc import Iterable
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
        return self in onwards(first)


NEWEST = Generation.LATE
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


_TILE_BINDINGS = (0x4013, 0x5013, 0x6013)
_AUGUST_ALL_PES, _LATER_ALL_PES = 0b1111 << 15, 0b111 << 9
_ACCCVT, _B_TEXT, _JUNE_EXIT_BLOCK = 0x831181, 0x03, 0x0840


def is_shared_binding(word: int) -> bool:
    """Tell whether a word is a B.IOS."""
    return (word & 0x707F) == 0x1013


def detect(words: Iterable[int]) -> Generation:
    """Judge a whole file, since one B.IOT word can be legal in two generations.

    After June most B.IOTs name all four PEs, in bits that moved. Only June's compiler emits
    B.TEXT and ACCCVT, and its exit stub opens an AUX block.
    """
    distinct = set(words)
    bindings = [word for word in distinct if (word & 0x707F) in _TILE_BINDINGS]

    def mostly(bits: int) -> bool:
        return 2 * sum((word & bits) == bits for word in bindings) > len(bindings)

    if mostly(_AUGUST_ALL_PES):
        return Generation.AUGUST
    if any((word & 0x7F) == _B_TEXT or (word & 0x7FFFFFF) == _ACCCVT for word in distinct):
        return Generation.JUNE
    if mostly(_LATER_ALL_PES):
        return Generation.V0_58_3
    return Generation.JUNE if bindings or _JUNE_EXIT_BLOCK in distinct else Generation.AUGUST
