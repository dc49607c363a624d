"""Goldens: the values that a run's outputs should have, each with its own tolerance."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, islice
from operator import mul

import numpy as np

from npusim.analysis.compare import agree, compare, take_census, wrong_elements
from npusim.api.arrays import number, split_type
from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.isa.numerics.formats import Array

TOLERANCES = {1: 0.125, 2: 1e-2, 4: 1e-4, 8: 1e-9}
"""Default relative and absolute tolerance for floats, by their size in bytes."""
_OWN_TOLERANCE = re.compile(r"(.+),\s*([ra]tol)\s*=([^,]*)", re.IGNORECASE)


@dataclass(frozen=True)
class Golden:
    """A place, the spec of what it should hold, and any tolerance that is not the job's."""

    place: str
    spec: str
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        check_tolerances(self.rtol, self.atol)

    @classmethod
    def parse(cls, place: str, text: str) -> "Golden":
        """Read a spec that may end in tolerances, such as `want.npy,rtol=1e-3,atol=0`."""
        tolerances: dict[str, float] = {}
        while match := _OWN_TOLERANCE.fullmatch(text):
            text, name, value = match[1].rstrip(), match[2].lower(), number(match[3])
            if value is None or name in tolerances:
                raise InputError(f"the golden of {place} needs one number for its {name}")
            tolerances[name] = value
        return cls(place, text, **tolerances)


def check_tolerances(rtol: float | None, atol: float | None) -> None:
    """Refuse a tolerance that is negative or not finite."""
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance is not None and not 0 <= tolerance < math.inf:
            raise InputError(f"{name} must be a number of at least 0, not {tolerance}")


class Comparison:
    """An output and its golden, lined up before the run, since a misfit should not wait for it."""

    def __init__(
        self,
        golden: Golden,
        got: Array,
        want: Array,
        *,
        is_argument: bool,
        locate: Callable[[int], str] | None = None,
    ) -> None:
        self._golden, self._locate = golden, locate
        self.place = golden.place
        self.name = split_type(golden.place)[0]
        self._shapes = got.shape, want.shape
        self.got, self.want = got, want = _aligned(golden.place, got, want)
        default = 0 if got.dtype.kind in "iub" else TOLERANCES.get(got.itemsize, 0)
        self._rtol = default if golden.rtol is None else golden.rtol
        self._atol = default if golden.atol is None else golden.atol
        self._is_met_already = is_argument and agree(got, want, self._rtol, self._atol)
        self.mismatch: Finding | None = None
        """The mismatch that `findings` has found, if any."""

    @property
    def tolerances(self) -> tuple[float, float]:
        """The relative and the absolute tolerance."""
        return self._rtol, self._atol

    @cached_property
    def wrong(self) -> Array:
        """Which elements differ, after the run."""
        return wrong_elements(self.got, self.want, *self.tolerances)

    @cached_property
    def far_off(self) -> Array:
        """Which of those miss by more than twice the tolerance, or an integer by more than 1."""
        is_integer = self.got.dtype.kind in "iu"
        atol = self._atol + 1 if is_integer else 2 * self._atol
        return self.wrong & wrong_elements(self.got, self.want, 2 * self._rtol, atol)

    @property
    def first_wrong(self) -> int:
        """The flat index of the first element that is far off, or else of the first near miss."""
        return int((self.far_off if self.far_off.any() else self.wrong).argmax())

    def findings(self) -> Iterator[Finding]:
        """After the run, yield the mismatch, or else the reason why a pass says little."""
        got, place = self.got, self._golden.place
        if not _is_regrouping(*self._shapes):
            ours, theirs = ("x".join(map(str, shape)) for shape in self._shapes)
            message = f"{self.name} is {ours} and its golden {theirs}, so they were compared flat"
            hint = f"transpose the golden; if it is meant, write {self._golden.spec}:{ours}xTYPE"
            yield Finding("golden", "warning", message, hint=hint)
        mismatch = compare(self.name, got, self.want, self._rtol, self._atol, self._locate)
        if mismatch is None:
            yield from islice(self._doubts(), 1)
            return
        if got.dtype == np.uint8 and got.ndim == 1:
            hint = f"these are bytes; {place}:f32 would compare f32 values"
            mismatch = replace(mismatch, hint=hint)
        self.mismatch = mismatch
        yield mismatch

    def _doubts(self) -> Iterator[Finding]:
        """Yield the ways in which a wrong output would have passed too, gravest first."""
        name, census = self.name, take_census(self.want, self._rtol, self._atol)
        limits = f"rtol {self._rtol:g}, atol {self._atol:g}"
        hint = f"end its spec with tighter ones, such as ,atol={census.largest / 1000:.1g}"
        if census.nans and census.nans == self.want.size:
            yield Finding("golden", "warning", f"{name} and its golden hold nothing but NaN")
        if census.faint and census.faint == census.nonzero:
            message = (
                f"zeros would pass for {name} too: its golden's largest value, "
                f"{census.largest:.3g}, is within the tolerance ({limits})"
            )
            yield Finding("golden", "warning", message, hint=hint)
        if census.faint > census.nonzero / 2:
            message = (
                f"zeros would pass for {census.faint} of the {census.nonzero} values of {name} "
                f"that should not be zero ({limits})"
            )
            yield Finding("golden", "note", message, hint=hint)
        if self._is_met_already:
            message = (
                f"{name} met its golden before the run, so the kernel need not have written it"
            )
            yield Finding("golden", "note", message)
        if not self.want.any():
            message = f"the golden of {name} is all zeros, as memory is that nothing has written"
            yield Finding("golden", "note", message)


def _is_regrouping(one: Sequence[int], other: Sequence[int]) -> bool:
    """Whether one of two shapes only merges neighbouring axes of the other."""
    ours, theirs = (set(accumulate(shape, mul, initial=1)) for shape in (one, other))
    is_flat = min(len(ours), len(theirs)) <= 2
    return is_flat or ours <= theirs or theirs <= ours


def _aligned(place: str, got: Array, want: Array) -> tuple[Array, Array]:
    """Give an output and its golden one shape. Whichever is raw bytes takes the other's type."""
    misfit = f"{place} holds {got.size} x {got.dtype}, but its golden {want.size} x {want.dtype}"
    got, want = (
        a.reshape(-1).view(np.uint8) if a.dtype.type is np.void else a for a in (got, want)
    )
    if got.nbytes == want.nbytes:
        if want.dtype == np.uint8:
            want = want.reshape(-1).view(got.dtype)
        elif got.dtype == np.uint8:
            got = got.reshape(-1).view(want.dtype)
    kinds = {got.dtype.kind, want.dtype.kind}
    if got.size != want.size or kinds & set("SUMmc"):
        raise InputError(misfit)
    shape = max(got.shape, want.shape, key=len)
    return got.reshape(shape), want.reshape(shape)
