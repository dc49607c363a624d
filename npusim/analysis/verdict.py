"""Puts what bounds a kernel into plain words."""

from collections.abc import Mapping

from npusim.core.profile import Profile, SiteUse
from npusim.core.result import Result

ISSUE = "issue"
"""The part of the critical path between ops: scalar code, decode and the latency of flags."""
SATURATED = 0.8
"""A unit that is busy for this share of a run bounds it."""
NOTEWORTHY = 0.1


def judge(result: Result, path: Mapping[str, float], sites: list[SiteUse]) -> Profile:
    """Build the profile of a finished timing run, and word what bounds it."""
    running = result.running_cycles
    outlived = (result.drain_cycles or 0) > (result.cycles or 0)
    awaited = [unit for unit in result.units if not (outlived and unit.is_engine)]
    bound = max(awaited or result.units, key=lambda unit: unit.busy)
    share = min(result.shares(bound)[0], 1)
    headroom = 1 / share if share else 1
    if result.tasks:  # the path starts at cycle 0, and holds the launches as time between ops
        between = result.cycles_between_tasks
        issue = max(path.get(ISSUE, 0) - between - result.launch_cycles, 0)
        path = {**path, ISSUE: issue, "launch": between}
    ordered = dict(sorted(path.items(), key=lambda item: -item[1]))
    busy = f"busy {share:.0%} of the time"
    if share >= SATURATED:
        sentences = [f"Bound by {bound.name}: it is {busy}, within {headroom:.2f}x of its limit."]
    else:
        sentences = [
            f"No unit is saturated: the busiest, {bound.name}, is {busy}, so more overlap or "
            f"better balance could gain up to {headroom:.1f}x."
        ]
    shares = [
        f"{n / running:.0%} {unit}" for unit, n in ordered.items() if n >= NOTEWORTHY * running
    ]
    top = max(sites, key=lambda site: site.critical, default=None)
    if shares and top:
        sentences.append(
            f"The critical path is {', '.join(shares)}; its costliest op is {top.name} at "
            f"{result.brief(top.location)} ({top.critical:,.0f} cycles)."
        )
    if result.launch_cycles > running:
        sentences.append("The launch takes longer than the kernel itself.")
    return Profile("\n".join(sentences), bound.name, headroom, ordered, sites)
