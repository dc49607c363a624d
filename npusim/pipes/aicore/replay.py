"""Issues a `Replay` by the rules of `ScalarUnit`, but many ops at a time."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from npusim.core.op import Op
from npusim.core.replay import Recorded, Replay
from npusim.core.sync import Signal, Wait
from npusim.pipes.aicore.backlog import Backlog

if TYPE_CHECKING:
    from npusim.pipes.aicore.pipe import Pipe
    from npusim.pipes.aicore.scalar import ScalarUnit

_Counts = list[tuple[Any, int, int, Op | None]]
"""Each flag, with how many sets and waits some ops add to it, and the last of those sets."""


class _Share:
    """One pipe's share of a replay."""

    def __init__(
        self, pipe: "Pipe", recorded: Sequence[Recorded], offsets: Sequence[float]
    ) -> None:
        self.pipe = pipe
        self.backlog = pipe.backlog = pipe.backlog or Backlog(pipe, recorded[0].site)
        owns = [each.unit == pipe.unit for each in recorded]
        self.before = [0, *accumulate(owns)]
        """How many of the ops before each position in the replay are this pipe's."""
        self.positions = [position for position, is_own in enumerate(owns) if is_own]
        self.steps = [self.backlog.step(recorded[at], offsets[at]) for at in self.positions]


class Plan:
    """A replay laid out for one core's pipes, and how much of it has been issued."""

    def __init__(self, replay: Replay, scalar: "ScalarUnit") -> None:
        self._scalar, self._recorded = scalar, replay.recorded
        self._steps = sum(each.steps for each in replay.recorded)
        cycles = scalar.model.step_cycles
        self._offsets = [*accumulate((each.steps + 1) * cycles for each in replay.recorded)]
        """When each op is issued if no queue is full, counted from the replay's start."""
        units = dict.fromkeys(each.unit for each in replay.recorded)
        shares = {unit: _Share(scalar.pipe(unit), replay.recorded, self._offsets) for unit in units}
        self._shares = list(shares.values())
        self._moving = [
            (each, shares[each.unit].backlog.shifts) for each in replay.recorded if each.reaches_gm
        ]
        self._counts = _counts(replay.recorded)
        self._next = 0
        self._origin = 0.0
        """When the replay would have started, had the ops so far not been held up."""

    def begin(self) -> None:
        """Start to issue the ops, from the scalar unit's present time."""
        scalar = self._scalar
        self._next, self._origin = 0, scalar.free
        scalar.busy += self._offsets[-1]
        scalar.core.steps += self._steps
        scalar.core.issued += len(self._offsets)
        for recorded, shifts in self._moving:
            shifts.append(recorded.shift)

    def issue(self) -> bool:
        """Issue as many ops as the queues take. Returns whether that was all of them."""
        scalar, offsets = self._scalar, self._offsets
        while (first := self._next) < len(offsets):
            pipe = scalar.pipes[self._recorded[first].unit]
            until = scalar.wait_for_room(pipe, self._origin + offsets[first])
            if until is None:
                return False
            self._origin = until - offsets[first]
            self._next = self._limit(first)
            self._push(first, self._next)
        scalar.free = self._origin + offsets[-1]
        _count(self._counts)
        return True

    def _limit(self, first: int) -> int:
        """Find the first op, after one that has room, that is not known to have any."""
        time, stop = self._origin + self._offsets[first], len(self._offsets)
        for share in self._shares:
            lefts, oldest, done = share.pipe.lefts, share.pipe.oldest, share.before[first]
            beyond = done + bisect_right(lefts, time, oldest) - oldest
            if beyond < len(share.positions) and share.positions[beyond] < stop:
                stop = share.positions[beyond]
        return stop if stop > first else first + 1  # in spite of any rounding

    def _push(self, first: int, stop: int) -> None:
        origin, trip, cause = self._origin, self._scalar.core.trip, self._scalar.last
        for share in self._shares:
            low, high = share.before[first], share.before[stop]
            if low < high:
                pipe = share.pipe
                if not pipe.queue:
                    pipe.model.ready.append(pipe)
                pipe.queue.append((iter(share.steps[low:high]), origin, trip, cause))
                pipe.oldest += high - low

    def abandon(self) -> Op | None:
        """Give up a replay that a full queue has stopped, and return the op that it has got to."""
        if self._next == len(self._recorded):  # Ctrl-C came just as it ended.
            return None
        _count(_counts(self._recorded[: self._next]))
        op = self._recorded[self._next].again()
        op.core, op.trip = self._scalar.core, self._scalar.core.trip
        return op


def _counts(recorded: Sequence[Recorded]) -> _Counts:
    tally = Counter((each.flag, each.kind) for each in recorded)
    last_sets = {each.flag: each.stand_in() for each in recorded if each.kind is Signal}
    return [
        (flag, tally[flag, Signal], tally[flag, Wait], last_sets.get(flag))
        for flag in dict.fromkeys(each.flag for each in recorded if each.flag)
    ]


def _count(counts: _Counts) -> None:
    """Count sets and waits as issued, which each would have done on being made."""
    for flag, sets, waits, last_set in counts:
        flag.tickets += waits
        if sets:
            flag.sets += sets
            flag.last_set = last_set
