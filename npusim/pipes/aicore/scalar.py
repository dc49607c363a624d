"""The scalar unit, which runs a core's stream and issues its ops to the pipes."""

from typing import TYPE_CHECKING

from npusim.core.launch import Stream
from npusim.core.op import SCALAR, Op
from npusim.core.replay import Replay
from npusim.core.sync import Barrier, Signal, Wait
from npusim.pipes.aicore.autosync import AutoSync
from npusim.pipes.aicore.pipe import Pipe

if TYPE_CHECKING:
    from npusim.pipes.aicore.model import AICoreModel
    from npusim.pipes.aicore.replay import Plan


class ScalarUnit(Pipe):
    """Runs ahead of simulated time, stamping each op with its issue, until something holds it up.

    That is an op of its own, or a full queue, which it leaves to drain by half.
    """

    def __init__(self, model: "AICoreModel", stream: Stream) -> None:
        super().__init__(model, stream.core, SCALAR)
        self.free = self.drained = model.now + model.starts.delay(stream.core)
        self.pipes: dict[str, Pipe] = {SCALAR: self}
        self.held: Op | None = None
        """The op that is waiting for room in its queue."""
        self.ended = model.env.event()
        """An event that fires with the time of the core's end, once all its ops are done."""
        self._stream = stream.ops
        self._auto = AutoSync() if stream.core.auto_sync else None
        self._counted_steps = 0
        self._replaying: Plan | None = None
        """The replay that is waiting for room in a queue."""

    def advance(self) -> None:
        if self.held is not None and not self._admit(self.held):
            return
        super().advance()
        while not self.queue and self._run_stream():
            super().advance()

    def _run_stream(self) -> bool:
        """Issue ops to other pipes. Returns True on coming to one for this unit."""
        if self._replaying and not self._replaying.issue():
            return False
        model, core, pipes, send = self.model, self.core, self.pipes, self._stream.send
        step_cycles = model.step_cycles
        reply, self.reply, self._replaying = self.reply, None, None
        self.free = max(self.free, self.drained)
        while True:
            try:
                op = send(reply)
            except StopIteration:
                return self._drain()
            reply = None
            if type(op) is Replay:
                if self._replay(op):
                    continue
                return False
            spent = (core.steps - self._counted_steps + 1) * step_cycles
            self._counted_steps = core.steps
            self.busy += spent
            self.free = free = self.free + spent
            core.issued += 1
            op.core, op.trip, op.cause = core, core.trip, self.last
            pipe = pipes.get(op.unit) or self.pipe(op.unit)
            lefts, oldest = pipe.lefts, pipe.oldest
            if pipe is self:
                self._issue(op, pipe)
                return True
            if oldest >= len(lefts) or lefts[oldest] > free:
                if not self._admit(op):
                    return False
            elif self._auto or not pipe.queue:
                self._issue(op, pipe)
            else:  # by far the commonest case
                op.issued, pipe.oldest = free, oldest + 1
                for observer in model.observers:
                    observer.issued(op)
                pipe.queue.append(op)

    def pipe(self, unit: str) -> Pipe:
        """Find one of the core's pipes, which is made when it is first used."""
        if unit not in self.pipes:
            self.pipes[unit] = Pipe(self.model, self.core, unit)
        return self.pipes[unit]

    def _replay(self, replay: Replay) -> bool:
        """Issue the ops of a replay. Returns whether the queues took them all."""
        if replay.plan is None:
            from npusim.pipes.aicore.replay import Plan

            replay.plan = Plan(replay, self)
        spent = (self.core.steps - self._counted_steps) * self.model.step_cycles
        self.busy += spent
        self.free += spent
        replay.plan.begin()
        self._counted_steps = self.core.steps
        if not replay.plan.issue():
            self._replaying = replay.plan
        return self._replaying is None

    def _admit(self, op: Op) -> bool:
        """Issue an op once its queue has room, and hold it until that time is known."""
        self.held, pipe = op, self.pipes[op.unit]
        until = self.wait_for_room(pipe, self.free)
        if until is None:
            return False
        self.held, self.free = None, until
        self._issue(op, pipe)
        return True

    def wait_for_room(self, pipe: Pipe, time: float) -> float | None:
        """Say when an op that is ready at a time enters a queue, or sleep until that is known."""
        lefts, awaited = pipe.lefts, pipe.oldest
        if awaited < len(lefts):
            if lefts[awaited] <= time:
                return time
            awaited += (self.model.queue_depth - 1) // 2
            if awaited < len(lefts):
                return lefts[awaited]
        pipe.watched = awaited + 1
        self.model.sleep(self, pipe)
        return None

    def _issue(self, op: Op, pipe: Pipe) -> None:
        op.issued = self.free
        if pipe is self and isinstance(op, Barrier):
            op.after = self._newest()
        elif self._auto and not isinstance(op, Signal | Wait):
            op.after = [*op.after, *self._auto.order(op)]
        for observer in self.model.observers:
            observer.issued(op)
        if not pipe.queue and pipe is not self:
            self.model.ready.append(pipe)
        pipe.queue.append(op)
        pipe.oldest += 1

    def _drain(self) -> bool:
        for op in self._newest():
            if not op.done:
                return self.model.sleep(self, op)
        self.ended.succeed(max(max(pipe.free, pipe.drained) for pipe in self.pipes.values()))
        return False

    def restore(self) -> None:
        """Make an ordinary op of each replayed one that is in a queue, or waits for room in one."""
        for pipe in self.pipes.values():
            if pipe.backlog:
                pipe.backlog.restore()
        if self._replaying:
            self.held, self._replaying = self._replaying.abandon(), None

    def _newest(self) -> list[Op]:
        """List the op that was issued last to each pipe."""
        self.restore()
        newest = [pipe.queue[-1] if pipe.queue else pipe.last for pipe in self.pipes.values()]
        return [op for op in newest if op is not None]
