"""The accesses of ops, and the evenly spaced runs that a loop makes of them."""

from collections.abc import Hashable
from typing import NamedTuple

from npusim.analysis.sanitize.clocks import Agent, Stamp
from npusim.base.location import Location
from npusim.core.access import Access, overlap
from npusim.core.op import Site, Trip


class OpAccess(NamedTuple):
    """One access by one op."""

    access: Access
    site: Site
    agent: Agent
    serial: int
    """The op's number in the order of issue, which grows along each core's program order."""
    trip: Trip | None
    scalar: bool
    polling: bool = False
    """Whether it is a load whose value may decide if its loop goes on."""
    documented_unit: str | None = None
    source: Stamp | None = None
    """The stamp of the unit that made the access, where `agent` stands for a chain of tasks."""

    @property
    def may_signal(self) -> bool:
        """Whether it is a scalar atomic, which orders its core before any that sees its effect."""
        return self.scalar and self.access.kind == "atomic"

    @property
    def location(self) -> Location:
        """The line that makes the access."""
        return self.access.location or self.site.location


class Conflict(NamedTuple):
    """An earlier access that shares bytes with a new one, and is not known to have ended."""

    op_access: OpAccess
    stamp: Stamp
    shared: tuple[int, int]


class StridedRun:
    """A series of accesses by one line, evenly spaced in both address and epoch.

    Only the newest is stored, and the rest follow from the steps.
    """

    __slots__ = ("count", "epoch_step", "high", "key", "low", "op_access", "stamp", "step")

    def __init__(self, op_access: OpAccess, stamp: Stamp) -> None:
        self.op_access = op_access
        self.stamp = stamp
        self.low, self.high = op_access.access.extent
        self.count = 1
        self.step = 0
        """Bytes from one access to the next."""
        self.epoch_step = 0
        """Epochs from one access to the next."""
        self.key: Hashable = None
        """A value that is equal for runs of one line over the same bytes."""

    @property
    def whole(self) -> Access:
        """One access that covers the bytes of the whole run."""
        newest = self.op_access.access
        return newest._replace(dims=((self.count, -self.step), *newest.dims))

    def is_continued_by(self, op_access: OpAccess, stamp: Stamp) -> bool:
        """Whether an access is the next in the progression."""
        old, new = self.op_access.access, op_access.access
        step, epoch_step = new.address - old.address, stamp.epoch - self.stamp.epoch
        same_shape = old.size == new.size and old.dims == new.dims
        if not (step and same_shape and old.offsets is None and new.offsets is None):
            return False
        return self.count == 1 or (step, epoch_step) == (self.step, self.epoch_step)

    def extend(self, op_access: OpAccess, stamp: Stamp) -> None:
        """Add the next access to the run."""
        self.step = op_access.access.address - self.op_access.access.address
        self.epoch_step = stamp.epoch - self.stamp.epoch
        self.op_access, self.stamp = op_access, stamp
        self.count += 1
        self.low += min(self.step, 0)
        self.high += max(self.step, 0)

    def ages(self, low: int, high: int, known: int) -> range:
        """Select the accesses that meet a range and come after epoch `known`, as steps back."""
        unknown = self.stamp.epoch - known
        if unknown <= 0 or high <= self.low or self.high <= low:
            return range(0)
        if self.count == 1:
            return range(1)
        start, stop = self.op_access.access.extent
        near, far = (start - high, stop - low) if self.step > 0 else (low - stop, high - start)
        stride = abs(self.step)
        recent = _ceiling(unknown, self.epoch_step) if self.epoch_step else self.count
        return range(max(near // stride + 1, 0), min(_ceiling(far, stride), recent, self.count))

    def conflict(self, access: Access, ages: range) -> Conflict | None:
        """Find the newest access among `ages` that shares bytes with a new access."""
        newest, (agent, epoch, clock) = self.op_access.access, self.stamp
        for age in ages:
            member = newest._replace(address=newest.address - age * self.step) if age else newest
            if shared := overlap(member, access):
                op_access = (
                    self.op_access._replace(access=member, trip=None) if age else self.op_access
                )
                return Conflict(
                    op_access, Stamp(agent, epoch - age * self.epoch_step, clock), shared
                )
        return None


def _ceiling(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
