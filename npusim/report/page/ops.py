"""The timeline as parallel arrays, with each distinct text and instruction stored once.

Tasks follow the ops in the same arrays, on a track of their own, so the page treats both alike.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import count
from typing import Any

from npusim.base.location import Location
from npusim.core.activity import Activity, Interval, SpanContext, UnitTrack
from npusim.core.result import Result, Span, task_label
from npusim.report.page.source import Listing

NONE = -1


def timeline_data(result: Result, activity: Activity, listing: Listing) -> dict[str, Any]:
    """Pack a run's ops and tasks, its tracks and its critical path."""
    spans, contexts, tracks = [*activity.spans], [*activity.contexts], [*activity.tracks]
    if result.tasks:
        tasks, their_contexts = _tasks(result, len(spans), len(tracks))
        spans, contexts = spans + tasks, contexts + their_contexts
        tracks.append(UnitTrack("tasks", "tasks", "tasks", [], [], []))
    task_ops = {span.name: op for op, span in enumerate(spans) if op >= len(activity.spans)}
    texts: dict[Hashable, int] = defaultdict(count().__next__)
    sites: dict[Hashable, int] = defaultdict(count().__next__)
    places = {(span.name, id(span.location)): span for span in spans}
    ops = {
        "site": [sites[span.name, id(span.location)] for span in spans],
        "track": [context.track for context in contexts],
        "kind": [texts[context.kind] for context in contexts],
        "core": [texts[context.core] for context in contexts],
        "iteration": [texts[context.iteration.removeprefix(" in ")] for context in contexts],
        "detail": [texts[span.detail] for span in spans],
        "task": [task_ops.get(span.task or "", NONE) for span in spans],
        "issued": _times(span.issued for span in spans),
        "start": _times(span.start for span in spans),
        "end": _times(span.end for span in spans),
        "cause": [NONE if span.cause is None else span.cause for span in spans],
        "awaited": [span.waited_for for span in spans],
    }
    return {
        "ops": ops,
        "firstTask": len(activity.spans),
        "texts": list(texts),
        "sites": [_site(span, result, listing) for span in places.values()],
        "tracks": [_track(track) for track in tracks],
        "critical": activity.critical,
        "criticalTasks": [len(activity.spans) + number for number in result.critical_tasks],
        "status": result.status,
        "launch": result.launch_cycles,
        "cycles": result.cycles or 0,
        "drain": result.drain_cycles or 0,
        "clock": result.clock_mhz,
    }


def _tasks(result: Result, first: int, track: int) -> tuple[list[Span], list[SpanContext]]:
    """Make a span of each task. One that never started stands at the end of the run."""
    spans, contexts, now = [], [], result.cycles or 0
    for number, task in enumerate(result.tasks):
        start = now if task.start is None else task.start
        blocks = f"{task.blocks:,} on {task.occupies} cores" if task.blocks else "none"
        spans.append(
            Span(
                task_label(task.name, number),
                start,
                now if task.end is None else task.end,
                "tasks",
                "tasks",
                Location(path=task.kernel),
                issued=start if task.ready is None else task.ready,
                detail=blocks.replace("cluster cores", "clusters"),
                waited_for=tuple(first + earlier for earlier in task.after),
                cause=None if task.held_by is None else first + task.held_by,
            )
        )
        contexts.append(SpanContext(track, "", "", "cut" if task.end is None else "work"))
    return spans, contexts


def _site(span: Span, result: Result, listing: Listing) -> tuple[str, str, int, str]:
    """Give an instruction's name, its place in words, its row of the source, and its origin."""
    where, row = span.location.abridged(), listing.row(span.location)
    is_placed = where.line is not None or where.pc is not None
    place = result.brief(where) if is_placed else ""
    origin = where.origin or where.symbol or ("" if is_placed else where.path)
    return span.name, place, NONE if row is None else row, origin or ""


def _track(track: UnitTrack) -> dict[str, Any]:
    """Pack a track. A set of intervals that equals the one before is left out."""
    core, unit, name, busy, running, occupied = track
    return {
        "core": core,
        "unit": unit,
        "name": name,
        "busy": _edges(busy),
        "running": None if running == busy else _edges(running),
        "occupied": None if occupied == running else _edges(occupied),
    }


def _edges(intervals: Iterable[Interval]) -> list[float]:
    return _times(edge for interval in intervals for edge in interval)


def _times(cycles: Iterable[float]) -> list[float]:
    """Round times to hundredths of a cycle, and write whole ones without a point."""
    rounded = (round(each, 2) for each in cycles)
    return [int(each) if each == int(each) else each for each in rounded]
