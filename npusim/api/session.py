"""One run from launch to result: choose the observers, execute, explain, grade."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from npusim.base.errors import DeadlockError, InputError, KernelError, suggestion
from npusim.base.finding import Finding
from npusim.core.coverage import coverage_of
from npusim.core.launch import Launch, Outcome
from npusim.core.observer import Observer
from npusim.core.options import Options
from npusim.core.result import Result
from npusim.machines import Machine
from npusim.run import execute

_SEVERITIES = ("error", "warning", "note")


def make_options(keywords: Mapping[str, Any]) -> Options:
    """Make options from a caller's keyword arguments."""
    known = [field.name for field in fields(Options)]
    for name in keywords.keys() - known:
        raise InputError(f"there is no option named '{name}'", hint=suggestion(name, known))
    return Options(**keywords)


def simulate(
    name: str,
    launches: Sequence[Launch],
    machine: Machine,
    options: Options,
    observers: Sequence[Observer] = (),
) -> Result:
    """Run launches together, one for each device. The observers include `observers_for`'s."""
    outcome = execute(launches, machine, options, observers)
    findings = outcome.findings + [each for launch in launches for each in launch.findings]
    if outcome.status == "deadlock" and not outcome.findings:
        findings = _explain_deadlock(outcome, machine) + findings
    visits = [launch.visits for launch in launches if launch.visits]
    result = Result(
        kernel=name,
        machine=machine.name,
        clock_mhz=machine["clock_mhz"],
        status=outcome.status,
        findings=findings,
        exit_code=launches[0].exit_code,
        output=b"".join(launch.output for launch in launches).decode(errors="replace"),
        cycles=_whole(outcome.cycles),
        launch_cycles=math.ceil(outcome.launch_cycles),
        drain_cycles=_whole(outcome.drain_cycles),
        units=outcome.units,
        buffers=launches[0].buffers,
        coverage=coverage_of(visits) if visits else None,
    )
    for observer in observers:
        observer.conclude(result)
    result.findings = graded(result.findings, options)
    if options.check and result.errors:
        raise (DeadlockError if result.status == "deadlock" else KernelError).of(result.findings)
    return result


def graded(findings: Iterable[Finding], options: Options) -> list[Finding]:
    """The findings that the user wants, gravest first. Those at the same places become one."""
    merged: dict[object, Finding] = {}
    for finding in findings:
        if finding.kind in options.suppress:
            continue
        if options.strict and finding.severity == "warning":
            finding = replace(finding, severity="error")
        places = tuple(where.key for where in finding.locations)
        key = (finding.kind, finding.severity, places or finding.message)
        first = merged.get(key)
        merged[key] = replace(first, count=first.count + finding.count) if first else finding
    return sorted(merged.values(), key=lambda finding: _SEVERITIES.index(finding.severity))


def observers_for(machine: Machine, options: Options) -> list[Observer]:
    """Make the observers that the options ask for."""
    observers: list[Observer] = []
    if options.sanitize and machine.get("pes") != 1:  # one PE orders all that it does
        from npusim.analysis.sanitize import Sanitizer

        observers.append(Sanitizer(machine, values=options.values))
    if options.trace:
        from npusim.analysis.timeline import Timeline

        observers.append(Timeline())
    if options.explain and options.timed:
        from npusim.analysis.critical import CriticalPath

        observers.append(CriticalPath(machine["launch.cycles"]))
    return observers


def _explain_deadlock(outcome: Outcome, machine: Machine) -> list[Finding]:
    if machine["family"] == "linx":
        from npusim.analysis.deadlock.linx import explain_deadlock
    else:
        from npusim.analysis.deadlock import explain_deadlock
    return explain_deadlock(outcome, machine)


def _whole(cycles: float | None) -> int | None:
    return None if cycles is None else math.ceil(round(cycles, 6))
