"""Turns the sync ops of a run into happens-before."""

from collections.abc import Sequence

from npusim.analysis.sanitize.clocks import Clock, Lane, Stamp, join
from npusim.core.observer import Notes
from npusim.core.op import SCALAR, Core, Op
from npusim.core.sync import Barrier, Fence, Poll, Signal, Wait

FENCES = "fences"
"""A lane whose epoch is that of the scalar unit at its last fence."""


class Order:
    """Keeps the clock of each unit of each running core."""

    def __init__(self) -> None:
        self._lanes: dict[Core, dict[str, Lane]] = {}
        self._issues: dict[Op, tuple[Lane, Stamp]] = {}
        """For each unfinished op: its lane, and where the scalar unit was."""
        self._ends: Notes[Stamp] = Notes()
        self._meetings: Notes[Clock] = Notes()

    def lane(self, core: Core, unit: str) -> Lane:
        """The lane of one of a core's units."""
        lanes = self._lanes.get(core) or self._lanes.setdefault(core, {})
        return lanes.get(unit) or lanes.setdefault(unit, Lane(core, unit))

    def issue(self, op: Op) -> None:
        """An op leaves the scalar unit."""
        self._issues[op] = self.lane(op.core, op.unit), self.lane(op.core, SCALAR).stamp

    def begin(self, op: Op) -> Lane:
        """An op follows what the scalar unit had done at its issue, and what it is `after`."""
        lane, issue = self._issues[op]
        if issue.epoch and lane is not issue.lane:
            lane.acquire(issue)
        return self.follow(op, lane)

    def follow(self, op: Op, lane: Lane) -> Lane:
        """A lane learns of the ops that one of its own comes `after`."""
        for earlier in op.after:
            if stamp := self._ends.get(earlier):
                lane.acquire(stamp)
        return lane

    def record(self, op: Op, lane: Lane) -> None:
        """Keep what a lane knows at an op's end, for those that follow the op."""
        self._ends[op] = lane.stamp

    def finish(self, op: Op) -> Lane:
        """An op ends, and its lane learns whatever it waited for."""
        lane = self.begin(op)
        del self._issues[op]
        lane.count += 1
        if isinstance(op, Wait):
            self._take(op, lane)
        elif isinstance(op, Barrier):
            lane.acquire(lane.stamp)
        elif isinstance(op, Poll) and op.arrival and op.arrival.company:
            lane.learn(self.known_to(op.arrival.company))
        self.record(op, lane)
        if op.unit == SCALAR and isinstance(op, Barrier | Fence | Signal):
            self._fence(op, lane)
        return lane

    def _fence(self, op: Op, lane: Lane) -> None:
        """The scalar stores have landed. A signal tells that only to those that wait for it."""
        fence = Stamp(self.lane(op.core, FENCES), lane.count, {**lane.clock, lane: lane.count})
        self._ends[op] = fence
        if not isinstance(op, Signal):
            lane.acquire(fence)

    def retire(self, core: Core) -> None:
        """A core has ended. Its lanes live on in touches, so they let go of its buffers."""
        bare = Core(core.name, core.kind, rank=core.rank)
        bare.auto_sync = core.auto_sync
        for lane in self._lanes.pop(core, {}).values():
            lane.core = bare

    def known_to(self, signals: Sequence[Signal]) -> Clock:
        """What the signals of one token knew between them, worked out once for all that wait."""
        if signals[0] not in self._meetings:
            clock: dict[Lane, int] = {}
            for signal in signals:
                lane, epoch, theirs = self._ends[signal]
                join(join(clock, theirs), {lane: epoch})
            self._meetings[signals[0]] = clock
        return self._meetings[signals[0]]

    def _take(self, wait: Wait, lane: Lane) -> None:
        """A buffer id that a pipe hands to itself does not order that pipe's own work."""
        if len(wait.signals) > 1:
            lane.learn(self.known_to(wait.signals))
        elif wait.signals:
            stamp = self._ends[wait.signals[0]]
            if not (wait.counter.kind == "buffer" and stamp.lane is lane):
                lane.acquire(stamp)
