"""What can be said about Linx code without running it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from npusim.base.errors import Error, UnsupportedError
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.isa.linx.blocks import Plan
from npusim.isa.linx.code import OPENERS, Code
from npusim.isa.linx.encoding.forms import length
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.header import COMMANDS, TileHeader
from npusim.isa.linx.host.barrier import SYNC_CORE, barrier_code
from npusim.isa.linx.scalar.statements import refusal
from npusim.machines import Machine

_SPILL_TYPE = "S64"


class Outline(NamedTuple):
    """As much of a tile block as both its words and a quotation of its mnemonics can tell."""

    location: Location
    function: str
    dtype: str | None
    bare: bool
    """Whether it is a TMOV with neither B.DATR nor B.DIM."""
    strided: bool


def lint(code: Code, machine: Machine) -> list[Finding]:
    """Find the code that npusim does not know, the bare TMOVs and the tile spills."""
    survey = _Survey(code)
    outlines = [
        Outline(each.location, each.function, each.dtype, each.inherits, any(each.registers[1:]))
        for each in survey.headers
    ]
    return [*_folded(survey.findings), *hazards(outlines, code.generation, machine), *code.doubts]


def hazards(blocks: Sequence[Outline], generation: Generation, machine: Machine) -> list[Finding]:
    """Find the bare TMOVs and the spills. Late code has such TMOVs as a rule, and they run."""
    routine = generation.since(Generation.LATE) and machine["tmov.inherit"] == "always"
    return [*(() if routine else _bare_moves(blocks)), *_spills(blocks)]


class _Survey:
    """Decodes every word of a file, whether or not a run would reach it."""

    def __init__(self, code: Code) -> None:
        self.findings: list[Finding] = []
        self.headers: list[TileHeader] = []
        self._code = code
        self._unknown: list[int] = []
        for pc, end in code.image.stretches():
            for block in self._blocks(pc, end):
                pc = block[-1] + length(code.image.word_at(block[-1]) or 0)
                self._examine(block)
            if pc < end:
                error = UnsupportedError("the code ends inside an instruction", code.locate(pc))
                self.findings += error.findings
        if self._unknown:
            self.findings[:0] = code.unknown(self._unknown).findings

    def _blocks(self, start: int, end: int) -> Iterator[list[int]]:
        """Split code into the addresses of blocks. An unknown word might be a block's start."""
        block: list[int] = []
        for pc, _ in self._code.image.words(start, end):
            instruction = self._code.decode(pc)
            if block and instruction and instruction.operation in OPENERS:
                yield block
                block = []
            block.append(pc)
            if instruction and instruction.operation == "stop":
                yield block
                block = []
        if block:
            yield block

    def _examine(self, addresses: Sequence[int]) -> None:
        code = self._code
        block = [each for each in map(code.decode, addresses) if each]
        if len(block) < len(addresses):
            self._unknown += [pc for pc in addresses if not code.decode(pc)]
            return
        try:
            if block[0].operation == "tile":
                self.headers.append(Plan(code.header(block)).header)
                return
            for each in block:
                if refused := refusal(each, code.generation):
                    self.findings += refused.at(code.locate(each.pc)).findings
                if block[0].operation == "start" and each.operation in COMMANDS:
                    message = f"{each.mnemonic} is not supported in a scalar block"
                    raise UnsupportedError(message, code.locate(each.pc))
                if block[0].operation == "start" and each.operation == SYNC_CORE:
                    barrier_code(block, code)
        except Error as error:
            self.findings += error.at(code.locate(block[0].pc)).findings


def _folded(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Make one finding, with all their places, of those that say the same."""
    alike: dict[str, list[Finding]] = {}
    for finding in findings:
        alike.setdefault(finding.message, []).append(finding)
    for group in alike.values():
        places = tuple(where for each in group for where in each.locations)
        yield replace(group[0], locations=places, count=sum(each.count for each in group))


def _bare_moves(blocks: Sequence[Outline]) -> Iterator[Finding]:
    if places := tuple(block.location for block in blocks if block.bare):
        yield Finding(
            "bare-tmov",
            "warning",
            "this TMOV has neither B.DATR nor B.DIM; gfsim has deadlocked on such blocks",
            places,
            "give it its source's type and dimensions; --timing shows whether it stalls",
            count=len(places),
        )


def _spills(blocks: Sequence[Outline]) -> Iterator[Finding]:
    """The compiler moves a tile of any type to the stack as S64, with a base and no stride."""
    spills = [block for block in blocks if block.dtype == _SPILL_TYPE and not block.strided]
    stores = [block.location.labelled("spill") for block in spills if block.function == "TSTORE"]
    loads = [block.location.labelled("reload") for block in spills if block.function == "TLOAD"]
    if stores and loads:
        yield Finding(
            "tile-spill",
            "note",
            f"tiles are spilled to memory as S64 (stores: {len(stores)}, loads: {len(loads)})",
            (*stores, *loads),
            "an array of tiles cannot stay in registers if its index is known only at run time",
        )
