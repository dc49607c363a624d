"""A cycle-approximate NPU simulator for Linx ELF and Ascend `.pto` kernels."""

from npusim.api.diff import Diff, diff
from npusim.api.kernel import Kernel
from npusim.api.load import load
from npusim.core.errors import (
    DeadlockError,
    Error,
    InputError,
    KernelError,
    LimitError,
    UnsupportedError,
)
from npusim.core.finding import Finding
from npusim.core.location import Location
from npusim.core.options import Options
from npusim.core.result import Result
from npusim.machines import Machine, load_machine

__version__ = "0.1.0"

__all__ = [
    "DeadlockError",
    "Diff",
    "Error",
    "Finding",
    "InputError",
    "Kernel",
    "KernelError",
    "LimitError",
    "Location",
    "Machine",
    "Options",
    "Result",
    "UnsupportedError",
    "diff",
    "load",
    "load_machine",
]
