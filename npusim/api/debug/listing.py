"""A kernel's code as users name it: by line, origin, function or op, or by address or symbol."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from numbers import Integral
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from npusim.base.errors import InputError, suggestion
from npusim.base.location import Location, LocationKey
from npusim.base.text import split_offset
from npusim.core.block import ACCUMULATOR
from npusim.isa.program import Program

if TYPE_CHECKING:
    from npusim.isa.linx.program import LinxProgram
    from npusim.isa.pto.program import PtoProgram
    from npusim.isa.pto.syntax.tree import Operation

_FILE_AND_LINE = re.compile(r'(?:loc\()?"?(.+?)"?:([0-9]{1,18})(?::[0-9]+)?\)?')


class CodePlace(NamedTuple):
    """The instructions that a user's words stand for."""

    name: str
    """The place in a sentence, such as `line 77`."""
    keys: frozenset[LocationKey]

    @classmethod
    def of(cls, locations: Sequence[Location]) -> "CodePlace":
        """Make the place of some instructions."""
        briefs = list(dict.fromkeys(each.brief for each in locations))
        more = f" and {len(briefs) - 1} more" if briefs[1:] else ""
        return cls(briefs[0] + more, frozenset(each.key for each in locations))


class Listing(Protocol):
    """The static side of a kernel."""

    def locate(self, text: str) -> list[Location]:
        """Find the instructions that some words name, or raise an error with the nearest."""

    def lines(self, centre: Location, first: int, count: int) -> list[Location]:
        """Give `count` lines of code, starting `first` lines after a place, or before it."""

    def labels(self) -> Iterable[str]:
        """List the words that `locate` knows."""

    def values(self) -> Collection[str]:
        """List the names of the values or variables that the file has anywhere."""

    def mentions(self, name: str) -> bool:
        """Whether a name could mean a value, a register or a symbol at some point of a run."""

    def data(self, name: str) -> tuple[int, int] | None:
        """Give the address and size of a symbol. The size is 0 if the file does not say."""


def listing_of(program: Program) -> Listing:
    """Make the listing of a loaded kernel."""
    if program.family == "linx":
        return _LinxListing(cast("LinxProgram", program))
    return _PtoListing(cast("PtoProgram", program))


def find_place(listing: Listing, where: object) -> CodePlace:
    """Resolve a line, an address or a name."""
    if isinstance(where, bool) or not isinstance(where, str | Integral):
        raise InputError(f"a place in the code is a line, an address or a name, not {where!r:.60}")
    return CodePlace.of(listing.locate(str(where).strip()))


def _nearest(wanted: int, known: Iterable[int]) -> list[int]:
    """Pick the numbers on each side of one that is not among them."""
    ordered = sorted(set(known))
    position = bisect_left(ordered, wanted)
    return ordered[max(position - 1, 0) : position + 1]


def _nearest_lines(wanted: int, known: Iterable[int]) -> str | None:
    lines = _nearest(wanted, known)
    subject = "the nearest are lines" if lines[1:] else "the nearest is line"
    return f"{subject} {' and '.join(map(str, lines))}" if lines else None


class _PtoListing:
    def __init__(self, program: "PtoProgram") -> None:
        self._program = program
        self._path = program.module.root.location.path
        self._functions: dict[str, list[Operation]] = {}
        self._ops: list[Operation] = []
        self._headers: dict[int | None, list[Operation]] = {}
        for function in program.module.functions:
            ops = list(function.walk())[1:]
            name = str(function.attributes.get("sym_name", "")).removeprefix("@")
            self._functions.setdefault(name, []).extend(ops[:1])
            self._ops += ops
            self._headers[function.location.line] = ops[:1]

    def locate(self, text: str) -> list[Location]:
        if re.fullmatch(r"-?[0-9]{1,18}", text):
            ops = self._on_line(int(text))
        elif match := _FILE_AND_LINE.fullmatch(text):
            ops = self._from_origin(match[1], int(match[2]))
        else:
            ops = self._named(text.removeprefix("@"))
        return [op.location for op in ops]

    def _on_line(self, line: int) -> list["Operation"]:
        """Find each op that starts on a line, or is wrapped over it, or opens its function."""
        ops = [op for op in self._ops if op.location.line == line] or [
            op for op in self._ops if not op.regions and 0 < op.span[0] <= line <= op.span[1]
        ]
        if not (ops := ops or self._headers.get(line, [])):
            hint = _nearest_lines(line, (op.location.line or 0 for op in self._ops))
            raise InputError(f"there is no op at line {line}", hint=hint)
        return ops

    def _from_origin(self, file: str, line: int) -> list["Operation"]:
        lines = {
            number: ops
            for (name, number), ops in self._origins.items()
            if f"/{name}".endswith(f"/{file}")
        }
        if line in lines:
            return lines[line]
        own = PurePath(self._path or "").name
        if PurePath(file).name == own:
            return self._on_line(line)
        if lines:
            raise InputError(f"no op comes from {file}:{line}", hint=_nearest_lines(line, lines))
        files = sorted({own, *(PurePath(name).name for name, _ in self._origins)})
        hint = suggestion(file, files) or f"the kernel's lines are of {', '.join(files[:8])}"
        raise InputError(f"no op comes from a file named '{file}'", hint=hint)

    @cached_property
    def _origins(self) -> dict[tuple[str, int], list["Operation"]]:
        origins: dict[tuple[str, int], list[Operation]] = {}
        for op in self._ops:
            if match := _FILE_AND_LINE.fullmatch(op.location.abridged().origin or ""):
                origins.setdefault((match[1], int(match[2])), []).append(op)
        return origins

    def _named(self, name: str) -> list["Operation"]:
        ops = self._functions.get(name) or [
            op
            for op in self._ops
            if name.lower() in (op.name, op.name.partition(".")[2]) or name == op.location.origin
        ]
        if not ops:
            hint = suggestion(name, self.labels()) or "give a line, FILE:LINE, a function or an op"
            raise InputError(f"the kernel has no function or op named '{name}'", hint=hint)
        return ops

    def lines(self, centre: Location, first: int, count: int) -> list[Location]:
        start = max((centre.line or 1) + first, 1)
        texts = self._program.text.removesuffix("\n").split("\n")[start - 1 : start - 1 + count]
        return [Location(path=self._path, line=n, text=text) for n, text in enumerate(texts, start)]

    def labels(self) -> Iterable[str]:
        return {*self._functions, *(op.name.partition(".")[2] for op in self._ops)}

    def values(self) -> Collection[str]:
        return self._values

    @cached_property
    def _values(self) -> set[str]:
        ops = [*self._program.module.functions, *self._ops]
        arguments = {each.name for op in ops for region in op.regions for each in region.arguments}
        return arguments | {each.name for op in ops for each in op.results}

    def mentions(self, name: str) -> bool:
        return f"%{name.removeprefix('%')}" in self._values

    def data(self, name: str) -> None:
        return None


