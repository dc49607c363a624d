"""A compiler's dump as a series of kernels, each with the sync that it is to be run under."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

from npusim.analysis.ir_diff import Line
from npusim.api.equivalence import Entry
from npusim.api.kernel import Kernel
from npusim.base.errors import Error, InputError, UnsupportedError, suggestion
from npusim.base.location import Location
from npusim.base.text import as_path
from npusim.isa.pto.forms import has_sync_ops, inherit, is_sync_pass, unreachable
from npusim.isa.pto.program import PtoProgram
from npusim.isa.pto.syntax.stages import BEFORE, Dump, StageText, whole_file
from npusim.isa.pto.syntax.tokens import Piece
from npusim.machines import Machine, load_machine

Sync = Literal["auto", "explicit"]
_SOURCE = "source"
_INDENT = re.compile(r"^\s+", re.MULTILINE)


class Step(NamedTuple):
    """One stage, ready to load."""

    position: int
    name: str
    location: Location
    text: str
    pieces: Sequence[Piece]
    problem: str | None
    sync: Sync
    changed: bool

    @property
    def is_source(self) -> bool:
        """Whether it is the kernel that was compiled."""
        return self.position == 0 and self.name == _SOURCE

    def lines(self, kernel: Kernel, entry: Entry) -> list[Line]:
        """List the stage's lines, without those of the functions that its kernel cannot reach."""
        assert isinstance(kernel.program, PtoProgram)
        unused = {
            (function.location.path, number)
            for function in unreachable(kernel.program.module, entry)
            for number in range(function.span[0], function.span[1] + 1)
        }
        return [
            Line(piece.path, number, text)
            for piece in self.pieces
            for number, text in enumerate(piece.text.split("\n"), piece.line)
            if (piece.path, number) not in unused
        ]


class Pipeline:
    """The stages of a dump, after the kernel that was compiled if that is given."""

    def __init__(
        self,
        dump: str | PathLike[str],
        source: str | PathLike[str] | None = None,
        sync_pass: str | None = None,
        target: str | PathLike[str] | Machine | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._dump = Dump(as_path(dump, "a dump"))
        self._source = None if source is None else whole_file(as_path(source, "a source"), _SOURCE)
        self.files = [*self._dump.files, *([] if source is None else [Path(source)])]
        self._sync_position = self._find_sync_pass(sync_pass)
        samples = [self._source and _program(self._source), self._first_program()]
        self._relatives = [each for each in samples if each]
        """The forms that know what others may not: parameters' names, and the back end."""
        named = (each for each in self._relatives[::-1] if each.other_target is None)
        chosen = target or next((each.default_target for each in named), "a5")
        machine = chosen if isinstance(chosen, Machine) else load_machine(chosen)
        if machine["family"] != PtoProgram.family:
            raise InputError(f"{dump} cannot run on the machine {machine.name}", hint="try a5")
        self.machine = machine if settings is None else machine.changed(settings)

    def _stages(self) -> Iterator[StageText]:
        yield from filter(None, [self._source])
        yield from self._dump.stages()

    def _first_program(self) -> PtoProgram | None:
        """Read the first stage that names a target, since `ptoas` takes that as an option."""
        for stage in self._dump.stages():
            if "pto.target_arch" in stage.text or "pto.device-spec" in stage.text:
                with suppress(Error):
                    return _program(stage)
        return None

    def _find_sync_pass(self, name: str | None) -> int | None:
        """Find the first stage whose sync is taken as written.

        It follows the sync pass, or else it is the first to have any sync.
        """
        names = [*([_SOURCE] if self._source else []), *self._dump.names]
        if name is not None and name not in names:
            hint = suggestion(str(name), names)
            raise InputError(f"the dump has no stage named '{name}'", hint=hint)
        for position, each in enumerate(names):
            if each == name or (not name and is_sync_pass(each) and not each.startswith(BEFORE)):
                return position
        return next((n for n, each in enumerate(self._stages()) if has_sync_ops(each.text)), None)

    def steps(self, sync: Sync | None) -> Iterator[Step]:
        """Yield the stages in order. If `sync` is given, it holds for them all."""
        previous = None
        for position, stage in enumerate(self._stages()):
            is_written = self._sync_position is not None and position >= self._sync_position
            chosen = sync or ("explicit" if is_written else "auto")
            text, place = stage.text, stage.section.location
            current = _INDENT.sub("", text).rstrip(), chosen, stage.problem
            changed, previous = current != previous, current
            yield Step(
                position, stage.name, place, text, stage.pieces, stage.problem, chosen, changed
            )

    def load(self, step: Step) -> Kernel:
        """Read a stage as a kernel, whose locations point into the dump."""
        if step.problem:
            raise UnsupportedError(step.problem, step.location)
        path = str(step.location.path)
        program = PtoProgram(step.text, path, step.pieces)
        for relative in self._relatives:
            inherit(program.module, relative.module)
        return Kernel(Path(path), program, self.machine)


def _program(stage: StageText) -> PtoProgram:
    return PtoProgram(stage.text, str(stage.section.location.path), stage.pieces)
