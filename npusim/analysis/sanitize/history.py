"""The accesses made so far to one space, kept so that a loop adds nothing after its first trips."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from npusim.analysis.sanitize.clocks import Clock, Lane, Stamp
from npusim.analysis.sanitize.op_access import Conflict, Run, Touch
from npusim.core.access import Access

_SMALLEST_PAGE_BITS = 12
_PAGE_BITS_STEP = 4
_MAX_COPIES = 128
"""Lanes for which a page lists one touch. The rest are set aside, so wide launches stay linear."""
_LONG_SEARCH = 200
"""Runs and touches. A page that has had to look at more for one access gets a `_Visitors`."""
_SMALLEST_CELL, _MAX_CELLS = 32, 1 << 24
_NOBODY, _SEVERAL = 0, -1


class _Visitors:
    """Which lane has touched each cell of a range of addresses.

    Columns and scattered rows overlap in extent while they share no byte. This tells them apart
    in the time that the access itself takes.
    """

    def __init__(self, low: int, high: int) -> None:
        self._low = low
        self._cell = max(_SMALLEST_CELL, (high - low) // _MAX_CELLS)
        self._marks = np.zeros((high - low) // self._cell, np.int32)
        self._numbers: dict[Lane, int] = {}
        self._lanes: dict[int, Lane] = {}

    def add(self, access: Access, lane: Lane) -> None:
        """Note a lane's access."""
        number = self._numbers.setdefault(lane, len(self._numbers) + 1)
        self._lanes[number] = lane
        cells = self._cells(access)
        marks = self._marks[cells]
        self._marks[cells] = np.where((marks == _NOBODY) | (marks == number), number, _SEVERAL)

    def near(self, access: Access) -> list[Lane] | None:
        """The lanes that may have touched an access's bytes, or None for any."""
        marks = self._marks[self._cells(access)]
        numbers = set(marks[marks != _NOBODY].tolist())
        return None if _SEVERAL in numbers else [self._lanes[each] for each in sorted(numbers)]

    def _cells(self, access: Access) -> NDArray[np.int64] | slice:
        if not access.dims and access.offsets is None:
            low, high = (max(address - self._low, 0) for address in access.extent)
            return slice(low // self._cell, (high + self._cell - 1) // self._cell)
        starts, top = access.starts() - self._low, self._marks.size - 1
        first = np.clip(starts // self._cell, 0, top)[:, None]
        last = np.clip((starts + access.size - 1) // self._cell, 0, top)[:, None]
        return np.minimum(first + np.arange((last - first).max() + 1), last)


class _Page:
    """The runs that start in one range of addresses, and are no longer than it."""

    __slots__ = ("_aside", "_holders", "_lanes", "_reach", "_visitors")

    def __init__(self, start: int, size: int) -> None:
        self._reach = start, start + 2 * size
        self._lanes: dict[Lane, dict[Hashable, Run]] = {}
        """Each lane's runs by key, oldest first."""
        self._holders: dict[Hashable, dict[Lane, None]] = {}
        """Once there are many lanes: those that have a run of each key, oldest first."""
        self._aside: dict[Hashable, list[Run]] = {}
        """The older copies of runs that very many lanes have made."""
        self._visitors: _Visitors | None = None

    def add(self, run: Run, *, was_here: bool) -> None:
        """File a run as its lane's newest. If it was here before, only its last touch is new."""
        lane = run.touch.lane
        runs = self._lanes.setdefault(lane, {})
        runs.pop(run.key, None)
        runs[run.key] = run
        if self._visitors:
            self._visitors.add(run.touch.access if was_here else run.whole, lane)
        if len(self._lanes) > _MAX_COPIES:
            self._limit_copies(run.key, lane)

    def remove(self, run: Run) -> bool:
        """Take a run out, unless it has been replaced or set aside."""
        lane = run.touch.lane
        if self._lanes.get(lane, {}).get(run.key) is not run:
            return False
        del self._lanes[lane][run.key]
        if holders := self._holders.get(run.key):
            holders.pop(lane, None)
            if not holders:
                del self._holders[run.key]
        return True

    def _limit_copies(self, key: Hashable, lane: Lane) -> None:
        holders = self._holders.setdefault(key, {})
        holders[lane] = None
        if len(holders) > _MAX_COPIES:
            oldest = next(iter(holders))
            run = self._lanes[oldest][key]
            self.remove(run)
            self._aside.setdefault(key, []).append(run)
            if not self._lanes[oldest]:
                del self._lanes[oldest]

    def conflicts(self, access: Access, clock: Clock, ignored: Lane | None) -> list[Conflict]:
        """The touches that share bytes with an access and that a clock does not cover."""
        (low, high), found, effort = access.extent, [], 0
        for lane in self._suspects(access):
            if lane is ignored:
                continue
            known = clock.get(lane, 0)
            for run in reversed(self._lanes[lane].values()):
                if run.stamp.epoch <= known:
                    break
                ages = run.ages(low, high, known)
                effort += 1 + len(ages)
                if ages and (conflict := run.conflict(access, ages)):
                    found.append(conflict)
        if effort > _LONG_SEARCH and not self._visitors:
            self._visitors = self._survey()
        if self._aside:
            found += self._conflicts_aside(access, clock, ignored)
        return found

    def _suspects(self, access: Access) -> Iterable[Lane]:
        near = self._visitors.near(access) if self._visitors else None
        return self._lanes if near is None else [lane for lane in near if lane in self._lanes]

    def _survey(self) -> _Visitors:
        visitors = _Visitors(*self._reach)
        for lane, runs in self._lanes.items():
            for run in runs.values():
                visitors.add(run.whole, lane)
        return visitors

    def _conflicts_aside(
        self, access: Access, clock: Clock, ignored: Lane | None
    ) -> Iterator[Conflict]:
        """Copies make the same finding, so two will do: one at least is from another core."""
        low, high = access.extent

        def conflict(run: Run, known: int) -> Conflict | None:
            return run.conflict(access, run.ages(low, high, known))

        for copies in self._aside.values():
            if conflict(copies[0], known=0):
                others = (run for run in copies if run.touch.lane is not ignored)
                found = (conflict(run, clock.get(run.touch.lane, 0)) for run in others)
                yield from islice(filter(None, found), 2)


class History:
    """The reads, or the writes, of one space.

    A touch replaces an identical one from the same line and lane, since whatever races with the
    older also races with the newer. Runs are filed by where they start, in pages at least as long
    as they are.
    """

    def __init__(self) -> None:
        self._levels: dict[int, dict[int, _Page]] = defaultdict(dict)
        """The pages by the bits of their size, then by number."""
        self._open: dict[Hashable, tuple[Run, _Page]] = {}
        """The run that each line of each lane may go on with. Loops reuse on-chip addresses."""
        self._newest: dict[Lane, int] = {}

    def add(self, touch: Touch, stamp: Stamp, position: int) -> None:
        """Remember the access that stands at a position in its op's footprint."""
        access, line = touch.access, id(touch.location)
        run, home = self._open.get((touch.lane, line, position), (None, None))
        if run and home and run.is_continued_by(touch, stamp) and home.remove(run):
            run.extend(touch, stamp)
        else:
            run, home = Run(touch, stamp), None
        offsets = None if access.offsets is None else hash(access.offsets.tobytes())
        run.key = line, access.kind, access.pattern, offsets, run.step, run.count
        page = self._page(run.low, run.high)
        page.add(run, was_here=page is home)
        if not access.space.on_chip:
            self._open[touch.lane, line, position] = run, page
        self._newest[touch.lane] = stamp.epoch

    def conflicts(self, access: Access, clock: Clock, ignored: Lane | None) -> list[Conflict]:
        """The touches that share bytes with an access and that a clock does not cover."""
        if self._is_covered(clock, ignored):
            return []
        pages = self._pages(*access.extent)
        return [each for page in pages for each in page.conflicts(access, clock, ignored)]

    def _is_covered(self, clock: Clock, ignored: Lane | None) -> bool:
        """Whether a clock covers every touch, as it does on chip in most correct kernels."""
        for lane, epoch in self._newest.items():
            if clock.get(lane, 0) < epoch and lane is not ignored:
                return False
        return True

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
