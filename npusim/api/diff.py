"""Compares what a kernel's author meant with what happens in time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from npusim.analysis.compare import compare
from npusim.analysis.divergence import Tracer, explain
from npusim.api.argument_specs import complete
from npusim.api.kernel import Kernel
from npusim.api.load import load
from npusim.api.session import graded, make_options
from npusim.api.telling import telling_arguments
from npusim.api.trial import Run, Trial, said_by
from npusim.api.unchecked import coverage_notes, made_up_note
from npusim.base.errors import DeadlockError, ExitCode, InputError, KernelError, LimitError
from npusim.base.finding import Finding
from npusim.core.observer import Observer
from npusim.core.result import Result
from npusim.memory.host import as_argument

MAX_SCHEDULES = 1000
_REORDERING_ERROR = {1: 2**-2, 2: 2**-5, 4: 2**-16, 8: 2**-44}
"""How far atomic sums in another order may differ, relative to the largest, by element size."""
_OUTCOMES = {"ok": "passes", "deadlock": "deadlocks", "fault": "faults"}
_COLUMNS = ("", "index", "timing", "functional", "error")
_RACE_HINT = "--sanitize names each race, and the sync op that fixes it"


@dataclass(frozen=True)
class Diff:
    """The runs that were compared, and what is wrong."""

    functional: Result
    timed: list[Result]
    """The timing runs: the nominal schedule, then seeds 1, 2 and on to the first that fails."""
    findings: list[Finding]

    @property
    def verdict_code(self) -> ExitCode:
        """The exit code of the command line for this comparison."""
        statuses = {result.status for result in (self.functional, *self.timed)}
        if "deadlock" in statuses:
            return ExitCode.DEADLOCK
        failed = "fault" in statuses or self.functional.exit_code or _has_errors(self.findings)
        return ExitCode.WRONG if failed else ExitCode.CLEAN


def diff(
    kernel: Kernel | str | PathLike[str], *args: Any, schedules: int = 3, **options: Any
) -> Diff:
    """Run functionally, in time, and under `schedules` seeded variations of the latencies.

    It also looks for races, unless `sanitize` is False; True adds the sanitizer's other checks.
    The other keywords are those of `Kernel.run`. The arrays are left as they were given, and
    if there are none, arguments are made up.
    """
    loaded = kernel if isinstance(kernel, Kernel) else load(kernel)
    if args:
        return compare_modes(loaded, [*map(as_argument, args)], {}, schedules, options)
    defaults, specs = complete(loaded.program, loaded.machine, make_options(options), {})
    return compare_modes(loaded, defaults, specs, schedules, options)


def compare_modes(
    kernel: Kernel,
    args: Sequence[Any],
    made_up: Mapping[int, str],
    schedules: int,
    options: dict[str, Any],
) -> Diff:
    """Do what `diff` does, given the spec of each argument that is a default, by its position."""
    chosen = make_options(options)
    if not isinstance(schedules, Integral) or schedules < 0:
        raise InputError(f"schedules must be a whole number of at least 0, not {schedules}")
    if schedules > MAX_SCHEDULES:
        raise LimitError(f"{schedules} schedules are more than the limit of {MAX_SCHEDULES}")
    if not chosen.values or chosen.schedule is not None:
        raise InputError("a diff needs values, and chooses its own schedules")
    findings: list[Finding] = []

    def fails() -> bool:
        return _has_errors(graded(findings, replace(chosen, strict=False)))

    def attempt(values: Sequence[Any], observers: Sequence[Observer]) -> Result:
        return _Trial(kernel, values, options).functional(*observers).result

    parameters = kernel.program.parameters(chosen)
    args, made_up = telling_arguments(parameters, args, made_up, attempt)
    trial = _Trial(kernel, args, options)
    meant, timed = trial.functional(), []
    for seed in (None, *range(1, schedules + 1)):
        run = trial.timed(seed)
        timed.append(run.result)
        findings += trial.differences(meant, run, seed)
        if run.result.errors or run.result.status != "ok" or fails():
            break
    findings += timed[-1].errors or meant.result.errors
    findings += [finding for finding in timed[0].findings if finding.severity != "error"]
    if "sanitize" not in options and timed[0].status == "ok" and (made_up or not fails()):
        findings += trial.races(findings)
    if any(finding.kind == "race" for finding in findings):
        findings = [replace(f, hint=None) if f.hint == _RACE_HINT else f for f in findings]
    findings += made_up_note(parameters, made_up)
    if meant.result.status == "ok" and not fails():
        findings += [*trial.blind_spots(meant), *coverage_notes(meant.result.coverage)]
    outcome = Diff(meant.result, timed, graded(findings, chosen))
    if chosen.check and _has_errors(outcome.findings):
        hung = outcome.verdict_code == ExitCode.DEADLOCK
        raise (DeadlockError if hung else KernelError).of(outcome.findings)
    return outcome


def _has_errors(findings: Sequence[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


class _Trial(Trial):
    """Runs a kernel in both modes, and explains how they differ."""

    def timed(self, seed: int | None, *observers: Observer) -> Run:
        """Run in time. Only the first run is sanitized, as no schedule changes happens-before."""
        if seed is None and not observers:
            return self.run(observers, timing=True, schedule=None)
        return self.run(observers, timing=True, schedule=seed, sanitize=False)

    def races(self, known: Sequence[Finding]) -> list[Finding]:
        """Run the sanitizer for its races, and for any error that stops it looking."""
        if self._kernel.machine.get("pes") == 1:
            return []
        found = self.run((), sanitize=True, strict=False).result.findings
        wanted = (each for each in found if each.kind == "race" or each.severity == "error")
        return [each for each in wanted if each not in known]

    def differences(self, meant: Run, run: Run, seed: int | None) -> list[Finding]:
        """Report how a timed run differs from the functional one."""
        mode = "timing" if seed is None else f"timing with --schedule {seed}"
        before, after = meant.result, run.result
        if before.status != after.status:
            message = f"functional {_OUTCOMES[before.status]}, {mode} {_OUTCOMES[after.status]}"
            return [Finding("diff", "error", message)]
        changed = [
            name
            for name, array in meant.memory.items()
            if name in run.memory and array.tobytes() != run.memory[name].tobytes()
        ]
        said = [what for what, words in said_by(before).items() if words != said_by(after)[what]]
        if before.status != "ok" or not (changed or said):
            return []
        traced = self._trace(seed)
        reordered = traced.has_atomics and not said and _follows_atomics(traced)
        mismatches = [self._mismatch(name, meant, run, reordered) for name in changed]
        if not said and not any(mismatches):
            message = "atomic float sums differ in their last bits, as their order is not fixed"
            return [Finding("diff", "note", message)]
        places = [run.guest.first_change(name, meant.memory[name]) for name in changed]
        subject = ", ".join([*said, *places])
        finding = Finding("diff", "error", f"functional and {mode} disagree on {subject}")
        evidence = next((each.tables for each in mismatches if each), ())
        tables = tuple(replace(table, columns=_COLUMNS) for table in evidence)
        return [self._with_cause(replace(finding, hint=_RACE_HINT, tables=tables), traced)]

    def _trace(self, seed: int | None) -> Tracer:
        """Run both modes again, to find the first read in time that differs."""
        reference = Tracer()
        self.functional(reference)
        traced = Tracer(reference)
        self.timed(seed, traced)
        return traced

    def _with_cause(self, finding: Finding, traced: Tracer) -> Finding:
        """Add the cause to a finding, by one more functional run that shows what the read meant."""
        again = Tracer(traced)
        if traced.divergent:
            self.functional(again)
        if not (traced.divergent and again.divergent):
            text = "no op reads different data, so unordered writes land in another order"
            return replace(finding, message=f"{finding.message}; {text}")
        text, places = explain(again.divergent, traced.divergent)
        return replace(finding, message=f"{finding.message}; {text}", locations=places)

    def _mismatch(self, name: str, meant: Run, run: Run, reordered: bool) -> Finding | None:
        element = self.format_of(name, meant.memory[name])
        want, got = (self.values(name, each.memory[name]) for each in (meant, run))
        tolerance = 0.0
        if reordered and element and element.is_float:
            largest = np.abs(want[np.isfinite(want)]).max(initial=0)
            tolerance = float(largest) * _REORDERING_ERROR[element.size]
        found = compare(name, got, want, 0, tolerance)
        if found or tolerance:
            return found
        return Finding("diff", "error", name)  # equal as numbers but not as bytes, as 0 and -0 are


def _follows_atomics(traced: Tracer) -> bool:
    divergent = traced.divergent
    return divergent is None or any(write.access.kind == "atomic" for write in divergent.writes)
