"""What a front end hands to the runner, and what the runner hands back."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from npusim.base.finding import Finding
from npusim.core.coverage import Visits
from npusim.core.load import Load
from npusim.core.op import Core, Op
from npusim.core.result import BufferUse, Status, UnitUse, task_label

Ops = Generator[Op, Any, Any]
"""A core's program, which yields ops in order and is sent what each scalar op returns."""
Occupancy = Literal["cube", "vector", "cluster"]
"""What one block takes of a chip: a cube core, a vector core, or a cube and its vector cores."""


class Stream(NamedTuple):
    """A core and its program."""

    core: Core
    ops: Ops


@dataclass(kw_only=True, eq=False)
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
    number: int = 0
    """Which of the run's launches it is, counted from 0. The runner sets this."""

    # These matter to a task, which is a launch that shares its chip with others.
    name: str = ""
    kernel: str | None = None
    """The path of the kernel's file."""
    occupies: Occupancy = "cluster"
    after: Sequence[int] = ()
    """The numbers of the tasks that must end before it starts."""
    awaited: Sequence[int] = ()
    """The tasks whose end the host waited for between the previous launch and this one."""
    latency: float = 0
    """The cycles from the end of those in `after` until its blocks may start."""
    together: bool = False
    """Whether its blocks wait until there are cores for all of them."""
    when: Callable[[], bool] | None = None
    """A test that is made when its blocks may start. If that fails, it ends with none run."""
    addresses: Sequence[int] = ()
    """Where its arrays lie in global memory."""

    # The front end fills these in as it runs.
    findings: list[Finding] = field(default_factory=list)
    exit_code: int | None = None
    output: bytearray = field(default_factory=bytearray)
    buffers: list[BufferUse] = field(default_factory=list)
    visits: Visits | None = None

    @property
    def label(self) -> str:
        """What findings call a task, since several may have one name."""
        return task_label(self.name, self.number)

    def finish(self) -> None:
        """Run the epilogue, once."""
        while self.epilogue:
            self.epilogue.pop(0)()


Host = Iterator[Launch | Sequence[int] | float]
"""A program that gives a chip its tasks. Each step submits one, waits for the end of those with
some numbers, or spends some cycles."""


@dataclass(eq=False)
class LaunchState:
    """How far a launch has got. Its times are None until they come, and in functional mode."""

    launch: Launch
    awaiting: int = 0
    """How many of the tasks before it have not ended."""
    followers: list["LaunchState"] = field(default_factory=list)
    started: int = 0
    """How many blocks have started."""
    ended: int = 0
    """How many blocks have ended."""
    done: bool = False
    ready: float | None = None
    start: float | None = None
    end: float | None = None
    cause: int | None = None
    """The task that last held it up: a dependency, or one that had the cores."""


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
    launches: list[LaunchState] = field(default_factory=list)
    cycles: float | None = None
    launch_cycles: float = 0
    drain_cycles: float | None = None
    units: list[UnitUse] = field(default_factory=list)
    load: Load = field(default_factory=Load)
