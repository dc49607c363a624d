"""Makes a mismatch with a golden explain itself, by running the job again."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from npusim.analysis.patterns import patterns
from npusim.analysis.provenance.question import Stop
from npusim.analysis.writers import Writers
from npusim.api.arrays import split_type
from npusim.api.goldens import Comparison
from npusim.api.session import float_check, make_options
from npusim.base.errors import Error
from npusim.base.finding import Finding
from npusim.base.text import is_file
from npusim.core.executed import Instruction
from npusim.core.observer import Detail, Observer
from npusim.core.result import Result
from npusim.core.trail import element_text
from npusim.isa.numerics.formats import Array, plain_format

if TYPE_CHECKING:
    from npusim.api.job import Job, Prepared

MAX_CHECKED = 200_000
"""The float check that nobody asked for stops after so many instructions."""
_FLAGS = ("blocks", "entry", "sync", "max_steps", "stack_top", "files", "mount", "schedule")
"""The options of a run that `npusim why` must be given too."""


def explained(
    prepared: "Prepared", findings: Sequence[Finding], options: dict[str, Any]
) -> list[Finding]:
    """Add to each mismatch its pattern and writer, and to the findings those of the float check.

    An ELF with a host folder does not run again, since that would write its files twice. Nor does
    a job that has read an array from a pipe, which is empty by now.
    """
    chosen = make_options({name: each for name, each in options.items() if name != "observers"})
    mode = {"timing": chosen.timed, "sanitize": False, "trace": False, "explain": False}
    can_repeat = not (chosen.files or _reads_a_pipe(prepared.job))
    watchers = _find_writers(prepared, mode) if can_repeat else {}
    findings = list(findings)
    for comparison in prepared.comparisons:
        if comparison.mismatch:
            better = _explained(prepared, comparison, watchers.get(comparison), chosen.timed)
            findings[findings.index(comparison.mismatch)] = better
    if can_repeat and not (chosen.check_floats or "non-finite" in chosen.suppress):
        findings += _float_findings(prepared.again(), mode)
    return findings


def _reads_a_pipe(job: "Job") -> bool:
    return not all(is_file(job.folder / name) for name in job.inputs if name != job.kernel)


def _run(prepared: "Prepared", observers: Sequence[Observer], mode: dict[str, Any]) -> None:
    options = prepared.options | mode | {"check_floats": False}
    prepared.kernel.run(*prepared.args, observers=observers, **options)


def _find_writers(prepared: "Prepared", mode: dict[str, Any]) -> dict[Comparison, Writers]:
    again = prepared.again()
    watchers = {
        failed: Writers(fresh.got, failed.first_wrong, again.address_of(fresh.name))
        for failed, fresh in zip(prepared.comparisons, again.comparisons, strict=True)
        if failed.mismatch
    }
    _run(again, list(watchers.values()), mode)
    return watchers


def _explained(
    prepared: "Prepared", comparison: Comparison, writers: Writers | None, is_timed: bool
) -> Finding:
    finding, shape = comparison.mismatch, comparison.got.shape
    assert finding
    index = list(map(int, np.unravel_index(comparison.first_wrong, shape)))
    finding = replace(finding, message="; ".join([finding.message, *_clauses(comparison, writers)]))
    if writers and writers.last:
        where = writers.last.location
        label = f"writes {element_text(comparison.name, index)} {where.label}"
        finding = replace(finding, locations=(where.labelled(label),))
    if not prepared.can_follow(comparison.name):
        return finding
    element = element_text(_typed_place(prepared, comparison), index)
    command = shlex.join(_why_command(prepared.job, element, is_timed=is_timed))
    folder = "" if prepared.job.folder == Path() else f" in {prepared.job.folder}"
    hint = f"to follow {element_text(comparison.name, index)} back, run{folder}: {command}"
    return replace(finding, hint="; ".join(filter(None, [finding.hint, hint])))


def _clauses(comparison: Comparison, writers: Writers | None) -> list[str]:
    """Name the pattern. Near misses, such as rounding leaves, must not hide that of the others."""

    def of(wrong: Array) -> list[str]:
        found = patterns(comparison.got, comparison.want, wrong, *comparison.tolerances)
        return [*found, *(writers.shares(wrong) if writers else ())]

    clauses, far = of(comparison.wrong), int(np.count_nonzero(comparison.far_off))
    near = int(np.count_nonzero(comparison.wrong)) - far
    margin = "only 1" if comparison.got.dtype.kind in "iu" else "at most twice the tolerance"
    if not far:
        return [*clauses, f"each misses by {margin}"]
    if near and (others := of(comparison.far_off)) not in ([], clauses):
        return [f"{near} miss by {margin}, and apart from those, {others[0]}", *others[1:]]
    return clauses


def _typed_place(prepared: "Prepared", comparison: Comparison) -> str:
    """Name the output so that `why` sees it in the shape and the type in which it was compared."""
    got, given = comparison.got, prepared.outputs[comparison.place]
    _, shape, element = split_type(comparison.place)
    is_argument = prepared.address_of(comparison.name) is None
    if (shape or is_argument) and (given.shape, given.dtype) == (got.shape, got.dtype):
        return comparison.place
    element = element or plain_format(got.dtype)
    return f"{comparison.name}:{'x'.join(map(str, [*got.shape, element]))}"


def _why_command(job: "Job", element: str, *, is_timed: bool) -> Iterator[str]:
    yield from ("npusim", "why", job.kernel, element)
    defaults = make_options({})
    flags = [("target", job.target), ("encoding", job.encoding)]
    flags += [("set", f"{key}={value}") for key, value in job.settings.items()]
    flags += [("arg", spec) for spec in job.args]
    flags += [("mem", f"{place}={spec}") for place, spec in job.memory.items()]
    flags += [("suppress", kind) for kind in sorted(make_options(job.options).suppress)]
    for name in _FLAGS:
        value = job.options.get(name)
        if value != getattr(defaults, name):
            flags.append((name, "+".join(value) if isinstance(value, tuple) else value))
    for name, value in flags:
        if value is not None:
            yield from (f"--{name.replace('_', '-')}", str(value))
    if is_timed:
        yield "--timing"


class _Budget(Observer):
    """Ends a run after `MAX_CHECKED` instructions."""

    needs = Detail.INSTRUCTIONS

    def __init__(self) -> None:
        self.left = MAX_CHECKED

    def executed(self, instruction: Instruction) -> None:
        self.left -= 1
        if not self.left:
            raise Stop


def _float_findings(again: "Prepared", mode: dict[str, Any]) -> list[Finding]:
    check, budget = float_check(), _Budget()
    with suppress(Stop, Error):
        _run(again, [check, budget], mode)
    seen = Result(kernel="", machine="", clock_mhz=0, status="ok")
    check.conclude(seen)
    if not budget.left:
        message = f"only the first {MAX_CHECKED:,} instructions were checked for NaNs and overflow"
        seen.findings.append(Finding("coverage", "note", message, hint="pass --check-floats"))
    return seen.findings
