"""A trace for Perfetto and Chrome, written as the run goes."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from npusim.core.action import QueueAction
from npusim.core.observer import Detail, Notes, Observer
from npusim.core.op import Op
from npusim.core.sync import Wait
from npusim.report.files import replacing

_SLACK = 4
"""A slice may start this many nanoseconds late, to make room for sync ops that take no time."""


@contextmanager
def tracing(target: str | Path, clock_mhz: float) -> Iterator[Observer]:
    """Yield an observer that writes the trace of a timing run, and complete the file afterwards."""
    with replacing(target) as file:
        file.write('{"displayTimeUnit":"ns","otherData":{"version":1},"traceEvents":[')
        yield _TraceWriter(file, clock_mhz)
        file.write("\n]}\n")


class _Slice(NamedTuple):
    """A slice's process and thread, and its times in nanoseconds, which are Perfetto's unit."""

    pid: int
    tid: int
    start: int
    end: int


class _TraceWriter(Observer):
    """Writes each core as a process, and each unit as one thread for each op that it overlaps.

    Perfetto ties an arrow's end to the slice that encloses it, so no slice is empty. It also turns
    an arrow to point at whichever slice starts later. So where a wait starts before its set, the
    arrow ends on a slice of the wait's last nanosecond.
    """

    needs = Detail.EVERY_OP

    def __init__(self, file: IO[str], clock_mhz: float) -> None:
        self._file = file
        self._cycle = 1000 / clock_mhz
        self._separator = "\n"
        self._processes: dict[str, int] = {}
        self._threads: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        """The time at which the last slice ends on each thread of each unit."""
        self._thread_count = 0
        self._flows = 0
        self._slices: Notes[_Slice] = Notes()

    def finished(self, op: Op) -> None:
        earlier = (*op.after, *op.signals) if isinstance(op, Wait) else op.after
        tails = [self._slices[each] for each in earlier if each in self._slices]
        latest = max((tail.start for tail in tails), default=0)
        head = whole = self._slices[op] = self._place(op, latest)
        details = {"at": str(op.site.location), "cycles": round(op.end - op.start, 1)}
        if op.core.task:
            details["task"] = op.core.task
        if detail := op.detail():
            details["detail"] = detail
        self._slice(whole, name=op.site.name, args=details)
        if isinstance(op, QueueAction):
            depth = {"depth": op.depth}
            self._event(ph="C", name="queue", pid=whole.pid, ts=whole.end / 1000, args=depth)
        if latest > whole.start:
            head = whole._replace(start=whole.end - 1)
            self._slice(head, name="released", cat="sync")
        for tail in tails:
            self._flows += 1
            flow = {"name": "sync", "cat": "sync", "id": self._flows}
            self._event(ph="s", **flow, **_position(tail))
            self._event(ph="f", bp="e", **flow, **_position(head))

    def _place(self, op: Op, earliest_end: int) -> _Slice:
        """Put an op on the first of its unit's threads that is free, or very nearly so."""
        core = op.core.track
        if core not in self._processes:
            self._processes[core] = len(self._processes) + 1
            self._event(ph="M", name="process_name", pid=len(self._processes), args={"name": core})
        pid, threads = self._processes[core], self._threads[core, op.unit]
        start, end = round(op.start * self._cycle), round(op.end * self._cycle)
        tid = next((tid for tid, free in threads.items() if free <= start + _SLACK), None)
        if tid is None:
            self._thread_count = tid = self._thread_count + 1
            self._event(ph="M", name="thread_name", pid=pid, tid=tid, args={"name": op.unit})
        start = max(start, threads.get(tid, 0))
        threads[tid] = end = max(end, start + 1, earliest_end + 1)
        return _Slice(pid, tid, start, end)

    def _slice(self, place: _Slice, **fields: Any) -> None:
        self._event(ph="X", **fields, **_position(place), dur=(place.end - place.start) / 1000)

    def _event(self, **event: Any) -> None:
        self._file.write(self._separator + json.dumps(event, separators=(",", ":")))
        self._separator = ",\n"


def _position(place: _Slice) -> dict[str, float]:
    return {"pid": place.pid, "tid": place.tid, "ts": place.start / 1000}
