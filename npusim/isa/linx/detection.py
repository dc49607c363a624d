"""Tells a file's generation from its words, since one word can be legal in several."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from npusim.isa.linx.atomics import has_newer_atomics
from npusim.isa.linx.encoding.table import table
from npusim.isa.linx.generation import Generation

Evidence = Literal["stated", "shown", "open"]
"""The user or the file names the generation, its words show it, or they leave it open."""


class Detection(NamedTuple):
    """A detection gives a generation, and how sure that is."""

    generation: Generation
    evidence: Evidence


_COMMAND = 0x707F
_B_IOT, _B_IOS, _B_DATR = (0x4013, 0x5013, 0x6013), 0x1013, 0x1023
_AUGUST_ALL_PES, _LATER_ALL_PES = 0b1111 << 15, 0b111 << 9
_ACCCVT, _B_TEXT, _JUNE_EXIT_BLOCK = 0x831181, 0x03, 0x0840
_TILE_START = 0x1181
_KIND, _CUBE, _ACCUMULATES = 0xFFFFF, 0x31181, 2 << 20
_NULL_PAD = 0b11
_SINGLE_PE_MODES = frozenset({1, 2, 3, 4})


def is_shared_binding(word: int) -> bool:
    """Tell whether a word is a B.IOS."""
    return (word & _COMMAND) == _B_IOS


def detect(words: Iterable[int], *, noted_0_58_3: bool = False) -> Detection:
    """Judge a whole file by its words, in address order.

    An identity note for release 0.58.3 counts unless some word is legal only in a later one.
    """
    ordered = list(words)
    distinct = set(ordered)
    if noted_0_58_3:
        if not _newer_than(Generation.V0_58_3, distinct):
            return Detection(Generation.V0_58_3, "stated")
        return _early_or_late(ordered, distinct)
    bindings = [word for word in distinct if (word & _COMMAND) in _B_IOT]

    def mostly(bits: int) -> bool:
        return 2 * sum((word & bits) == bits for word in bindings) > len(bindings)

    if mostly(_AUGUST_ALL_PES):
        return Detection(Generation.AUGUST, "shown")
    if any((word & 0x7F) == _B_TEXT or (word & 0x7FFFFFF) == _ACCCVT for word in distinct):
        return Detection(Generation.JUNE, "shown")
    if mostly(_LATER_ALL_PES):
        later = _writes_whole_tiles(distinct) or has_newer_atomics(distinct)
        if later or _newer_than(Generation.V0_58_3, distinct):
            return _early_or_late(ordered, distinct)
        return Detection(Generation.V0_58_3, "open")
    if has_newer_atomics(distinct) and not _illegal(Generation.LATE, distinct):
        return Detection(Generation.LATE, "shown")
    older = Generation.JUNE if bindings or _JUNE_EXIT_BLOCK in distinct else Generation.AUGUST
    if _is_all_later(older, distinct):
        return _early_or_late(ordered, distinct)
    return Detection(older, "shown")


def _illegal(generation: Generation, words: Iterable[int]) -> set[int]:
    rows = table(generation)
    return {word for word in words if rows.decode(word, 0) is None}


def _newer_than(generation: Generation, words: Iterable[int]) -> bool:
    """Tell whether some word is legal in late code, and not in a generation before it."""
    strange = _illegal(generation, words)
    return bool(strange) and _illegal(Generation.LATE, strange) != strange


def _is_all_later(older: Generation, words: Collection[int]) -> bool:
    """Tell whether late code has every word that an older generation has, and more."""
    strange = _illegal(older, words)
    return bool(strange) and _illegal(Generation.LATE, words) < strange


def _writes_whole_tiles(words: Iterable[int]) -> bool:
    """Tell whether one PE writes a shared tile whose other quarters no block writes."""
    modes = defaultdict(set)
    for word in filter(is_shared_binding, words):
        if (word >> 15) & 0xF:
            modes[word >> 20].add((word >> 9) & 0x7)
    return any(writers < _SINGLE_PE_MODES for writers in modes.values())


def _early_or_late(ordered: Sequence[int], distinct: Collection[int]) -> Detection:
    """Judge by the products: only the early compiler gives Null padding to one that has no C."""
    pads = [
        (start & _ACCUMULATES, (word >> 27) & 0b11)
        for start, word in pairwise(ordered)
        if (start & _KIND) == _CUBE and (word & _COMMAND) == _B_DATR
    ]
    early = (0, _NULL_PAD) in pads
    late = any(pad != _NULL_PAD for _, pad in pads) or _newer_than(Generation.EARLY, distinct)
    late |= has_newer_atomics(distinct)
    if not late:  # a retired operation shows early code too
        starts = [word for word in distinct if (word & 0x7FFF) == _TILE_START]
        early |= _illegal(Generation.LATE, starts) > _illegal(Generation.EARLY, starts)
    generation = Generation.EARLY if early and not late else Generation.LATE
    return Detection(generation, "shown" if early != late else "open")
