"""The object that stands for the card during one script."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from npusim.api.kernel import Kernel
from npusim.api.load import loads
from npusim.api.session import graded
from npusim.base.cache import BoundedCache
from npusim.base.errors import DeadlockError, Error, ExitCode, InputError, KernelError, exit_code_of
from npusim.base.finding import Finding
from npusim.base.text import read_text
from npusim.core.observer import Observer
from npusim.core.options import Options
from npusim.core.result import Result
from npusim.integrations.origins import in_script, restore
from npusim.integrations.pointers import Memory
from npusim.integrations.ptoas import Ptoas
from npusim.machines import Machine, load_machine

BY_PTOAS, IDEAL, AS_WRITTEN = "ptoas", "ideal", "as written"
"""Where the sync of a simulated kernel came from."""
FOR_REAL_SYNC = "where ptoas is on PATH and accepts the kernel, its own sync is simulated"
_SAVED = "\n// Saved by npusim, which replaces this file for as long as this line ends it.\n"


class Compiled(NamedTuple):
    """A front end's kernel, ready for `Card.launch`."""

    kernel: Kernel
    sync: str
    """`BY_PTOAS`, `IDEAL` or `AS_WRITTEN`."""
    findings: tuple[Finding, ...] = ()

    @property
    def sync_option(self) -> str:
        """The value of `Kernel.run`'s `sync` for this text."""
        return "auto" if self.sync == IDEAL else "explicit"


class Launch(NamedTuple):
    """One launch of a kernel, or of a whole task graph."""

    result: Result
    sync: str
    """`BY_PTOAS`, `IDEAL` or `AS_WRITTEN`."""


