"""A program's words, read as instructions and blocks of one generation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from npusim.base.errors import KernelError, UnsupportedError
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.isa.linx.atomics import Atomics, doubts, judge_atomics
from npusim.isa.linx.encoding.access import is_atomic
from npusim.isa.linx.encoding.forms import Instruction, length
from npusim.isa.linx.encoding.table import table
from npusim.isa.linx.files.image import Image
from npusim.isa.linx.generation import KNOWN_UP_TO, Generation
from npusim.isa.linx.header import COMMANDS, TileHeader, gather

TEMPLATES = ("FENTRY", "FEXIT", "FRET.RA", "FRET.STK", "MCOPY", "MSET", "ESAVE", "ERCOV", "XB")
"""These blocks are one word long."""
OPENERS = ("start", "tile", "trace", *TEMPLATES)


class Code:
    """A program's code. It comes from the file and not from memory, so it cannot change itself."""

    def __init__(self, image: Image, generation: Generation) -> None:
        self.image = image
        self.generation = generation
        self._table = table(generation)
        self._decoded: dict[int, Instruction | None] = {}
        self._located: dict[int, Location] = {}

    @cached_property
    def atomics(self) -> Atomics:
        """Judge which encoding the scalar atomics have."""
        return judge_atomics(self.image, self.generation)

    @cached_property
    def doubts(self) -> list[Finding]:
        """Note the scalar words whose meaning the file leaves open."""
        return doubts(self.image, self.atomics, self.locate)

    def decode(self, pc: int) -> Instruction | None:
        """Decode the instruction at an address, if a legal one lies there."""
        if pc not in self._decoded:
            word = self.image.word_at(pc)
            rows = table(self.atomics.generation) if word and is_atomic(word) else self._table
            self._decoded[pc] = None if word is None else rows.decode(word, pc)
        return self._decoded[pc]

    def fetch(self, pc: int) -> Instruction:
        """Decode the instruction at an address, or raise an error that says why there is none."""
        if pc % 2 == 0 and (instruction := self.decode(pc)) is not None:
            return instruction
        word = self.image.word_at(pc)
        if word is None or pc % 2:
            message = f"control goes to {pc:#x}, where there is no code"
            raise KernelError(message, kind="out-of-bounds")
        raise self.unknown([pc])

    def unknown(self, addresses: Sequence[int]) -> UnsupportedError:
        """Make the error for words that do not decode. It names a generation that knows them."""
        words = [self.image.word_at(pc) or 0 for pc in addresses]
        places = [
            replace(self.locate(pc), text=spell(word))
            for pc, word in zip(addresses, words, strict=True)
        ]
        distinct, others = set(words), reversed(Generation)
        fits = (each for each in others if all(table(each).decode(word, 0) for word in distinct))
        return unknown_code(spell(words[0]), self.generation, places, next(fits, None))

    def block(self, pc: int) -> list[Instruction]:
        """Decode the instructions from an address to the end of their block."""
        block = [self.fetch(pc)]
        if block[0].operation == "stop":
            raise KernelError(f"control goes to {pc:#x}, where no block starts")
        while block[-1].operation != "stop":
            pc += block[-1].size
            if self.decode(pc) is None and self.image.word_at(pc) is None:
                break
            if block[0].operation in TEMPLATES:
                following = self.decode(pc)
                return [*block, following] if following and following.operation == "stop" else block
            following = self.fetch(pc)
            if following.operation in OPENERS:
                break
            block.append(following)
        return block

    def header(self, block: Sequence[Instruction]) -> TileHeader:
        """Gather what a tile block says."""
        for instruction in block[1:]:
            if instruction.operation not in (*COMMANDS, "nop", "stop"):
                message = f"`{instruction}` is not supported in the header of a tile block"
                raise UnsupportedError(f"{message}; {KNOWN_UP_TO}", self.locate(instruction.pc))
        return gather(block, self.locate(block[0].pc), self.generation)

    def locate(self, pc: int) -> Location:
        """Give an address with its symbol and its disassembly."""
        if pc not in self._located:
            instruction, symbol = self.decode(pc), self.image.describe(pc)
            text = str(instruction) if instruction else None
            self._located[pc] = Location(path=self.image.path, pc=pc, symbol=symbol, text=text)
        return self._located[pc]

    def around(self, pc: int, before: int, after: int) -> list[Location]:
        """Locate the instruction at an address, and some on each side of it."""
        part, function = self.image.code_at(pc), self.image.function_at(pc)
        if part is None:
            return []
        start = max(part.address, function.address if function else 0)
        earlier = [address for address, _ in self.image.words(start, pc)]
        later = [address for address, _ in self.image.words(pc, pc + 8 * (after + 1))]
        chosen = earlier[max(len(earlier) - before, 0) :] + later[: after + 1]
        return [self.locate(address) for address in chosen]


def unknown_code(
    first: str, generation: Generation, places: Sequence[Location], fits: Generation | None = None
) -> UnsupportedError:
    """Make the error for instructions that a generation lacks, which a later compiler may know."""
    more = f" ({len(places) - 1:,} more words are unknown too)" if len(places) > 1 else ""
    message = f"{first} is no instruction of the {generation} encoding{more}"
    if fits:
        hint = f"it is one of {fits}: if the file is of that generation, pass --encoding {fits}"
    else:
        hint = "a later compiler may have emitted it, so the kernel may well be right"
    return UnsupportedError(f"{message}; {KNOWN_UP_TO}", *places, hint=hint)


def spell(word: int) -> str:
    """Spell a word's digits in the groups that objdump prints, the lowest group first."""
    size = length(word)
    group = 4 if size % 4 == 0 else 2
    data = word.to_bytes(size, "little")
    return " ".join(data[start : start + group][::-1].hex() for start in range(0, size, group))
