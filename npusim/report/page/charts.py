"""The figures behind the page's charts of buffers and of the roofline."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from npusim.core.activity import Activity
from npusim.core.profile import Lifetime
from npusim.core.result import Result
from npusim.report.text import size_text

COLUMNS = 360
"""How many slices of the run a buffer's chart has."""


def buffer_charts(result: Result, activity: Activity) -> list[dict[str, Any]]:
    """Give each buffer's live bytes over the run, beside its size and the terminal's peak."""
    lifetimes: dict[str, list[Lifetime]] = defaultdict(list)
    for lifetime in result.lifetimes:
        lifetimes[lifetime.buffer].append(lifetime)
    peaks = {use.name.upper(): use.peak for use in result.buffers}
    edges = np.linspace(0, result.running_cycles, COLUMNS + 1) + result.launch_cycles
    charts = []
    for name in dict.fromkeys([*(name for name in peaks if name in lifetimes), *lifetimes]):
        live, size = _live_bytes(lifetimes[name], edges), activity.capacities.get(name)
        if name in peaks:  # Writes that overlap in time and in part are counted twice.
            live = [min(each, peaks[name]) for each in live]
        caption = f"up to {size_text(max(live))} live" + (f", of {size_text(size)}" if size else "")
        charts.append(
            {"name": name, "caption": caption, "live": live, "size": size, "peak": peaks.get(name)}
        )
    return charts


def _live_bytes(lifetimes: Sequence[Lifetime], edges: Any) -> list[int]:
    """Give the most bytes that are live at once between each two edges."""
    sizes, starts, ends = np.array(
        [each[1:] for each in lifetimes if each.end > each.start] or [(0, 0, 0)]
    ).T
    times, changes = np.concatenate([starts, ends]), np.concatenate([sizes, -sizes])
    order = np.lexsort((changes, times))
    times, levels = times[order], np.concatenate([[0], np.cumsum(changes[order])])
    firsts, lasts = np.searchsorted(times, edges[:-1], "right"), np.searchsorted(times, edges[1:])
    return [int(levels[first : last + 1].max()) for first, last in zip(firsts, lasts, strict=True)]


def roofline_chart(result: Result) -> dict[str, Any] | None:
    """Give a run's rate of work and its roofs, each memory's with the bytes that it moved."""
    if not (result.roofline and result.traffic):
        return None
    operations, moved, peak, memory_rate, l2_rate = result.roofline
    cycles = max(result.running_cycles, (result.drain_cycles or 0) - result.launch_cycles)
    if l2_rate is None:
        memories = [("memory", moved, memory_rate)]
    else:
        in_l2, in_hbm = result.traffic.l2_bytes or 0, result.traffic.hbm_bytes or 0
        memories = [("L2", in_l2, l2_rate), ("HBM", in_hbm, memory_rate)]
    return {
        "achieved": operations / cycles,
        "peak": peak,
        "memories": [
            {"name": name, "rate": rate, "intensity": operations / size if size else None}
            for name, size, rate in memories
        ],
    }
