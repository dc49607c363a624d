"""The table of a run's tasks, and the critical path through their graph."""

import math
from collections.abc import Sequence
from dataclasses import replace

from npusim.analysis.wording import listed
from npusim.base.finding import Finding
from npusim.core.launch import LaunchState, Outcome
from npusim.core.result import BufferUse, Result, TaskUse


def record_tasks(result: Result, outcome: Outcome) -> None:
    """Fill in what a result says of the tasks that shared its chip."""
    states = outcome.launches
    critical = _critical_path(states) if outcome.status == "ok" else set()
    result.tasks = [_use(state, state.launch.number in critical) for state in states]
    result.launch_cycles = min(
        (t.start for t in result.tasks if t.blocks and t.start is not None), default=0
    )
    peaks: dict[str, BufferUse] = {}
    for use in (use for state in states for use in state.launch.buffers):
        peaks[use.name] = max(peaks.get(use.name, use), use)
    result.buffers = list(peaks.values())


def with_running_tasks(fault: Finding, states: Sequence[LaunchState]) -> Finding:
    """Label a fault with the tasks that were running its file, one of which made it."""
    if not fault.locations or fault.locations[0].label:
        return fault
    where, *others = fault.locations
    running = [each.launch for each in states if each.started > each.ended]
    labels = [launch.label for launch in running if launch.kernel == where.path]
    label = f"in {'one of ' * (len(labels) > 1)}{listed(labels)}"
    return replace(fault, locations=(where.labelled(label), *others)) if labels else fault


def _critical_path(states: Sequence[LaunchState]) -> set[int]:
    """Go back from the task that ended last, each time to the one that last held it up."""
    timed = [(each.end, each.launch.number) for each in states if each.end is not None]
    number = max(timed)[1] if timed else None
    path = set()
    while number is not None and number not in path:
        path.add(number)
        number = states[number].cause
    return path


def _use(state: LaunchState, critical: bool) -> TaskUse:
    launch = state.launch
    ready, start, end = map(whole_cycles, (state.ready, state.start, state.end))
    return TaskUse(
        name=launch.name,
        start=start,
        end=end,
        cycles=None if start is None or end is None else end - start,
        kernel=launch.kernel,
        blocks=state.started if state.done else launch.blocks,
        occupies=launch.occupies if launch.blocks else None,
        after=tuple(launch.after),
        ready=ready,
        held_by=state.cause if state.ready is not None else None,
        critical=critical,
    )


def whole_cycles(cycles: float | None) -> int | None:
    """Round a time up to a cycle."""
    return None if cycles is None else math.ceil(round(cycles, 6))
