"""Puts what bounds a kernel into plain words. `tuning` then names the causes behind that."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import pairwise

from npusim.core.load import Load
from npusim.core.profile import Profile, SiteUse
from npusim.core.result import Result

ISSUE = "issue"
"""The part of the critical path between ops: scalar code, decode and the latency of flags."""
SATURATED = 0.8
"""A unit that is busy for this share of a run bounds it."""
MEMORY_SATURATED = 0.7
"""HBM or L2 bounds a run at this share, since they stand idle while the first accesses start."""
NOTEWORTHY = 0.1
_MOSTLY = 0.5


def judge(result: Result, path: Mapping[str, float], sites: list[SiteUse], load: Load) -> Profile:
    """Build the profile of a finished timing run, and word what bounds it."""
    running = result.running_cycles
    bound, share, mean = _busiest(result, load)
    if result.tasks:  # the path starts at cycle 0, and holds the launches as time between ops
        between = result.cycles_between_tasks
        issue = max(path.get(ISSUE, 0) - between - result.launch_cycles, 0)
        path = {**path, ISSUE: issue, "launch": between}
    ordered = dict(sorted(path.items(), key=lambda item: -item[1]))
    busy = f"busy {share:.0%} of the time" + " on its busiest core" * (share - mean >= NOTEWORTHY)
    limit, sentence = (
        _memory_limit(result)
        or (share >= SATURATED and (bound, f"Bound by {bound}: it is {busy}."))
        or _chain_limit(result)
        or (None, f"No unit is saturated: the busiest, {bound}, is {busy}.")
    )
    sentences = [sentence]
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
    return Profile("\n".join(sentences), bound, 1 / share if share else 1, ordered, sites, limit)


def _busiest(result: Result, load: Load) -> tuple[str, float, float]:
    """Find the busiest unit, its share of the run on its busiest core, and its mean share."""
    outlived = (result.drain_cycles or 0) > (result.cycles or 0)
    awaited = [unit for unit in result.units if not (outlived and unit.is_engine)]
    by_place: dict[str, Counter[object]] = defaultdict(Counter)
    for (_, place), core in load.cores.items():
        for name, cycles in core.busy.items():
            by_place[name][place] += cycles  # type: ignore[assignment]
    peaks = {u.name: max(by_place[u.name].values(), default=u.busy) for u in result.units}
    unit = max(awaited or result.units, key=lambda unit: peaks[unit.name])
    share, mean = (result.shares(each)[0] for each in (unit._replace(busy=peaks[unit.name]), unit))
    return unit.name, min(share, 1), min(mean, 1)


def _memory_limit(result: Result) -> tuple[str, str] | None:
    traffic = result.traffic
    if traffic is None:
        return None
    share, name = max((traffic.hbm_busy or 0, "HBM"), (traffic.l2_busy or 0, "L2"))
    if share < MEMORY_SATURATED:
        return None
    rate = traffic.hbm_gb_per_s if name == "HBM" else traffic.gb_per_s
    return name, f"{name}-bound: {name} is busy {share:.0%} of the time, at {rate:,.0f} GB/s."


def _chain_limit(result: Result) -> tuple[str, str] | None:
    """Blame the dependencies if most tasks on the critical path waited for them, or the host."""
    path = result.critical_tasks
    tasks = [result.tasks[number] for number in path]
    ran = [task for task in tasks if task.blocks]
    awaited = sum(earlier in result.tasks[later].after for earlier, later in pairwise(path))
    launching = result.cycles_between_tasks / result.running_cycles
    if len(ran) < 2 or 2 * awaited < len(path) - 1:
        sentence = f"Bound by the host: {launching:.0%} of the time goes on submitting tasks."
        return ("host", sentence) if launching >= _MOSTLY else None
    sentence = f"Bound by the tasks' dependencies: {len(ran)} of them run one after another"
    if launching >= NOTEWORTHY:
        sentence += (
            f", and {launching:.0%} of the time goes on starting the next. "
            "Fusing tasks of that chain would save their launches"
        )
    return "dependencies", f"{sentence}."
