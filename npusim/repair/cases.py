"""The runs that a repair rests on: the arguments that were given, and small trip counts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from npusim.api.kernel import Kernel
from npusim.api.recording import is_large, record
from npusim.api.session import make_options
from npusim.api.trial import Run
from npusim.base.errors import Error
from npusim.isa.pto.ir.scf import For
from npusim.isa.pto.translate.entry import parameters
from npusim.ordering.guesses import Guesser
from npusim.ordering.outline import Outline
from npusim.ordering.paths import Visits, follow
from npusim.ordering.recorded import Recorder

_ENOUGH_TRIPS = 3
"""So many trips show a double buffer's first reuse."""
_MAX_VARIED = 4
"""How many scalar arguments are varied, one at a time."""


@dataclass(frozen=True)
class Case:
    """One set of arguments, and what the kernel does with them in program order."""

    args: Sequence[Any]
    recorder: Recorder
    meant: Run
    change: str | None = None
    """How the arguments differ from the given ones, if npusim has varied them, as in `%n = 0`."""


def small_trip_cases(
    kernel: Kernel, case: Case, outline: Outline, options: Mapping[str, Any]
) -> Iterator[Case]:
    """Vary each scalar that a loop's bound depends on, and yield the runs that end well."""
    names = [each.name for each in kernel.program.parameters(make_options(options))]
    for position, (trips, step) in list(_counts(case, outline).items())[:_MAX_VARIED]:
        given = int(case.args[position])
        unit = given / trips if trips and given > 0 else step
        wanted = (0, 1, 2) if trips >= _ENOUGH_TRIPS else (0, 1, _ENOUGH_TRIPS)
        for value in dict.fromkeys(int(unit * count) for count in wanted if count != trips):
            args = [_enlarged(each) if value > given else each for each in case.args]
            args[position] = value
            try:
                varied = Case(*record(kernel, args, options), f"{names[position]} = {value}")
            except Error:
                continue
            if value != given and varied.meant.result.status == "ok":
                yield varied


def _counts(case: Case, outline: Outline) -> dict[int, tuple[int, int]]:
    """Give the trips and the step of the first loop whose bound depends on each argument."""
    loops = [
        (kind, item)
        for kind, body in outline.bodies.items()
        for block in body.walk()
        for item in block.items
        if item.form == "for" and item.trips is None
    ]
    found = {}
    for kind, loop in loops[::-1]:
        _, upper, step = For.of(loop.operations[0]).bounds
        origins = Guesser(outline, kind).origins(upper)
        for position, (parameter, value) in enumerate(
            zip(parameters(outline.entries[kind]), case.args, strict=False)
        ):
            if parameter in origins and isinstance(value, Integral):
                found[position] = loop, step.constant or 1
    visits = Visits()
    for core, events in case.recorder.events.items() if found else ():
        if core.kind in outline.bodies:
            follow(outline, core, events, visits)
    return {
        n: (max(visits.outcomes[loop], default=0), step)
        for n, (loop, step) in sorted(found.items())
    }


def _enlarged(value: Any) -> Any:
    """Repeat an array, so that more trips stay inside it."""
    is_small = isinstance(value, np.ndarray) and value.ndim and not is_large(value)
    return np.resize(value, value.size * _ENOUGH_TRIPS) if is_small else value
