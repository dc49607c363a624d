"""Runs replayed ops by the rules of `Pipe`, at a fraction of their cost.

They move no data, so their times are mere arithmetic, which a pipe works out ahead of the clock. It
waits for the clock only to start a transfer to or from GM, where it meets other cores. So each of
those still goes through the model of L2 and HBM in its turn, and nothing is extrapolated.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from math import inf
from typing import TYPE_CHECKING, Any

from npusim.core.op import Op, Site, Trip
from npusim.core.path import Link, Tally
from npusim.core.replay import Recorded, Replayed
from npusim.core.sync import Barrier, Signal, Wait

if TYPE_CHECKING:
    from npusim.pipes.aicore.pipe import Pipe

WAIT, SIGNAL, ON_CHIP, IN_GM, BARRIER = "wait", "signal", "on chip", "in GM", "barrier"
_KINDS = {Wait: WAIT, Signal: SIGNAL, Barrier: BARRIER}
Step = tuple[float, str, Any, Any, Recorded, Tally | None]
"""When an op is issued, counted from the start of its replay; its kind; its flag and the flag's
tokens, or its latency and occupancy; the op; and its tally, if the critical path is wanted."""
Run = tuple[Iterator[Step], float, Trip | None, Op | None]
"""An entry of a pipe's queue for several ops: their steps, their replay's start and trip, and the
scalar unit's last op before them."""


class Backlog:
    """The replayed ops in one pipe's queue."""

    def __init__(self, pipe: "Pipe", site: Site) -> None:
        self._pipe = pipe
        self.shifts: deque[int] = deque()
        """The shift of each op that reaches GM."""
        self.run = self._running().__next__
        """Runs the `Run`s at the head of the queue, and returns whether it got past them all."""
        self._stuck: Step | None = None
        """The step that is waiting, if one is. Its run has gone past it."""
        self._last = Op(site, pipe.unit)
        """What stands for the latest step to have run, as its pipe's last op."""
        self._last.core, self._last.done = pipe.core, True

    def step(self, recorded: Recorded, offset: float) -> Step:
        """Work out what is the same each time that an op is replayed."""
        model, flag = self._pipe.model, recorded.flag
        tally = model.path.tally(self._pipe.core, recorded) if model.path else None
        if recorded.kind in _KINDS:
            return offset, _KINDS[recorded.kind], flag, flag and flag.tokens, recorded, tally
        kind = IN_GM if recorded.reaches_gm else ON_CHIP
        return offset, kind, *model.costs[recorded.work], recorded, tally

    def _running(self) -> Iterator[bool]:  # noqa: C901 (calls would double its cost)
        pipe = self._pipe
        model, queue, lefts, path = pipe.model, pipe.queue, pipe.lefts, pipe.model.path
        sleepers, flag_cycles = model.sleepers, model.flag_cycles
        track: Any = path and path.track(pipe.core, pipe.unit)
        while True:
            free, drained = pipe.free, pipe.drained
            link: Any = pipe.last and pipe.last.link
            while queue and type(queue[0]) is tuple:
                steps, origin, _, scalar_op = queue[0]
                for step in steps:
                    offset, kind, first, second, recorded, tally = step
                    start = issued = origin + offset
                    if start < free:
                        start = free
                    if kind is WAIT:
                        while first.taken not in second:
                            self._pause(step, free, drained, link)
                            yield model.sleep(pipe, first)
                            self._stuck = None
                        token = second.pop(first.taken)
                        first.taken += 1
                        first.last_taker = recorded
                        end = (token[0] if type(token) is list else token[0].end) + flag_cycles
                        if end < start:
                            end = start
                        elif end > drained:
                            pipe.stalled += end - (start if start > drained else drained)
                        ready = end
                    elif kind is SIGNAL:
                        end, ready = start if start > drained else drained, free
                        second[first.posted] = token = [end, recorded, None]
                        first.posted += 1
                        if first in sleepers:
                            model.wake(first)
                    elif kind is BARRIER:
                        end = ready = start if start > drained else drained
                    else:
                        if kind is IN_GM:
                            if (due := start if start > drained else drained) > model.now:
                                self._pause(step, free, drained, link)
                                yield pipe.sleep_until(due)
                                self._stuck = None
                            op = Replayed(recorded, self.shifts.popleft())
                            op.core, op.start, work = pipe.core, start, recorded.work
                            first, second = model.memory.duration(op, work, model.costs[work])
                            start = op.start
                        end, ready = start + first, start + second
                        if end > drained:
                            pipe.busy += end - (start if start > drained else drained)
                        else:
                            end = drained
                        pipe.ops += 1
                    if tally:
                        since = inf
                        if kind is WAIT and end > start:
                            link = token[2] if type(token) is list else token[0].link
                            since = issued if issued > drained else drained
                        elif kind is SIGNAL and end > start:
                            start = end
                        elif issued > free:
                            link = scalar_op.link if scalar_op else track.first
                        link = [link, tally, recorded.kind, issued, start, end, since]
                        if kind is SIGNAL:
                            token[2] = link
                        if end >= drained:
                            track.last = link
                        tally.ops += 1
                        tally.cycles += end - start
                        track.links += 1
                    free = ready
                    if end > drained:
                        drained = end
                    lefts.append(drained)
                queue.popleft()
                if path:
                    path.shorten(track, link)
            self._pause(None, free, drained, link)
            self._catch_up()
            yield True

    def _pause(self, step: Step | None, free: float, drained: float, link: Link | None) -> None:
        self._stuck, self._pipe.free, self._pipe.drained = step, free, drained
        self._last.link = link

    def _catch_up(self) -> None:
        """Leave the pipe as if its latest steps had been ordinary ops."""
        pipe = self._pipe
        pipe.last, self._last.left = self._last, pipe.drained
        if pipe.model.path:
            pipe.model.path.track(pipe.core, pipe.unit).idle_since = pipe.drained

    def restore(self) -> None:
        """Turn the queue's runs into ordinary ops, which others can wait for and reports show."""
        pipe, waits = self._pipe, defaultdict[object, int](int)
        if self._stuck:
            self._catch_up()
        entries = list(pipe.queue)
        pipe.queue.clear()
        for entry in entries:
            for op in self._ops(entry) if type(entry) is tuple else (entry,):
                pipe.queue.append(op)
                if isinstance(op, Wait) and op.counter.kind == "flag":
                    spare_sets = op.sets_before - op.ticket
                    op.ticket = op.counter.taken + waits[op.counter]
                    op.sets_before = op.ticket + spare_sets
                    waits[op.counter] += 1
        self.run = self._running().__next__

    def _ops(self, run: Run) -> Iterator[Op]:
        steps, origin, trip, cause = run
        stuck, self._stuck = [self._stuck] if self._stuck else [], None
        for offset, kind, _, _, recorded, _ in [*stuck, *steps]:
            op = Replayed(recorded, self.shifts.popleft()) if kind is IN_GM else recorded.stand_in()
            op.core, op.trip, op.issued, op.cause = self._pipe.core, trip, origin + offset, cause
            yield op
