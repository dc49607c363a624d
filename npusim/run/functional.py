"""What the author meant: each core in program order, blocking only on other cores."""

from collections.abc import Callable, Sequence
from typing import Any

from npusim.core.blame import FAILURES, blame
from npusim.core.inspection import Queues
from npusim.core.launch import Outcome, Stall, Stream
from npusim.core.observer import Observer
from npusim.core.op import Op
from npusim.core.sync import Poll, Signal, Wait
from npusim.run.dispatch import Dispatcher

TURN = 20_000
"""Ops that a core runs before the next has a turn, so that a busy loop starves nobody."""


class _Thread:
    """A stream, and its latest op, which it is blocked on if that is not done."""

    def __init__(
        self, stream: Stream, observers: Sequence[Observer], services: Sequence["_Thread"] = ()
    ) -> None:
        self.core, self.ops = stream
        self.observers = observers
        self.services = services
        """Engines that get a turn after each op, and so always keep up."""
        self.current: Op | None = None
        self.ended = False
        self.reply: Any = None

    def take_turn(self) -> bool:
        """Run until blocked, ended or out of turn. Returns whether anything happened."""
        if self.current and not self.current.done:
            if not self._attempt(self.current):
                return False
            if self.current.prelude_of and not self._attempt(self.current.prelude_of):
                return True
        core = self.core
        for _ in range(TURN):
            try:
                op = self.ops.send(self.reply)
            except StopIteration:
                self.ended = True
                break
            op.core, op.trip, self.reply = core, core.trip, None
            self.current = op
            core.issued += 1
            for observer in self.observers:
                observer.issued(op)
            if not self._attempt(op):
                break
            for service in self.services:
                service.take_turn()
        return True

    def _attempt(self, op: Op) -> bool:
        if isinstance(op, Wait):
            if not (op.counter.local or op.take()):
                return False
        elif isinstance(op, Signal):
            if not any(target.local for target in op.targets):
                op.send()
        elif isinstance(op, Poll):
            if not op.ready():
                return False
        elif op.preludes and not self._run_preludes(op):
            return False
        else:
            self._apply(op)
        op.done = True
        for observer in self.observers:
            observer.finished(op)
        op.after = ()
        return True

    def _run_preludes(self, op: Op) -> bool:
        """Run what leads up to an op. If that blocks, the stream is left at the prelude."""
        while prelude := _blaming(op, op.next_prelude):
            self.current = prelude
            for observer in self.observers:
                observer.issued(prelude)
            if not self._attempt(prelude):
                return False
        self.current = op
        return True

    def _apply(self, op: Op) -> None:
        if self.observers:
            staged = _blaming(op, op.read)
            for observer in self.observers:
                observer.started(op)
            self.reply = _blaming(op, op.publish, staged)
        else:
            self.reply = _blaming(op, op.apply)


def _blaming(op: Op, method: Callable[..., Any], *arguments: Any) -> Any:
    """Call one of an op's methods, and report any failure at the op's line."""
    try:
        return method(*arguments)
    except FAILURES as failure:
        raise blame(failure, op.site)  # noqa: B904 (blame sets the cause)


def run_functional(dispatcher: Dispatcher, observers: Sequence[Observer], outcome: Outcome) -> None:
    """Give the cores turns until none can move, and note the op that each has stopped at."""
    services = [_Thread(stream, observers) for stream in dispatcher.services]
    kernel = [stream for stream in dispatcher.begin() if stream not in dispatcher.services]
    threads = [_Thread(stream, observers, services) for stream in kernel] + services

    def stalls() -> list[Stall]:
        stopped = [each.current for each in threads if each.current]
        return [Stall(op.core, op.unit, (op,)) for op in stopped]

    dispatcher.queues = lambda core: Queues.stalled(stalls(), None, core)
    try:
        while _take_turns(threads, dispatcher, observers):
            pass
    finally:
        outcome.stalls = stalls()


def _take_turns(
    threads: list[_Thread], dispatcher: Dispatcher, observers: Sequence[Observer]
) -> bool:
    moved = False
    for thread in list(threads):
        moved |= thread.take_turn()
        if thread.ended:
            for observer in observers:
                observer.retired(thread.core)
            threads.remove(thread)
            started = dispatcher.ended(thread.core)
            threads += [_Thread(stream, observers, thread.services) for stream in started]
    return moved
