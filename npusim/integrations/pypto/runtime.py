"""Plays PyPTO's runtime: serves an orchestration's requests, as the host of a `Device`."""

import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

import numpy as np

from npusim.api.arrays import MAX_ARRAY_BYTES
from npusim.api.device import Device
from npusim.api.task_run import Task
from npusim.base.errors import Error, KernelError, LimitError, UnsupportedError
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.integrations.pypto.dependencies import Dependencies, overlap
from npusim.integrations.pypto.kernels import Unit
from npusim.integrations.pypto.orchestration import Child
from npusim.integrations.pypto.requests import Element, Fields, Submission
from npusim.integrations.pypto.tensors import DATA_TYPES, Buffer, View
from npusim.isa.numerics.formats import Format

MAX_SUBMISSIONS = 100_000
"""How many tasks and allocations one run may have."""
MAX_REQUESTS = 1_000_000
MAX_BLOCKS = 32767
"""The runtime keeps a task's block count in 16 bits."""
MAX_STEERING_BYTES = 1 << 20
"""A cycles-only run computes the tensors of 32- and 64-bit integers up to this size."""
_ALIGNMENT = 1024
"""The runtime pads what it allocates to a multiple of this, so a kernel may read that far."""
_PIPE_BUFFER = "gm_pipe_buffer"
_CREATED = re.compile(r"TensorCreateInfo\s+(\w+?)(?:_inline\d+)?(?:__\w+?)?(?:_ci)?\s*[({]")

Steps = Generator[float | list[Task], None, None]


