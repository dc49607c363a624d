"""The chains of causes from which the critical path is read.

Every op of a run adds a link, and most are dropped unread. So a link is only a list, and a timing
model may write those of replayed ops itself.
"""

from typing import Any

from npusim.core.load import Load
from npusim.core.observer import Detail, Observer
from npusim.core.op import Core, Op, Site
from npusim.core.replay import Recorded

Link = list[Any]
"""The link of what last held an op up; the op's `Tally` and class; its issue, start and end; and
since when its unit had been waiting for another unit's op, or else infinity."""


class Tally:
    """The count and the cycles of one instruction's ops on one kind of unit."""

    __slots__ = ("cycles", "ops", "site", "unit")

    def __init__(self, site: Site, unit: str) -> None:
        self.site = site
        self.unit = unit
        self.ops = 0
        self.cycles = 0.0


class Track:
    """How far the chains of one unit of one core have got."""

    __slots__ = ("first", "idle_since", "last", "links", "tallies")

    def __init__(self, first: Link, tallies: dict[int, Tally]) -> None:
        self.first = first
        """The link that the core's block had to wait for before it could start."""
        self.last: Link | None = None
        """The link of the op that ends last."""
        self.idle_since = 0.0
        self.links = 0
        """About how many links have been added since the chain was last shortened."""
        self.tallies = tallies
        """The tallies of this kind of unit, by the id of a site, which each keeps alive."""


class PathObserver(Observer):
    """An observer that needs only links, and so lets a run replay ops that it is not told of."""

    needs = Detail.NONE
    load: Load
    """What the timing model has counted. The runner sets this when the run is over."""

    def track(self, core: Core, unit: str) -> Track:
        """Find the track of a unit of a running core."""
        raise NotImplementedError

    def tally(self, core: Core, op: Op | Recorded) -> Tally:
        """Find the tally of an op, or of a recorded one."""
        raise NotImplementedError

    def shorten(self, track: Track, link: Link) -> None:
        """Let go of the old links behind a track's newest, if it has had many since last time."""
        raise NotImplementedError
