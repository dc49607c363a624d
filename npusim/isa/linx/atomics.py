"""Tells which of the two encodings of the scalar atomics a late file uses.

Release 0.59 moved their fields, and the late generation begins a month before it. Many words are
legal in both encodings, as different operations or widths.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.isa.linx.encoding.access import is_atomic
from npusim.isa.linx.encoding.table import table
from npusim.isa.linx.files.image import Image
from npusim.isa.linx.generation import Generation

_NEWER_BITS = 1 << 31 | 1 << 27
"""The older encoding has nothing in the one, and in the other `.f`, which no compiler emitted."""


class Atomics(NamedTuple):
    """The generation whose table decodes a file's atomics."""

    generation: Generation
    doubtful: tuple[int, ...] = ()
    """If no word settles it: the addresses of the words that the other encoding reads otherwise."""


def has_newer_atomics(words: Iterable[int]) -> bool:
    """Tell whether some word is an atomic that only a compiler for release 0.59 would emit."""
    return any(is_atomic(word) and word & _NEWER_BITS for word in words)


def judge_atomics(image: Image, generation: Generation) -> Atomics:
    """Take the older encoding if some word is legal only there, and none points to the newer."""
    if generation is not Generation.LATE or image.generation:
        return Atomics(generation)
    words = {pc: word for pc, word in image.all_words() if is_atomic(word)}
    if has_newer_atomics(words.values()):
        return Atomics(generation)
    older, newer = table(Generation.EARLY), table(generation)
    readings = {pc: (older.decode(word, pc), newer.decode(word, pc)) for pc, word in words.items()}
    if any(old and not new for old, new in readings.values()):
        return Atomics(Generation.EARLY)
    return Atomics(generation, tuple(pc for pc, (old, new) in readings.items() if old != new))


def doubts(image: Image, atomics: Atomics, locate: Callable[[int], Location]) -> list[Finding]:
    """Give a note if the file leaves the encoding of its atomics open."""
    if not atomics.doubtful:
        return []
    places = []
    for pc in atomics.doubtful:
        older = table(Generation.EARLY).decode(image.word_at(pc) or 0, pc)
        places.append(locate(pc).labelled(f"before 0.59: {older.mnemonic if older else 'illegal'}"))
    message = "no word tells which encoding these atomics have; npusim takes that of release 0.59"
    hint = "compare their mnemonics with those that the compiler's objdump prints"
    return [Finding("unverified", "note", message, tuple(places), hint)]
