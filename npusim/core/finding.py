"""A second name for `npusim.base.finding`, which released programs import."""

from npusim.base.finding import (
    KINDS,
    Finding,
    Kind,
    MissingBarrier,
    MissingFence,
    MissingFlag,
    Severity,
    Table,
    WaitFor,
)

__all__ = [
    "KINDS",
    "Finding",
    "Kind",
    "MissingBarrier",
    "MissingFence",
    "MissingFlag",
    "Severity",
    "Table",
    "WaitFor",
]
