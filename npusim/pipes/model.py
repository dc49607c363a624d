"""What the timed runner needs from a machine's timing model."""

from collections.abc import Generator
from typing import Any, Protocol

from simpy import Event

from npusim.core.inspection import Queues
from npusim.core.launch import Stall, Stream
from npusim.core.load import Load
from npusim.core.op import Core
from npusim.core.result import UnitUse

Process = Generator[Event, Any, Any]


class Model(Protocol):
    """A timing model, made once for each run from (environment, machine, options, observers)."""

    launch_cycles: float

    def run(self, stream: Stream) -> Process:
        """Execute a stream, ending when all its ops have."""

    def queues(self, core: Core) -> Queues:
        """Give what a core has issued and not finished, in a run that replays no loop."""

    def stalls(self) -> list[Stall]:
        """List every unit that still has work, once nothing can move."""

    def usage(self) -> list[UnitUse]:
        """Sum up how each kind of unit spent its time."""

    def load(self) -> Load:
        """Give what was counted of memory and of each core. This comes after `usage`."""
