"""The accesses of ops, and the evenly spaced runs that a loop makes of them."""

from collections.abc import Hashable
from typing import NamedTuple

from npusim.analysis.sanitize.clocks import Lane, Stamp
from npusim.base.location import Location
from npusim.core.access import Access, overlap
from npusim.core.op import Site, Trip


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
    documented_unit: str | None = None

    @property
    def location(self) -> Location:
        """The line that makes the access."""
        return self.access.location or self.site.location


class Conflict(NamedTuple):
    """An earlier touch that shares bytes with a new one, and is not known to have ended."""

    touch: Touch
    stamp: Stamp
    shared: tuple[int, int]


class Run:
    """Touches of one line, evenly spaced in both address and epoch. It keeps only the newest."""

    __slots__ = ("count", "high", "key", "low", "pace", "stamp", "step", "touch")

    def __init__(self, touch: Touch, stamp: Stamp) -> None:
        self.touch = touch
        self.stamp = stamp
        self.low, self.high = touch.access.extent
        self.count = 1
        self.step = 0
        """Bytes from one touch to the next."""
        self.pace = 0
        """Epochs from one touch to the next."""
        self.key: Hashable = None
        """The same for runs of one line over the same bytes."""

    @property
    def whole(self) -> Access:
        """The bytes of all its touches."""
        newest = self.touch.access
        return newest._replace(dims=((self.count, -self.step), *newest.dims))

    def is_continued_by(self, touch: Touch, stamp: Stamp) -> bool:
        """Whether a touch is the next in the progression."""
        old, new = self.touch.access, touch.access
        step, pace = new.address - old.address, stamp.epoch - self.stamp.epoch
        same_shape = old.size == new.size and old.dims == new.dims
        if not (step and same_shape and old.offsets is None and new.offsets is None):
            return False
        return self.count == 1 or (step, pace) == (self.step, self.pace)

    def extend(self, touch: Touch, stamp: Stamp) -> None:
        """Take in the next touch."""
        self.step = touch.access.address - self.touch.access.address
        self.pace = stamp.epoch - self.stamp.epoch
        self.touch, self.stamp = touch, stamp
        self.count += 1
        self.low += min(self.step, 0)
        self.high += max(self.step, 0)

    def ages(self, low: int, high: int, known: int) -> range:
        """How many steps back those touches are that meet a range and come after an epoch."""
        unknown = self.stamp.epoch - known
        if unknown <= 0 or high <= self.low or self.high <= low:
            return range(0)
        if self.count == 1:
            return range(1)
        start, stop = self.touch.access.extent
        near, far = (start - high, stop - low) if self.step > 0 else (low - stop, high - start)
        stride = abs(self.step)
        recent = _ceiling(unknown, self.pace) if self.pace else self.count
        return range(max(near // stride + 1, 0), min(_ceiling(far, stride), recent, self.count))

    def conflict(self, access: Access, ages: range) -> Conflict | None:
        """The newest of some of its touches that shares bytes with an access."""
        newest, (lane, epoch, clock) = self.touch.access, self.stamp
        for age in ages:
            member = newest._replace(address=newest.address - age * self.step) if age else newest
            if shared := overlap(member, access):
                touch = self.touch._replace(access=member, trip=None) if age else self.touch
                return Conflict(touch, Stamp(lane, epoch - age * self.pace, clock), shared)
        return None


def _ceiling(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