class Runtime:
    """The state of one run. Tasks and allocations are numbered together, as they are submitted."""

    def __init__(
        self,
        device: Device,
        units: Callable[[tuple[int, ...]], Unit],
        arguments: Sequence[Buffer],
        *,
        has_values: bool,
    ) -> None:
        self._device = device
        self._units = units
        self._has_values = has_values
        self._buffers = list(arguments)
        self._dependencies = Dependencies()
        self._tasks: list[Task | None] = []
        """The device's task for each number. An allocation has none, since it ends at once."""
        self._after: list[list[int]] = []
        self._early: set[int] = set()
        self._ended: set[int] = set()
        """The tasks that the orchestration has waited for, and all that came before them."""
        self._writes: dict[Buffer, list[tuple[int, View]]] = defaultdict(list)
        self._skipped: set[Buffer] = set()
        self.before_write: Callable[[Buffer], None] = lambda buffer: None
        """Is called before anything that may change a buffer."""
        self.findings: list[Finding] = []

    def serve(self, child: Child) -> Steps:
        """Yield what the host of a `Device` does, until the orchestration returns."""
        for count, (request, place, words) in enumerate(child.requests()):
            fields = Fields(words, self._buffers)
            try:
                self._require_room(count)
                match request:
                    case "buffer":
                        self._allocate(fields, place)
                    case "allocated":
                        yield self._device.machine["runtime.submit_cycles"]
                        self._number(None, [], resolves_early=True)
                    case "task":
                        yield self._device.machine["runtime.submit_cycles"]
                        self._submit(fields.submission(), place)
                    case "read":
                        yield from self._wait(element := fields.element(), writes=False)
                        child.send([self._read(element, place)])
                    case "write":
                        yield from self._wait(element := fields.element(), writes=True)
                        self.before_write(element.view.buffer)
                        element.store(fields.number())
                    case _:
                        raise KernelError(fields.rest(), kind="trap")
            except Error as error:
                raise error.at(place) from None

    def _require_room(self, requests: int) -> None:
        if len(self._tasks) > MAX_SUBMISSIONS or requests > MAX_REQUESTS:
            limits = f"{MAX_SUBMISSIONS:,} tasks and allocations, or {MAX_REQUESTS:,} calls"
            message = f"the orchestration has passed the limit of {limits}"
            raise LimitError(message, hint="is a loop endless?")

    def _allocate(self, fields: Fields, place: Location) -> None:
        element = list(DATA_TYPES.values())[fields.number()]
        count, initial = fields.number(), fields.number()
        match = _CREATED.search(place.text or "")
        name = match[1] if match else f"the tensor of line {place.line}"
        if (size := count * element.size) > MAX_ARRAY_BYTES:
            raise LimitError(f"{name} is larger than the limit of {MAX_ARRAY_BYTES >> 30} GiB")
        padded = np.zeros(size + -size % _ALIGNMENT, np.uint8)
        if initial:
            padded.view(element.raw)[:] = initial % (1 << 8 * element.size)
        self._device.name(padded, name)
        self._buffers.append(Buffer(name, element, padded[:size].view(element.dtype)))

    def _number(self, task: Task | None, after: list[int], *, resolves_early: bool) -> None:
        if resolves_early:
            self._early.add(len(self._tasks))
        self._tasks.append(task)
        self._after.append(after)

    def _launched(self, numbers: Iterable[int]) -> list[Task]:
        return [task for number in numbers if (task := self._tasks[number])]

    def _submit(self, task: Submission, place: Location) -> None:
        number = len(self._tasks)
        if not all(0 <= each < number for each in task.after):
            raise KernelError("a task depends on an id that no earlier task has")
        after = self._dependencies.add(number, task)
        for role, view in task.operands:
            if role != "in":
                self.before_write(view.buffer)
            if role not in ("in", "untracked") and max(task.kernels) >= 0:
                self._writes[view.buffer].append((number, view))
        if max(task.kernels) < 0:
            launched = self._device.join(self._launched(after))
        else:
            launched = self._launch(task, after, place)
        self._number(launched, after, resolves_early=task.resolves_early)

    def _launch(self, task: Submission, after: list[int], place: Location) -> Task:
        if not 1 <= task.blocks <= MAX_BLOCKS:
            raise KernelError(f"a task has {task.blocks} blocks, and may have 1 to {MAX_BLOCKS}")
        unit, earlier = self._units(task.kernels), self._launched(after)
        self._widen_pipe_buffers(task, unit, place)
        is_staged = bool(earlier) and self._early.issuperset(after)
        options: dict[str, Any] = {}
        if task.predicate:
            self._require_computed(task.predicate.element)
            options["when"] = task.predicate.holds
        if not self._has_values and self._steers(task):
            options["values"] = True
        return self._device.launch(
            unit.compiled.kernel,
            *unit.arguments(task),
            blocks=task.blocks * (2 if unit.runs_twice else 1),
            after=earlier,
            name=unit.name,
            entry=unit.entry,
            sync=unit.compiled.sync_option,
            latency=self._device.machine[f"runtime.{'early' if is_staged else 'ready'}_cycles"],
            together=task.together,
            **options,
        )

    def _widen_pipe_buffers(self, task: Submission, unit: Unit, place: Location) -> None:
        """Give each direction of a two-way pipe its own slots, in a build that has room for one."""
        for position, (_, view) in enumerate(task.operands):
            needed, buffer = unit.pipe_buffers.get(position, 0) * task.blocks, view.buffer
            if buffer.name.startswith(_PIPE_BUFFER) and 0 < 2 * buffer.data.nbytes == needed:
                buffer.data = np.zeros(2 * buffer.data.size, buffer.data.dtype)
                self._device.name(buffer.data, buffer.name)
                message = f"{buffer.name} holds half the slots of {unit.name}, so npusim doubled it"
                hint = "before August 2026, both directions of a pipe shared their slots: recompile"
                self.findings.append(Finding("launch", "warning", message, (place,), hint))

    def _steers(self, task: Submission) -> bool:
        """Decide whether a cycles-only run computes a task, and note what will lack its values."""
        written = [view.buffer for role, view in task.operands if role != "in"]
        read = (view.buffer for role, view in task.operands if role not in ("out", "new"))
        steers = any(holds_indices(each.element, each.data.size) for each in written)
        if not steers or not self._skipped.isdisjoint(read):
            self._skipped.update(written)
        return steers

    def _require_computed(self, element: Element) -> None:
        if (buffer := element.view.buffer) in self._skipped:
            message = f"the orchestration needs {buffer.name}, which this cycles-only run skipped"
            raise UnsupportedError(message, hint="run with values")

    def _wait(self, element: Element, *, writes: bool) -> Steps:
        awaited = self._dependencies.before_access(element.view, writes=writes)
        if pending := [number for number in awaited if number not in self._ended]:
            yield self._launched(pending)
        while pending:
            if (number := pending.pop()) not in self._ended:
                self._ended.add(number)
                pending += self._after[number]

    def _read(self, element: Element, place: Location) -> int:
        """Give an element's bits, and warn if a task that nothing has waited for may write it."""
        self._require_computed(element)
        buffer = element.view.buffer
        writes = self._writes[buffer]
        writes[:] = [each for each in writes if each[0] not in self._ended]
        alone = element.view.only(element.offset)
        if racing := self._launched(n for n, view in writes if overlap(alone, view) != "none"):
            message = f"the orchestration reads {buffer.name} while {racing[0].label} may write it"
            hint = (
                "a read waits for no task of a manual scope, and no writer of a manual_dep tensor"
            )
            self.findings.append(Finding("race", "warning", message, (place,), hint))
        return element.load()


def holds_indices(element: Format, count: int) -> bool:
    """Whether a tensor is of the kind that steers tasks: a small one, of wide integers."""
    return not element.is_float and element.size >= 4 and count * element.size <= MAX_STEERING_BYTES
