"""Arguments that make a launch span several devices, one for each rank."""

from collections.abc import Iterable
from itertools import islice
from numbers import Integral
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import InputError, LimitError
from npusim.machines.records import MAX_RANKS
from npusim.memory.host import DeviceArgument, as_argument


class PerRank(DeviceArgument):
    """A number or a private array for each rank: a list, or an array with a row for each."""

    def __init__(self, values: Iterable[Any]) -> None:
        values = as_argument(values)
        if not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
            raise InputError(f"{type(self).__name__} needs a value for each rank")
        self.whole = values if isinstance(values, np.ndarray) else None
        self.values = [as_argument(each) for each in islice(values, MAX_RANKS + 1)]
        if not self.values:
            raise InputError(f"{type(self).__name__} needs at least one rank")
        if len(self.values) > MAX_RANKS:
            raise LimitError(
                f"there are more ranks than the limit of {MAX_RANKS}",
                hint="the first axis of the array counts the ranks",
            )

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        numbered = enumerate(self.values)
        return {f"{name} of rank {n}": each for n, each in numbered if isinstance(each, np.ndarray)}

    def __repr__(self) -> str:
        return f"{type(self).__name__} of {len(self.values)} ranks"


class Window(PerRank):
    """An array for each rank that all the others can reach. The kernel is given its own."""

    def __init__(self, values: Iterable[NDArray[Any]]) -> None:
        super().__init__(values)
        if not all(isinstance(each, np.ndarray) and each.size for each in self.values):
            raise InputError("a window needs an array for each rank, such as zeros:4x256xf32")
        if len({each.nbytes for each in self.values}) > 1:
            raise InputError("a window's arrays must be of one size")

    def on(self, rank: SupportsIndex) -> "PeerWindow":
        """Make an argument that gives every rank the address of one rank's array."""
        if not isinstance(rank, Integral) or rank not in range(len(self.values)):
            raise InputError(f"the window has the ranks 0 to {len(self.values) - 1}, not {rank}")
        return PeerWindow(self, int(rank))


class PeerWindow(DeviceArgument):
    """An argument that points every rank at one rank's part of a window; see `Window.on`."""

    def __init__(self, window: Window, rank: int) -> None:
        self.window = window
        self.rank = rank
        self.whole = window.whole

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        return self.window.arrays(name)


class PeerTable(DeviceArgument):
    """HCCL's context: the rank, the number of ranks, and where each rank's windows start."""


class RankIndex(DeviceArgument):
    """The number of the rank that runs the kernel."""
