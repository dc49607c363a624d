"""Finds the compiler pass that broke a kernel, by running the IR that each pass left.

Every stage whose text is new is run, in order. A binary search would save a few runs, but it needs
a fault that stays once it is there, and stages that can all be run. Dumps have neither.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Literal, NamedTuple

from npusim.analysis.ir_diff import DiffLine, ir_diff
from npusim.analysis.wording import listed
from npusim.api.equivalence import (
    Arguments,
    Form,
    Reference,
    Tolerances,
    arguments_for,
    check_request,
    raise_errors,
)
from npusim.api.kernel import Kernel
from npusim.api.pipeline import Pipeline, Step, Sync
from npusim.api.session import graded, make_options
from npusim.base.errors import Error, ExitCode, InputError, UnsupportedError, exit_code_of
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
    sync: Sync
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
    """The positions of the stages that may be to blame: any that were not run, then the culprit."""
    changes: list[DiffLine]
    """The lines near the fault that the suspects changed."""
    findings: list[Finding]
    verdict_code: ExitCode
    """The exit code of the command line."""

    @property
    def culprit(self) -> Stage | None:
        """The first stage with a fault that the stages before it did not have."""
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
    tolerances: Tolerances,
) -> Bisection:
    """Do what `bisect` does, given a function that makes the arguments for the first stage."""
    check_request(options, tolerances)
    chosen = make_options(options)

    def start(kernel: Kernel, step: Step) -> Reference:
        own = {**options, "sync": step.sync}
        return Reference(kernel, step.name, arguments(kernel), own, tolerances)

    scan = _Scan(pipeline, start)
    for step in pipeline.steps(chosen.sync):
        scan.add(step)
    findings = graded(scan.findings(), chosen)
    hangs = any(each.kind == "deadlock" and each.severity == "error" for each in findings)
    code = ExitCode.DEADLOCK if hangs else exit_code_of(findings)
    if chosen.check:
        raise_errors(findings, code)
    return Bisection(
        pipeline.machine.name, scan.stages, scan.suspects, scan.changes, findings, code
    )


class _Ran(NamedTuple):
    step: Step
    form: Form


def _class_of(finding: Finding) -> tuple[str, bool]:
    """Give what a fault keeps from stage to stage, while its lines, ops and tiles all change.

    A race that one flag would cure is another fault than a race between cores.
    """
    return finding.kind, finding.fix is not None


def _said_of(prefix: str, finding: Finding) -> Finding:
    return replace(finding, message=f"{prefix}: {finding.message}")


class _Scan:
    """Takes the stages in order, and keeps what the verdict needs of them."""

    def __init__(self, pipeline: Pipeline, start: Callable[[Kernel, Step], Reference]) -> None:
        self._pipeline, self._start = pipeline, start
        self.stages: list[Stage] = []
        self.suspects: list[int] = []
        self.changes: list[DiffLine] = []
        self._reference: Reference | None = None
        """The first stage that runs to its end functionally, or the latest until one does."""
        self._misuse: InputError | None = None
        """Why the arguments or the entry did not fit the first stage that could be read."""
        self._previous: _Ran | None = None
        self._faults: list[Finding] = []
        """The errors that the culprit brought, and the warnings of its stage."""
        self._inherited: list[Finding] = []
        """The errors that the kernel came with, and which no pass has cured yet."""
        self._remarks: dict[tuple[str, str], list[Finding]] = {}
        """The latest stage's warnings and notes by kind and severity, as each first appeared."""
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
                stage = self._judged(stage, _Ran(step, self._run(step)))
            except Error as error:
                if error is self._misuse and not error.findings[0].locations:
                    raise  # It is about the request, and no other stage would do better.
                self._refusals[step.position] = error
                stage = replace(stage, reason=error.findings[0].message)
        self.stages.append(stage)

    def _run(self, step: Step) -> Form:
        kernel, reference = self._pipeline.load(step), self._reference
        if reference is None or not reference.form.has_values:
            try:
                self._reference = self._start(kernel, step)
            except InputError as error:
                self._misuse = self._misuse or error
                raise
            return self._reference.form
        label = f"the later {step.name}" if step.name == reference.form.label else step.name
        return reference.run(kernel, label, sync=step.sync)

    def _judged(self, stage: Stage, ran: _Ran) -> Stage:
        assert self._reference
        step, form = ran
        found = [*form.findings, *self._reference.differences(form, traced=not self.suspects)]
        errors = [each for each in found if each.severity == "error"]
        if form.result.status != "ok" and not errors:
            raise UnsupportedError(f"it ends in a {form.result.status} that is suppressed")
        self._keep_remarks(step, [each for each in found if each.severity != "error"])
        self._sort_errors(ran, errors)
        self._previous = ran
        symptoms = dict.fromkeys(_SYMPTOMS.get(each.kind, each.kind) for each in errors)
        return replace(
            stage,
            status="bad" if errors else "good",
            cycles=form.result.cycles if form.result.status == "ok" else None,
            reason=listed([*symptoms]) or None,
        )

    def _sort_errors(self, ran: _Ran, errors: Sequence[Finding]) -> None:
        """Tell the errors that the kernel came with from those that a pass brought.

        Some faults of the kernel, such as too small a scratch tile, are only warnings until its
        tiles have addresses.
        """
        assert self._reference
        first, present = self._reference.form, set(map(_class_of, errors))
        self._inherited = [each for each in self._inherited if _class_of(each) in present]
        known = set(map(_class_of, self._inherited))
        warned = {each.kind for each in first.findings if each.severity == "warning"} - {"race"}
        fresh = []
        for each in (each for each in errors if _class_of(each) not in known):
            if ran.form is first:
                self._inherited.append(_said_of("already in the first stage", each))
            elif each.kind in warned:
                self._inherited.append(_said_of("the first stage already warns of this", each))
            else:
                fresh.append(_said_of(f"after {ran.step.name}", each))
        if fresh and not self.suspects:
            self._blame(ran, fresh)

    def _blame(self, ran: _Ran, errors: list[Finding]) -> None:
        assert self._previous
        unrun = (n for n in self._refusals if n > self._previous.step.position)
        self.suspects = [*unrun, ran.step.position]
        self._faults = [
            *errors,
            *(
                each
                for found in self._remarks.values()
                for each in found
                if each.severity == "warning"
            ),
        ]
        if self._previous.step.is_source:
            message = "a pass that printed nothing may have run first, as some of ptoas's do"
            self._faults.append(Finding("diff", "note", message))
        old, new = (step.lines(form.kernel, form.entry) for step, form in (self._previous, ran))
        near = {(where.path, where.line) for where in errors[0].locations}
        self.changes = ir_diff(old, new, near)

    def _keep_remarks(self, step: Step, findings: Sequence[Finding]) -> None:
        remarks: dict[tuple[str, str], list[Finding]] = {}
        for each in findings:
            is_plain = self._previous is None or each.kind in ("diff", "auto-sync")
            worded = each if is_plain else _said_of(f"after {step.name}", each)
            remarks.setdefault((each.kind, each.severity), []).append(worded)
        self._remarks = {key: self._remarks.get(key, found) for key, found in remarks.items()}

    def findings(self) -> Iterator[Finding]:
        """Yield what the culprit brought, and all that the search could not check."""
        if self._reference is None or self._previous is None:
            foreign = UnsupportedError(f"no stage can be run: {self.stages[0].reason}")
            raise self._misuse or next(iter(self._refusals.values()), foreign)
        yield from self._faults
        yield from self._inherited
        last = self._previous.step.position
        bad = [n for n, stage in enumerate(self.stages) if stage.status == "bad"]
        if bad and self.stages[last].status == "good":
            cured = next(each for each in self.stages[bad[-1] :] if each.status == "good")
            message = f"the stages are good again from {cured.name} on"
            yield Finding("diff", "note", message, (cured.location,))
        remarks = (each for found in self._remarks.values() for each in found)
        yield from (each for each in remarks if each not in self._faults)
        yield from self._gaps(last)
        if sum(each.changed and each.status != "not run" for each in self.stages) == 1:
            message = "only one form of the kernel was run, so nothing was compared"
            hint = "--source gives the kernel as it was before the first pass"
            yield Finding("coverage", "warning", message, hint=hint)
        yield from self._reference.caveats()

    def _gaps(self, last: int) -> Iterator[Finding]:
        """Yield a finding for each reason why stages were not run.

        It is an error if no pass has been blamed, and no later stage vouches for those passes.
        """
        by_reason: dict[tuple[str, bool], list[int]] = {}
        for position, error in self._refusals.items():
            by_reason.setdefault((error.findings[0].message, position > last), []).append(position)
        for (reason, is_at_end), positions in by_reason.items():
            names = listed([self.stages[position].name for position in positions])
            cause = self._refusals[positions[0]].findings[0]
            yield Finding(
                "unsupported",
                "error" if is_at_end and not self.suspects else "warning",
                f"the IR after {names} was not checked: {reason}",
                cause.locations or (self.stages[positions[0]].location,),
                cause.hint,
            )
