"""Ops as instructions. Each is reported when its unit gets to it."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from npusim.core.access import Access
from npusim.core.action import Action
from npusim.core.executed import OpTracer, Variable
from npusim.core.op import Op
from npusim.core.sync import Update
from npusim.core.task import Flow, ScalarLoad, ScalarStore, Task
from npusim.isa.numerics.formats import U8, Array
from npusim.isa.pto.ir.kinds import BUFFER
from npusim.isa.pto.ops.vector.sort import Merge
from npusim.isa.pto.ops.vector.ub_gather import Gather
from npusim.isa.pto.tracing.dependence import aligned, only
from npusim.isa.pto.tracing.frame import Frame, Move, Reported
from npusim.isa.pto.tracing.operands import named, viewed
from npusim.isa.pto.tracing.tasks import Dataflow
from npusim.isa.pto.tracing.variables import Cells, Register, Typed, is_number


class Issued(Reported, OpTracer):
    """An op as an instruction. This base is for one without data, and is reported at its end."""

    is_awaited = False
    """Whether its reply is a result, and so it ends when its stream has been given that."""

    def __init__(self, frame: Frame, op: Op, operands: Sequence[Register] = ()) -> None:
        super().__init__(op.site, frame)
        self.op = op
        self.operands = operands

    def finished(self) -> None:
        self.before()
        self._end()

    def _end(self) -> None:
        if not self.is_awaited:
            self.after()


class Spanning(Issued):
    """An op that reads at its start, and writes at its end."""

    def started(self) -> None:
        self.before()

    def finished(self) -> None:
        self._end()


class TaskInstruction(Spanning):
    """A task. Its variables are worked out only if a listener asks for them."""

    def __init__(
        self, frame: Frame, task: Task, operands: Sequence[Register], flow: Flow | None
    ) -> None:
        super().__init__(frame, task, operands)
        self._task = task
        self._flow = flow

    @cached_property
    def dataflow(self) -> Dataflow:
        """The task's variables and their relation."""
        return Dataflow(self._task, self._flow, self.operands)

    @cached_property
    def sources(self) -> list[Typed]:  # type: ignore[override]
        return self.dataflow.sources

    @cached_property
    def results(self) -> list[Typed]:  # type: ignore[override]
        return self.dataflow.results

    @property
    def is_move(self) -> bool:  # type: ignore[override]
        return self.dataflow.is_move

    @property
    def converts(self) -> bool:  # type: ignore[override]
        return self.dataflow.flow == "convert"

    @property
    def evaluate(self) -> Any:  # type: ignore[override]
        return self.dataflow.evaluate if self._task.results else None

    @property
    def depends(self) -> Any:  # type: ignore[override]
        return self.dataflow.depends if self.dataflow.is_known else None


class TimedAtomic(TaskInstruction):
    """A task that reads its sources at its start, and the values that it adds to at its end.

    An implicit move holds the sources meanwhile, and the instruction itself is reported at the end.
    """

    def __init__(
        self, frame: Frame, task: Task, operands: Sequence[Register], flow: Flow | None
    ) -> None:
        super().__init__(frame, task, operands, flow)
        task.publish = partial(self._publish, task.publish)  # type: ignore[method-assign]

    def started(self) -> None:
        self.sources = list(self.dataflow.sources)
        for place, source in enumerate(self.dataflow.inputs):
            self.sources[place] = Cells.of(source).copied()
            Move(self.site, self, [source], [self.sources[place]]).report()

    def _publish(self, publish: Any, staged: Any) -> None:
        for place, old in enumerate(self.dataflow.olds, len(self.dataflow.inputs)):
            self.sources[place] = Cells.of(old)
        publish(staged)

    def finished(self) -> None:
        self.report()


