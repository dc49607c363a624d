"""Follows the critical path as the run goes, in memory that does not grow with its length."""

from collections import defaultdict
from math import inf

from npusim.analysis.verdict import ISSUE, judge
from npusim.core.launch import Launch
from npusim.core.load import Load
from npusim.core.op import Core, Op, Site
from npusim.core.path import Link, PathObserver, Tally, Track
from npusim.core.profile import SiteUse
from npusim.core.replay import Recorded
from npusim.core.result import Result
from npusim.core.sync import Barrier, Poll, Signal, Wait

FOLD_AFTER = 512
"""A unit's chain has all but the newest links replaced by their totals after this many ops."""
_KEPT = 64
"""The links that a fold leaves. Other chains have mostly joined by then, and so share the fold."""
_WAITING = (Wait, Barrier, Poll)

_Key = tuple[Tally | None, Tally | None]
"""What cycles are charged to: (worker, None), (waiter, awaited), or (None, None) for issue."""


def _chain(link: Link) -> list[Link]:
    """List the links from one back to the last that is folded, and so has none before it."""
    chain = [link]
    while link := link[0]:
        chain.append(link)
    return chain


def _fold(chain: list[Link]) -> dict[_Key, float]:
    """Leave a chain's first link with its end, its totals, and the last op that did work."""
    _, ready, earlier, worker = chain[-1]
    totals: dict[_Key, float] = defaultdict(float, earlier)
    for _, tally, kind, issued, start, end, idle_since in chain[-2::-1]:
        only_waits = issubclass(kind, _WAITING)
        begin = end if only_waits else start
        if worker and idle_since < begin and idle_since < ready:
            totals[tally, worker] += min(begin, ready) - idle_since
        if issued > ready and begin > ready:  # Any delay after its issue is the op's own.
            totals[None, None] += min(issued, begin) - ready
            ready = min(issued, begin)
        if end > ready:
            totals[tally, None] += end - ready
            ready = end
        if not (only_waits or issubclass(kind, Signal)):
            worker = tally
    chain[0][:] = None, ready, totals, worker
    return totals


class CriticalPath(PathObserver):
    """Follows the critical path of a timing run, and fills `Result.profile`.

    A `shared_unit` serves all the cores, so it is not idle while it works for another of them.
    """

    def __init__(self, launch_cycles: float, shared_unit: str | None = None) -> None:
        self.load = Load()
        self._shared_unit = shared_unit
        self._origin: Link = [None, launch_cycles, {}, None]
        self._longest = self._latest = self._origin
        self._longest_end = launch_cycles
        self._tallies: dict[object, Tally] = {}
        self._sites: list[Site] = []
        """Every site whose id is a key, so that the id is not used again."""
        self._by_unit: dict[tuple[str, str], dict[int, Tally]] = defaultdict(dict)
        self._tracks: dict[Core, dict[str, Track]] = {}
        self._first: dict[Core, Link] = {}
        self._ends: dict[int | None, Link] = {}
        """The link with which each launch's latest core ended."""

    def issued(self, op: Op) -> None:
        if (core := op.core) not in self._first:
            self._first[core], self._tracks[core] = self._ends.get(core.follows, self._origin), {}

    def finished(self, op: Op) -> None:
        core, cause, end, idle_since = op.core, op.cause, op.end, inf
        track = self._tracks[core].get(op.unit) or self.track(core, op.unit)
        tally = track.tallies.get(id(op.site)) or self.tally(core, op)
        tally.ops += 1
        tally.cycles += end - op.start
        if cause and (
            cause.unit != op.unit or (cause.core is not core and op.unit != self._shared_unit)
        ):
            idle_since = track.idle_since if track.idle_since > op.issued else op.issued
        before = (cause and cause.link) or track.first
        op.link = link = [before, tally, type(op), op.issued, op.start, end, idle_since]
        if end >= track.idle_since:
            track.idle_since, track.last = end, link
        track.links += 1
        if track.links >= FOLD_AFTER:
            self.shorten(track, link)

    def track(self, core: Core, unit: str) -> Track:
        tracks = self._tracks[core]
        if unit not in tracks:
            tracks[unit] = Track(self._first[core], self._by_unit[core.kind, unit])
        return tracks[unit]

    def tally(self, core: Core, op: Op | Recorded) -> Tally:
        tallies = self._by_unit[core.kind, op.unit]
        if id(op.site) not in tallies:
            site, unit = op.site, core.unit_name(op.unit)
            key = site if core.kind == "pe" else id(site)  # Each PE decodes a block for itself.
            tallies[id(site)] = self._tallies.setdefault((key, unit), Tally(site, unit))
            self._sites.append(site)
        return tallies[id(op.site)]

    def shorten(self, track: Track, link: Link) -> None:
        if track.links >= FOLD_AFTER:
            track.links = 0
            if len(chain := _chain(link)) > 2 * _KEPT:
                _fold(chain[_KEPT:])

    def completed(self, launch: Launch) -> None:
        _fold(_chain(self._ends.setdefault(launch.number, self._latest)))

    def retired(self, core: Core) -> None:
        self._first.pop(core, None)
        tracks = [track for _, track in sorted(self._tracks.pop(core, {}).items())]
        track = max(tracks, key=lambda track: track.idle_since, default=None)
        if track and track.last and core.kind != "sdma":
            self._ends[core.launch] = self._latest = track.last
            _fold(_chain(track.last))
            if track.idle_since >= self._longest_end:
                self._longest, self._longest_end = track.last, track.idle_since

    def conclude(self, result: Result) -> None:
        if result.status != "ok" or not result.units:
            return
        totals = _fold(_chain(self._longest))
        path: dict[str, float] = defaultdict(float)
        waits: dict[Tally | None, list[tuple[float, str]]] = defaultdict(list)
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
                sum(cycles for cycles, _ in waits.get(tally, ())),
                max(waits[tally])[1] if tally in waits else None,
                tally.site.dtype,
            )
            for tally in self._tallies.values()
        ]
        result.profile = judge(result, path, sites, self.load)
