"""The scalar unit, which runs a core's stream and issues its ops to the pipes."""

from typing import TYPE_CHECKING

from npusim.core.launch import Stream
from npusim.core.op import SCALAR, Op
from npusim.core.sync import Barrier, Signal, Wait
from npusim.pipes.aicore.autosync import AutoSync
from npusim.pipes.aicore.pipe import Pipe

if TYPE_CHECKING:
    from npusim.pipes.aicore.model import AICoreModel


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

    def advance(self) -> None:
        if self.held is not None:
            op, self.held = self.held, None
            self.free = max(self.free, op.cause.end if op.cause else 0)
            self._issue(op, self.pipes[op.unit])
        super().advance()
        while not self.queue and self._run_stream():
            super().advance()

    def _run_stream(self) -> bool:
        """Issue ops to other pipes. Returns True on coming to one for this unit."""
        model, core, pipes, send = self.model, self.core, self.pipes, self._stream.send
        step_cycles, depth = model.step_cycles, model.queue_depth
        is_plain = not (self._auto or model.observers)
        reply, self.reply = self.reply, None
        self.free = max(self.free, self.drained)
        while True:
            try:
                op = send(reply)
            except StopIteration:
                return self._drain()
            reply = None
            spent = (core.steps - self._counted_steps + 1) * step_cycles
            self._counted_steps = core.steps
            self.busy += spent
            self.free += spent
            core.issued += 1
            op.core, op.trip, op.cause = core, core.trip, self.last
            pipe = pipes.get(op.unit)
            if pipe is None:
                pipe = pipes[op.unit] = Pipe(model, core, op.unit)
            queue = pipe.queue
            if is_plain and 0 < len(queue) < depth:  # by far the commonest case
                op.issued = self.free
                queue.append(op)
            elif len(queue) >= depth:
                self.held, op.cause = op, queue[(depth - 1) // 2]
                return model.sleep(self, op.cause)
            else:
                self._issue(op, pipe)
                if pipe is self:
                    return True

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

    def _drain(self) -> bool:
        for op in self._newest():
            if not op.done:
                return self.model.sleep(self, op)
        self.ended.succeed(max(max(pipe.free, pipe.drained) for pipe in self.pipes.values()))
        return False

    def _newest(self) -> list[Op]:
        """List the op that was issued last to each pipe."""
        newest = [pipe.queue[-1] if pipe.queue else pipe.last for pipe in self.pipes.values()]
        return [op for op in newest if op is not None]
