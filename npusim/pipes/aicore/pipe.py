"""One in-order unit of one core."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from simpy import Event
from simpy.events import NORMAL

from npusim.core.blame import FAILURES, blame
from npusim.core.op import Core, Op
from npusim.core.replay import Replayed, signals_of
from npusim.core.sync import Barrier, Poll, Signal, Wait
from npusim.core.work.aicore import Transfer

if TYPE_CHECKING:
    from npusim.pipes.aicore.backlog import Backlog
    from npusim.pipes.aicore.model import AICoreModel

MEMORY = "memory"
"""The key that polls sleep on, until some op publishes."""

MAX_STRETCH = 4
"""Under a seeded schedule, an op takes up to this many times its nominal duration."""
MAX_HESITATION = 600
"""Under a seeded schedule, an op starts up to this many cycles late, but keeps its order."""
_LEFTS_KEPT = 64

Handler = Callable[["Pipe", Any], bool]
"""A function that tries a queue's first op. False means that it will be woken to try again."""


class _Alarm(Event):
    """An event that is scheduled again and again, as a pipe never waits for two times at once."""

    _ok = True


class Pipe:
    """Runs its queue in order. Only ops that do work need SimPy events; sync is arithmetic.

    A pipe sleeps until an op's end, though the next op may have started before then, as soon as
    `free` allowed. That start is worked out afterwards. So ops overlap in time, and yet each reads
    after the one before it has published.
    """

    def __init__(self, model: "AICoreModel", core: Core, unit: str) -> None:
        self.model = model
        self.core = core
        self.unit = unit
        self.queue: deque[Any] = deque()
        self.backlog: Backlog | None = None
        """What runs the queue's replayed ops, of which each entry has several."""
        self.lefts = [0.0] * model.queue_depth
        """When the latest ops to be done left the queue."""
        self.oldest = 0
        """The place in `lefts`, now or later, of the op that must leave before the next enters."""
        self.watched = _LEFTS_KEPT
        """The length of `lefts` at which to wake the scalar unit, if it waits for room."""
        self.free = 0.0
        """When the next op can start."""
        self.drained = 0.0
        """When all the ops so far have ended."""
        self.last: Op | None = None
        self.reply: Any = None
        """What the latest op gave its stream."""
        self.busy = 0.0
        self.stalled = 0.0
        self.ops = 0
        self._staged: Any = None
        self._alarm = _Alarm(model.env)
        self._due = 0.0

    def advance(self) -> None:
        """Run ops until one has to wait, or there are none."""
        queue = self.queue
        while queue:
            op = queue[0]
            if type(op) is tuple:
                if self.backlog.run():  # type: ignore[union-attr]
                    continue
                break
            if self.free < op.issued:
                op.start = op.issued
            else:
                op.start, op.cause = self.free, self.last or op.cause
            if (op.after and not self._follow(op)) or not self.model.handlers[type(op)](self, op):
                break
            self._finish(op)
        if len(self.lefts) >= self.watched:
            self._make_room()

    def _make_room(self) -> None:
        del self.lefts[: self.oldest]
        self.oldest, self.watched = 0, len(self.lefts) + _LEFTS_KEPT
        if self in self.model.sleepers:
            self.model.wake(self)

    def _follow(self, op: Op) -> bool:
        """Move an op's start past the ops that it must follow, once those have all ended."""
        latest = op.after[0]
        for earlier in op.after:
            if not earlier.done:
                return self.model.sleep(self, earlier)
            if earlier.left > latest.left:
                latest = earlier
        if latest.left > op.start:
            self.stalled += max(0, latest.left - max(op.start, self.drained))
            op.start, op.cause = latest.left, latest
        return True

    def _finish(self, op: Op) -> None:
        model = self.model
        op.done = True
        if op.end > self.drained:
            self.drained = op.end
        op.left, self.last = self.drained, op
        self.lefts.append(self.drained)
        self.queue.popleft()
        for observer in model.observers:
            observer.finished(op)
        op.cause = None
        if op.after:
            op.after = ()
        if op in model.sleepers:
            model.wake(op)

    def wait(self, wait: Wait) -> bool:
        """Take a token, and go on once it has had time to arrive."""
        model, counter = self.model, wait.counter
        if counter.capacity is not None and self._is_early(wait):
            return False
        if not wait.take():
            return model.sleep(self, counter)
        if type(wait.signals) is not tuple:
            wait.signals = signals_of(wait.signals, self.core)
        latency = model.flag_cycles if counter.local else model.cross_core_cycles
        end = wait.start
        for signal in wait.signals:
            if signal.end + latency > end:
                end, wait.cause = signal.end + latency, signal
        if end > self.drained:
            self.stalled += end - (wait.start if wait.start > self.drained else self.drained)
        wait.end = self.free = end
        if counter in model.sleepers:
            model.wake(counter)
        return True

    def signal(self, signal: Signal) -> bool:
        """Post a token once earlier work has ended. Only a full counter holds up later work."""
        model = self.model
        for target in signal.targets:
            if target.local and target.capacity is None:
                continue
            if self._is_early(signal):
                return False
            if target.capacity is not None and len(target.tokens) >= target.capacity:
                return model.sleep(self, target)
        if self.drained > signal.start:
            signal.start, signal.cause = self.drained, self.last
        if model.now > signal.start:
            self.free = signal.start = model.now
        signal.end = signal.start
        for target in signal.send():
            if target in model.sleepers:
                model.wake(target)
        return True

    def barrier(self, barrier: Barrier) -> bool:
        """Let nothing start until all earlier work has ended."""
        barrier.end = self.free = max(barrier.start, self.drained)
        return True

    def poll(self, poll: Poll) -> bool:
        """End a poll if memory satisfies it, or else sleep until the next write."""
        model = self.model
        if self._is_early(poll):
            return False
        if not poll.ready():
            return model.sleep(self, MEMORY)
        if model.now > poll.start:
            poll.cause = model.last_writer
        self.stalled += model.now - poll.start
        poll.end = self.free = model.now
        return True

    def work(self, op: Op) -> bool:
        """Start an op that does work. It reads at its start, and publishes at its end."""
        model = self.model
        if model.random and not self._has_begun(op):
            op.start += MAX_HESITATION * model.random.random() ** 3
        due = op.start if op.start > self.drained else self.drained
        if due > model.now and not (type(op) is Replayed and not op.recorded.reaches_gm):
            return self._at(due, self._start)
        return self._read(op)

    def _is_early(self, op: Op) -> bool:
        """Whether the clock is behind an op that others can see. If so, it is tried again then."""
        due = max(op.start, self.drained)
        return due > self.model.now and not self.sleep_until(due)

    def sleep_until(self, time: float) -> bool:
        """Try the queue again at a time. Returns False, for a handler to pass on."""
        return self._at(time, self._resume)

    def _at(self, time: float, callback: Callable[[Event], None]) -> bool:
        model = self.model
        self._alarm.callbacks, self._due = [callback], time
        model.env.schedule(self._alarm, NORMAL, time - model.now)
        return False

    def _resume(self, _: Event) -> None:
        self.model.now = self._due
        self.model.settle(self)

    def _start(self, _: Event) -> None:
        model, op = self.model, self.queue[0]
        model.now = self._due
        if self._read(op):
            self._finish(op)
            model.settle(self)

    def _read(self, op: Op) -> bool:
        model, work, delay, timed = self.model, op.work, 0.0, None
        try:
            if op.preludes and model.values and (prelude := op.next_prelude()):
                return self._put_first(prelude)
            if type(work) is Transfer and (work.source == "gm" or work.target == "gm"):
                # Before the read, which would make a gather's footprint depend on values.
                timed = model.memory.duration(op, work, model.costs[work])
            self._staged = op.read() if model.values or op.essential else op.skip()
            latency, occupancy = timed or model.costs[op.work]  # a scope knows its work only now
        except FAILURES as failure:
            raise blame(failure, op.site)  # noqa: B904 (blame sets the cause)
        for observer in model.observers:
            observer.started(op)
        if model.random:
            delay += latency * (MAX_STRETCH - 1) * model.random.random() ** 2
        start, end = op.start, op.start + latency + delay
        op.end = end = end if end > self.drained else self.drained
        self.free = start + occupancy + delay
        self.busy += end - (start if start > self.drained else self.drained)
        self.ops += 1
        return type(op) is Replayed or self._at(end, self._publish)

    def _put_first(self, prelude: Op) -> bool:
        """Run an op ahead of the one that was about to start, and then try that one again."""
        for observer in self.model.observers:
            observer.issued(prelude)
        prelude.cause = self.queue[0].cause
        self.queue.appendleft(prelude)
        self.oldest += 1
        self.advance()
        return False

    def _has_begun(self, op: Op) -> bool:
        """Whether an op is part of work that is under way, and so cannot start late."""
        return bool(op.prelude_of or (self.last and self.last.prelude_of is op))

    def _publish(self, _: Event) -> None:
        model, op = self.model, self.queue[0]
        model.now = op.end
        try:
            applies = model.values or op.essential
            self.reply = op.publish(self._staged) if applies else self._staged
        except FAILURES as failure:
            raise blame(failure, op.site)  # noqa: B904 (blame sets the cause)
        self._staged = None
        if MEMORY in model.sleepers:
            model.last_writer = op
            model.wake(MEMORY)
        self._finish(op)
        model.settle(self)


class Handlers(dict[type[Op], Handler]):
    """Maps each class of op to the `Pipe` method that runs it."""

    def __missing__(self, kind: type[Op]) -> Handler:
        special: dict[type[Op], Handler] = {
            Wait: Pipe.wait,
            Signal: Pipe.signal,
            Barrier: Pipe.barrier,
            Poll: Pipe.poll,
        }
        found = [handler for base, handler in special.items() if issubclass(kind, base)]
        self[kind] = found[0] if found else Pipe.work
        return self[kind]
