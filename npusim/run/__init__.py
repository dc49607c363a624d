"""Drives the cores' op streams, functionally or in time, and notifies observers."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product

import numpy as np

from npusim.base.errors import DeadlockError, KernelError
from npusim.core.inspection import Inspector, Queues
from npusim.core.launch import Host, Launch, Outcome
from npusim.core.observer import Detail, Monitor, Observer
from npusim.core.options import Options
from npusim.machines import Machine
from npusim.run.dispatch import Dispatcher
from npusim.run.functional import run_functional
from npusim.run.interrupt import Interrupted, standing

__all__ = ["COLLECT_AFTER", "Interrupted", "execute", "rare_collections"]

COLLECT_AFTER = 20_000
"""How many new objects start a garbage collection during a run.

Queued ops outlive Python's usual threshold, and are freed without the collector's help.
"""
_YOUNG_COLLECTIONS = 50
"""How many of those pass before older objects are looked at. Most last as long as the run."""


def execute(
    launches: Sequence[Launch],
    machine: Machine,
    options: Options,
    observers: Sequence[Observer] = (),
    host: Host | None = None,
) -> Outcome:
    """Run launches, each on its own device, or a host's tasks, until nothing can move."""
    dispatcher = Dispatcher(launches, observers, host, machine["cores"] if host else 0)
    outcome = Outcome(launches=dispatcher.states)
    for observer in observers:
        if isinstance(observer, Monitor):
            observer.watch(dispatcher.progress)
        elif isinstance(observer, Inspector):
            observer.attach(dispatcher)
    observers = [observer for observer in observers if not isinstance(observer, Monitor)]
    if any(Detail.INSTRUCTIONS in observer.needs for observer in observers):
        from npusim.run.instructions import Relay

        observers = [Relay(), *observers]
    try:
        with rare_collections(), np.errstate(all="ignore"):  # overflow is the kernel's business
            if options.timed:
                from npusim.run.timed import run_timed

                run_timed(dispatcher, machine, options, observers, outcome)
            else:
                run_functional(dispatcher, observers, outcome)
    except KernelError as error:
        outcome.status = "deadlock" if isinstance(error, DeadlockError) else "fault"
        outcome.findings = error.findings
    except KeyboardInterrupt:
        finding = standing(dispatcher.progress(), dispatcher.cores, outcome.stalls)
        raise Interrupted(finding) from None
    finally:
        dispatcher.queues = partial(Queues.stalled, outcome.stalls, outcome.cycles)
        for state in dispatcher.states:
            state.launch.finish()
    outcome.cores = dispatcher.cores
    if outcome.status == "ok" and outcome.cores:
        outcome.status = "deadlock"
        for observer, stall in product(observers, outcome.stalls):
            observer.stalled(stall)
    return outcome


@contextmanager
def rare_collections() -> Iterator[None]:
    """Collect garbage only after `COLLECT_AFTER` new objects."""
    usual = gc.get_threshold()
    gc.set_threshold(COLLECT_AFTER, _YOUNG_COLLECTIONS, *usual[2:])
    try:
        yield
    finally:
        if usual[0] != COLLECT_AFTER:  # or else another thread's run will restore it
            gc.set_threshold(*usual)
