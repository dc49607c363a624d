"""A kernel that is ready to run on a machine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npusim.api.session import (
    finished_run,
    graded,
    make_options,
    observers_for,
    require_observers,
    simulate,
)
from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.core.observer import Observer, needed_by
from npusim.core.options import Options
from npusim.core.result import Result
from npusim.isa.program import Program
from npusim.machines import Machine, load_machine
from npusim.memory.host import DeviceArgument, as_argument

if TYPE_CHECKING:
    from npusim.api.steps import Steps


class Kernel:
    """What `npusim.load` returns. It keeps nothing from one run to the next but translations."""

    def __init__(
        self,
        path: Path,
        program: Program,
        machine: Machine,
        other_target: str | None = None,
        read: Callable[[], Program] | None = None,
        source: bytes = b"",
    ) -> None:
        self.path = path
        self.program = program
        self.machine = machine
        self.source = source
        """The bytes of the file, as they were read."""
        self._other_target = other_target
        self._read = read

    @property
    def is_target_guessed(self) -> bool:
        """Whether neither the file nor the caller has named the machine."""
        return self._other_target is not None

    def run(self, *args: Any, observers: Sequence[Observer] = (), **options: Any) -> Result:
        """Run once. Arrays and tensors are GM buffers, updated in place; numbers are scalars.

        SDMA workspaces and templates, windows and values for each rank are arguments too.
        The keyword arguments are the fields of `npusim.Options`, and the name of an HTML `report`.
        """
        if (report := options.pop("report", None)) is not None:
            from npusim.api.report import drawn_run

            run = partial(self.run, *args)
            return drawn_run(run, str(self.path), self.machine, report, observers, options)
        chosen = make_options(options)
        require_observers(observers)
        given = [as_argument(arg) for arg in args]
        chosen = replace(chosen, memory=_arrays(chosen.memory), dump=_arrays(chosen.dump))
        return finished_run(lambda: self._run(given, chosen, observers), chosen)

    def steps(
        self, *args: Any, at: Any = None, observers: Sequence[Observer] = (), **options: Any
    ) -> "Steps":
        """Run as `run` does, and yield a `Stop` after each instruction, or those `at` some places.

        A place is a line, a PC, or a name such as `"norm.py:12"`. The generator returns the result.
        """
        from npusim.api.steps import steps

        return steps(self, args, at, observers, options)

    def _run(self, args: Sequence[Any], chosen: Options, observers: Sequence[Observer]) -> Result:
        own = observers_for(self.machine, chosen)
        detail = needed_by([*own, *observers])
        if any(isinstance(arg, DeviceArgument) for arg in args):
            from npusim.api.world import launch_devices

            launches, monitors = launch_devices(self.program, self.machine, args, chosen, detail)
            own += monitors
        else:
            launches = [self.program.launch(self.machine, args, chosen, detail)]
        result = simulate(str(self.path), launches, self.machine, chosen, [*own, *observers])
        if any(finding.fix for finding in result.findings):
            from npusim.api.recording import hinted

            result.findings = graded(hinted(self, args, chosen, result), chosen)
        return result

    def default_arguments(
        self, given: Mapping[str | int, Any] | None = None, **options: Any
    ) -> list[Any]:
        """Make up the arguments of a run with these options, but for those `given` by name.

        Buffers are zeros, and large enough for the scalars that are given.
        """
        from npusim.api.argument_specs import by_position, complete

        chosen = make_options(options)
        if not isinstance(given, Mapping | None):
            raise InputError("the given arguments must be a dict, by name or position")
        named = [(str(name), as_argument(value)) for name, value in (given or {}).items()]
        placed = by_position(named, self.program.parameters(chosen))
        return complete(self.program, self.machine, chosen, placed)[0]

    def check(self) -> list[Finding]:
        """Find whatever can be known without running.

        If nothing has named a target, what is illegal on the default one alone is only a warning.
        """
        findings, other = self.program.check(self.machine), self._other_target
        if other is None or all(each.kind != "illegal" for each in findings):
            return findings
        refused = {
            f.locations for f in self.program.check(load_machine(other)) if f.kind == "illegal"
        }
        hint = f"the file names no target, and this is legal with --target {other}"
        return [
            replace(each, severity="warning", hint=hint)
            if each.kind == "illegal" and each.locations not in refused
            else each
            for each in findings
        ]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the program, whose translations cannot be pickled. It is parsed anew."""
        return {name: value for name, value in vars(self).items() if name != "program"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, program=state["_read"]())

    def __repr__(self) -> str:
        return f"<Kernel {self.path} on {self.machine.name}>"


def _arrays(places: Mapping[int | str, Any] | None) -> Mapping[int | str, Any] | None:
    return places and {place: as_argument(array) for place, array in places.items()}
