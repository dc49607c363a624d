"""The accesses made so far to one space, kept so that a loop adds nothing after its first trips."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Reversible
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from npusim.analysis.sanitize.clocks import Agent, Clock, Stamp
from npusim.analysis.sanitize.op_access import Conflict, OpAccess, StridedRun
from npusim.core.access import Access

_SMALLEST_PAGE_BITS = 12
_PAGE_BITS_STEP = 4
_CROWDED = 16
"""A page with more agents than this keeps track of which have made the same accesses."""
_MAX_COPIES = 128
"""How many agents a page lists one access for. It sets the rest aside, to stay linear."""
_FEW_COPIES = 3
_MAX_CONFLICTS = 12
"""How many conflicts with one agent a search of a page finds. Sync that orders those, which are its
newest, orders the rest too."""
_RECENT = 8
_LONG_SEARCH = 200
"""A page that examines more runs and accesses than this in one search gets an `_OwnerMap`."""
_SMALLEST_CELL, _MAX_CELLS = 32, 1 << 24
_NOBODY, _SEVERAL = 0, -1
_Extent = tuple[int, int, int]
"""The epoch of an access, its first byte, and the one after its last."""


class _OwnerMap:
    """Records which agent has accessed each cell of a range of addresses.

    Columns and scattered rows overlap in extent while they share no byte. This tells them apart
    in the time that the access itself takes.
    """

    def __init__(self, low: int, high: int) -> None:
        self._low = low
        self._cell = max(_SMALLEST_CELL, (high - low) // _MAX_CELLS)
        self._marks = np.zeros((high - low) // self._cell, np.int32)
        self._numbers: dict[Agent, int] = {}
        self._agents: dict[int, Agent] = {}

    def add(self, access: Access, agent: Agent) -> None:
        """Mark the cells of an access as an agent's, or as shared if another has used them."""
        number = self._numbers.setdefault(agent, len(self._numbers) + 1)
        self._agents[number] = agent
        cells = self._cells(access)
        marks = self._marks[cells]
        self._marks[cells] = np.where((marks == _NOBODY) | (marks == number), number, _SEVERAL)

    def near(self, access: Access) -> list[Agent] | None:
        """List the agents that may have accessed the same bytes, or return None if any may have."""
        marks = self._marks[self._cells(access)]
        numbers = set(marks[marks != _NOBODY].tolist())
        return None if _SEVERAL in numbers else [self._agents[each] for each in sorted(numbers)]

    def _cells(self, access: Access) -> NDArray[np.int64] | slice:
        if not access.dims and access.offsets is None:
            low, high = (max(address - self._low, 0) for address in access.extent)
            return slice(low // self._cell, (high + self._cell - 1) // self._cell)
        starts, top = access.starts() - self._low, self._marks.size - 1
        first = np.clip(starts // self._cell, 0, top)[:, None]
        last = np.clip((starts + access.size - 1) // self._cell, 0, top)[:, None]
        return np.minimum(first + np.arange((last - first).max() + 1), last)


class _Page:
    """The strided runs that start in one range of addresses, and are no longer than that range."""

    __slots__ = ("_agents", "_aside", "_holders", "_owners", "_reach")

    def __init__(self, start: int, size: int) -> None:
        self._reach = start, start + 2 * size
        self._agents: dict[Agent, dict[Hashable, StridedRun]] = {}
        """Each agent's runs by key. Both agents and runs come oldest first."""
        self._holders: dict[Hashable, dict[Agent, None]] = {}
        """The agents that have a run of each key, oldest first. It is kept once there are many."""
        self._aside: dict[Hashable, list[StridedRun]] = {}
        """The older copies of runs that very many agents have made."""
        self._owners: _OwnerMap | None = None

    def add(self, run: StridedRun, *, was_here: bool) -> None:
        """File a run as its agent's newest. If it was here before, only its last access is new."""
        agent = run.op_access.agent
        runs = self._agents[agent] = self._agents.pop(agent, {})
        runs.pop(run.key, None)
        runs[run.key] = run
        if self._owners:
            self._owners.add(run.op_access.access if was_here else run.whole, agent)
        if self._holders:
            self._limit_copies(run.key, agent)
        elif len(self._agents) > _CROWDED:
            for other, others_runs in self._agents.items():
                for key in others_runs:
                    self._holders.setdefault(key, {})[other] = None

    def remove(self, run: StridedRun) -> bool:
        """Take a run out, unless it has been replaced or set aside."""
        agent = run.op_access.agent
        if self._agents.get(agent, {}).get(run.key) is not run:
            return False
        del self._agents[agent][run.key]
        if holders := self._holders.get(run.key):
            holders.pop(agent, None)
            if not holders:
                del self._holders[run.key]
        return True

    def _limit_copies(self, key: Hashable, agent: Agent) -> None:
        holders = self._holders.setdefault(key, {})
        holders[agent] = None
        if len(holders) > _MAX_COPIES:
            oldest = next(iter(holders))
            run = self._agents[oldest][key]
            self.remove(run)
            self._aside.setdefault(key, []).append(run)
            if not self._agents[oldest]:
                del self._agents[oldest]

    def conflicts(
        self, access: Access, low: int, high: int, clock: Clock, ignored: Agent | None, copies: int
    ) -> list[Conflict]:
        """Find the page's conflicts with an access, whose extent is from `low` to `high`."""
        found: list[Conflict] = []
        effort, exhausted, met = 0, 0, defaultdict[Hashable, int](int)
        for agent in reversed(self._candidates(access)):
            if exhausted and exhausted == len(self._holders):
                break
            if agent is ignored:
                continue
            known, enough = clock.get(agent, 0), len(found) + _MAX_CONFLICTS
            for run in reversed(self._agents[agent].values()):
                if run.stamp.epoch <= known or len(found) == enough:
                    break
                if met and met.get(run.key) == copies:
                    continue
                effort += 1
                if high <= run.low or run.high <= low:
                    continue
                ages = run.ages(low, high, known)
                effort += len(ages)
                if ages and (conflict := run.conflict(access, ages)):
                    found.append(conflict)
                    met[run.key] += not run.op_access.may_signal
                    exhausted += met[run.key] == copies
        if effort - 2 * len(found) > _LONG_SEARCH and not self._owners:
            self._owners = self._map_owners()
        if self._aside:
            unmet = [runs for key, runs in self._aside.items() if met.get(key) != copies]
            found += self._conflicts_aside(unmet, access, clock, ignored)
        return found

    def _candidates(self, access: Access) -> Reversible[Agent]:
        near = self._owners.near(access) if self._owners else None
        return self._agents if near is None else [agent for agent in near if agent in self._agents]

    def _map_owners(self) -> _OwnerMap:
        owners = _OwnerMap(*self._reach)
        for agent, runs in self._agents.items():
            for run in runs.values():
                owners.add(run.whole, agent)
        return owners

    @staticmethod
    def _conflicts_aside(
        aside: list[list[StridedRun]], access: Access, clock: Clock, ignored: Agent | None
    ) -> Iterator[Conflict]:
        """Yield conflicts with the runs that were set aside, at most two for each key.

        Copies make the same finding, and one at least of the two is from another core.
        """
        low, high = access.extent

        def conflict(run: StridedRun, known: int) -> Conflict | None:
            return run.conflict(access, run.ages(low, high, known))

        for copies in aside:
            if conflict(copies[0], known=0):
                others = (run for run in copies if run.op_access.agent is not ignored)
                found = (conflict(run, clock.get(run.op_access.agent, 0)) for run in others)
                yield from islice(filter(None, found), 2)


class History:
    """The reads, or the writes, of one space.

    An access replaces an identical one from the same line and agent, since whatever races with the
    older also races with the newer. Runs are filed by where they start, in pages at least as long
    as they are.
    """

    def __init__(self) -> None:
        self._levels: dict[int, dict[int, _Page]] = defaultdict(dict)
        """The pages, by the base-2 logarithm of their size and then by number."""
        self._open: dict[Hashable, tuple[StridedRun, _Page]] = {}
        """The run that each source line of each agent may extend.

        On chip, loops reuse addresses.
        """
        self._repeated: dict[Hashable, tuple[StridedRun, _Page]] = {}
        """The run of each access on chip, which the same access of a later trip takes over."""
        self.recent: dict[Agent, tuple[_Extent, ...]] = {}
        """Each agent's last few accesses, newest first."""

    def add(self, op_access: OpAccess, stamp: Stamp, position: Hashable) -> None:
        """Remember the access that stands at a position in its op's footprint."""
        access, agent = op_access.access, op_access.agent
        line = id(access.location or op_access.site.location)
        if access.space.on_chip and access.offsets is None:
            key = agent, line, access[1:5]
            if filed := self._repeated.get(key):
                run, page = filed
                run.op_access, run.stamp = op_access, stamp
                page.add(run, was_here=True)
            else:
                run, _ = self._repeated[key] = self._file(op_access, stamp, line, position)
        else:
            run, _ = self._file(op_access, stamp, line, position)
        earlier = self.recent.get(agent, ()) if access.space.on_chip else ()
        self.recent[agent] = (stamp.epoch, run.low, run.high), *earlier[: _RECENT - 1]

    def _file(
        self, op_access: OpAccess, stamp: Stamp, line: int, position: Hashable
    ) -> tuple[StridedRun, _Page]:
        access = op_access.access
        run, home = self._open.get((op_access.agent, line, position), (None, None))
        if run and home and run.is_continued_by(op_access, stamp) and home.remove(run):
            run.extend(op_access, stamp)
        else:
            run, home = StridedRun(op_access, stamp), None
        offsets = None if access.offsets is None else hash(access.offsets.tobytes())
        run.key = line, access.kind, access.pattern, offsets, run.step, run.count
        page = self._page(run.low, run.high)
        page.add(run, was_here=page is home)
        if not access.space.on_chip:
            self._open[op_access.agent, line, position] = run, page
        return run, page

    def conflicts(
        self, access: Access, clock: Clock, ignored: Agent | None, *, every: bool = False
    ) -> list[Conflict]:
        """Find the earlier accesses that share bytes with one, and that a clock does not cover.

        Of those that one line makes on many cores, only the newest few are given, unless `every`
        is asked for or they may be signals.
        """
        for agent, recent in self.recent.items():
            known = clock.get(agent, 0)
            if known < recent[0][0] and agent is not ignored and _may_meet(access, recent, known):
                break
        else:
            return []  # As on chip in most correct kernels, where the clock covers all but a few.
        (low, high), found = access.extent, []
        for page in self._pages(low, high):
            found += page.conflicts(access, low, high, clock, ignored, -1 if every else _FEW_COPIES)
        return found

    def _page(self, low: int, high: int) -> _Page:
        bits = _SMALLEST_PAGE_BITS
        while high - low > 1 << bits:
            bits += _PAGE_BITS_STEP
        pages, number = self._levels[bits], low >> bits
        if number not in pages:
            pages[number] = _Page(number << bits, 1 << bits)
        return pages[number]

    def _pages(self, low: int, high: int) -> list[_Page]:
        found = []
        for bits, pages in self._levels.items():
            numbers = range((low >> bits) - 1, ((high - 1) >> bits) + 1)
            if len(numbers) <= len(pages):
                found += [pages[number] for number in numbers if number in pages]
            else:
                found += [page for number, page in pages.items() if number in numbers]
        return found


def _may_meet(access: Access, recent: tuple[_Extent, ...], known: int) -> bool:
    """Whether an agent's accesses since an epoch may share bytes with one, by the last few."""
    if not access.space.on_chip:
        return True  # Asking each of thousands of agents would take longer than a search.
    low, high = access.extent
    for epoch, start, stop in recent:
        if epoch <= known or (start < high and low < stop):
            return epoch > known
    return len(recent) == _RECENT
