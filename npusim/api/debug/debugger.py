"""Moves a run forwards and backwards, for a prompt that shows where it stands."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from npusim.api.debug.breakpoints import Breakpoint, Trigger
from npusim.api.debug.names import Subject
from npusim.api.debug.paused import Goal, PausedRun, Run
from npusim.api.debug.stop import Stop
from npusim.base.errors import Error, InputError
from npusim.base.location import Location
from npusim.core.executed import Instruction
from npusim.core.op import Core
from npusim.core.result import Result

_LISTED_CORES = 6


class HaltedError(Exception):
    """The user has stopped a move. The debugger stands wherever the run had got to."""


class Debugger:
    """One kernel's run, its breakpoints and the chosen core.

    `restore` gives the arguments their first values, so that `run` can be called again.
    """

    def __init__(self, subject: Subject, run: Run, restore: Callable[[], None]) -> None:
        self.subject = subject
        self.breakpoints: dict[int, Breakpoint] = {}
        self.hit: list[Breakpoint] = []
        """The breakpoints that ended the latest move."""
        self.position: Stop | None = None
        """Where the run waits, or None at its end."""
        self.core = ""
        """The name of the chosen core."""
        self.frame = 0
        """How many calls out from the core's instruction names are looked up."""
        self.result: Result | None = None
        """How the run ends, once it has been that far."""
        self.failure: Error | None = None
        """Why the run cannot reach its end, such as an unsupported op."""
        self.is_moving = False
        self._run, self._restore = run, restore
        self._paused: PausedRun | None = None
        self._stuck: dict[str, Stop] = {}
        self._halting = False
        self._numbers = 0

    @property
    def paused(self) -> PausedRun:
        """The run as it stands."""
        assert self._paused is not None
        return self._paused

    @property
    def cores(self) -> list[Core]:
        """The cores that are running. At a clean end, that is the one that ended last."""
        paused = self.paused
        reported = [stop.instruction.core for stop in paused.latest.values()]  # engines too
        last = [paused.last.instruction.core] if paused.last else []
        return list(dict.fromkeys([*paused.state.cores, *reported])) or last

    def latest(self, core: str) -> Stop | None:
        """Give a core's latest stop, unless it has yet to start or has ended."""
        return self._stuck.get(core) or self.reported(core)

    def reported(self, core: str) -> Stop | None:
        """Give the latest stop that a core has really got to, and not one that it is stuck at."""
        last = self.paused.last
        return last if last and last.core == core else self.paused.latest.get(core)

    def stand_at(self, place: Location | None) -> None:
        """At a run's end, put each core before the op that it is stuck at, if that is known.

        The first core that is stuck at a place is chosen.
        """
        result = self.paused.result
        hangs = result is not None and result.status == "deadlock"
        for core in self.cores:
            if instruction := self._unstarted(core, place, hangs=hangs):
                self._stuck[core.name] = self.paused.pending(instruction)
        stops = filter(None, (self.latest(core.name) for core in self.cores))
        there = (stop.core for stop in stops if place and _is_at(stop.instruction, place))
        self.core = next(there, self.core)

    def _unstarted(self, core: Core, place: Location | None, *, hangs: bool) -> Instruction | None:
        """Find the instruction that a core failed to issue, or the op that it waits at."""
        heads = [ops[0] for ops in self.paused.state.queues(core).units.values() if ops]
        there = [op for op in heads if place and op.site.location.key == place.key]
        stuck = next(iter(there or (heads if hangs else [])), None)
        queued = stuck.tracer if stuck and isinstance(stuck.tracer, Instruction) else None
        begun, last = core.begun, self.reported(core.name)
        where = stuck.site.location if stuck else place
        if not (begun and where and _is_at(begun, where)) or (hangs and queued):
            return queued
        return None if last and _is_under_way(last, begun) else begun

    @property
    def stop(self) -> Stop:
        """The chosen core's latest stop, or that of the caller that `frame` picks."""
        stop = self.innermost
        return stop.callers[-self.frame] if self.frame else stop

    @property
    def innermost(self) -> Stop:
        """The chosen core's latest stop."""
        if stop := self.latest(self.core):
            return stop
        hint = "`step` runs to its next, and `info cores` lists the others"
        raise InputError(f"{self.core or 'the kernel'} is at no instruction", hint=hint)

    def choose(self, text: str) -> None:
        """Choose a core by its number in `cores`, by its name, or by some words of that."""
        names = [core.name for core in self.cores]
        words = " ".join(text.lower().split())
        if words.isdecimal() and int(words[:9]) < len(names):
            self.core, self.frame = names[int(words[:9])], 0
            return
        fits = [] if words.isdecimal() else [name for name in names if f" {words} " in f" {name} "]
        if not fits:
            listed = ", ".join(f"{n} ({name})" for n, name in enumerate(names[:_LISTED_CORES]))
            more = f", up to {len(names) - 1}" if len(names) > _LISTED_CORES else ""
            hint = f"there are {listed}{more}; `break PLACE if block == N` stops in any block"
            raise InputError(f"no core '{text}' is running", hint=hint)
        block = self.core.rpartition(" cube" if "cube" in self.core else " vector")[0]
        self.frame = 0
        self.core = next((name for name in fits if name.startswith(f"{block} ")), fits[0])

    def add(self, trigger: Trigger, **more: Any) -> Breakpoint:
        """Set a breakpoint. The keywords are its other fields."""
        self._numbers += 1
        self.breakpoints[self._numbers] = added = Breakpoint(self._numbers, trigger, **more)
        return added

    def halt(self) -> None:
        """Have the move that is under way end at the next stop. A signal handler may call this."""
        self._halting = True

    def close(self) -> None:
        """End the run."""
        if self._paused:
            self._paused.close()

    def start(self) -> None:
        """Go to the first instruction."""
        self.seek(lambda _: True)

    def run(self) -> None:
        """Go from the start to the first breakpoint."""
        self._restart()
        self.resume()

    def resume(self, goal: Goal = lambda _: False) -> None:
        """Go on until a breakpoint is hit, a goal is met or the run ends."""
        if self.paused.has_ended:
            hint = "`back`, `reverse-continue` and `run` go to an earlier point"
            raise InputError("the run has ended", hint=hint)
        points = list(self.breakpoints.values())

        def stops(stop: Stop) -> bool:
            self.hit = [each for each in points if each.stops(stop)]
            return goal(stop) or bool(self.hit)

        self.advance(stops)
        for each in self.hit:
            if each.is_temporary:
                del self.breakpoints[each.number]

    def step(self) -> None:
        """Go to the next instruction that the chosen core starts."""
        self._follow(lambda stop: not stop.is_after)

    def next(self) -> None:
        """Let the instruction end, with all that it calls, and go to the next."""
        here = self.latest(self.core)
        if here is None:
            return self.step()
        has_ended, depth = here.is_after, here.instruction.depth

        def is_past(stop: Stop) -> bool:
            nonlocal has_ended
            has_ended |= stop.is_after and stop.instruction is here.instruction
            is_inside = any(e.location == here.location for e in stop.callers[depth : depth + 1])
            return has_ended and not (is_inside or stop.is_after)

        return self._follow(is_past)

    def finish(self) -> None:
        """Go to the first instruction after the function, scope or SIMT body."""
        depth = self.stop.instruction.depth
        if not depth:
            hint = "`until` leaves a loop, and `continue` runs to the end"
            raise InputError("this is the outermost function", hint=hint)
        self._follow(lambda stop: not stop.is_after and stop.instruction.depth < depth)

    def until(self, is_there: Goal | None = None) -> None:
        """Go to a place, or else to the first instruction that lies further down in the code."""
        here = self.stop

        def is_further(stop: Stop) -> bool:
            deeper = stop.instruction.depth - here.instruction.depth
            is_below = _order(stop) > _order(here)
            return not stop.is_after and (deeper < 0 or (deeper == 0 and is_below))

        self._follow(is_there or is_further)

    def _follow(self, goal: Goal) -> None:
        """Resume with a goal for the chosen core. If that ends, stop at any other's next."""
        core, paused = self.core, self.paused
        has_started = core in paused.latest

        def is_there(stop: Stop) -> bool:
            nonlocal has_started
            if stop.core == core:
                has_started = True
                return goal(stop)
            return has_started and core not in paused.latest and not stop.is_after

        self.resume(is_there)

    def back(self, count: int) -> bool:
        """Undo some instructions of the chosen core. False means that it has not run so many."""
        here = self.innermost
        target = here.step - count + here.is_after
        self.seek(lambda stop: stop.core == here.core and stop.step >= target)
        return target >= 1

    def back_over(self, count: int) -> bool:
        """Go back as `back` does, but count a call or a scope as one instruction."""
        here = self.innermost

        def counts(stop: Stop) -> bool:
            is_outside = stop.instruction.depth <= here.instruction.depth
            return stop.core == here.core and is_outside and not stop.is_after

        return self._back_to(counts, count, here.number)

    def reverse(self) -> bool:
        """Go back to the latest hit of a breakpoint. False means that it went to the start."""
        points = list(self.breakpoints.values())
        if not (points and self.back_to_latest(lambda stop: any(p.meets(stop) for p in points))):
            self.start()
            return False
        self.hit = [each for each in points if each.meets(self.stop)]
        return True

    def back_to_latest(self, counts: Goal) -> bool:
        """Go back to the latest stop that counts. If there is none, stay."""
        before = self.position.number if self.position else self.paused.reports
        return self._back_to(counts, 1, before)

    def _back_to(self, counts: Goal, count: int, before: int) -> bool:
        """Run once to find the last few stops that count, and again to the earliest of them."""
        numbers: deque[int] = deque(maxlen=count)

        def scan(stop: Stop) -> bool:
            if stop.number < before and counts(stop):
                numbers.append(stop.number)
            return stop.number >= before

        self.seek(scan)
        self.go_to(numbers[0] if numbers else before)
        return len(numbers) == count

    def go_to(self, number: int) -> None:
        """Go to a stop, by its number."""
        self.seek(lambda stop: stop.number >= number)

    def seek(self, goal: Goal) -> None:
        """Run from the start to a goal, past any breakpoints."""
        self._restart()
        self.advance(goal)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Free the arguments, with their first values, for other runs. Then come back here."""
        position, core, frame, stuck = self.position, self.core, self.frame, self._stuck
        self.close()
        self._restore()
        try:
            yield
        finally:
            self.seek(lambda stop: position is not None and stop.number >= position.number)
            if stuck:
                self.stand_at(stuck[core].location if core in stuck else None)
            self.core, self.frame = core, frame

    def _restart(self) -> None:
        self.close()
        self._restore()
        self._paused = PausedRun(self.subject, self._run)

    def advance(self, goal: Goal) -> None:
        """Go on to a goal, and choose the core that meets it."""
        paused, self.hit, self.position = self.paused, [], None
        self.is_moving, self._stuck, self.frame = True, {}, 0
        try:
            self.position = paused.advance(lambda stop: goal(stop) or self._halting)
        except Error as error:
            self.failure = error
        finally:
            self.is_moving = False
            was_halted, self._halting = self._halting, False
        self.result = paused.result or self.result
        self.core = paused.last.core if paused.last else ""
        if self.position is None:
            self.hit = []
        elif was_halted and not self.hit:
            raise HaltedError


def _is_at(instruction: Instruction, place: Location) -> bool:
    return instruction.site.location.key == place.key


def _is_under_way(last: Stop, begun: Instruction) -> bool:
    """Whether a core's latest stop is already one of the instruction that it took up last."""
    is_same = _is_at(last.instruction, begun.site.location) and last.instruction.trip == begun.trip
    return is_same or any(each.instruction.site is begun.site for each in last.callers)


def _order(stop: Stop) -> int:
    return stop.location.pc or stop.location.line or 0
