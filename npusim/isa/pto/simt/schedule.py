"""Runs a launch: all its warps in lockstep if they can be, and otherwise one warp at a time.

Lockstep ends the first arm of a branch, or a loop, before any thread goes on. That fails if the
running warps wait there for the others: at a barrier, or by polling memory.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, Literal, NamedTuple

from npusim.base.errors import DeadlockError, Error, UnsupportedError
from npusim.core.op import Site
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.arith.locals import Local
from npusim.isa.pto.simt.threads import WARP, Registers, Threads
from npusim.isa.pto.syntax.tree import Value


class Pause(NamedTuple):
    """Threads are at a barrier, or in a loop that will repeat itself until some memory changes."""

    site: Site
    reason: Literal["barrier", "polls UB", "polls GM"]


Frame = dict[Value, Any]
Running = Generator[Pause, None, list[Any]]
Code = Callable[[Threads, Frame, Sequence[Any]], Running]
"""A function that runs a region with some arguments, and returns its terminator's operands."""


def run(code: Code, make_threads: Callable[[], Threads], arguments: Sequence[Any]) -> Threads:
    """Run a launch to its end, and return the threads that did."""
    threads = make_threads()
    registers = threads.core.state(Registers)
    slots = dict(registers.slots)
    buffers = [
        (each.storage, each.storage.rows.copy()) for each in arguments if type(each) is Local
    ]
    if _in_lockstep(code, threads, arguments):
        return threads
    threads.undo_log.undo()
    registers.slots = slots
    for storage, rows in buffers:
        storage.rows = rows
    threads = make_threads()
    _warp_by_warp(code, threads, arguments)
    return threads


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


def _warp_by_warp(code: Code, threads: Threads, arguments: Sequence[Any]) -> None:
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
            raise _stuck(threads, polls)
        warps = [warp for warp in warps if warp.pause]
    threads.gm_rounds = -(-threads.gm_rounds // count)  # The warps wait for GM side by side.


def _pass_barrier(threads: Threads) -> None:
    threads.changes += 1
    if threads.races:
        threads.races.barrier()


def _stuck(threads: Threads, polls: Sequence[Pause]) -> Error:
    device = threads.core.device
    alone = device.options.blocks * (device.cubes + device.vectors) == 1
    for poll in polls:
        if poll.reason == "polls GM" and not alone:
            message = "a SIMT thread cannot wait for another core, since its launch runs in one go"
            return UnsupportedError(message, poll.site.location)
    return DeadlockError(
        f"threads of {threads.core.name} wait in this loop for memory that no other can change",
        polls[0].site.location,
        hint="a warp leaves a loop together, so its threads cannot wait for one another in one",
    )
