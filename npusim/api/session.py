"""One run from launch to result: choose the observers, execute, explain, grade."""

import gc
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from npusim.analysis.tasks import record_tasks, whole_cycles, with_running_tasks
from npusim.analysis.traffic import traffic_of
from npusim.base.errors import DeadlockError, InputError, KernelError, LimitError, suggestion
from npusim.base.finding import Finding
from npusim.core.coverage import coverage_of
from npusim.core.launch import Host, Launch, Outcome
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


def require_observers(observers: object) -> None:
    """Refuse what a caller gave as observers, unless it is a list of them."""
    if not isinstance(observers, Sequence) or not all(isinstance(o, Observer) for o in observers):
        raise InputError("observers must be a list of npusim.core.observer.Observer")


def finished_run(run: Callable[[], Result], options: Options) -> Result:
    """Call a function that simulates, free its memory, and raise its errors if that is wanted.

    A run's objects refer to each other, and to the caller's arrays. Unless it was long, they are
    all still young, and collecting just those costs little.
    """
    promotions = _promotions()
    try:
        result = run()
    except MemoryError as why:
        raise LimitError.out_of_memory(why) from None
    gc.collect(1 if promotions == _promotions() else 2)
    return checked(result, options)


def checked(result: Result, options: Options) -> Result:
    """Return a result, or raise its errors if the options ask for that."""
    if options.check and result.errors:
        raise (DeadlockError if result.status == "deadlock" else KernelError).of(result.findings)
    return result


def _promotions() -> int:
    """Count the collections so far that have moved objects to the oldest generation."""
    return sum(generation["collections"] for generation in gc.get_stats()[1:])


def simulate(
    name: str,
    launches: Sequence[Launch],
    machine: Machine,
    options: Options,
    observers: Sequence[Observer] = (),
    host: Host | None = None,
) -> Result:
    """Run launches, one for each device, or a host's tasks. Observers include `observers_for`'s."""
    recorder = None
    if options.explained:
        from npusim.tuning.recorder import Recorder

        recorder = Recorder(machine, whole=options.remedies)
        host = recorder.attach(launches, host)
        observers = [*observers, recorder] if options.remedies else observers
    outcome = execute(launches, machine, options, observers, host)
    launches = [state.launch for state in outcome.launches]
    if host:
        outcome.findings = [with_running_tasks(f, outcome.launches) for f in outcome.findings]
    findings = outcome.findings + [each for launch in launches for each in launch.findings]
    if outcome.status == "deadlock" and not outcome.findings:
        findings = _explain_deadlock(outcome, machine) + findings
    visits = [launch.visits for launch in launches if launch.visits]
    result = Result(
        kernel=name,
        machine=machine.name,
        clock_mhz=machine["clock_mhz"],
        settings=dict(machine.settings),
        status=outcome.status,
        findings=findings,
        exit_code=None if host else launches[0].exit_code,
        output=b"".join(launch.output for launch in launches).decode(errors="replace"),
        cycles=whole_cycles(outcome.cycles),
        launch_cycles=math.ceil(outcome.launch_cycles),
        drain_cycles=whole_cycles(outcome.drain_cycles),
        units=outcome.units,
        coverage=coverage_of(visits) if visits else None,
        buffers=[] if host else launches[0].buffers,
    )
    if host:
        record_tasks(result, outcome)
    result.traffic = traffic_of(result, outcome.load.memories)
    for observer in observers:
        observer.conclude(result)
    if recorder and (options.remedies or result.running_cycles > result.launch_cycles):
        from npusim.tuning.diagnosis import diagnose

        diagnose(result, machine, outcome, recorder, remedies=options.remedies)
    result.findings = graded(result.findings, options)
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


def observers_for(machine: Machine, options: Options, *, tasks: bool = False) -> list[Observer]:
    """Make the observers that the options ask for, for one kernel or for a chip's tasks."""
    observers: list[Observer] = []
    if options.sanitize and machine.get("pes") != 1:  # one PE orders all that it does
        from npusim.analysis.sanitize import Sanitizer

        observers.append(Sanitizer(machine, values=options.values))
    if options.check_floats:
        observers.append(float_check())
    if options.trace:
        from npusim.analysis.timeline import Timeline

        observers.append(Timeline())
    if options.explained:
        from npusim.analysis.critical import CriticalPath

        shared = "tlsu" if machine.get("tlsu.shared") else None
        observers.append(CriticalPath(0 if tasks else machine["launch.cycles"], shared))
    return observers


def float_check() -> Observer:
    """Make the observer that finds NaNs, infinities and saturated conversions."""
    from npusim.analysis.floats import FloatCheck
    from npusim.isa.numerics.convert import finite_range
    from npusim.isa.numerics.formats import FORMATS

    return FloatCheck(
        {name: finite_range(each) for name, each in FORMATS.items() if each.packed == 1}
    )


def _explain_deadlock(outcome: Outcome, machine: Machine) -> list[Finding]:
    if machine["family"] == "linx":
        from npusim.analysis.deadlock.linx import explain_deadlock
    else:
        from npusim.analysis.deadlock import explain_deadlock
    return explain_deadlock(outcome, machine)
