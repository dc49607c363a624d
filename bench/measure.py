"""What the speed benchmarks share: a clock, and `--quick`, which only shows that they work."""

import os
import sys
import time
from collections.abc import Callable

QUICK = "--quick" in sys.argv
"""Little work, each piece once, and no limits."""


def seconds(work: Callable[[], object], runs: int = 5) -> float:
    """The least processor time of some runs, with that of any processes that they wait for."""

    def clock() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    times = []
    for _ in range(1 if QUICK else runs):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def exit_code(*, within_limits: bool) -> int:
    """A quick run's figures mean too little to fail on."""
    return 0 if within_limits or QUICK else 1
