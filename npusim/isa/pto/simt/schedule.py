"""Runs a launch: all its warps in lockstep if they can be, and otherwise one warp at a time.

Lockstep ends the first arm of a branch, or a loop, before any thread goes on. That fails if the
running warps wait there for the others: at a barrier, or by polling memory.

If all the warps that could run poll GM, only another core can help. The launch then ends a stretch,
and its next stretch goes on from the same place.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

from npusim.base.errors import DeadlockError
from npusim.core.blame import FAILURES
from npusim.core.op import Core, Site
from npusim.core.work.aicore import ThreadWork
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.arith.locals import Local
from npusim.isa.pto.simt.threads import WARP, Registers, Threads
from npusim.isa.pto.simt.undo_log import UndoLog
from npusim.isa.pto.syntax.tree import Value

ONE_WARP = "a warp leaves a loop together, so its threads cannot wait for one another in one"


class Pause(NamedTuple):
    """Threads are at a barrier, or in a loop that will repeat itself until some memory changes."""

    site: Site
    reason: Literal["barrier", "poll"]


class Stall(NamedTuple):
    """The loop that a launch cannot leave, and the accesses of one of its iterations."""

    site: Site
    polled: UndoLog


class Stretch(NamedTuple):
    """What a launch did up to its end, or up to a wait for another core."""

    undo_log: UndoLog
    work: ThreadWork
    fenced: bool
    """Whether a thread passed a `pto.threadfence`."""
    stall: Stall | None = None


Frame = dict[Value, Any]
Running = Generator[Pause, None, list[Any]]
Code = Callable[[Threads, Frame, Sequence[Any]], Running]
"""A function that runs a region with some arguments, and returns its terminator's operands."""


def run(
    code: Code,
    make_threads: Callable[[], Threads],
    arguments: Sequence[Any],
    *,
    lockstep: bool = True,
) -> Iterator[Stretch]:
    """Run a launch, a stretch at a time. All but the last of them end with a stall."""
    if lockstep:
        threads = make_threads()
        take_back = _checkpoint(threads, arguments)
        if _in_lockstep(code, threads, arguments):
            work = ThreadWork(threads.issues, threads.gm_rounds)
            yield Stretch(threads.undo_log, work, threads.fenced)
            return
        take_back()
    threads = make_threads()
    issued, count = 0, threads.warps
    for stall in chain(_warp_by_warp(code, threads, arguments), [None]):
        rounds = -(-threads.gm_rounds // count)  # The warps wait for GM side by side.
        work = ThreadWork(threads.issues - issued, rounds)
        yield Stretch(threads.undo_log, work, threads.fenced, stall)
        issued, threads.gm_rounds, threads.fenced = threads.issues, 0, False
        threads.undo_log = UndoLog(undoable=True, checked=threads.checked)


def fits_lockstep(code: Code, threads: Threads, arguments: Sequence[Any]) -> bool:
    """Try a launch and take it back. Returns whether it ended, or failed, in lockstep."""
    take_back = _checkpoint(threads, arguments)
    try:
        return _in_lockstep(code, threads, arguments)
    except FAILURES:
        return True
    finally:
        take_back()


def _checkpoint(threads: Threads, arguments: Sequence[Any]) -> Callable[[], None]:
    """Make the function that undoes all that some threads go on to do."""
    registers = threads.core.state(Registers)
    slots = dict(registers.slots)
    buffers = [
        (each.storage, each.storage.rows.copy()) for each in arguments if type(each) is Local
    ]

    def take_back() -> None:
        threads.undo_log.undo()
        registers.slots = slots
        for storage, rows in buffers:
            storage.rows = rows

    return take_back


def _in_lockstep(code: Code, threads: Threads, arguments: Sequence[Any]) -> bool:
    """Run all the warps together, and return whether the launch got to its end."""
    everyone = threads.warps
    for pause in code(threads, {}, arguments):
        if pause.reason != "barrier" or threads.warps < everyone:
            return False
        _pass_barrier(threads)
    return True


class _Warp:
    """One warp's way through the code."""

    def __init__(self, running: Running, mask: Array) -> None:
        self.running = running
        self.mask = mask
        self.pause: Pause | None = None

    @property
    def at_barrier(self) -> bool:
        return self.pause is not None and self.pause.reason == "barrier"

    def resume(self, threads: Threads) -> None:
        """Run to the next pause. There is none after the end."""
        threads.activate(self.mask)
        self.pause = next(self.running, None)
        self.mask = threads.mask


def _warp_by_warp(code: Code, threads: Threads, arguments: Sequence[Any]) -> Iterator[Stall]:
    """Give the warps turns. A barrier waits for every warp that has not ended."""
    count = threads.warps
    masks = [threads.mask & (threads.ids // WARP == number) for number in range(count)]
    warps = [_Warp(code(threads, {}, arguments), mask) for mask in masks]
    while warps:
        ready = [warp for warp in warps if not warp.at_barrier]
        if not ready:
            _pass_barrier(threads)
            ready = warps
        changes = threads.changes
        for warp in ready:
            warp.resume(threads)
        polls = [warp.pause for warp in ready if warp.pause and not warp.at_barrier]
        if len(polls) == len(ready) and threads.changes == changes:
            yield _stall(threads, ready, polls[0].site)
        warps = [warp for warp in warps if warp.pause]


def _pass_barrier(threads: Threads) -> None:
    threads.changes += 1
    if threads.races:
        threads.races.barrier()


def _stall(threads: Threads, polling: Sequence[_Warp], loop: Site) -> Stall:
    """Repeat the idle iteration of each polling warp, to see what it reads."""
    own, threads.undo_log = threads.undo_log, UndoLog(undoable=False)
    for warp in polling:
        warp.resume(threads)
    stall, threads.undo_log = Stall(loop, threads.undo_log), own
    if all(each.space.on_chip or each.kind == "write" for each in stall.polled.accesses()):
        raise stuck(threads.core, stall)
    return stall


def stuck(core: Core, stall: Stall) -> DeadlockError:
    """Describe a stall that nothing can end."""
    message = f"threads of {core.name} wait in this loop for memory that no other can change"
    return DeadlockError(message, stall.site.location, hint=ONE_WARP)
