"""The answer to one run."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from npusim.base.errors import ExitCode
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.core.activity import Activity
from npusim.core.coverage import Coverage
from npusim.core.profile import Lifetime, Profile, Roofline, Traffic

Status = Literal["ok", "deadlock", "fault"]


class UnitUse(NamedTuple):
    """The use of one pipe or engine, averaged over the physical cores that used it."""

    name: str
    busy: float
    stalled: float
    """Cycles spent with work that had to wait for another unit."""
    ops: int

    @property
    def is_engine(self) -> bool:
        """Whether the unit belongs to an engine that can outlive the kernel."""
        return self.name.startswith("sdma")


class BufferUse(NamedTuple):
    """The peak use and size of an on-chip buffer in bytes, on the core that used most of it."""

    name: str
    peak: int
    size: int


class Span(NamedTuple):
    """One op on the timeline, in cycles from the launch."""

    name: str
    start: float
    end: float
    core: str
    unit: str
    location: Location
    issued: float = 0
    detail: str = ""
    is_wait: bool = False
    """Whether the op's time is spent waiting rather than working."""
    waited_for: tuple[int, ...] = ()
    """The indices in the timeline of the ops that this one waited for."""
    cause: int | None = None
    """The index in the timeline of the op that last held this one up."""
    task: str | None = None
    """The task that the op belongs to. Then `core` is a physical core."""


def task_label(name: str, number: int) -> str:
    """Give what findings and tables call a task, since several may have one name."""
    return f"{name}#{number}"


class TaskUse(NamedTuple):
    """One task of a `Device`, in cycles from the run's start. Functional mode has no times."""

    name: str
    start: int | None
    end: int | None
    cycles: int | None
    kernel: str | None
    """The path of the kernel's file, or None for a join."""
    blocks: int
    occupies: str | None
    """What each block takes: a `cube` core, a `vector` core or a `cluster`."""
    after: tuple[int, ...]
    """The positions of the tasks that it depends on."""
    ready: int | None
    """When it could have started, had there been free cores."""
    held_by: int | None
    """The position of the task that last held it up: a dependency, or one that had the cores."""
    critical: bool
    """Whether it lies on the critical path, which follows `held_by` back from the last task."""


@dataclass(kw_only=True)
class Result:
    """Whether the kernel finished, what is wrong with it, and how long it took."""

    kernel: str
    machine: str
    clock_mhz: float
    settings: dict[str, Any] | None = None
    """The machine's figures that differ from its preset's. None in a result saved without them."""
    status: Status
    findings: list[Finding] = field(default_factory=list)
    exit_code: int | None = None
    """What an ELF passed to `exit`."""
    output: str = ""
    """What the kernel printed."""
    cycles: int | None = None
    """The cycle count as a profiler reports it, with `launch_cycles`. None in functional mode."""
    launch_cycles: int = 0
    drain_cycles: int | None = None
    """When the last engine that outlives the kernel fell idle."""
    units: list[UnitUse] = field(default_factory=list)
    buffers: list[BufferUse] = field(default_factory=list)
    traffic: Traffic | None = None
    """The bytes that a timing run moved to and from GM, if it moved any."""
    profile: Profile | None = None
    roofline: Roofline | None = None
    lifetimes: list[Lifetime] = field(default_factory=list)
    timeline: list[Span] = field(default_factory=list)
    activity: Activity | None = None
    """What an HTML report is drawn from. It is kept only until that has been written."""
    coverage: Coverage | None = None
    """The lines of a `.pto` kernel that never ran, and its loops that made only one trip."""
    tasks: list[TaskUse] = field(default_factory=list)

    @property
    def time_us(self) -> float | None:
        """The run's time in microseconds, or None in functional mode."""
        return None if self.cycles is None else self.cycles / self.clock_mhz

    @property
    def running_cycles(self) -> int:
        """The cycles without the launch, and at least 1. Shares of the run are taken of this."""
        return max((self.cycles or 0) - self.launch_cycles, 1)

    @property
    def critical_tasks(self) -> list[int]:
        """The positions of the tasks on the critical path, in its order."""
        path = (number for number, task in enumerate(self.tasks) if task.critical)
        return sorted(path, key=lambda number: self.tasks[number].end or 0)

    @property
    def cycles_between_tasks(self) -> int:
        """The cycles of the critical path, after the first launch, that lie between its tasks."""
        path = [self.tasks[number] for number in self.critical_tasks]
        ends = [self.launch_cycles, *(max(task.end or 0, self.launch_cycles) for task in path)]
        return sum(max((task.start or 0) - end, 0) for task, end in zip(path, ends, strict=False))

    def brief(self, location: Location) -> str:
        """Name a place in a word or two: by its line, and its file too if the run had tasks."""
        return location.in_file if self.tasks else location.brief

    def shares(self, unit: UnitUse) -> tuple[float, float]:
        """Work out the shares of the run for which a unit was busy and stalled.

        An engine's run ends when it has drained.
        """
        cycles = self.running_cycles
        if unit.is_engine and self.drain_cycles:
            cycles = max(cycles, self.drain_cycles - self.launch_cycles)
        return unit.busy / cycles, unit.stalled / cycles

    @property
    def errors(self) -> list[Finding]:
        """The findings that make the run a failure."""
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def verdict_code(self) -> ExitCode:
        """The exit code of the command line for this run."""
        if self.status == "deadlock":
            return ExitCode.DEADLOCK
        failed = self.status == "fault" or self.errors or self.exit_code
        return ExitCode.WRONG if failed else ExitCode.CLEAN
