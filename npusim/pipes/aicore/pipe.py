"""One in-order unit of one core."""

from collections import deque
from typing import TYPE_CHECKING, Any

from npusim.core.blame import FAILURES, blame
from npusim.core.op import Core, Op
from npusim.core.sync import Barrier, Poll, Signal, Wait
from npusim.pipes.model import Process

if TYPE_CHECKING:
    from npusim.pipes.aicore.model import AICoreModel

MEMORY = "memory"
"""What polls sleep on."""


class Pipe:
    """Runs its queue in order, with one SimPy timeout for each op that does work.

    The process sleeps until an op's end, though the next op may have started before then, as soon
    as `free` allowed. That start is worked out afterwards. So ops overlap in time, and yet each
    reads after the one before it has published.
    """

    def __init__(self, model: "AICoreModel", core: Core, unit: str) -> None:
        self.model = model
        self.core = core
        self.unit = unit
        self.queue: deque[Op] = deque()
        self.free: float = model.env.now
        """When the next op can start."""
        self.drained: float = model.env.now
        """When all the ops so far have ended."""
        self.last: Op | None = None
        self.busy = 0.0
        self.stalled = 0.0
        self.ops = 0

    def serve(self) -> Process:
        """Run until the queue is empty."""
        queue = self.queue
        while queue:
            yield from self.execute()

    def execute(self) -> Process:
        """Run the op at the head of the queue, and return what it gives the stream."""
        model, op = self.model, self.queue[0]
        if self.free >= op.issued:
            op.start, op.cause = self.free, self.last or op.cause
        else:
            op.start = op.issued
        for earlier in op.after:
            while not earlier.done:
                yield model.sleep(earlier)
            op.start = self._held(op, op.start, earlier, earlier.end)
        reply = None
        if isinstance(op, Wait):
            while not op.take():
                yield model.sleep(op.counter)
            self._took(op)
        elif isinstance(op, Signal):
            yield from self._signal(op)
        elif isinstance(op, Barrier):
            op.end = self.free = max(op.start, self.drained)
        elif isinstance(op, Poll):
            yield from self._poll(op)
        else:
            reply = yield from self._work(op)
        self._finish(op)
        return reply

    def _held(self, op: Op, ready: float, cause: Op, until: float) -> float:
        """When an op that was `ready` can go on, given that `cause` holds it `until` then."""
        if until <= ready:
            return ready
        self.stalled += max(0, until - max(ready, self.drained))
        op.cause = cause
        return until

    def _took(self, wait: Wait) -> None:
        model, counter = self.model, wait.counter
        latency = model.flag_cycles if counter.local else model.cross_core_cycles
        end = wait.start
        for signal in wait.signals:
            end = self._held(wait, end, signal, signal.end + latency)
        wait.end = self.free = end
        model.wake(counter)

    def _signal(self, signal: Signal) -> Process:
        model = self.model
        for target in signal.targets:
            while target.capacity is not None and len(target.tokens) >= target.capacity:
                yield model.sleep(target)
        if self.drained > signal.start:
            signal.start, signal.cause = self.drained, self.last
        signal.start = signal.end = max(signal.start, model.env.now)
        for target in signal.send():
            model.wake(target)

    def _poll(self, poll: Poll) -> Process:
        model, env = self.model, self.model.env
        if poll.start > env.now:
            yield env.timeout(poll.start - env.now)
        while not poll.ready():
            poll.cause = yield model.sleep(MEMORY)
        self.stalled += env.now - poll.start
        poll.end = self.free = env.now

    def _work(self, op: Op) -> Process:
        model, env = self.model, self.model.env
        if op.start > env.now:
            yield env.timeout(op.start - env.now)
        reply: Any = None
        try:
            staged = op.read() if model.values else op.skip()
            for observer in model.observers:
                observer.started(op)
            latency, occupancy = model.duration(op)
            op.end = max(op.start + latency, env.now)
            self.free = op.start + occupancy
            self.busy += op.end - max(op.start, self.drained)
            self.ops += 1
            yield env.timeout(op.end - env.now)
            reply = op.publish(staged) if model.values else staged
        except FAILURES as failure:
            raise blame(failure, op.site)  # noqa: B904 (blame sets the cause)
        model.wake(MEMORY, op)
        return reply

    def _finish(self, op: Op) -> None:
        model = self.model
        op.done = True
        self.drained = max(self.drained, op.end)
        self.last = op
        self.queue.popleft()
        for observer in model.observers:
            observer.finished(op)
        op.after, op.cause = (), None
        model.wake(op)
