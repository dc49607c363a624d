"""Runs a kernel several times from the same arguments. Each such run does exactly the same."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from npusim.api.session import make_options
from npusim.core.observer import Observer
from npusim.core.result import Result
from npusim.isa.numerics.formats import Array
from npusim.isa.program import Parameter
from npusim.memory.host import DeviceArgument, as_argument

if TYPE_CHECKING:
    from npusim.api.kernel import Kernel


class Rerun:
    """Saves a run's arguments as they are now, and puts them back after each run.

    The arrays take their names from `described`, by default the kernel's parameters.
    """

    def __init__(
        self,
        kernel: "Kernel",
        args: Sequence[Any],
        options: Mapping[str, Any],
        described: Sequence[Parameter] | None = None,
    ) -> None:
        self.kernel = kernel
        self.args = [as_argument(arg) for arg in args]
        self.options = dict(options)
        chosen = make_options(options)
        names = [parameter.name for parameter in described or kernel.program.parameters(chosen)]
        names += [f"argument {position}" for position in range(len(names), len(args))]
        named = list(zip(names, self.args, strict=False))
        hosted = [(name, arg) for name, arg in named if isinstance(arg, DeviceArgument)]
        named += [each for name, arg in hosted for each in arg.arrays(name).items()]
        for where, array in [*(chosen.memory or {}).items(), *(chosen.dump or {}).items()]:
            named.append((place_name(where), as_argument(array)))
        self.arrays: list[tuple[str, Array]] = [
            (name, value) for name, value in named if isinstance(value, np.ndarray)
        ]
        """Every array of the run, under the name of its parameter or place."""
        self.saved = [(array, _kept(array)) for _, array in self.arrays if array.flags.writeable]
        """Each array that a run can change, and what it held at first."""
        self._rewinds = [arg.checkpoint() for _, arg in hosted]

    def restore(self) -> None:
        """Give the arguments the values that they had at first."""
        for array, saved in self.saved:
            array[...] = saved
        for rewind in self._rewinds:
            rewind()

    def run(self, *observers: Observer, **options: Any) -> Result:
        """Run in place, and then restore the arguments. Errors stay in the result."""
        try:
            chosen = self.options | options | {"check": False}
            return self.kernel.run(*self.args, observers=observers, **chosen)
        finally:
            self.restore()


def place_name(where: int | str) -> str:
    """Name a key of the options `memory` and `dump`: a symbol, or an address in hexadecimal."""
    return where if isinstance(where, str) else f"{where:#x}"


def _kept(array: Array) -> Array:
    """Copy an array. One zero stands for a blank one, as most outputs are."""
    is_blank = array.flags.c_contiguous and not array.dtype.hasobject
    is_blank = is_blank and not array.reshape(-1).view(np.uint8).any()
    return np.broadcast_to(np.zeros((), array.dtype), array.shape) if is_blank else array.copy()
