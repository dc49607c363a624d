"""The dependencies that PyPTO's runtime, hw-native-sys/simpler, derives from a task's tensors.

It keeps a map of which tasks write which views. Only a task that reads looks there, so a reader
follows earlier writers, but a writer follows no earlier reader, and a plain output no earlier
writer. In a manual scope the map is neither read nor written.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from npusim.integrations.pypto.requests import Operand, Submission
from npusim.integrations.pypto.tensors import Buffer, View

Overlap = Literal["none", "some", "covers"]
Box = list[range]


def overlap(reader: View, written: View) -> Overlap:
    """Judge as the runtime does whether a view meets another of its buffer, or holds all of it.

    Boxes in one row-major layout are compared axis by axis. Any other two views are taken to meet
    if the ranges from their first to their last elements do.
    """
    if reader.offset >= written.end or written.offset >= reader.end:
        return "none"
    mine, theirs = _box(reader), _box(written)
    if reader.strides != written.strides or mine is None or theirs is None:
        return "some"
    axes = list(zip(mine, theirs, strict=True))
    if any(a.start >= b.stop or b.start >= a.stop for a, b in axes):
        return "none"
    return "covers" if all(a.start <= b.start and b.stop <= a.stop for a, b in axes) else "some"


def _box(view: View) -> Box | None:
    """Place a view in the row-major array that its strides make of its buffer, if they make one."""
    if view.strides[-1] != 1 or 0 in view.strides:
        return None
    box, rest = [], view.offset
    spans = pairwise((view.buffer.data.size, *view.strides))
    for size, (outer, stride) in zip(view.shape, spans, strict=True):
        start, rest = divmod(rest, stride)
        if outer % stride or start + size > outer // stride:
            return None
        box.append(range(start, start + size))
    return box


class Dependencies:
    """Follows the tasks, by number, in the order in which they are submitted."""

    def __init__(self) -> None:
        self._writers: dict[Buffer, dict[View, list[int]]] = defaultdict(dict)
        self._creators: dict[Buffer, int] = {}
        self._followers: dict[int, list[int]] = defaultdict(list)

    def add(self, number: int, task: Submission) -> list[int]:
        """Record a task, and list those that it must follow."""
        after = list(task.after)
        if not task.is_manual:
            after += self._derive(task.operands)
        for role, view in task.operands:
            if role == "new":
                self._creators[view.buffer] = number
            elif role in ("inout", "out") and view.is_tracked and not task.is_manual:
                self._writers[view.buffer].setdefault(view, []).append(number)
        after = sorted(set(after))
        for earlier in after:
            self._followers[earlier].append(number)
        return after

    def before_access(self, view: View, *, writes: bool) -> list[int]:
        """List the tasks for which the orchestration waits before it touches a tensor itself."""
        tasks = [self._creators[view.buffer]] if view.buffer in self._creators else []
        for written, writers in self._writers[view.buffer].items():
            tasks += writers if overlap(view, written) != "none" else ()
        followers = (each for task in tasks for each in self._followers[task]) if writes else ()
        return sorted({*tasks, *followers})

    def _derive(self, operands: Sequence[Operand]) -> Iterator[int]:
        for role, view in operands:
            if view.buffer in self._creators:
                yield self._creators[view.buffer]
            if role not in ("in", "inout") or not view.is_tracked:
                continue
            writers = self._writers[view.buffer]
            for written in list(writers):
                found = overlap(view, written)
                if found == "covers" and role == "inout":
                    yield from writers.pop(written)  # Later readers follow them through this task.
                elif found != "none":
                    yield from writers[written]
