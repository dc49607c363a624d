"""Runs several forms of a kernel on the same inputs, and tells how one differs from another.

Values come from a functional run, so they show a change of meaning. Races, hangs and cycles come
from a second run, in time and under the sanitizer.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from npusim.analysis.compare import compare
from npusim.analysis.last_write import LastWrite
from npusim.api.argument_specs import complete
from npusim.api.goldens import TOLERANCES, check_tolerances
from npusim.api.kernel import Kernel
from npusim.api.session import make_options
from npusim.api.telling import telling_arguments
from npusim.api.trial import Run, Trial, said_by
from npusim.api.unchecked import coverage_notes, made_up_note
from npusim.base.errors import DeadlockError, ExitCode, InputError, KernelError
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.core.observer import Observer
from npusim.core.result import Result
from npusim.isa.numerics.formats import Array
from npusim.memory.host import as_argument

Arguments = tuple[Sequence[Any], Mapping[int, str]]
"""A kernel's arguments, and the spec of each that was made up, by its position."""


class Form(NamedTuple):
    """One form of a kernel, and what came of running it."""

    label: str
    """What messages call it."""
    trial: Trial
    functional: Run
    result: Result
    """The run in time, or else the functional run if that did not end."""

    def findings(self, severity: str) -> list[Finding]:
        """List the findings of one severity, from both runs."""
        found = [each for each in self.result.findings if each.severity == severity]
        kinds = {each.kind for each in found}
        others = self.functional.result.findings
        return found + [
            each for each in others if each.severity == severity and each.kind not in kinds
        ]


def arguments_for(kernel: Kernel, args: Sequence[Any], options: Mapping[str, Any]) -> Arguments:
    """Take a caller's arguments, or make some up if there are none."""
    if args:
        return [*map(as_argument, args)], {}
    return complete(kernel.program, kernel.machine, make_options(options), {})


def check_request(options: Mapping[str, Any], rtol: float | None, atol: float | None) -> None:
    """Refuse the options that make no sense in a comparison."""
    check_tolerances(rtol, atol)
    if not make_options(options).values:
        raise InputError("a comparison needs values")


def raise_errors(findings: Sequence[Finding], code: ExitCode) -> None:
    """Raise the errors among some findings, as `Kernel.run` does."""
    if code in (ExitCode.WRONG, ExitCode.DEADLOCK):
        raise (DeadlockError if code == ExitCode.DEADLOCK else KernelError).of(findings)


