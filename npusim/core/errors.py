"""A second name for `npusim.base.errors`, which released programs import."""

from npusim.base.errors import (
    DeadlockError,
    Error,
    ExitCode,
    InputError,
    KernelError,
    LimitError,
    UnsupportedError,
)

__all__ = [
    "DeadlockError",
    "Error",
    "ExitCode",
    "InputError",
    "KernelError",
    "LimitError",
    "UnsupportedError",
]
