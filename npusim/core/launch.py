"""What a front end hands to the runner, and what the runner hands back."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npusim.base.finding import Finding
from npusim.core.coverage import Visits
from npusim.core.op import Core, Op
from npusim.core.result import BufferUse, Status, UnitUse

Ops = Generator[Op, Any, Any]
"""A core's program, which yields ops in order and is sent what each scalar op returns."""


class Stream(NamedTuple):
    """A core and its program."""

    core: Core
    ops: Ops


@dataclass(kw_only=True)
class Launch:
    """One kernel on one device."""

    start: Callable[[int, int], list[Stream]]
    """The function that makes a block's streams, given its number and the slot that it runs in."""
    blocks: int = 1
    slots: int = 1
    """How many blocks run at once. The next starts when one ends."""
    services: list[Stream] = field(default_factory=list)
    """Engines that outlive the kernel. They idle on a `Poll`, which is no deadlock."""
    epilogue: list[Callable[[], None]] = field(default_factory=list)
    """Functions to call when the run is over, however it ended, such as to copy memory out."""

    # The front end fills these in as it runs.
    findings: list[Finding] = field(default_factory=list)
    exit_code: int | None = None
    output: bytearray = field(default_factory=bytearray)
    buffers: list[BufferUse] = field(default_factory=list)
    visits: Visits | None = None


class Stall(NamedTuple):
    """A unit that cannot move, and the ops in its queue, oldest first."""

    core: Core
    unit: str
    queue: tuple[Op, ...]


class Progress(NamedTuple):
    """How far a run has got."""

    blocks_done: int
    blocks: int
    cycles: float | None
    ops: int

    def __str__(self) -> str:
        cycles = "" if self.cycles is None else f"{self.cycles:,.0f} cycles, "
        return f"{self.blocks_done:,} of {self.blocks:,} blocks, {cycles}{self.ops:,} ops"


@dataclass(kw_only=True)
class Outcome:
    """How a run ended, before anything is explained."""

    status: Status = "ok"
    findings: list[Finding] = field(default_factory=list)
    stalls: list[Stall] = field(default_factory=list)
    cores: list[Core] = field(default_factory=list)
    """The cores of the blocks that had started and not ended."""
    unstarted_blocks: int = 0
    cycles: float | None = None
    launch_cycles: float = 0
    drain_cycles: float | None = None
    units: list[UnitUse] = field(default_factory=list)
