"""Ops that keep the books of a queue, and so take effect even when only cycles are wanted."""

from collections.abc import Callable, Sequence
from typing import Any

from npusim.core.access import Access
from npusim.core.op import SCALAR, Op, Site
from npusim.core.work.aicore import Duration, Work


class Action(Op):
    """An op that calls a function at its end. On the scalar unit, its stream gets the result."""

    essential = True
    posted: Sequence[Access] = ()
    """The bytes that it tells an engine to move, which are no part of its own footprint."""

    def __init__(
        self,
        site: Site,
        effect: Callable[[], Any],
        accesses: Sequence[Access] = (),
        work: Work | None = None,
        unit: str = SCALAR,
    ) -> None:
        super().__init__(site, unit, work)
        self.effect = effect
        self.accesses = accesses

    def publish(self, staged: Any) -> Any:
        return self.effect()

    def footprint(self) -> Sequence[Access]:
        return self.accesses


class QueueAction(Action):
    """A step of an engine. Its function returns how many entries are then in the queue."""

    depth = 0

    def publish(self, staged: Any) -> None:
        self.depth = self.effect()

    def detail(self) -> str:
        return f"queue depth {self.depth}"


def lasting(cycles: float) -> Duration:
    """Describe work that holds its unit for the whole of its latency."""
    return Duration(cycles, cycles)
