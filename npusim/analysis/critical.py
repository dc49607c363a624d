"""Follows the critical path as the run goes, in memory that does not grow with its length."""

from collections import defaultdict

from npusim.analysis.verdict import ISSUE, judge
from npusim.core.launch import Launch
from npusim.core.observer import Detail, Notes, Observer
from npusim.core.op import Core, Op
from npusim.core.profile import SiteUse
from npusim.core.result import Result
from npusim.core.sync import Barrier, Poll, Signal, Wait

FOLD_DEPTH = 512
"""A chain of this many links is replaced by its totals."""
_WAITING = (Wait, Barrier, Poll)


class _Tally:
    """The count and the cycles of one instruction's ops on one kind of unit."""

    def __init__(self, op: Op) -> None:
        self.site = op.site
        self.unit = op.core.unit_name(op.unit)
        self.ops = 0
        self.cycles = 0.0


_Key = tuple[_Tally | None, _Tally | None]
"""What cycles are charged to: (worker, None), (waiter, awaited), or (None, None) for issue."""


class _Link:
    """The longest chain of ops that ends with one op: that op's cycles, and the link before it."""

    __slots__ = ("before", "cycles", "depth", "end", "worker")

    def __init__(
        self, before: "_Link | None", end: float, cycles: dict[_Key, float], worker: _Tally | None
    ) -> None:
        self.before = before
        self.end = end
        self.cycles = cycles
        self.worker = worker
        """The last op of the chain that did work."""
        self.depth: int = before.depth + 1 if before else 0

    def fold(self) -> None:
        """Take the cycles of all earlier links into this one, and let them go."""
        totals: dict[_Key, float] = defaultdict(float)
        link: _Link | None = self
        while link:
            for key, cycles in link.cycles.items():
                totals[key] += cycles
            link = link.before
        self.before, self.cycles, self.depth = None, totals, 0


class CriticalPath(Observer):
    """Follows the critical path of a timing run, and fills `Result.profile`."""

    needs = Detail.EVERY_OP

    def __init__(self, launch_cycles: float) -> None:
        self._origin = self._longest = self._latest = _Link(None, launch_cycles, {}, None)
        self._links: Notes[_Link] = Notes()
        self._tallies: dict[tuple[int, str, str], _Tally] = {}
        self._first: dict[Core, _Link] = {}
        """The link that each running core's block had to wait for before it could start."""
        self._idle_since: dict[Core, dict[str, float]] = {}
        self._last: dict[Core, _Link] = {}
        self._ends: dict[int | None, _Link] = {}
        """The link with which each launch's latest core ended."""

    def issued(self, op: Op) -> None:
        core = op.core
        if core not in self._first:
            self._first[core] = self._ends.get(core.follows, self._origin)
            self._idle_since[core] = {}

    def finished(self, op: Op) -> None:
        core, cause, tally = op.core, op.cause, self._tally(op)
        before = (self._links.get(cause) if cause else None) or self._first[core]
        if before.depth >= FOLD_DEPTH:
            before.fold()
        only_waits, end, ready = isinstance(op, _WAITING), op.end, before.end
        begin = end if only_waits else op.start
        cycles: dict[_Key, float]
        if begin > ready:
            issued = min(max(op.issued, ready), begin)  # any later delay is the op's own
            cycles = {(tally, None): end - issued, (None, None): issued - ready}
        else:
            cycles = {(tally, None): end - ready} if end > ready else {}
        idle_since = self._idle_since[core]
        free = idle_since.get(op.unit, 0)
        if cause and before.worker and (cause.unit != op.unit or cause.core is not core):
            idle = min(begin, ready) - max(op.issued, free)
            if idle > 0:
                cycles[tally, before.worker] = idle
        if end > free:
            idle_since[op.unit] = end
        worker = before.worker if only_waits or isinstance(op, Signal) else tally
        self._links[op] = link = _Link(before, max(end, ready), cycles, worker)
        if core.kind != "sdma":
            self._extend(core, link)

    def _extend(self, core: Core, link: _Link) -> None:
        if link.end >= self._last.get(core, self._origin).end:
            self._last[core] = link
            if link.end >= self._longest.end:
                self._longest = link

    def _tally(self, op: Op) -> _Tally:
        key = id(op.site), op.core.kind, op.unit  # the tally keeps the site, and so its id, alive
        tally = self._tallies.get(key)
        if tally is None:
            tally = self._tallies[key] = _Tally(op)
        tally.ops += 1
        tally.cycles += op.end - op.start
        return tally

    def completed(self, launch: Launch) -> None:
        self._ends.setdefault(launch.number, self._latest).fold()

    def retired(self, core: Core) -> None:
        if core in self._last:
            self._ends[core.launch] = self._latest = self._last.pop(core)
        self._first.pop(core, None)
        self._idle_since.pop(core, None)

    def conclude(self, result: Result) -> None:
        if result.status != "ok" or not result.units:
            return
        self._longest.fold()
        totals = self._longest.cycles
        path: dict[str, float] = defaultdict(float)
        waits: dict[_Tally | None, list[tuple[float, str]]] = defaultdict(list)
        for (tally, awaited), cycles in totals.items():
            if awaited:
                words = f"{awaited.site.name} at {result.brief(awaited.site.location)}"
                waits[tally].append((cycles, words))
            elif cycles:
                path[tally.unit if tally else ISSUE] += cycles
        sites = [
            SiteUse(
                tally.site.name,
                tally.site.location,
                tally.unit,
                tally.ops,
                tally.cycles,
                totals.get((tally, None), 0),
                sum(cycles for cycles, _ in waits[tally]),
                max(waits[tally])[1] if waits[tally] else None,
                tally.site.dtype,
            )
            for tally in self._tallies.values()
        ]
        result.profile = judge(result, path, sites)
