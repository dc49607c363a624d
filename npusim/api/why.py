"""Follows one element of a run back to its inputs."""

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np

from npusim.analysis.provenance.explain import explain
from npusim.analysis.provenance.footprints import Footprints
from npusim.analysis.provenance.history import History
from npusim.analysis.provenance.question import Stop
from npusim.api.elements import Element, parse_element
from npusim.api.kernel import Kernel
from npusim.api.load import load
from npusim.api.rerun import Rerun
from npusim.api.session import make_options
from npusim.base.errors import DeadlockError, InputError, KernelError
from npusim.core.trail import Trail
from npusim.memory.host import as_argument

__all__ = ["parse_element", "why"]


def why(
    kernel: Kernel | str | PathLike[str],
    *args: Any,
    place: str | int,
    index: int | Sequence[int] | None = None,
    follow: str | Sequence[str] = (),
    event: int | None = None,
    **options: Any,
) -> Trail:
    """Give the steps that made an element of an argument or of an ELF's symbol, newest first.

    `follow` names inputs to head for, such as `r` or `r[1,1]`, or operands to take, such as `%tr`.
    `event` asks about a moment of the run instead of its end: the call of an observer's `executing`
    or `executed` with that number, counted from 0. Then `place` may be any name that is in scope.
    The other keywords are those of `Kernel.run`. The arrays are left as they were given.
    """
    loaded = kernel if isinstance(kernel, Kernel) else load(kernel)
    chosen = make_options(options)
    if not chosen.values:
        raise InputError("a cycles-only run has no values to follow")
    wishes = [
        parse_element(str(each)) for each in ([follow] if isinstance(follow, str) else follow)
    ]
    for name in ("memory", "dump"):
        if places := getattr(chosen, name):
            options[name] = {where: _dense(array) for where, array in places.items()}
    rerun = Rerun(loaded, [*map(_dense, args)], options)
    question = Element(rerun, place, index, event)
    first, result = Footprints(question), None
    with suppress(Stop):
        result = rerun.run(first)
    if result and event is not None:
        raise InputError(f"the run ends after {first.clock:,} events, before number {event:,}")
    if result and result.status != "ok" and chosen.check:
        raise (DeadlockError if result.status == "deadlock" else KernelError).of(result.findings)
    target, suspects = first.target._replace(storage=None), first.suspects()
    del first
    second = History(question, suspects, stops_early=event is None)
    with suppress(Stop):
        rerun.run(second, check_floats=False, trace=False, explain=False, timing=chosen.timed)
    with np.errstate(all="ignore"):
        trail = explain(second, target, wishes, str(loaded.path))
    trail.result = result
    return trail


def _dense(value: Any) -> Any:
    """Give an array in the form that a kernel sees without a copy, so that it can be recognised."""
    array = as_argument(value)
    if not isinstance(array, np.ndarray):
        return array
    native = array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else array.dtype
    return np.asarray(array, native, order="C")
