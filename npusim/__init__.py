"""A cycle-approximate NPU simulator for Linx ELF and Ascend `.pto` kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from npusim.api.kernel import Kernel
from npusim.api.load import load, loads
from npusim.base.errors import (
    DeadlockError,
    Error,
    InputError,
    KernelError,
    LimitError,
    UnsupportedError,
)
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.core.options import Options
from npusim.core.result import Result
from npusim.machines import Machine, load_machine
from npusim.memory.host import PerBlock

if TYPE_CHECKING:
    from npusim.api.bisect import Bisection, bisect
    from npusim.api.device import Device
    from npusim.api.diff import Diff, diff
    from npusim.api.kernel_diff import KernelDiff, diff_kernels
    from npusim.api.ranks import PeerTable, PerRank, RankIndex, Window
    from npusim.api.why import why
    from npusim.repair import Repair, repair_sync
    from npusim.sdma.workspace import SdmaWorkspace

__version__ = "0.1.0"

__all__ = [
    "Bisection",
    "DeadlockError",
    "Device",
    "Diff",
    "Error",
    "Finding",
    "InputError",
    "Kernel",
    "KernelDiff",
    "KernelError",
    "LimitError",
    "Location",
    "Machine",
    "Options",
    "PeerTable",
    "PerBlock",
    "PerRank",
    "RankIndex",
    "Repair",
    "Result",
    "SdmaWorkspace",
    "UnsupportedError",
    "Window",
    "bisect",
    "diff",
    "diff_kernels",
    "load",
    "load_machine",
    "loads",
    "repair_sync",
    "why",
]

_ON_FIRST_USE = {
    **dict.fromkeys(("Bisection", "bisect"), "npusim.api.bisect"),
    **dict.fromkeys(("KernelDiff", "diff_kernels"), "npusim.api.kernel_diff"),
    **dict.fromkeys(("Diff", "diff"), "npusim.api.diff"),
    **dict.fromkeys(("PeerTable", "PerRank", "RankIndex", "Window"), "npusim.api.ranks"),
    **dict.fromkeys(("Repair", "repair_sync"), "npusim.repair"),
    "Device": "npusim.api.device",
    "why": "npusim.api.why",
    "SdmaWorkspace": "npusim.sdma.workspace",
}
"""What a plain run does not need, and so should not wait for."""


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'npusim' has no attribute '{name}'")
    return getattr(import_module(_ON_FIRST_USE[name]), name)
