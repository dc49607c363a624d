"""Drives the cores' op streams, functionally or in time, and notifies observers."""

from collections.abc import Sequence

import numpy as np

from npusim.core.errors import DeadlockError, KernelError
from npusim.core.launch import Launch, Outcome
from npusim.core.observer import Observer
from npusim.core.options import Options
from npusim.machines import Machine
from npusim.run.dispatch import Dispatcher
from npusim.run.functional import run_functional

__all__ = ["execute"]


def execute(
    launches: Sequence[Launch],
    machine: Machine,
    options: Options,
    observers: Sequence[Observer] = (),
) -> Outcome:
    """Run launches side by side, one for each device, until they end or nothing can move."""
    outcome, dispatcher = Outcome(), Dispatcher(launches)
    try:
        with np.errstate(all="ignore"):  # overflow and NaN are the kernel's business
            if options.timed:
                from npusim.run.timed import run_timed

                run_timed(dispatcher, machine, options, observers, outcome)
            else:
                outcome.stalls = run_functional(dispatcher, observers)
    except KernelError as error:
        outcome.status = "deadlock" if isinstance(error, DeadlockError) else "fault"
        outcome.findings = error.findings
    finally:
        for launch in launches:
            for step in launch.epilogue:
                step()
    outcome.cores, outcome.unstarted_blocks = dispatcher.cores, dispatcher.unstarted
    if outcome.status == "ok" and outcome.cores:
        outcome.status = "deadlock"
    return outcome
