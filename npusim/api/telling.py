"""Chooses the data of made-up buffers, so that a misordered access changes a value.

Zeros tell nothing, but they are the only safe index, length or flag. So a run on zeros shows which
integer buffers steer the kernel, and the others are random for as long as the kernel still runs.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from npusim.api.arrays import make_value, spec_of
from npusim.base.errors import LimitError, UnsupportedError
from npusim.core.observer import Detail, Observer
from npusim.core.op import SCALAR, Op
from npusim.core.result import Result
from npusim.core.sync import Poll
from npusim.isa.program import Parameter

Attempt = Callable[[Sequence[Any], Sequence[Observer]], Result]
"""Runs the kernel functionally on some arguments, and leaves them as they were."""


class _Steering(Observer):
    """Collects the names of the buffers that the scalar unit uses, or that a core waits on."""

    needs = Detail.NONE

    def __init__(self) -> None:
        self.names: set[str] = set()

    def issued(self, op: Op) -> None:
        may_poll = op.trip is not None and op.trip[0].name == "scf.while"
        if op.unit == SCALAR or may_poll or isinstance(op, Poll):
            for access in op.watched if isinstance(op, Poll) else op.footprint():
                if not access.space.on_chip and (buffer := access.space.below(access.address)):
                    self.names.add(buffer.name)


def telling_arguments(
    parameters: Sequence[Parameter], args: Sequence[Any], specs: Mapping[int, str], run: Attempt
) -> tuple[list[Any], dict[int, str]]:
    """Replace the zeros of the arguments that have `specs`. Return the arguments and new specs."""
    buffers = {n: parameters[n] for n in specs if isinstance(args[n], np.ndarray)}
    if buffers:
        steering = _Steering()
        usual = _complaints(run, args, steering)
        for filled in _choices(buffers, steering.names):
            # Powers of two have no sign, and most would overflow a product.
            new = {
                n: spec_of("ones" if args[n].dtype.name.endswith("e8m0fnu") else "random", args[n])
                for n in filled
            }
            varied = [make_value(new[n], Path(), n) if n in new else a for n, a in enumerate(args)]
            complaints = _complaints(run, varied)
            if complaints is not None and (usual is None or complaints <= usual):
                return varied, {**specs, **new}
    return list(args), dict(specs)


def _choices(buffers: Mapping[int, Parameter], steering: set[str]) -> Iterator[tuple[int, ...]]:
    """List the sets of buffers to fill: all the data, then none that could be indices."""
    formats = {n: each.element for n, each in buffers.items() if each.element}
    floats = [n for n, element in formats.items() if element.is_float]
    integers = [n for n in formats if n not in floats and buffers[n].name not in steering]
    narrow = [n for n in integers if formats[n].size == 1]
    return filter(None, dict.fromkeys([(*floats, *integers), (*floats, *narrow), (*floats,)]))


def _complaints(run: Attempt, args: Sequence[Any], *observers: Observer) -> set[str] | None:
    """The kinds of error and warning that a run gives, or None if it does not reach its end."""
    try:
        result = run(args, observers)
    except (LimitError, UnsupportedError):
        return None
    kinds: set[str] = {each.kind for each in result.findings if each.severity != "note"}
    return kinds if result.status == "ok" else None
