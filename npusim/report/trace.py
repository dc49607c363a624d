"""A trace for Perfetto and Chrome, written as the run goes."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from npusim.core.action import QueueAction
from npusim.core.observer import Detail, Notes, Observer
from npusim.core.op import Op
from npusim.core.sync import Wait
from npusim.report.files import replacing


@contextmanager
def tracing(target: str | Path, clock_mhz: float) -> Iterator[Observer]:
    """Yield an observer that writes the trace of a timing run, and complete the file afterwards."""
    with replacing(target) as file:
        file.write('{"displayTimeUnit":"ns","otherData":{"version":1},"traceEvents":[')
        yield _TraceWriter(file, clock_mhz)
        file.write("\n]}\n")


class _TraceWriter(Observer):
    """Writes each core as a process, and each unit as one thread for each op that it overlaps."""

    needs = Detail.EVERY_OP

    def __init__(self, file: IO[str], clock_mhz: float) -> None:
        self._file = file
        self._clock_mhz = clock_mhz
        self._separator = "\n"
        self._processes: dict[str, int] = {}
        self._lanes: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
        """The time at which the last slice ends on each thread of each unit."""
        self._threads = 0
        self._flows = 0
        self._places: Notes[dict[str, Any]] = Notes()

    def finished(self, op: Op) -> None:
        start, end = self._microseconds(op.start), self._microseconds(op.end)
        place = self._places[op] = {**self._thread(op, start, end), "ts": start}
        details = {"at": str(op.site.location), "cycles": round(op.end - op.start, 1)}
        if op.core.task:
            details["task"] = op.core.task
        if detail := op.detail():
            details["detail"] = detail
        self._event(ph="X", name=op.site.name, dur=round(end - start, 3), args=details, **place)
        if isinstance(op, QueueAction):
            self._event(ph="C", name="queue", pid=place["pid"], ts=end, args={"depth": op.depth})
        for earlier in (*op.after, *op.signals) if isinstance(op, Wait) else op.after:
            if earlier in self._places:
                self._flows += 1
                flow = {"name": "sync", "cat": "sync", "id": self._flows}
                arrival = end if isinstance(op, Wait) else start
                self._event(ph="s", **flow, **self._places[earlier])
                self._event(ph="f", bp="e", **flow, **place | {"ts": arrival})

    def _microseconds(self, cycle: float) -> float:
        return round(cycle / self._clock_mhz, 3)

    def _thread(self, op: Op, start: float, end: float) -> dict[str, int]:
        core = op.core.track
        if core not in self._processes:
            self._processes[core] = len(self._processes) + 1
            self._event(ph="M", name="process_name", pid=len(self._processes), args={"name": core})
        pid, lanes = self._processes[core], self._lanes[core, op.unit]
        tid = next((tid for tid, free in lanes.items() if free <= start), None)
        if tid is None:
            self._threads = tid = self._threads + 1
            self._event(ph="M", name="thread_name", pid=pid, tid=tid, args={"name": op.unit})
        lanes[tid] = end
        return {"pid": pid, "tid": tid}

    def _event(self, **event: Any) -> None:
        self._file.write(self._separator + json.dumps(event, separators=(",", ":")))
        self._separator = ",\n"
