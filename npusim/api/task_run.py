"""One run of a `Device`: turns its tasks into launches on a shared chip."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from npusim.api.kernel import Kernel
from npusim.api.session import graded, observers_for, simulate
from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.base.text import plural
from npusim.core.launch import Host, Launch, Ops, Stream
from npusim.core.observer import Detail, Observer, needed_by
from npusim.core.op import SCALAR
from npusim.core.options import Options
from npusim.core.result import Result, task_label
from npusim.core.task import Task as TileTask
from npusim.isa.pto.hardware.state import Device as LaunchContext
from npusim.isa.pto.program import PtoProgram
from npusim.machines import Machine
from npusim.memory.chip import ChipMemory, Named, allocation_of, require_shareable
from npusim.memory.host import Mapped, PerBlock


@dataclass(frozen=True, eq=False)
class Task:
    """A launch on a `Device`, which later ones can name in `after`."""

    number: int
    """Its position in `Result.tasks`."""
    name: str
    after: tuple[int, ...] = field(repr=False)
    device: object = field(repr=False)

    @property
    def label(self) -> str:
        """What findings call the task, since several may have one name."""
        return task_label(self.name, self.number)


@dataclass
class Request:
    """All that was given to `Device.launch` for a task. A join has no kernel."""

    task: Task
    kernel: Kernel | None = None
    args: Sequence[Any] = ()
    arrays: Sequence[Named] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    latency: float = 0
    together: bool = False
    when: Callable[[], bool] | None = None

    @classmethod
    def of(
        cls,
        task: Task,
        kernel: Kernel,
        args: Sequence[Any],
        options: Mapping[str, Any],
        latency: float,
        together: bool,
        when: Callable[[], bool] | None,
    ) -> Self:
        """Make the request for a kernel, and refuse arrays that tasks cannot share."""
        arrays: list[Named] = []
        parameters = kernel.program.parameters(Options(**options))
        for parameter, arg in zip(parameters, args, strict=False):
            name = f"{parameter.name} of {task.label}"
            each = arg.values if isinstance(arg, PerBlock) else [arg]
            arrays += [(name, array) for array in each if isinstance(array, np.ndarray)]
        for name, array in arrays:
            require_shareable(name, array)
        return cls(task, kernel, args, arrays, options, latency, together, when)


class TaskRun:
    """Stands for the host in a run: it empties the lists of requests and names as they fill."""

    def __init__(
        self, machine: Machine, options: Options, requests: list[Request], names: list[Named]
    ) -> None:
        self._machine, self._options = machine, options
        self._requests, self._names = requests, names
        self._memory = ChipMemory()
        self._on_chip: dict[Any, Any] = {}
        self._detail = Detail.NONE

    def run(
        self, steps: Iterator[float | tuple[int, ...]] | None, observers: Sequence[Observer]
    ) -> Result:
        """Run the requests, and those that a host adds between its steps."""
        watching = [*observers_for(self._machine, self._options, tasks=True), *observers]
        self._detail = needed_by(watching)
        result = simulate("", [], self._machine, self._options, watching, self._host(steps))
        result.kernel = plural(len(result.tasks), "task")
        if not any(task.blocks for task in result.tasks):
            idle = Finding("arguments", "warning", "no kernel was launched, so nothing was checked")
            result.findings = graded([*result.findings, idle], self._options)
        return result

    def _host(self, steps: Iterator[float | tuple[int, ...]] | None) -> Host:
        awaited: list[int] = []
        yield from self._launches(awaited, grows=steps is not None)
        for step in steps or ():
            yield from self._launches(awaited, grows=True)
            yield step
            awaited += step if isinstance(step, tuple) else ()
        yield from self._launches(awaited, grows=True)

    def _launches(self, awaited: list[int], *, grows: bool) -> Iterator[Launch]:
        """Make a launch of each request so far.

        If more may come, each buffer is the whole allocation, for later views of it to lie in.
        """
        requests = list(self._requests)
        arrays = [*self._names, *(each for request in requests for each in request.arrays)]
        self._requests.clear()
        self._names.clear()
        self._memory.add([(n, allocation_of(a)) for n, a in arrays] if grows else arrays)
        for request in requests:
            launch = self._launch(request)
            launch.awaited = tuple(awaited)
            awaited.clear()
            yield launch

    def _launch(self, request: Request) -> Launch:
        task, kernel = request.task, request.kernel
        if kernel is None:
            return Launch(start=lambda *_: [], blocks=0, name=task.name, after=task.after)
        options = replace(self._options, timing=self._options.timed, **request.options)
        context = LaunchContext(self._machine, options, self._memory.space, detail=self._detail)
        context.prefix, context.on_chip = f"{task.label} ", self._on_chip
        assert isinstance(kernel.program, PtoProgram)
        args = [self._placed(arg) for arg in request.args]
        launch = kernel.program.launch_on(context, args)
        launch.name, launch.kernel, launch.after = task.name, str(kernel.path), task.after
        launch.latency, launch.together = request.latency, request.together
        launch.occupies, launch.when = context.occupies, request.when
        launch.addresses = [self._memory.place(array).address for _, array in request.arrays]
        if launch.together and launch.blocks > launch.slots:
            raise InputError(
                f"the {launch.blocks} blocks of {task.label} cannot start together: "
                f"{self._machine.name} has room for {launch.slots}"
            )
        start, computes = launch.start, options.values and not self._options.values

        def start_on_chip(block: int, slot: int) -> list[Stream]:
            streams = start(block, slot)
            for core, _ in streams:
                core.task, core.track = task.label, f"{core.kind} {core.number}"
            return [Stream(core, _computed(ops) if computes else ops) for core, ops in streams]

        launch.start = start_on_chip
        return launch

    def _placed(self, arg: Any) -> Mapped | Any:
        if isinstance(arg, PerBlock):
            return PerBlock([self._placed(each) for each in arg.values])
        return self._memory.place(arg) if isinstance(arg, np.ndarray) else arg


def _computed(ops: Ops) -> Ops:
    """Make a stream's ops take effect in a cycles-only run, until one reads what that skipped."""
    reply, is_known = None, True
    while True:
        try:
            op = ops.send(reply)
        except StopIteration:
            return
        if is_known and isinstance(op, TileTask):
            is_known = not any(source.stale for source in op.sources)
        if is_known and (op.unit != SCALAR or isinstance(op, TileTask)):
            op.essential = True
        reply = yield op
