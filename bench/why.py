"""What `why` costs on the 1536 GEMM, beside one functional run: its time and its peak memory."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads this when it is imported

import sys
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from gemm import gemm
from measure import QUICK, exit_code, seconds

import npusim

SIZE, GRID = (512, (2, 2)) if QUICK else (1536, (4, 6))
TIME_LIMIT, MEMORY_LIMIT = 5, 2


def peak_mib(work: Callable[[], object]) -> float:
    """The most that some work allocates, apart from its arguments."""
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 2**20


def main() -> int:
    """Print both ratios, and fail if either is over its limit or the answer is wrong."""
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, SIZE, SIZE)).astype(np.float16)
    args, blocks = (np.zeros((SIZE, SIZE), np.float32), a, b), GRID[0] * GRID[1]
    kernel = npusim.loads(gemm(SIZE, GRID))
    run = partial(kernel.run, *args, blocks=blocks)
    # The last element is the worst case, since the second run cannot stop before it is written.
    why = partial(npusim.why, kernel, *args, place="c", index=(-1, -1), blocks=blocks)
    rows = [f"{name}[{SIZE - 1},0:{SIZE}]" for name in "ab"]
    assert sorted(each.text for each in why().inputs) == rows
    within_limits = True
    for name, measure, unit, limit in (
        ("time", seconds, "s", TIME_LIMIT),
        ("memory", peak_mib, "MiB", MEMORY_LIMIT),
    ):
        ours, baseline = measure(why), measure(run)
        within_limits &= ours <= limit * baseline
        amounts = f"{ours:6.2f} / {baseline:5.2f} {unit:3}"
        print(f"{name:7}{amounts} = {ours / baseline:4.2f} (limit {limit})")
    return exit_code(within_limits=within_limits)


if __name__ == "__main__":
    sys.exit(main())
