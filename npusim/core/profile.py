"""Where a run's time and buffers went."""

from dataclasses import dataclass
from typing import NamedTuple

from npusim.base.location import Location


class SiteUse(NamedTuple):
    """The cycles that one instruction spent on one kind of unit."""

    name: str
    location: Location
    unit: str
    ops: int
    cycles: float
    """The durations of its ops, added up over all cores."""
    critical: float
    """The instruction's cycles on the critical path."""
    waited: float
    """How long the unit stood idle at this instruction on the critical path, awaiting another."""
    waited_for: str | None = None
    """The op that the instruction waited for longest, in words."""
    dtype: str | None = None
    """The data type that a Linx tile block names."""


@dataclass(frozen=True)
class Profile:
    """Why a kernel takes as long as it does."""

    verdict: str
    bound: str
    """The busiest unit."""
    headroom: float
    """How many times faster the kernel would be if that unit never idled."""
    path: dict[str, float]
    """The critical path's cycles by unit, largest first."""
    sites: list[SiteUse]


class Roofline(NamedTuple):
    """Work done and bytes moved, and what the cores that ran could do in a cycle."""

    operations: float
    memory_bytes: float
    peak_operations: float
    peak_bytes: float


class Lifetime(NamedTuple):
    """Bytes of an on-chip buffer that hold something, from their write until their last read."""

    buffer: str
    size: int
    start: float
    end: float
