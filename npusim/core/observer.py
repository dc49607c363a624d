"""How analyses watch a run."""

from collections.abc import Callable

from npusim.core.launch import Progress
from npusim.core.op import Core, Op
from npusim.core.result import Result


class Observer:
    """Is told of every op and changes none. Keep data on an op in a `WeakKeyDictionary`."""

    def issued(self, op: Op) -> None:
        """The op left its front end. Each core's come in program order."""

    def started(self, op: Op) -> None:
        """The op has just read its inputs, so its footprint is exact."""

    def finished(self, op: Op) -> None:
        """The op has published. A unit's ops come in program order, after all they waited for."""

    def retired(self, core: Core) -> None:
        """The core's program has ended and its units are empty."""

    def conclude(self, result: Result) -> None:
        """The run is over: add what was learnt to its result."""


class Monitor(Observer):
    """An observer that is told of no op, and so does not slow the run."""

    def watch(self, look: Callable[[], Progress]) -> None:
        """The run is starting. Any thread may call `look` to see how far it has got."""
