"""The table of a run's tasks, and its critical path in words."""

from collections import defaultdict
from itertools import groupby

from npusim.base.finding import Cell, Table
from npusim.core.result import Result, TaskUse, task_label

MAX_ROWS = 30
_MAX_STEPS = 12


def task_table(result: Result, most: int = MAX_ROWS) -> Table:
    """List the tasks that ran a kernel. If there are too many, those of one kernel share a row."""
    ran = {number: task for number, task in enumerate(result.tasks) if task.blocks}
    critical = critical_cycles(result)
    groups: dict[object, list[int]] = defaultdict(list)
    for number, task in ran.items():
        groups[task.kernel if len(ran) > most else number].append(number)
    rows = [_row(numbers, ran, critical) for numbers in groups.values()]
    title = "Tasks by kernel" if len(ran) > most else "Tasks"
    if len(rows) > most:
        kept = sorted(range(len(rows)), key=lambda row: -float(rows[row][-1] or 0))[:most]
        title += f", {most} of {len(rows)}; --json has every task"
        rows = [rows[row] for row in sorted(kept)]
    cycles = "mean cycles" if len(ran) > most else "cycles"
    columns = ("task", "blocks", "on", "start", "end", cycles, "critical")
    width = len(columns) if result.cycles is not None else columns.index("start")
    return Table(title, columns[:width], tuple(row[:width] for row in rows))


def critical_cycles(result: Result) -> dict[int, int]:
    """Share a run's cycles among the tasks of its critical path: each has those since the last."""
    ends = [(result.tasks[number].end or 0, number) for number in result.critical_tasks]
    before = [0, *(end for end, _ in ends)]
    return {number: end - last for (end, number), last in zip(ends, before, strict=False)}


def critical_path(result: Result) -> str:
    """Name the tasks of the critical path in order, and say how long none of them was running."""
    path = [result.tasks[number] for number in result.critical_tasks]
    runs = [(name, len([*alike])) for name, alike in groupby(t.name for t in path if t.blocks)]
    if not runs:
        return ""
    steps = [name + f" ({count} times)" * (count > 1) for name, count in runs]
    if len(steps) > _MAX_STEPS:
        steps[_MAX_STEPS - 4 : -3] = [f"{len(steps) - _MAX_STEPS + 1} more"]
    idle = result.launch_cycles + result.cycles_between_tasks
    return (
        f"Critical path through the tasks: {' -> '.join(steps)}. "
        f"{idle:,} of its cycles go on launching them."
    )


def _row(numbers: list[int], ran: dict[int, TaskUse], critical: dict[int, int]) -> tuple[Cell, ...]:
    tasks = [ran[number] for number in numbers]
    first, others = tasks[0], len(tasks) - 1
    starts = [task.start for task in tasks if task.start is not None]
    ends = [task.end for task in tasks if task.end is not None]
    cycles = [task.cycles for task in tasks if task.cycles is not None]
    return (
        task_label(first.name, numbers[0]) + f" and {others:,} more" * bool(others),
        sum(task.blocks for task in tasks),
        first.occupies,
        min(starts, default=None),
        max(ends, default=None),
        round(sum(cycles) / len(cycles)) if cycles else None,
        sum(critical.get(number, 0) for number in numbers) or None,
    )
