"""Records a kernel's ops in program order, and plans from them the hints for a run's races."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.api.trial import Run, Trial
from npusim.base.errors import Error, InputError, UnexpectedError
from npusim.base.finding import Finding
from npusim.core.options import Options
from npusim.core.result import Result
from npusim.isa.pto.program import PtoProgram
from npusim.ordering.hints import is_inside_a_core, with_hints
from npusim.ordering.model import Model, outline_of
from npusim.ordering.outline import position
from npusim.ordering.recorded import MAX_EVENTS, Recorder

if TYPE_CHECKING:
    from npusim.api.kernel import Kernel

_LARGE_BYTES = 8 << 20
_MAX_OPS_FOR_HINTS = 100_000
"""After a longer run, each race keeps the hint that needs no plan."""


class Recording(NamedTuple):
    """A functional run and its ops. Large arrays that it only read are read-only in `args`."""

    args: Sequence[Any]
    recorder: Recorder
    meant: Run


def record(
    kernel: "Kernel", args: Sequence[Any], options: Mapping[str, Any], limit: int = MAX_EVENTS
) -> Recording:
    """Run functionally, and put the arrays back. Ideal sync makes pipes' slots into footprints."""

    def run(args: Sequence[Any]) -> Recording:
        recorder = Recorder(limit)
        trial = Trial(kernel, args, {**options, "sync": "auto"})
        return Recording(args, recorder, trial.functional(recorder))

    if any(map(is_large, args)):
        with suppress(InputError):  # Most are weights, which then need no copies.
            return run([_read_only(each) if is_large(each) else each for each in args])
    return run(args)


def is_large(value: Any) -> bool:
    """Whether an argument is an array that would take long to copy."""
    return isinstance(value, np.ndarray) and value.nbytes > _LARGE_BYTES


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


def hinted(kernel: "Kernel", args: Sequence[Any], chosen: Options, result: Result) -> list[Finding]:
    """Give a run's findings, with the planned edit for each race inside a core."""
    program, findings = kernel.program, result.findings
    if not (isinstance(program, PtoProgram) and any(map(is_inside_a_core, findings))):
        return findings
    if sum(unit.ops for unit in result.units) > _MAX_OPS_FOR_HINTS:
        return findings
    options = {"entry": chosen.entry, "blocks": chosen.blocks, "max_steps": chosen.max_steps}
    try:
        _, recorder, meant = record(kernel, args, options, 4 * _MAX_OPS_FOR_HINTS)
        if meant.result.status != "ok":
            return findings
        outline = outline_of(program, chosen.entry, kernel.machine, [recorder])
        racing = {position(where) for each in findings if each.fix for where in each.locations}
        return with_hints(findings, Model(outline, [recorder], racing), program)
    except UnexpectedError:
        raise
    except Error:  # The race has changed the data, or the kernel is past a limit of the planner.
        return findings
