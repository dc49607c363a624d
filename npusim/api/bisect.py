"""Finds the compiler pass that broke a kernel, by running the IR that each pass left.

Every stage whose text is new is run, in order. A binary search would save a few runs, but it needs
a fault that stays once it is there, and stages that can all be run. Dumps have neither.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Literal

from npusim.analysis.ir_diff import DiffLine, Line, ir_diff
from npusim.analysis.wording import listed
from npusim.api.equivalence import (
    Arguments,
    Form,
    Reference,
    arguments_for,
    check_request,
    raise_errors,
)
from npusim.api.kernel import Kernel
from npusim.api.pipeline import Pipeline, Step
from npusim.api.session import graded, make_options
from npusim.base.errors import Error, ExitCode, UnsupportedError, exit_code_of
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.isa.pto.forms import foreign_dialect
from npusim.machines import Machine

_SYMPTOMS = {"diff": "other values", "race": "a race", "deadlock": "a hang"}


@dataclass(frozen=True)
class Stage:
    """The kernel as one pass left it, and what came of running it."""

    name: str
    """The pass's flag, such as `cse`, or a file's name without its number."""
    location: Location
    """The stage's header in the dump, or its file."""
    status: Literal["good", "bad", "not run"]
    sync: Literal["auto", "explicit"]
    changed: bool
    """Whether its text or its sync is new. If not, it has the outcome of the stage before."""
    cycles: int | None = None
    reason: str | None = None
    """What is wrong with a bad stage, or why a stage was not run."""


@dataclass(frozen=True)
class Bisection:
    """The stages of a dump, and the first pass that broke the kernel."""

    machine: str
    stages: list[Stage]
    suspects: list[int]
    """The positions of the first bad stage, last, and of those before it that were not run."""
    changes: list[DiffLine]
    """The part of the IR's diff, from the last good stage to the first bad one, that matters."""
    findings: list[Finding]
    verdict_code: ExitCode
    """The exit code of the command line."""

    @property
    def culprit(self) -> Stage | None:
        """The first bad stage after a good one."""
        return self.stages[self.suspects[-1]] if self.suspects else None


def bisect(
    dump: str | PathLike[str],
    *args: Any,
    source: str | PathLike[str] | None = None,
    sync_pass: str | None = None,
    target: str | PathLike[str] | Machine | None = None,
    settings: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Any,
) -> Bisection:
    """Name the first pass after which a kernel's values change, or it races, hangs or faults.

    `dump` is the output of `--mlir-print-ir-after-all`, or a folder of stages, and `source` the
    file that was compiled. `sync_pass` names the pass from which sync is taken as written. The
    other keywords are those of `load` and `Kernel.run`. The arrays are left as they were given, and
    if there are none, arguments are made up.
    """
    pipeline = Pipeline(dump, source, sync_pass, target, settings)
    return search(
        pipeline, lambda kernel: arguments_for(kernel, args, options), options, (rtol, atol)
    )


def search(
    pipeline: Pipeline,
    arguments: Callable[[Kernel], Arguments],
    options: Mapping[str, Any],
    tolerances: tuple[float | None, float | None],
) -> Bisection:
    """Do what `bisect` does, given a function that makes the arguments for the first stage."""
    check_request(options, *tolerances)
    chosen = make_options(options)
    scan = _Scan(pipeline, arguments, options, tolerances)
    for step in pipeline.steps(chosen.sync):
        scan.add(step)
    findings = graded(scan.findings(), chosen)
    code = scan.verdict(findings)
    if chosen.check and code == ExitCode.UNSUPPORTED:
        raise UnsupportedError.of(findings)
    if chosen.check:
        raise_errors(findings, code)
    return Bisection(
        pipeline.machine.name, scan.stages, scan.suspects, scan.changes, findings, code
    )