class _LinxListing:
    def __init__(self, program: "LinxProgram") -> None:
        self._code, self._image = program.code, program.image

    def locate(self, text: str) -> list[Location]:
        text = text.removeprefix("*").strip()
        start, offset = split_offset(text)
        try:
            pcs = [self._image.resolve(start, function=True) + offset]
        except InputError as error:
            if start in self._symbols:
                raise
            if not (pcs := self._ops.get(text.lower(), [])):
                hint = suggestion(text.lower(), [*self._ops, *self.labels()])
                hint = hint or error.findings[0].hint
                message = f"the kernel has no function or op named '{text}'"
                raise InputError(message, hint=hint) from None
        return [self._code.locate(pc) for pc in dict.fromkeys(map(self._reported_at, pcs))]

    @cached_property
    def _ops(self) -> dict[str, list[int]]:
        """The addresses of each mnemonic, and of each tile block's function, in lower case."""
        found: dict[str, list[int]] = {}
        for pc in self._starts:
            if instruction := self._code.decode(pc):
                words = str(instruction).lower().replace(",", " ").split()
                for word in words[: 2 if instruction.operation == "tile" else 1]:
                    found.setdefault(word, []).append(pc)
        return found

    def _reported_at(self, pc: int) -> int:
        """Give an instruction's address, or its block's if it is part of a tile block's header."""
        from npusim.isa.linx.code import OPENERS

        starts = self._starts
        position = bisect_left(starts, pc)
        if starts[position : position + 1] != [pc]:
            near = [str(self._code.locate(each)) for each in _nearest(pc, starts)]
            hint = f"the nearest {'are' if near[1:] else 'is'} {' and '.join(near)}"
            raise InputError(f"no instruction starts at {pc:#x}", hint=hint if near else None)
        for earlier in map(starts.__getitem__, range(position, -1, -1)):
            instruction = self._code.decode(earlier)
            if instruction is None or (instruction.operation == "stop" and earlier != pc):
                break
            if instruction.operation in OPENERS:
                return earlier if instruction.operation == "tile" else pc
        return pc

    @cached_property
    def _starts(self) -> list[int]:
        return [address for address, _ in self._image.all_words()]

    def lines(self, centre: Location, first: int, count: int) -> list[Location]:
        start = max(bisect_left(self._starts, centre.pc or 0) + first, 0)
        return [self._code.locate(pc) for pc in self._starts[start : start + count]]

    def labels(self) -> Iterable[str]:
        return [
            name for name, (address, _) in self._symbols.items() if self._image.code_at(address)
        ]

    def values(self) -> Collection[str]:
        return self._symbols

    def mentions(self, name: str) -> bool:
        from npusim.isa.linx.encoding.names import SOURCES

        is_known = name in self._symbols or name in SOURCES.values() or name == ACCUMULATOR
        return is_known or "#" in name or name.lower() in self._words

    @cached_property
    def _words(self) -> set[str]:
        texts = (str(self._code.decode(pc)).lower() for pc in self._starts)
        return {word for text in texts for word in re.findall(r"\w+", text)}

    @cached_property
    def _symbols(self) -> dict[str, tuple[int, int]]:
        from npusim.isa.linx.files.image import demangle

        named = [each for each in self._image.symbols if not each.local]
        short = {demangle(each.name): (each.address, each.size) for each in named}
        return short | {each.name: (each.address, each.size) for each in named}

    def data(self, name: str) -> tuple[int, int] | None:
        if name not in self._symbols:
            return None
        found = self._image.find(name)  # which refuses a name that several symbols share
        return found.address, found.size
