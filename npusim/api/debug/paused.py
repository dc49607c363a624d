"""A run that waits between its stops."""

import sys
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from threading import Thread

from npusim.api.debug.names import Subject
from npusim.api.debug.stop import Stop, Tracker
from npusim.core.observer import Observer
from npusim.core.op import Core, Op
from npusim.core.result import Result

Goal = Callable[[Stop], bool]
"""A function that sees every stop, and says at which the run is to wait."""
Run = Callable[[Sequence[Observer]], Result]


class _Abandoned(BaseException):
    """Unwinds a run that nobody will look at again."""


class PausedRun(Tracker):
    """Runs a kernel on a thread of its own, which moves only while the caller waits in `advance`.

    Instructions are reported from deep inside ops, so the run needs a stack that can be left.
    """

    def __init__(self, subject: Subject, run: Run) -> None:
        super().__init__(subject)
        self.latest: dict[str, Stop] = {}
        """Each unfinished core's latest stop."""
        self.last: Stop | None = None
        """The latest stop of any core."""
        self.result: Result | None = None
        self.has_ended = False
        self._goal: Goal = lambda _: True
        self._abandoned = False
        self._resumed: SimpleQueue[None] = SimpleQueue()
        self._answers: SimpleQueue[Stop | Result | BaseException] = SimpleQueue()
        self._thread = Thread(target=self._work, args=(run,), name="npusim run", daemon=True)
        self._thread.start()

    def advance(self, goal: Goal) -> Stop | None:
        """Go on to the next stop that meets a goal, or to the end. A run's own error is raised."""
        if self.has_ended:
            return None
        self._goal = goal
        try:
            self._resumed.put(None)
            answer = self._answers.get()
        except BaseException:  # Ctrl-C
            self.close()
            raise
        if isinstance(answer, Stop):
            return answer
        self.close()
        if isinstance(answer, BaseException):
            raise answer
        self.result = answer
        return None

    def close(self) -> None:
        """End the run wherever it is, and wait for its thread."""
        self._abandoned = self.has_ended = True
        self._resumed.put(None)
        if not sys.is_finalizing():  # by when no other thread runs
            self._thread.join()

    def reached(self, stop: Stop) -> None:
        self.last = self.latest[stop.core] = stop
        if self._abandoned or self._goal(stop):
            self._answers.put(stop)
            self._wait()

    def issued(self, op: Op) -> None:
        if self._abandoned:
            raise _Abandoned
        super().issued(op)

    def retired(self, core: Core) -> None:
        super().retired(core)
        self.latest.pop(core.name, None)

    def _wait(self) -> None:
        if not self._abandoned:
            self._resumed.get()
        if self._abandoned:
            raise _Abandoned

    def _work(self, run: Run) -> None:
        try:
            self._wait()
            self._answers.put(run([self]))
        except _Abandoned:
            pass
        except BaseException as error:
            self._answers.put(error)
