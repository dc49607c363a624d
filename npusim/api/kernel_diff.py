"""Compares two kernels on the same inputs: their values, their findings and their cycles."""

import math
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from numbers import Real
from os import PathLike
from typing import Any

from npusim.analysis.regression import compare_results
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
from npusim.api.load import load
from npusim.api.session import graded, make_options
from npusim.api.unchecked import coverage_notes
from npusim.base.errors import ExitCode, InputError
from npusim.base.finding import Finding, Severity
from npusim.core.result import Result
from npusim.isa.pto.forms import inherit
from npusim.isa.pto.program import PtoProgram

Source = Kernel | str | PathLike[str]


@dataclass(frozen=True)
class KernelDiff:
    """The run of each kernel, in time if it ends functionally, and what is wrong."""

    old: Result
    new: Result
    findings: list[Finding]

    @property
    def verdict_code(self) -> ExitCode:
        """The exit code of the command line for this comparison."""
        if self.new.status == "deadlock":
            return ExitCode.DEADLOCK
        failed = self.new.status == "fault" or any(f.severity == "error" for f in self.findings)
        return ExitCode.WRONG if failed else ExitCode.CLEAN


def diff_kernels(
    old: Source,
    new: Source,
    *args: Any,
    rtol: float | None = None,
    atol: float | None = None,
    threshold: float | None = None,
    **options: Any,
) -> KernelDiff:
    """Run two kernels on the same arguments, and compare their values, findings and cycles.

    With a `threshold`, the new kernel fails if it is more than that many percent slower. The other
    keywords are those of `Kernel.run`. The arrays are left as they were given, and if there are
    none, arguments are made up.
    """
    first, second = (copy(each) if isinstance(each, Kernel) else load(each) for each in (old, new))
    pair_up(first, second, shares_target=not (isinstance(old, Kernel) and isinstance(new, Kernel)))
    arguments = arguments_for(first, args, options)
    return compare_kernels(first, second, arguments, options, (rtol, atol), threshold)


def pair_up(old: Kernel, new: Kernel, *, shares_target: bool) -> None:
    """Let each of two kernels take from the other what only that one says, such as its target."""
    if old.program.family != new.program.family:
        raise InputError(f"{old.path} and {new.path} are for different families of machine")
    for ours, theirs in ((old, new), (new, old)):
        if isinstance(ours.program, PtoProgram) and isinstance(theirs.program, PtoProgram):
            inherit(ours.program.module, theirs.program.module)
        if shares_target and ours.is_target_guessed and not theirs.is_target_guessed:
            ours.machine = theirs.machine


def compare_kernels(
    old: Kernel,
    new: Kernel,
    arguments: Arguments,
    options: Mapping[str, Any],
    tolerances: Tolerances,
    threshold: float | None,
) -> KernelDiff:
    """Do what `diff_kernels` does, for kernels that are paired up."""
    check_request(options, tolerances)
    if not (threshold is None or (isinstance(threshold, Real) and threshold >= 0)):
        raise InputError(f"threshold must be at least 0, not {threshold}")
    chosen, labels = make_options(options), (old.path.name, new.path.name)
    if labels[0] == labels[1]:
        labels = ("the old kernel", "the new kernel")
    reference = Reference(old, labels[0], arguments, {**options, "explain": True}, tolerances)
    before, after = reference.form, reference.run(new, labels[1])
    findings = [*reference.differences(after), *_findings(before, after)]
    findings += _cycles(before.result, after.result, threshold)
    if old.path.is_file() and new.path.is_file() and old.path.samefile(new.path):
        findings.append(Finding("diff", "warning", f"{new.path} is compared with itself"))
    findings += reference.caveats()
    if after.has_values:
        findings += coverage_notes(after.functional.result.coverage)
    outcome = KernelDiff(before.result, after.result, graded(findings, chosen))
    if chosen.check:
        raise_errors(outcome.findings, outcome.verdict_code)
    return outcome


def _findings(old: Form, new: Form) -> Iterator[Finding]:
    """Yield the new kernel's findings, and the kinds that only the old one has, and say whose."""
    if (status := old.functional.result.status) != "ok":
        message = f"{old.label} ends in a {status} even functionally, so no values were compared"
        yield Finding("diff", "error", message)
    for severity in ("error", "warning", "note"):
        before, after = (
            [f for f in form.findings if f.severity == severity] for form in (old, new)
        )
        had, has = ({each.kind for each in found} for found in (before, after))
        for each in after:
            whose = "in both kernels" if each.kind in had else f"only in {new.label}"
            yield replace(each, message=f"{whose}: {each.message}")
        for each in before:
            if each.kind not in has:
                mended: Severity = "warning" if severity == "error" else "note"
                yield replace(each, severity=mended, message=f"only in {old.label}: {each.message}")


def _cycles(old: Result, new: Result, threshold: float | None) -> list[Finding]:
    """Say where the cycles moved, as for two saved results."""
    if old.status != "ok" or new.status != "ok":
        return []
    bare = (replace(run, kernel="", findings=[], exit_code=None) for run in (old, new))
    return compare_results(next(bare), next(bare), math.inf if threshold is None else threshold)