class Reference:
    """The form that others are compared with, and the inputs that they all get."""

    def __init__(
        self,
        kernel: Kernel,
        label: str,
        arguments: Arguments,
        options: Mapping[str, Any],
        tolerances: tuple[float | None, float | None],
    ) -> None:
        self.kernel = kernel
        self._options = {"sanitize": True, "timing": True, **options, "strict": False}
        self._rtol, self._atol = tolerances
        self._parameters = kernel.program.parameters(make_options(options))

        def attempt(values: Sequence[Any], observers: Sequence[Observer]) -> Result:
            return Trial(kernel, values, self._options).functional(*observers).result

        args, self._made_up = telling_arguments(self._parameters, *arguments, attempt)
        self._args = [np.array(a, order="C") if _is_strided(a) else a for a in args]
        self.form = self.run(kernel, label)

    def run(self, kernel: Kernel, label: str, **options: Any) -> Form:
        """Run a form of the kernel in both modes, with some options changed."""
        trial = Trial(kernel, self._args, self._options | options, self._parameters)
        meant = trial.functional()
        is_over = meant.result.status != "ok"
        return Form(label, trial, meant, meant.result if is_over else trial.run(()).result)

    def caveats(self) -> Iterator[Finding]:
        """Say which arguments were made up, and what the inputs could not have shown."""
        yield from made_up_note(self._parameters, self._made_up)
        meant = self.form.functional
        if meant.result.status == "ok":
            for note in self.form.trial.blind_spots(meant):
                yield replace(note, severity="warning")
            yield from coverage_notes(meant.result.coverage)

    def differences(self, other: Form, *, traced: bool = True) -> list[Finding]:
        """Give an error for each output that differs, or a note if it is within the tolerance.

        If `traced`, each form runs once more to find what wrote the first element that differs.
        """
        ours, theirs = self.form.functional, other.functional
        if ours.result.status != "ok" or theirs.result.status != "ok":
            return []
        said = said_by(ours.result).items()
        findings = [
            Finding("diff", "error", f"{self.form.label} and {other.label} disagree on the {what}")
            for what, words in said
            if words != said_by(theirs.result)[what]
        ]
        for name in self.form.trial.arrays:
            if ours.memory[name].tobytes() != theirs.memory[name].tobytes():
                findings.append(self._difference(name, other, traced))
                traced = traced and findings[-1].severity != "error"
        return findings

    def _difference(self, name: str, other: Form, traced: bool) -> Finding:
        trial, pair = self.form.trial, (self.form, other)
        want, got = (trial.values(name, form.functional.memory[name]) for form in pair)
        rtol, atol = self._tolerances(name, want)
        between = f"between {self.form.label} and {other.label}"
        mismatch = compare(name, got, want, rtol, atol)
        if mismatch is None:
            message = f"{name} differs {between}, but within rtol {rtol:g} and atol {atol:.2g}"
            return Finding("diff", "note", message, hint="--rtol 0 --atol 0 allows no difference")
        wrong = _wrong(got, want, rtol, atol)
        first = int(np.argmax(wrong))
        limits = f" (rtol {rtol:g}, atol {atol:.2g})" if rtol or atol else ""
        message = f"{int(wrong.sum())} of {wrong.size} elements of {name} differ {between}{limits}"
        columns = ("", "index", other.label, self.form.label, "error")
        tables = tuple(replace(table, columns=columns) for table in mismatch.tables[:1])
        finding = Finding("diff", "error", message, tables=tables)
        if not traced:
            return finding
        index = [int(each) for each in np.unravel_index(first, want.shape)]
        offset = first * trial.arrays[name].nbytes // want.size
        words, places = zip(*(_writer(form, name, offset) for form in pair[::-1]), strict=True)
        message += f"; the first, {name}{index}, is {words[0]}, and {words[1]}"
        return replace(finding, message=message, locations=tuple(filter(None, places)))

    def _tolerances(self, name: str, want: Array) -> tuple[float, float]:
        """Allow floats the relative error of a golden, also near zero, where sums cancel.

        The absolute part is scaled to the values that the kernel wrote, however small they are.
        """
        trial = self.form.trial
        element = trial.format_of(name, trial.initial[name])
        default = TOLERANCES.get(element.size, 0) if element and element.is_float else 0
        rtol = default if self._rtol is None else self._rtol
        if self._atol is not None or not default:
            return rtol, self._atol or 0
        sizes = np.abs(want[want != trial.values(name, trial.initial[name])].astype(np.float64))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        return rtol, rtol * float(np.median(sizes)) if sizes.size else 0


def _is_strided(arg: Any) -> bool:
    """Whether a run would see an argument through a copy, where no write could be watched."""
    return isinstance(arg, np.ndarray) and not arg.flags.c_contiguous


def _wrong(got: Array, want: Array, rtol: float, atol: float) -> Array:
    if got.dtype.kind in "iub" and not (rtol or atol):
        return np.not_equal(got, want).ravel()
    with np.errstate(all="ignore"):
        wide = got.astype(np.float64), want.astype(np.float64)
        return ~np.isclose(*wide, rtol=rtol, atol=atol, equal_nan=True).ravel()


def _writer(form: Form, name: str, offset: int) -> tuple[str, Location | None]:
    """Word which op of a form wrote a byte of an array last, and give its place."""
    watch = LastWrite(form.trial.arrays[name].ctypes.data + offset)
    form.trial.functional(watch)
    if watch.location is None:
        runs = form.functional.memory[name], form.trial.initial[name]
        is_kept = len({array.tobytes()[offset] for array in runs}) == 1
        return f"{'never written' if is_kept else 'changed'} in {form.label}", None
    place = watch.location.labelled(f"writes it in {form.label}, {watch.location.label}")
    return f"written by {watch.name} at {place.brief} in {form.label}", place
