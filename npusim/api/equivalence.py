"""Runs several forms of a kernel on the same inputs, and tells how one differs from another.

Values come from a functional run, so they show a change of meaning. Races, hangs and cycles come
from a second run, in time and under the sanitizer.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from npusim.analysis.compare import compare, wrong_elements
from npusim.analysis.patterns import patterns
from npusim.analysis.writers import Writers
from npusim.api.argument_specs import complete
from npusim.api.goldens import TOLERANCES, check_tolerances
from npusim.api.kernel import Kernel
from npusim.api.session import make_options
from npusim.api.telling import telling_arguments
from npusim.api.trial import Run, Trial, said_by
from npusim.api.unchecked import coverage_notes, made_up_note
from npusim.api.undefined import undefined_elements
from npusim.base.errors import (
    DeadlockError,
    Error,
    ExitCode,
    InputError,
    KernelError,
    UnsupportedError,
)
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.core.observer import Observer
from npusim.core.result import Result
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.forms import same_entry
from npusim.isa.pto.program import PtoProgram
from npusim.memory.host import as_argument

Arguments = tuple[Sequence[Any], Mapping[int, str]]
"""A kernel's arguments, and the spec of each that was made up, by its position."""
Tolerances = tuple[float | None, float | None]
"""The relative and the absolute tolerance, where the user has chosen them."""
Entry = str | int | tuple[str, str] | None
UNCOMPARED = "so those were not compared"
"""How a warning ends if it leaves elements out."""
_NAME_OUTPUTS = "name inputs and outputs with --mem, as in --mem y=zeros:64x64xf32"
_RAISED: Mapping[ExitCode, type[Error]] = {
    each.exit_code: each for each in (KernelError, DeadlockError, UnsupportedError)
}


class Form(NamedTuple):
    """One form of a kernel, and what came of running it."""

    label: str
    """What messages call it."""
    kernel: Kernel
    entry: Entry
    trial: Trial
    functional: Run
    result: Result
    """The run in time, or else the functional run if that did not end."""

    @property
    def has_values(self) -> bool:
        """Whether the functional run reached its end."""
        return self.functional.result.status == "ok"

    @property
    def findings(self) -> list[Finding]:
        """The findings of the run in time, and the kinds that only the functional run has."""
        kinds = {each.kind for each in self.result.findings}
        others = (each for each in self.functional.result.findings if each.kind not in kinds)
        return [*self.result.findings, *others]


def arguments_for(kernel: Kernel, args: Sequence[Any], options: Mapping[str, Any]) -> Arguments:
    """Take a caller's arguments, or make some up if there are none."""
    if args:
        return [*map(as_argument, args)], {}
    return complete(kernel.program, kernel.machine, make_options(options), {})


def check_request(options: Mapping[str, Any], tolerances: Tolerances) -> None:
    """Refuse the options that make no sense in a comparison."""
    if not all(isinstance(each, Real | None) for each in tolerances):
        raise InputError("rtol and atol must be numbers")
    check_tolerances(*tolerances)
    if not make_options(options).values:
        raise InputError("a comparison needs values")


def raise_errors(findings: Sequence[Finding], code: ExitCode) -> None:
    """Raise the error that goes with an exit code, as `Kernel.run` does."""
    if code in _RAISED:
        raise _RAISED[code].of(findings)


