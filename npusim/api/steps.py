"""`Kernel.steps`: a run that waits after each instruction that the caller wants to see."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from npusim.api.debug.listing import find_place
from npusim.api.debug.names import Subject
from npusim.api.debug.paused import Goal, PausedRun
from npusim.api.debug.stop import Stop
from npusim.api.session import make_options, require_observers
from npusim.base.errors import InputError
from npusim.core.observer import Observer
from npusim.core.result import Result
from npusim.memory.host import DeviceArgument, as_argument

if TYPE_CHECKING:
    from npusim.api.kernel import Kernel

Steps = Generator[Stop, None, Result]


def steps(
    kernel: "Kernel",
    args: Sequence[Any],
    at: object,
    observers: Sequence[Observer],
    options: Mapping[str, Any],
) -> Steps:
    """Check the request at once, and give the generator that runs it."""
    chosen, given = make_options(options), [as_argument(arg) for arg in args]
    require_observers(observers)
    if not chosen.values:
        raise InputError("a cycles-only run has no values to step through")
    subject = Subject(kernel, given, chosen)
    wanted = at if isinstance(at, Iterable) and not isinstance(at, str) else [at]
    places = [] if at is None else [find_place(subject.listing, each) for each in wanted]
    keys = {key for place in places for key in place.keys}

    def goal(stop: Stop) -> bool:
        return stop.is_after and (at is None or stop.location.key in keys)

    def run(own: Sequence[Observer]) -> Result:
        return kernel.run(*given, observers=[*observers, *own], **options)

    def stops(goal: Goal) -> Steps:
        rewinds = [arg.checkpoint() for arg in given if isinstance(arg, DeviceArgument)]
        with closing(PausedRun(subject, run)) as paused:
            while stop := paused.advance(goal):
                try:
                    yield stop
                except GeneratorExit:  # No later run may find half a copy in an SDMA queue.
                    paused.close()
                    for rewind in rewinds:
                        rewind()
                    raise
                finally:
                    stop.leave()
        assert paused.result is not None
        return paused.result

    return stops(goal)
