"""Where a run's time and buffers went."""

from dataclasses import dataclass, field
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


class Traffic(NamedTuple):
    """What a timing run moved to and from GM. Rates and shares leave out the launch."""

    read_bytes: float
    written_bytes: float
    gb_per_s: float
    """The rate of both together."""
    l2_bytes: float | None = None
    """The bytes that went through L2, whether they hit or missed. This and the fields below are
    None on a machine whose L2 is not modelled."""
    hbm_bytes: float | None = None
    """The bytes that HBM served or took: lines that missed, write-backs and uncached transfers."""
    hbm_gb_per_s: float | None = None
    l2_hit_rate: float | None = None
    """The share of `read_bytes` that L2 had, or was already fetching. None if nothing was read."""
    l2_busy: float | None = None
    """The share of the run for which L2 was busy, on the busier of its read and write sides."""
    hbm_busy: float | None = None


class Remedy(NamedTuple):
    """The outcome of timing a run again with one cause removed."""

    change: str
    """What was changed, in a few words."""
    cycles: int
    """The run's cycles with that change, launch included."""
    speedup: float


@dataclass(frozen=True)
class Cause:
    """Something that slows a run down. Its first four fields read like those of a `Finding`."""

    kind: str
    message: str
    locations: tuple[Location, ...]
    hint: str
    """What to change."""
    remedy: Remedy | None = None
    """What the change gains, if remedies were asked for and this one can be simulated."""


@dataclass(frozen=True)
class Profile:
    """Why a kernel takes as long as it does."""

    verdict: str
    bound: str
    """The busiest unit."""
    headroom: float
    """How many times faster the kernel would be if that unit never idled on its busiest core.
    This is a limit, which dependencies may put out of reach."""
    path: dict[str, float]
    """The critical path's cycles by unit, largest first."""
    sites: list[SiteUse]
    limit: str | None = None
    """What the run is bound by: `HBM`, `L2`, `dependencies`, `host`, a unit's name, or None."""
    causes: list[Cause] = field(default_factory=list)
    """What slows the run down, costliest first."""


class Roofline(NamedTuple):
    """Work done and bytes moved, and what the cores that ran could do in a cycle."""

    operations: float
    memory_bytes: float
    peak_operations: float
    peak_bytes: float
    peak_l2_bytes: float | None = None
    """What L2 could serve in a cycle, at the run's mix of reads and writes, if it is modelled."""


class Lifetime(NamedTuple):
    """Bytes of an on-chip buffer that hold something, from their write until their last read."""

    buffer: str
    size: int
    start: float
    end: float