class Reference:
    """The form that others are compared with, and the inputs that they all get."""

    def __init__(
        self,
        kernel: Kernel,
        label: str,
        arguments: Arguments,
        options: Mapping[str, Any],
        tolerances: Tolerances,
    ) -> None:
        self._kernel, self._chosen = kernel, make_options(options)
        self._options = {"sanitize": True, **options, "timing": True, "strict": False}
        self._rtol, self._atol = tolerances
        self._parameters = kernel.program.parameters(self._chosen)

        def attempt(values: Sequence[Any], observers: Sequence[Observer]) -> Result:
            return Trial(kernel, values, self._options).functional(*observers).result

        args, self._made_up = telling_arguments(self._parameters, *arguments, attempt)
        self._args = [np.array(a, order="C") if _is_strided(a) else a for a in args]
        self.form = self.run(kernel, label)

    def run(self, kernel: Kernel, label: str, **options: Any) -> Form:
        """Run a form of the kernel in both modes, with some options changed."""
        entry, ours, theirs = self._chosen.entry, self._kernel.program, kernel.program
        if entry is None and isinstance(ours, PtoProgram) and isinstance(theirs, PtoProgram):
            entry = same_entry(theirs.module, ours.module)
        options = self._options | options | {"entry": entry}
        trial = Trial(kernel, self._args, options, self._parameters)
        meant = trial.functional()
        result = trial.run(()).result if meant.result.status == "ok" else meant.result
        return Form(label, kernel, entry, trial, meant, result)

    def caveats(self) -> Iterator[Finding]:
        """Say which arguments were made up, and what the inputs could not have shown."""
        yield from made_up_note(self._parameters, self._made_up)
        trial, meant = self.form.trial, self.form.functional
        if self.form.has_values:
            hint = _NAME_OUTPUTS if self._kernel.program.family == "linx" else None
            for each in trial.blind_spots(meant):
                yield replace(each, severity="warning", hint=hint or each.hint)
            if not (trial.arrays or meant.result.output):
                message = "the kernel has no array to compare"
                yield Finding("arguments", "warning", message, hint=hint)
            yield from coverage_notes(meant.result.coverage)

    def differences(self, other: Form, *, traced: bool = True) -> list[Finding]:
        """Give an error for each output that differs, or a note if it is within the tolerance.

        If `traced`, each form runs once more to find what wrote the first element that differs.
        """
        if not (self.form.has_values and other.has_values) or "diff" in self._chosen.suppress:
            return []
        ours, theirs = self.form.functional, other.functional
        findings = [
            Finding("diff", "error", f"{self.form.label} and {other.label} disagree on the {what}")
            for what, words in _said(ours.result).items()
            if words != _said(theirs.result)[what]
        ]
        for name in self.form.trial.arrays:
            if ours.memory[name].tobytes() != theirs.memory[name].tobytes():
                findings.append(self._difference(name, other, traced))
                traced = traced and findings[-1].severity != "error"
        return findings

    @cached_property
    def _undefined(self) -> Mapping[str, Array]:
        return undefined_elements(self.form.trial, self.form.functional)

    def _difference(self, name: str, other: Form, traced: bool) -> Finding:
        trial, between = self.form.trial, f"between {self.form.label} and {other.label}"
        want, got = (
            trial.values(name, each.functional.memory[name]) for each in (self.form, other)
        )
        rtol, atol = self._tolerances(name, want)
        if not (wrong := wrong_elements(got, want, rtol, atol)).any():
            message = f"{name} differs {between}, but within rtol {rtol:g} and atol {atol:.2g}"
            return Finding("diff", "note", message, hint="--rtol 0 --atol 0 allows no difference")
        undefined = self._undefined.get(name, np.zeros_like(wrong))
        if not (wrong := wrong & ~undefined).any():
            message = (
                f"{name} differs {between} only among the {undefined.sum()} elements that come "
                f"from on-chip memory which nothing wrote, {UNCOMPARED}"
            )
            return Finding("diff", "warning", message)
        limits = f" (rtol {rtol:g}, atol {atol:.2g})" if rtol or atol else ""
        message = f"{wrong.sum()} of {wrong.size} elements of {name} differ {between}{limits}"
        mismatch = compare(name, np.where(undefined, want, got), want, rtol, atol)
        columns = ("", "index", other.label, self.form.label, "error")
        tables = (replace(mismatch.tables[0], columns=columns),) if mismatch else ()
        if not traced:
            return Finding("diff", "error", message, tables=tables)
        first = int(np.argmax(wrong))
        index = [int(each) for each in np.unravel_index(first, want.shape)]
        offset = first * trial.arrays[name].nbytes // want.size
        (ours, here), (theirs, there) = (_writer(f, name, offset) for f in (self.form, other))
        for pattern in patterns(got, want, wrong, rtol, atol):
            message += f"; {pattern.replace('the golden', 'the old result')}"
        message += f"; the first, {name}{index}, is {theirs}, and {ours}"
        return Finding("diff", "error", message, tuple(filter(None, [there, here])), tables=tables)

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


def _said(result: Result) -> dict[str, object]:
    """Give a run's exit code and output, without the headings that name a printed tile."""
    return said_by(replace(result, output=re.sub(r"(?m)^%[\w$.#-]+: .*", "", result.output)))


def _is_strided(arg: Any) -> bool:
    """Whether a run would see an argument through a copy, where no write could be watched."""
    return isinstance(arg, np.ndarray) and not arg.flags.c_contiguous


def _writer(form: Form, name: str, offset: int) -> tuple[str, Location | None]:
    """Run a form again, to word which op writes a byte of an array last, and give its place."""
    byte = form.trial.arrays[name].reshape(-1).view(np.uint8)[offset : offset + 1]
    address = form.trial.address_of(name)
    watch = Writers(byte, 0, None if address is None else address + offset)
    form.trial.functional(watch)
    if watch.last is None:
        runs = form.functional.memory[name], form.trial.initial[name]
        is_kept = len({array.tobytes()[offset] for array in runs}) == 1
        return f"{'never written' if is_kept else 'changed'} in {form.label}", None
    op, where = watch.last
    place = where.labelled(f"writes it in {form.label}, {where.label}")
    return f"written by {op} at {place.brief} in {form.label}", place
