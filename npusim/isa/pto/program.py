"""A `.pto` file, ready to launch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from threading import Lock
from typing import Any

from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.core.launch import Launch, Stream
from npusim.core.observer import Detail, fast_forwards
from npusim.core.options import Options
from npusim.core.result import BufferUse
from npusim.isa.program import Parameter
from npusim.isa.pto.arguments import bind, describe, resolve
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK, Cluster, Device
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.ir.sessions import template_of
from npusim.isa.pto.spmd import completed, explicit_count, leading, passed_on, pipe_buffers
from npusim.isa.pto.syntax.parser import parse
from npusim.isa.pto.syntax.tokens import Piece
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.translate.emit import Translator
from npusim.isa.pto.translate.entry import Role, find_roles, has_explicit_sync, parameters
from npusim.isa.pto.translate.registry import Step
from npusim.isa.pto.translators import translator
from npusim.machines import Machine
from npusim.memory.space import Space

_TARGETS = {"a2": "a2", "a3": "a3", "a2a3": "a3", "a5": "a5"}
_A5_DEVICES = ("Ascend950", "Ascend910_95")
_TAKE_A_WORKSPACE = ("pto.comm.build_async_session", "pto.make_prefetch_async_context")
_TRACING = Detail.INSTRUCTIONS | Detail.SCALARS
_FOR_AN_ELF = ("dump", "stack_top", "files")
_IDEAL_SYNC = Finding(
    "auto-sync",
    "note",
    "the kernel ran as if ptoas had inserted ideal sync, so races inside a core were not checked",
    hint="--sync explicit takes it as written",
)


class PtoProgram:
    """The AICore's front end."""

    family = "aicore"

    def __init__(self, text: str, path: str, pieces: Sequence[Piece] = ()) -> None:
        self.text, self._path = text, path
        self.is_joined = bool(pieces)
        """Whether the text was put together from a dump, so that its ops have that file's lines."""
        self.module = Module(parse(text, path, pieces))
        self._translators: dict[tuple[int, str, Operation, bool, Detail], Translator] = {}
        self._translating = Lock()
        self._pipe_faults: dict[bool, list[Finding]] = {}

    @property
    def default_target(self) -> str:
        """The generation that the file names, or else A5, which has every op and buffer."""
        architecture, device = map(self._stated, ("pto.target_arch", "pto.device-spec"))
        if device.startswith(_A5_DEVICES) or not (architecture or device):
            return "a5"
        if architecture:
            return _TARGETS.get(architecture.lower(), architecture)
        return "a2" if device.startswith("Ascend910B") else "a3"

    def _stated(self, attribute: str) -> str:
        values = (function.inherited(attribute) for function in self.module.functions)
        return str(next(filter(None, values), ""))

    @property
    def other_target(self) -> str | None:
        """A3, if the file names no generation."""
        marks = ("pto.target_arch", "pto.device-spec")
        is_named = any(each.inherited(mark) for each in self.module.functions for mark in marks)
        return None if is_named else "a3"

    def parameters(self, options: Options) -> list[Parameter]:
        """The entry's parameters in order."""
        return describe(find_roles(self.module, options.entry)[0].function)

    def pipe_buffers(self, options: Options) -> dict[int, int]:
        """The bytes that one block needs of each parameter that holds pipes' slots, by position."""
        return pipe_buffers(find_roles(self.module, options.entry)[0].function)

    def sdma_uses(self, options: Options) -> dict[int | None, str]:
        """What the kernel needs from the host: a `workspace`, or a `struct` or `handle` template.

        The key is the position of the parameter, or None if the pointer has been worked out.
        """
        uses: dict[int | None, str] = {}
        for role in find_roles(self.module, options.entry):
            positions = {each: n for n, each in enumerate(parameters(role.function))}
            for op in self.module.reachable(role.function):
                if op.name in _TAKE_A_WORKSPACE and op.operands:
                    uses[positions.get(op.operands[-1])] = "workspace"
                elif op.name == "pto.session_init" and op.operands:
                    template, layout = template_of(op)
                    uses[positions.get(template)] = layout
        return uses

    def symbol(self, name: str) -> Parameter | None:
        """Find no symbol, since a `.pto` file holds no data."""
        return None

    def default_arguments(
        self, machine: Machine, options: Options, given: Mapping[int, Any] | None = None
    ) -> list[Any]:
        """Make up buffers of zeros that are large enough for the kernel, and plain scalars."""
        from npusim.isa.pto.defaults import default_arguments

        uses = self.sdma_uses(options)
        function = find_roles(self.module, options.entry)[0].function
        count = explicit_count(function)

        def launch_on(device: Device, args: Sequence[Any]) -> Launch:
            return self.launch_on(device, args[:count])

        given = given or {}
        made_up = default_arguments(self.module, machine, options, uses, launch_on, given)
        filled = completed(function, made_up[:count])
        return [given.get(position, value) for position, value in enumerate(filled)]

    def check(self, machine: Machine) -> list[Finding]:
        """Find whatever can be known without running."""
        from npusim.isa.pto.verify import verify

        return verify(self.module, machine)

    def launch(
        self, machine: Machine, args: Sequence[Any], options: Options, detail: Detail = Detail.NONE
    ) -> Launch:
        """Prepare a launch on a device of its own."""
        return self.launch_on(Device(machine, options, Space("gm"), detail=detail), args)

    def launch_on(self, device: Device, args: Sequence[Any]) -> Launch:
        """Prepare a launch on a given device."""
        machine, options = device.machine, device.options
        for name in _FOR_AN_ELF:
            if getattr(options, name):
                hint = "a `.pto` kernel takes its buffers as arguments"
                raise InputError(f"the option {name} is only for an ELF", hint=hint)
        preload = None
        if options.memory:
            from npusim.isa.pto.hardware.preload import preloader

            preload = preloader(device)
        roles = find_roles(self.module, options.entry, machine)
        with self._translating:
            programs = [self._translate(device, role) for role in roles]
        self._warn_of_illegal_pipes(device)
        leader = leading([role.function for role in roles])
        bound = bind(leader, args, device)
        values = {role: [*passed_on(leader, bound, role.function), *role.extra] for role in roles}
        automatic = [self._auto_sync(role, options) for role in roles]
        if options.timed and any(automatic):
            device.report(_IDEAL_SYNC)
        device.cubes = sum(role.kind == "cube" for role in roles)
        device.vectors = len(roles) - device.cubes
        clusters: dict[int, Cluster] = {}
        peaks: dict[str, int] = {}

        def start(block: int, slot: int) -> list[Stream]:
            if slot in clusters:
                _record_peaks(clusters[slot], peaks)
            clusters[slot] = cluster = Cluster(device, block, slot)
            streams = []
            for role, program, auto_sync in zip(roles, programs, automatic, strict=True):
                core = cluster.cube if role.kind == "cube" else cluster.vectors[role.core]
                core.auto_sync, core.source = auto_sync, (self._path, self.text)
                if preload:
                    preload(core)
                given = resolve(role.function, values[role], core)
                streams.append(Stream(core, program(core, *given)))
            return streams

        def measure_buffers() -> None:
            for cluster in clusters.values():
                _record_peaks(cluster, peaks)
            clusters.clear()
            sizes = machine.section("buffers")
            launch.buffers += [BufferUse(n, peaks[n], sizes[n]) for n in sizes if peaks.get(n)]

        launch = Launch(
            start=start,
            blocks=options.blocks,
            slots=machine["cores"] * (1 if device.is_mixed else VECTORS_PER_BLOCK),
            epilogue=[device.host.write_back, measure_buffers],
            findings=device.findings,
            output=device.output,
            visits=device.visits,
        )
        return launch

    def _translate(self, device: Device, role: Role) -> Step:
        """Translate one core's function. What `ptoas` would refuse runs, with a warning."""
        replays = not device.options.values and fast_forwards(device.options, device.detail)
        machine = device.machine
        detail = device.detail & _TRACING if device.options.values else Detail.NONE
        key = id(machine), role.kind, role.function, replays, detail  # The translator keeps it.
        if key not in self._translators:
            made = translator(self.module, machine, role, replays=replays, detail=detail)
            self._translators[key] = made
        program = self._translators[key].function(role.function)
        device.visits.stretches.update(self._translators[key].stretches.items())
        for each in self._translators[key].findings:
            device.report(replace(each, severity="warning") if each.kind == "illegal" else each)
        return program

    def _warn_of_illegal_pipes(self, device: Device) -> None:
        target = device.machine.is_a5
        if self.module.has_pipes and target not in self._pipe_faults:
            from npusim.isa.pto.verify import pipes

            self._pipe_faults[target] = pipes.check(self.module, device.machine)
        for each in self._pipe_faults.get(target, ()):
            device.report(replace(each, severity="warning"))

    def _auto_sync(self, role: Role, options: Options) -> bool:
        if options.sync is None:
            return not has_explicit_sync(self.module, role.function)
        return options.sync == "auto"


def _record_peaks(cluster: Cluster, peaks: dict[str, int]) -> None:
    for core in (cluster.cube, *cluster.vectors):
        for name, space in core.spaces.items():
            peaks[name] = max(peaks.get(name, 0), space.high_water)
