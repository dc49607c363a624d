"""What a debugger may ask of a run, while the run waits for it or after its end."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from npusim.core.launch import LaunchState, Stall
from npusim.core.observer import Observer
from npusim.core.op import Core, Op


class Queues(NamedTuple):
    """The ops that a core has issued and not finished."""

    cycle: float | None
    """The time that the core has reached, or None in functional mode."""
    units: Mapping[str, Sequence[Op]]
    """The ops of each pipe, or of the `rob`, oldest first."""

    @classmethod
    def stalled(cls, stalls: Sequence[Stall], cycle: float | None, core: Core) -> "Queues":
        """Give what was left in a core's queues when the run ended."""
        units: dict[str, list[Op]] = {}
        for stall in stalls:
            if stall.core is core:
                units.setdefault(stall.unit, []).extend(op for op in stall.queue if not op.done)
        return cls(cycle, units)


class RunState(Protocol):
    """A view of a run. Looking at it changes nothing."""

    states: list[LaunchState]
    queues: Callable[[Core], Queues]

    @property
    def cores(self) -> list[Core]:
        """The cores of the blocks that have started and not ended."""


class Inspector(Observer):
    """An observer that also looks at the cores and their queues."""

    def attach(self, state: RunState) -> None:
        """The run is starting."""