class _Scan:
    """Takes the stages in order, and keeps what the verdict needs of them."""

    def __init__(
        self,
        pipeline: Pipeline,
        arguments: Callable[[Kernel], Arguments],
        options: Mapping[str, Any],
        tolerances: tuple[float | None, float | None],
    ) -> None:
        self._pipeline, self._arguments = pipeline, arguments
        self._options, self._tolerances = options, tolerances
        self.stages: list[Stage] = []
        self.suspects: list[int] = []
        self.changes: list[DiffLine] = []
        self._reference: Reference | None = None
        self._good: Step | None = None
        """The latest good stage."""
        self._last: Form | None = None
        """The latest stage that was run."""
        self._faults: list[Finding] = []
        self._hangs = False
        self._remarks: dict[tuple[str, str], list[Finding]] = {}
        """What the latest stage has to say, by kind and severity, from the stage that began it."""
        self._refusals: dict[int, Error] = {}
        """Why each stage was not run, but for those that are PTO no longer."""

    def add(self, step: Step) -> None:
        """Run a stage, unless it is the one before over again."""
        stage = Stage(step.name, step.location, "not run", step.sync, step.changed)
        if not step.changed:
            stage = replace(self.stages[-1], name=step.name, location=step.location, changed=False)
        elif dialect := foreign_dialect(step.text):
            stage = replace(stage, reason=f"it is {dialect}, and PTO no longer")
        else:
            try:
                stage = self._judged(stage, step, self._run(step))
            except Error as error:
                self._refusals[len(self.stages)] = error
                stage = replace(stage, reason=error.findings[0].message)
        self.stages.append(stage)

    def _run(self, step: Step) -> Form:
        kernel, label = self._pipeline.load(step), step.name
        if self._reference is None:
            options = {**self._options, "sync": step.sync}
            arguments = self._arguments(kernel)
            self._reference = Reference(kernel, label, arguments, options, self._tolerances)
            return self._reference.form
        entry = self._options.get("entry") or self._pipeline.entry(kernel, self._reference.kernel)
        label = f"{label} again" if label == self._reference.form.label else label
        return self._reference.run(kernel, label, sync=step.sync, entry=entry)

    def _judged(self, stage: Stage, step: Step, form: Form) -> Stage:
        assert self._reference
        first, suppressed = self._reference.form, make_options(self._options).suppress
        differences = self._reference.differences(form, traced=not self.suspects)
        found = [*form.findings("error"), *(f for f in differences if f.kind not in suppressed)]
        errors = [each for each in found if each.severity == "error"]
        known = {each.kind for each in first.findings("error")}
        fresh = [each for each in errors if each.kind not in known]
        kinds = [each.kind for each in errors]
        if form.result.status != "ok" and not errors:  # its finding is suppressed
            raise UnsupportedError(f"it ends in a {form.result.status}, which is suppressed")
        self._last = form
        self._keep_remarks(step, [*found, *form.findings("warning"), *form.findings("note")])
        if fresh and not self.suspects:
            self._blame(step, fresh)
            self._hangs = form.result.status == "deadlock"
        elif not self.suspects:
            self._good = step
        symptoms = listed([_SYMPTOMS.get(kind, kind) for kind in dict.fromkeys(kinds)])
        status: Literal["good", "bad"] = "bad" if errors else "good"
        cycles = form.result.cycles if form.result.status == "ok" else None
        return replace(stage, status=status, cycles=cycles, reason=symptoms or None)

    def _keep_remarks(self, step: Step, findings: Sequence[Finding]) -> None:
        """Keep the warnings and notes that last, each from the stage in which it first appeared."""
        remarks: dict[tuple[str, str], list[Finding]] = {}
        for each in findings:
            if each.severity != "error":
                is_bare = self._good is None or each.kind in ("diff", "auto-sync")
                message = each.message if is_bare else f"after {step.name}: {each.message}"
                remarks.setdefault((each.kind, each.severity), []).append(
                    replace(each, message=message)
                )
        self._remarks = {key: self._remarks.get(key, found) for key, found in remarks.items()}

    def _blame(self, step: Step, errors: Sequence[Finding]) -> None:
        assert self._good
        unrun = (n for n in self._refusals if n > self._good.position)
        self.suspects = [*unrun, step.position]
        self._faults = [replace(f, message=f"after {step.name}: {f.message}") for f in errors]
        near = {(where.path, where.line) for where in errors[0].locations}
        self.changes = ir_diff(_lines(self._good), _lines(step), near)

    def findings(self) -> Iterator[Finding]:
        """Yield what the first bad stage shows, and all that the search could not check."""
        if self._reference is None or self._last is None:
            if self._refusals:
                raise next(iter(self._refusals.values()))
            raise UnsupportedError(f"no stage can be run: {self.stages[0].reason}")
        yield from self._faults
        first = self._reference.form
        for each in first.findings("error"):
            yield replace(each, message=f"already in the first stage that runs: {each.message}")
        if self.suspects and self._last_run().status == "good":
            mender = next(s for s in self.stages[self.suspects[-1] :] if s.status == "good")
            message = f"the last stage that runs is good: the fault is gone after {mender.name}"
            yield Finding("diff", "note", message, (mender.location,))
        yield from (each for found in self._remarks.values() for each in found)
        yield from self._gaps()
        yield from self._reference.caveats()

    def _last_run(self) -> Stage:
        return next(stage for stage in reversed(self.stages) if stage.status != "not run")

    def _gaps(self) -> Iterator[Finding]:
        """Yield a finding for each reason why stages were not run.

        It is an error if nothing is wrong so far, and no later stage vouches for those passes.
        """
        ran = [n for n, stage in enumerate(self.stages) if stage.status != "not run"]
        by_reason: dict[tuple[str, bool], list[int]] = {}
        for n, error in self._refusals.items():
            by_reason.setdefault((error.findings[0].message, n > ran[-1]), []).append(n)
        for (reason, is_last), positions in by_reason.items():
            names = listed([self.stages[n].name for n in positions])
            cause = self._refusals[positions[0]].findings[0]
            yield Finding(
                "unsupported",
                "error" if is_last and not self.suspects else "warning",
                f"the IR after {names} was not checked: {reason}",
                cause.locations or (self.stages[positions[0]].location,),
                cause.hint,
            )
        if not any(self.stages[n].changed for n in ran[1:]):
            message = "only one form of the kernel was run, so no pass was checked"
            hint = "--source gives the kernel as it was before the first pass"
            yield Finding("coverage", "warning", message, hint=hint)

    def verdict(self, findings: Sequence[Finding]) -> ExitCode:
        """Give the exit code."""
        assert self._reference
        if self._hangs or self._reference.form.result.status == "deadlock":
            return ExitCode.DEADLOCK
        return exit_code_of(findings)


def _lines(step: Step) -> list[Line]:
    return [
        Line(piece.path, number, text)
        for piece in step.pieces
        for number, text in enumerate(piece.text.split("\n"), piece.line)
    ]
