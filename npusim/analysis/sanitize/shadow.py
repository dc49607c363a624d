"""The accesses made so far to one space, kept so that a loop adds nothing after its first trips."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import NamedTuple

from npusim.analysis.sanitize.clocks import Clock, Lane, Stamp
from npusim.core.access import Access, overlap
from npusim.core.location import Location
from npusim.core.op import Site, Trip

_SMALLEST_PAGE_BITS = 12
_PAGE_BITS_STEP = 4
_MAX_COPIES = 128
"""Lanes for which a page lists one touch. The rest are set aside, so wide launches stay linear."""


class Touch(NamedTuple):
    """One access by one op."""

    access: Access
    site: Site
    lane: Lane
    serial: int
    """Grows along each core's program order."""
    trip: Trip | None
    scalar: bool
    polling: bool = False
    """A load whose value may decide whether its loop goes on."""

    @property
    def location(self) -> Location:
        """The line that makes the access."""
        return self.access.location or self.site.location


class Conflict(NamedTuple):
    """An earlier touch that shares bytes with a new one, and is not known to have ended."""

    touch: Touch
    stamp: Stamp
    shared: tuple[int, int]


class _Run:
    """Touches of one line, evenly spaced in both address and epoch. It keeps only the newest."""

    __slots__ = ("count", "high", "home", "key", "low", "pace", "stamp", "step", "touch")

    def __init__(self, touch: Touch, stamp: Stamp) -> None:
        self.touch = touch
        self.stamp = stamp
        self.low, self.high = touch.access.extent
        self.count = 1
        self.step = 0
        """Bytes from one touch to the next."""
        self.pace = 0
        """Epochs from one touch to the next."""
        self.home: dict[Hashable, _Run] = {}
        """Where it is filed, under its key."""
        self.key: Hashable = None

    def extend(self, touch: Touch, stamp: Stamp) -> bool:
        """Take in a touch, if it is the next in the progression."""
        old, new = self.touch.access, touch.access
        step, pace = new.address - old.address, stamp.epoch - self.stamp.epoch
        same_shape = old.size == new.size and old.dims == new.dims
        if not (step and same_shape and old.offsets is None and new.offsets is None):
            return False
        if self.count > 1 and (step, pace) != (self.step, self.pace):
            return False
        self.touch, self.stamp, self.step, self.pace = touch, stamp, step, pace
        self.count += 1
        self.low += min(step, 0)
        self.high += max(step, 0)
        return True

    def conflict(self, access: Access, low: int, high: int, known: int) -> Conflict | None:
        """The newest member after epoch `known` that shares bytes with an access."""
        newest, (lane, epoch, clock) = self.touch.access, self.stamp
        for age in self._ages(low, high):
            if epoch - age * self.pace <= known:
                break
            member = newest._replace(address=newest.address - age * self.step) if age else newest
            if shared := overlap(member, access):
                touch = self.touch
                if age:
                    touch = touch._replace(access=member, trip=None)
                return Conflict(touch, Stamp(lane, epoch - age * self.pace, clock), shared)
        return None

    def _ages(self, low: int, high: int) -> range:
        """How many steps back the members are whose extent meets a range."""
        if self.count == 1:
            return range(1)
        start, stop = self.touch.access.extent
        near, far = (start - high, stop - low) if self.step > 0 else (low - stop, high - start)
        stride = abs(self.step)
        return range(max(near // stride + 1, 0), min(-(-far // stride), self.count))


class _Page:
    """The runs that start in one range of addresses."""

    __slots__ = ("aside", "lanes")

    def __init__(self) -> None:
        self.lanes: dict[Lane, dict[Hashable, _Run]] = {}
        """Each lane's runs, oldest first."""
        self.aside: dict[Hashable, list[_Run]] = {}
        """The older copies of runs that very many lanes have made."""

    def add(self, run: _Run) -> None:
        """File a run as its lane's newest."""
        run.home = self.lanes.setdefault(run.touch.lane, {})
        run.home.pop(run.key, None)
        run.home[run.key] = run
        if len(self.lanes) <= _MAX_COPIES:
            return
        holders = [lane for lane, runs in self.lanes.items() if run.key in runs]
        if len(holders) > _MAX_COPIES:
            oldest = self.lanes[holders[0]]
            self.aside.setdefault(run.key, []).append(oldest.pop(run.key))
            if not oldest:
                del self.lanes[holders[0]]

    def conflicts_aside(self, access: Access, clock: Clock) -> Iterator[Conflict]:
        """Copies make the same finding, so two will do: one at least is from another core."""
        low, high = access.extent
        for copies in self.aside.values():
            if copies[0].conflict(access, low, high, known=0):
                found = (
                    run.conflict(access, low, high, clock.get(run.touch.lane, 0)) for run in copies
                )
                yield from islice(filter(None, found), 2)


class History:
    """The reads, or the writes, of one space.

    A touch replaces an identical one from the same line and lane, since whatever races with the
    older also races with the newer. Runs are filed by where they start, in pages at least as long
    as they are.
    """

    def __init__(self) -> None:
        self._levels: dict[int, dict[int, _Page]] = defaultdict(lambda: defaultdict(_Page))
        self._open: dict[Hashable, _Run] = {}
        self._newest: dict[Lane, int] = {}

    def add(self, touch: Touch, stamp: Stamp, position: int) -> None:
        """Remember the access that stands at a position in its op's footprint."""
        access, line = touch.access, id(touch.location)
        run = None if access.space.on_chip else self._open.get((touch.lane, line, position))
        if run is not None and run.home.get(run.key) is run and run.extend(touch, stamp):
            del run.home[run.key]
        else:
            run = _Run(touch, stamp)
            if not access.space.on_chip:
                self._open[touch.lane, line, position] = run
        offsets = None if access.offsets is None else hash(access.offsets.tobytes())
        run.key = line, access.kind, access.pattern, offsets, run.step, run.count
        self._newest[touch.lane] = stamp.epoch
        self._page(run.low, run.high).add(run)

    def _page(self, low: int, high: int) -> _Page:
        bits = _SMALLEST_PAGE_BITS
        while high - low > 1 << bits:
            bits += _PAGE_BITS_STEP
        return self._levels[bits][low >> bits]

    def covered(self, clock: Clock, ignored: Lane | None) -> bool:
        """Whether a clock covers every touch, as it does on chip in most correct kernels."""
        for lane, epoch in self._newest.items():
            if clock.get(lane, 0) < epoch and lane is not ignored:
                return False
        return True

    def conflicts(self, access: Access, clock: Clock, ignored: Lane | None) -> Iterator[Conflict]:
        """The touches that share bytes with an access and that a clock does not cover."""
        low, high = access.extent
        for page in self._pages(low, high):
            for lane, runs in page.lanes.items():
                if lane is ignored:
                    continue
                known = clock.get(lane, 0)
                for run in reversed(runs.values()):
                    if run.stamp.epoch <= known:
                        break
                    in_range = run.low < high and low < run.high
                    if in_range and (conflict := run.conflict(access, low, high, known)):
                        yield conflict
            if page.aside:
                aside = page.conflicts_aside(access, clock)
                yield from (each for each in aside if each.touch.lane is not ignored)

    def _pages(self, low: int, high: int) -> list[_Page]:
        found = []
        for bits, pages in self._levels.items():
            numbers = range((low >> bits) - 1, ((high - 1) >> bits) + 1)
            if len(numbers) <= len(pages):
                found += [pages[number] for number in numbers if number in pages]
            else:
                found += [page for number, page in pages.items() if number in numbers]
        return found