class GatherInstruction(Spanning):
    """A gather that may read anywhere in UB. Its sources are what it found, then the offsets."""

    op: Gather
    is_move = True

    def started(self) -> None:
        op, count = self.op, len(self.op.results)
        self.results = results = [named(each, "write", self.operands) for each in op.results]
        found = []
        for result, starts in zip(results, op.starts(), strict=True):
            within = np.arange(0, op.size, result.element.size)
            addresses = np.add.outer(starts, within).reshape(result.shape)
            cells = Cells(
                str(op.base.name), result.element, op.base.space, addresses, result.load()
            )
            found.append(cells.holding(cells.in_memory(), None))
        offsets = [named(each, "read", self.operands) for each in op.sources]
        self.sources = [*found, *offsets]
        self.evaluate = lambda sources: sources[:count]
        self.depends = lambda result, indices: [
            *only(result, indices, count),
            *only(
                result, aligned(found[result].load().shape, indices, offsets[result].shape), count
            ),
        ]
        self.before()


class MergeInstruction(Spanning):
    """A merge of records, which may end before its result is full."""

    op: Merge
    is_move = True

    def started(self) -> None:
        self.sources = [named(each, "read", self.operands) for each in self.op.sources]
        self._target = Cells.of(named(self.op.results[0], "write", self.operands))
        merged = self.op.merge([each.load() for each in self.sources])[1:]
        lengths = np.array([len(records) for records in merged])
        live = np.arange(self._target.load().shape[1]) < lengths[:, None]
        self.results = [self._target.holding(self._rows(merged), live)]
        self.evaluate = lambda sources: [self._rows(self.op.merge(sources)[1:])]
        self.before()

    def _rows(self, merged: Sequence[Array]) -> Array:
        rows = np.zeros_like(self._target.load())
        for row, records in zip(rows, merged, strict=True):
            row[: len(records)] = records
        return rows


class ScalarAccess(Spanning):
    """The scalar unit moves one value. That of a store is the operand before its buffer."""

    is_move = True

    def __init__(
        self, frame: Frame, op: ScalarLoad | ScalarStore, operands: Sequence[Register]
    ) -> None:
        super().__init__(frame, op, operands)
        others = list(operands)
        moved: Variable
        if isinstance(op, ScalarLoad):
            moved = named(op.source, "read", operands)
        else:
            buffer = next(n for n, each in enumerate(others) if BUFFER.holds(each.value.type))
            moved, self.results = others.pop(buffer - 1), [named(op.target, "write", operands)]
        self.sources = [moved, *(each.as_address() for each in others if each.has_elements)]
        count = len(self.sources)
        self.evaluate = lambda sources: [viewed(sources[0], self.results[0].load().dtype)]
        self.depends = lambda result, indices: only(0, indices, count)


class Bookkeeping(Issued):
    """An op that works on a signal or a queue at its end. Only its footprint says on what."""

    def __init__(self, frame: Frame, op: Action | Update, operands: Sequence[Register]) -> None:
        super().__init__(frame, op, operands)
        self._word = named(op.word, "read", operands) if isinstance(op, Update) else None
        op.publish = partial(self._publish, op.publish)  # type: ignore[method-assign]

    def _publish(self, publish: Any, staged: Any) -> Any:
        numbers = [each for each in self.operands if is_number(each.value.type)]
        self.sources = [*self._cells("write"), *numbers]
        return publish(staged)

    def _cells(self, but: str) -> list[Cells]:
        assert self.op is not None
        if self._word:
            return [Cells.of(self._word)]
        return [_octets(access) for access in self.op.footprint() if access.kind != but]

    def finished(self) -> None:
        self.results = self._cells("read")
        super().finished()


def _octets(access: Access) -> Cells:
    addresses = np.add.outer(access.starts(), np.arange(access.size)).ravel()
    name, blank = str(access.name or access.space.name.upper()), np.zeros(addresses.size, U8.dtype)
    cells = Cells(name, U8, access.space, addresses, blank, None, access.kind)  # type: ignore
    return cells.holding(cells.in_memory(), None)