@dataclass(kw_only=True)
class Card:
    """Holds what the user asked for, runs what a script launches, and keeps the results."""

    target: str | None = None
    """A preset or a machine file, which overrides the one that a kernel is compiled for."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments of `Kernel.run` for every launch, such as `timing`."""
    ptoas: Ptoas | None = None
    observers: Callable[[Machine], Sequence[Observer]] = lambda machine: ()
    """Makes the observers of one launch."""
    echo: Callable[[str], None] = lambda output: print(output, end="")
    """Shows what a launch printed."""
    launches: list[Launch] = field(default_factory=list)
    refusals: list[Finding] = field(default_factory=list)
    """Why other launches could not be simulated."""
    drawn: Launch | None = None
    """The one launch that keeps its timeline: the first that failed, or else the longest."""
    memory: Memory = field(default_factory=Memory)
    keep: Path | None = None
    """A folder in which to save the text of each kernel that is simulated."""
    _compiled: BoundedCache[object, Compiled] = field(default_factory=lambda: BoundedCache(64))
    _variants: dict[str, dict[str, int]] = field(default_factory=dict)
    _machines: dict[tuple[str, str], Machine] = field(default_factory=dict)

    def machine(self, target: str, defaults: Mapping[str, Any] | None = None) -> Machine:
        """Give the machine for kernels compiled for a target. The user's choices come first."""
        name, settings = self.target or target, {**(defaults or {}), **self.settings}
        key = name, repr(settings)
        if key not in self._machines:
            with self.refusing():
                self._machines[key] = load_machine(name).changed(settings)
        return self._machines[key]

    def compile(self, text: str, name: str, machine: Machine, flags: Sequence[str]) -> Compiled:
        """Load a kernel that its front end would pass to `ptoas` with these flags.

        Without `ptoas`, or if it refuses, npusim places the tiles and assumes ideal sync.
        """
        key = text, name, id(machine), *flags  # A kernel keeps its machine alive.
        if key not in self._compiled:
            self._compiled[key] = self._compile(text, name, machine, flags)
        return self._compiled[key]

    def _compile(self, text: str, name: str, machine: Machine, flags: Sequence[str]) -> Compiled:
        wants_sync = any(flag.startswith("--enable-") and "sync" in flag for flag in flags)
        sync, findings = IDEAL if wants_sync else AS_WRITTEN, []
        if self.ptoas and (wants_sync or "--pto-level=level3" not in flags):
            try:
                text = restore(text, self.ptoas.lower(text, flags))
                sync = BY_PTOAS if wants_sync else AS_WRITTEN
            except KernelError as why:
                message = f"{name} ran without ptoas's sync and addresses, since {why}"
                findings.append(Finding("illegal", "warning", message))
        name = self._numbered(name, text)
        with self.refusing():
            if self.keep:
                _save(self.keep / Path(name).name, text)
            return Compiled(loads(text, machine, name=name), sync, tuple(findings))

    def _numbered(self, name: str, text: str) -> str:
        """Tell apart the texts that share a name, as `add.pto`, `add.2.pto` and so on."""
        variants = self._variants.setdefault(name, {})
        number = variants.setdefault(text, len(variants) + 1)
        return name if number == 1 else f"{name.removesuffix('.pto')}.{number}.pto"

    def run_options(self, machine: Machine) -> dict[str, Any]:
        """Make the keyword arguments of one run whose result goes to `record`."""
        return {**self.options, "check": False, "observers": list(self.observers(machine))}

    def launch(self, compiled: Compiled, args: Sequence[Any], **options: Any) -> Result:
        """Run one kernel and record it. `options` are the launch's own, such as `blocks`."""
        kernel = compiled.kernel
        options = {"sync": compiled.sync_option, **options, **self.run_options(kernel.machine)}
        with self.refusing():
            result = kernel.run(*args, **options)
        self.record(result, compiled.sync, compiled.findings)
        return result

    def launch_by_address(
        self, compiled: Compiled, args: Sequence[Any], entry: str, blocks: int
    ) -> None:
        """Run a kernel whose buffers are given as a card takes them: as tensors or addresses."""
        with self.refusing():
            values, findings = self.memory.arguments(compiled.kernel, args, entry)
        compiled = compiled._replace(findings=(*compiled.findings, *findings))
        self.launch(compiled, values, entry=entry, blocks=blocks)

    def record(self, result: Result, sync: str, more: Sequence[Finding] = ()) -> None:
        """Keep a result, with more findings about it, and raise an error if it did not finish.

        A race does not stop the script, just as on a card, but it does decide the exit code.
        """
        found = [
            replace(each, hint=FOR_REAL_SYNC) if each.kind == "auto-sync" else in_script(each)
            for each in (*result.findings, *more)
        ]
        findings = graded(found, Options(**self.options))
        launch = Launch(replace(result, findings=findings), sync)
        self.offer_to_draw(launch)
        brief = replace(launch.result, timeline=[], lifetimes=[], activity=None)
        self.launches.append(launch._replace(result=brief))
        self.echo(result.output)
        if result.status != "ok":
            raise (DeadlockError if result.status == "deadlock" else KernelError).of(findings)

    def offer_to_draw(self, launch: Launch) -> None:
        """Make a launch the `drawn` one, if it says more than the one so far."""
        if self.drawn is None or _interest(launch.result) > _interest(self.drawn.result):
            self.drawn = launch

    def refuse(self, error: Error) -> Error:
        """Keep and return the reason why a launch cannot run, in case the script catches it."""
        error.findings = [in_script(finding) for finding in error.findings]
        self.refusals += error.findings
        return error

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Pass any of npusim's errors in the block through `refuse`."""
        try:
            yield
        except Error as error:
            self.refuse(error)
            raise


def findings_of(launches: Sequence[Launch], refusals: Sequence[Finding]) -> list[Finding]:
    """List the findings of many launches, gravest first. Those at the same places become one."""
    found = [finding for launch in launches for finding in launch.result.findings]
    return graded([*found, *refusals], Options())


def verdict_of(launches: Sequence[Launch], refusals: Sequence[Finding]) -> ExitCode:
    """Give the exit code of the first launch that failed, or else that of the refusals."""
    codes = (launch.result.verdict_code for launch in launches)
    return next(filter(None, codes), exit_code_of(refusals))


def _save(path: Path, text: str) -> None:
    """Save a kernel's text, but not over a file that came from elsewhere or has been added to."""
    if path.exists() and not read_text(path).endswith(_SAVED):
        raise InputError(f"{path} is not npusim's to overwrite", hint="give --keep another folder")
    path.write_text(text + _SAVED, encoding="utf-8")


def _interest(result: Result) -> float:
    return float("inf") if result.verdict_code else result.cycles or 0
