"""A Linx ELF or listing, as the API sees it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.base.text import decode
from npusim.core.launch import Launch, Ops, Stream
from npusim.core.observer import Detail
from npusim.core.options import Options
from npusim.isa.linx.blocks import Cluster, PeContext, TileUnit
from npusim.isa.linx.blocks.shared import PES
from npusim.isa.linx.code import Code
from npusim.isa.linx.detection import Evidence, detect, is_shared_binding
from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.arithmetic import SYNC_CORE_WORD
from npusim.isa.linx.encoding.forms import WORD_MASK, sign_extend
from npusim.isa.linx.files.elf import MAGIC, read_elf
from npusim.isa.linx.files.listing import read_listing
from npusim.isa.linx.generation import Generation, generation_named
from npusim.isa.linx.host.files import Folder
from npusim.isa.linx.host.layout import Layout
from npusim.isa.linx.host.system import Exit, System
from npusim.isa.linx.lint import lint
from npusim.isa.linx.pe import ProcessingElement
from npusim.isa.linx.scalar.floating import bits_of
from npusim.isa.program import Parameter
from npusim.machines import Machine
from npusim.memory.host import HostArrays

_SINGLE_PRECISION = 1


def load_program(data: bytes, path: str, encoding: str | None = None) -> "LinxProgram":
    """Read an ELF or a listing, in the generation that is named, or that it states or shows."""
    image = read_elf(data, path) if data.startswith(MAGIC) else read_listing(decode(data), path)
    stated = generation_named(encoding) if encoding else image.generation
    if stated:
        return LinxProgram(Code(image, stated))
    found = detect((word for _, word in image.all_words()), noted_0_58_3=image.notes_0_58_3)
    return LinxProgram(Code(image, found.generation), found.evidence)


class LinxProgram:
    """Every PE of the machine runs a program from the same entry, on a stack of its own."""

    family = "linx"

    def __init__(self, code: Code, evidence: Evidence = "stated") -> None:
        self.code = code
        self.image = code.image
        self.evidence = evidence
        self._needs_four_pes = _needs_four_pes(code)
        is_later = code.generation.since(Generation.EARLY)
        self.four_pe_target = f"linx-{code.generation if is_later else Generation.AUGUST}-4pe"
        one_pe = f"linx-{code.generation}"
        self.default_target = self.four_pe_target if self._needs_four_pes else one_pe
        self.other_target = None

    def parameters(self, options: Options) -> list[Parameter]:
        return []

    def symbol(self, name: str) -> Parameter:
        found = self.image.find(name)
        return Parameter(found.name, size=found.size or None)

    def address_of(self, place: int | str) -> int:
        return self.image.resolve(place)

    def name_of(self, place: int | str, offset: int) -> str:
        address = self.image.resolve(place) + offset
        return self.image.describe_data(address) or f"{address:#x}"

    def default_arguments(
        self, machine: Machine, options: Options, given: Mapping[int, Any] | None = None
    ) -> list[Any]:
        return []

    def check(self, machine: Machine) -> list[Finding]:
        return lint(self.code, machine)

    def launch(
        self, machine: Machine, args: Sequence[Any], options: Options, detail: Detail = Detail.NONE
    ) -> Launch:
        """Start the PEs. In functional mode, most scalar blocks yield no op unless asked to."""
        entry, code, count = self._entry(args, options), self.code, machine["pes"]
        layout = Layout(self.image, count, options)
        arrays = HostArrays(layout.space)
        folder = Folder(options.files, options.mount, self.image.path)
        words = _argument_words(args, arrays)
        streams: list[Stream] = []
        launch = Launch(
            start=lambda _block, _slot: streams,
            epilogue=[layout.copy_out, arrays.write_back, folder.close_all],
            findings=[*self._missing_data(options), *self._missing_pes(count), *code.doubts],
        )
        system, cluster = System(layout.space, folder, launch, count), Cluster(count)
        tracing = None
        if Detail.INSTRUCTIONS in detail:
            from npusim.isa.linx.tracing import Outside, Tracing

            tracing = Tracing(Outside(code, system, folder, options, zip(args, words, strict=True)))
        for index, sp in enumerate(layout.stack_tops):
            context = PeContext(
                number=index,
                memory=layout.space,
                cluster=cluster,
                findings=launch.findings,
                timed=options.timed,
                footprints=Detail.FOOTPRINTS in detail,
                inferred=machine.section("inferred"),
                evidence=self.evidence,
                max_steps=options.max_steps,
            )
            if tracing:
                pe = tracing.processing_element(context)
            else:
                pe = ProcessingElement(index, code, system, TileUnit(context, code))
            if options.entry is None:
                layout.describe_process(sp, self.image.path)
            pe.start(entry, sp, words)
            ops = pe.run(options, detail, alone=count == 1)
            called = options.entry is not None
            streams.append(Stream(pe, _until_exit(pe, ops, launch, called=called)))
        return launch

    def _entry(self, args: Sequence[Any], options: Options) -> int:
        if options.blocks != 1:
            raise InputError("a Linx program has no blocks", hint="choose a machine with more PEs")
        if isinstance(options.entry, tuple):
            raise InputError("a Linx program has one entry, not a pair")
        if options.entry is None and args:
            raise InputError("arguments need a function to go to", hint="name one as the entry")
        place = self.image.entry if options.entry is None else options.entry
        entry = self.image.resolve(place, function=True)
        if self.image.code_at(entry) is None or entry % 2:
            raise InputError(f"{self.image.path} has no code at its entry, {entry:#x}")
        return entry

    def _missing_data(self, options: Options) -> list[Finding]:
        if self.image.has_data or options.memory:
            return []
        message = "a listing holds no data, so the kernel's constants and globals read as zero"
        hint = "set the memory that its values depend on, or run the ELF"
        return [Finding("no-data", "note", message, (Location(path=self.image.path),), hint)]

    def _missing_pes(self, count: int) -> list[Finding]:
        if count == PES or not self._needs_four_pes:
            return []
        message = (
            f"the program is written for {PES} PEs, so on {count} the others' rows are not made"
        )
        hint = f"leave the machine to npusim, or choose {self.default_target}"
        return [Finding("unverified", "note", message, (Location(path=self.image.path),), hint)]


def _needs_four_pes(code: Code) -> bool:
    """Tell whether the code uses shared tiles or a barrier, which need all four PEs."""
    return code.generation.since(Generation.EARLY) and any(
        is_shared_binding(word) or word == SYNC_CORE_WORD for _, word in code.image.all_words()
    )


def _until_exit(pe: ProcessingElement, ops: Ops, launch: Launch, *, called: bool) -> Ops:
    """The run's exit code is the first that is not zero."""
    try:
        yield from ops
    except Exit as end:
        returned = None if called else sign_extend(pe.registers[names.A0], 32)
        launch.exit_code = launch.exit_code or (returned if end.code is None else end.code)


def _argument_words(args: Sequence[Any], arrays: HostArrays) -> list[int]:
    """Arrays go by address. A Python float goes as FP32, and a NumPy one in its own format."""
    buffers = {i: arg for i, arg in enumerate(args) if isinstance(arg, np.ndarray)}
    mapped = arrays.map([(f"argument {index + 1}", array) for index, array in buffers.items()])
    addresses = dict(zip(buffers, mapped, strict=True))
    return [addresses[i] if i in addresses else _word(i + 1, arg) for i, arg in enumerate(args)]


def _word(position: int, value: Any) -> int:
    if isinstance(value, int | np.integer) and -(1 << 63) <= int(value) <= WORD_MASK:
        return int(value) & WORD_MASK
    if isinstance(value, np.generic) and value.itemsize <= 8:
        return int.from_bytes(value.tobytes(), "little")
    if isinstance(value, float):
        return bits_of(value, _SINGLE_PRECISION)
    raise InputError(f"argument {position} is neither an array nor a number of up to 64 bits")
