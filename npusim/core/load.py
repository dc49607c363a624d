"""What a timing model counts as it goes, for the verdict to be drawn from."""

from dataclasses import dataclass, field


@dataclass
class MemoryLoad:
    """The bytes that one device moved, and the cycles for which its L2 and HBM were busy."""

    read_bytes: float = 0
    written_bytes: float = 0
    has_l2: bool = True
    """Whether the machine's L2 is modelled. If it is not, the fields below stay 0."""
    uncached_bytes: float = 0
    missed_bytes: float = 0
    """The part of `read_bytes` that had to come from HBM."""
    hbm_bytes: float = 0
    l2_cycles: float = 0
    hbm_cycles: float = 0
    buffer_bytes: float = 0
    """The size of all the buffers that went through L2."""


@dataclass
class CoreLoad:
    """What one physical core did for one launch."""

    launch: int
    kind: str
    slot: int
    blocks: int = 0
    """How many of the blocks that it ran had any work for a pipe."""
    end: float = 0
    """When the last of those ended."""
    busy: dict[str, float] = field(default_factory=dict)
    """The busy cycles of each unit, by the name that `Result.units` gives it."""


@dataclass
class Load:
    """The load on a run's memory systems and, if the run is to be explained, on its cores."""

    memories: list[MemoryLoad] = field(default_factory=list)
    cores: dict[tuple[int, tuple[int, str, int]], CoreLoad] = field(default_factory=dict)
    """Each core's load, by its launch and its `Core.place`."""
