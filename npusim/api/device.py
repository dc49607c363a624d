"""Several launches on one chip, in stream order or by explicit dependencies."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any

from npusim.api.kernel import Kernel
from npusim.api.session import finished_run, make_options, require_observers
from npusim.api.task_run import Request, Task, TaskRun
from npusim.base.errors import InputError, LimitError, UnsupportedError, suggestion
from npusim.core.observer import Observer
from npusim.core.result import Result
from npusim.isa.pto.program import PtoProgram
from npusim.machines import Machine, load_machine
from npusim.memory.chip import Named, require_shareable
from npusim.memory.host import DeviceArgument, PerBlock, as_argument

MAX_TASKS = 200_000
MAX_HOST_STEPS = 1_000_000
MAX_CYCLES = 10**12
"""The longest latency or step of a host. Much later, a float would lose whole cycles."""
_OF_A_LAUNCH = ("blocks", "entry", "sync", "values")
_NOT_OF_A_RUN = ("blocks", "entry")


@dataclass
class _Batch:
    """What has been asked of a device since its last run."""

    tasks: list[Task] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    """The tasks that have not been handed to the runner."""
    names: list[Named] = field(default_factory=list)
    is_running: bool = False
    is_open: bool = True
    """Whether tasks may be added. During a run, that is only while its host has the turn."""


class Device:
    """One chip, whose global memory, L2 and cores are shared by the kernels launched on it."""

    def __init__(
        self,
        target: str | PathLike[str] | Machine = "a3",
        *,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        machine = target if isinstance(target, Machine) else load_machine(target)
        if machine["family"] != "aicore":
            raise InputError(f"a Device runs `.pto` kernels, which {machine.name} cannot")
        self.machine = machine if settings is None else machine.changed(settings)
        self._batch = _Batch()

    def launch(
        self,
        kernel: Kernel,
        *args: Any,
        after: Task | Iterable[Task] | None = None,
        name: str | None = None,
        latency: float | None = None,
        together: bool = False,
        when: Callable[[], bool] | None = None,
        **options: Any,
    ) -> Task:
        """Queue a kernel behind the last launch or, if `after` is given, behind just those tasks.

        Its blocks may start `latency` cycles after those have ended, and if they start `together`
        they wait until there are cores for all. The options are `blocks`, `entry` and `sync`, and
        `values=True` to compute this task's values even in a run that only counts cycles.
        `when` is called as the blocks may start, and if it returns False none of them runs.
        """
        if not (isinstance(kernel, Kernel) and isinstance(kernel.program, PtoProgram)):
            raise InputError(f"a Device launches `.pto` kernels from npusim.load, not {kernel!r}")
        for key in options.keys() - _OF_A_LAUNCH:
            hint = suggestion(key, _OF_A_LAUNCH) or "the options of a whole run go to Device.run"
            raise InputError(f"a launch has no option named '{key}'", hint=hint)
        options = {key: value for key, value in options.items() if value is not None}
        if not make_options(options).values:
            raise InputError("only a whole run can skip values", hint="pass that to Device.run")
        if not (when is None or callable(when)):
            raise InputError(f"when must be a function, not {when!r:.60}")
        given = [as_argument(arg) for arg in args]
        if any(isinstance(arg, DeviceArgument) and not isinstance(arg, PerBlock) for arg in given):
            raise UnsupportedError("a Device is one chip, with no SDMA workspaces and no ranks")
        cycles = self.machine["launch.cycles"] if latency is None else _cycles(latency, "latency")
        task = self._next_task(kernel.path.stem if name is None else name, after)
        return self._queue(Request.of(task, kernel, given, options, cycles, bool(together), when))

    def join(self, after: Iterable[Task] | None = None, name: str = "join") -> Task:
        """Queue a task that runs nothing, and ends when the given ones have."""
        return self._queue(Request(self._next_task(name, after)))

    def name(self, array: Any, name: str) -> None:
        """Make an array one buffer of the next run, which findings call by a name."""
        array = as_argument(array)
        if not hasattr(array, "dtype") or not isinstance(name, str):
            raise InputError("Device.name takes an array and its name")
        require_shareable(name, array)
        self._batch.names.append((name, array))

    def run(
        self,
        *,
        host: Iterable[Any] | None = None,
        observers: Sequence[Observer] = (),
        **options: Any,
    ) -> Result:
        """Run the tasks queued since the last run, with the options of `Kernel.run`.

        `host` is a generator that launches more tasks as the run goes. It yields a task or a list
        of tasks to wait for their end, or a number of cycles that it spends itself.
        """
        if (report := options.pop("report", None)) is not None:
            from npusim.api.report import drawn_run

            run = partial(self.run, host=host)
            return drawn_run(run, "the tasks", self.machine, report, observers, options)
        batch, chosen = self._batch, make_options(options)
        for key in options.keys() & _NOT_OF_A_RUN:
            raise InputError(f"{key} is an option of each launch", hint="pass it to Device.launch")
        require_observers(observers)
        if batch.is_running:
            raise InputError("the device is running already", hint="a host waits by yielding tasks")
        if not isinstance(host, Iterable | None):
            raise InputError(f"host must be a generator, not {host!r}")
        if host is None and not batch.tasks:
            raise InputError("nothing has been launched on the device since its last run")
        steps = None if host is None else self._steps(host)
        batch.is_running, batch.is_open = True, False
        try:
            return finished_run(
                lambda: TaskRun(self.machine, chosen, batch.requests, batch.names).run(
                    steps, observers
                ),
                chosen,
            )
        finally:
            self._batch = _Batch()

    def _steps(self, host: Iterable[Any]) -> Iterator[float | tuple[int, ...]]:
        self._batch.is_open = True
        for count, step in enumerate(host):
            if count == MAX_HOST_STEPS:
                raise LimitError(f"the host yields more than the limit of {MAX_HOST_STEPS:,} times")
            is_wait = isinstance(step, Task | Iterable)
            self._batch.is_open = False
            yield self._numbers(step) if is_wait else _cycles(step, "a host's time")
            self._batch.is_open = True
        self._batch.is_open = False

    def _next_task(self, name: str, after: Task | Iterable[Task] | None) -> Task:
        tasks = self._batch.tasks
        if not self._batch.is_open:
            raise InputError("during a run only its host can launch", hint="pass one as host=")
        if not isinstance(name, str):
            raise InputError(f"a task's name must be text, not {name!r}")
        if len(tasks) == MAX_TASKS:
            raise LimitError(f"a run has more tasks than the limit of {MAX_TASKS:,}")
        return Task(len(tasks), name, self._numbers(tasks[-1:] if after is None else after), self)

    def _queue(self, request: Request) -> Task:
        self._batch.tasks.append(request.task)
        self._batch.requests.append(request)
        return request.task

    def _numbers(self, tasks: Any) -> tuple[int, ...]:
        """Number the given tasks, leaving out those of earlier runs, which are over."""
        listed = list(tasks) if isinstance(tasks, Iterable) else [tasks]
        for task in listed:
            if not isinstance(task, Task) or task.device is not self:
                raise InputError(f"{task!r:.60} is not a task that this device has launched")
        current = self._batch.tasks
        ours = (each for each in listed if current[each.number : each.number + 1] == [each])
        return tuple(dict.fromkeys(each.number for each in ours))

    def __repr__(self) -> str:
        return f"<Device {self.machine.name}>"


def _cycles(value: Any, what: str) -> float:
    if not isinstance(value, Real) or value < 0 or not value <= MAX_CYCLES:
        raise InputError(f"{what} must be a number of cycles up to 10^12, not {value!r:.60}")
    return float(value)
