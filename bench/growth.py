"""How time, memory and output grow when a job is made ten times larger.

`python bench/growth.py WORD...` runs only the cases whose names hold one of the words. To add a
case, write a function that sets up a job of a given size in a folder, and add a row to `CASES`.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads this when it is imported

import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from typing import NamedTuple

import crowds
from measure import QUICK, exit_code, seconds

from npusim.cli.main import main as npusim_main

FACTOR = 2 if QUICK else 10
SLACK = 1.2
"""A cost may grow this much faster than its job."""

Work = Callable[[], object]


class Case(NamedTuple):
    """A job that can be made at any size."""

    name: str
    prepare: Callable[[int], Work]
    """Writes the inputs for a size into the current folder, and returns the work to measure."""
    size: int
    """The smaller of the two sizes."""
    power: float = 1
    """The job itself grows as its size to this power, such as 2 if each rank signals each other."""


class Cost(NamedTuple):
    """What one piece of work takes."""

    seconds: float
    memory: int
    """The peak of the bytes that it allocates. Default arguments would hide it behind 1 GiB."""
    output: int
    """The bytes in the files that it makes."""


def command(*words: object, code: int = 0) -> Work:
    """Make the work of one command, which prints into a file and must exit with a code."""

    def work() -> None:
        with Path("printed.txt").open("w") as file, redirect_stdout(file):
            ended = npusim_main([str(word) for word in words])
        if ended != code:
            raise SystemExit(f"npusim {words[0]} exited with {ended}, not {code}")

    return work


def one_line(ops: int, *options: str) -> Work:
    """A kernel with all its ops on one line, run with some options."""
    add = "pto.tadd ins(%t, %t : !tile, !tile) outs(%t : !tile) "
    Path("line.pto").write_text(
        "!tile = !pto.tile_buf<vec, 1x64xf32> func.func @line(%n: index) attributes {pto.entry} { "
        f"%t = pto.alloc_tile : !tile {add * ops} return }}"
    )
    return command("run", "line.pto", "--arg", 0, "--timing", *options)


def one_line_with(*options: str) -> Callable[[int], Work]:
    """Choose the options of `one_line`."""
    return lambda ops: one_line(ops, *options)


def saved_results(ops: int) -> Work:
    """Two saved results of a kernel on one line, compared."""
    one_line(ops, "--json", "saved.json")()
    return command("diff", "saved.json", "saved.json")


def many_cases(cases: int) -> Work:
    """A suite whose cases each name a kernel that is missing, so that only the bookkeeping runs."""
    Path("suite.toml").write_text(f"[[case]]\nkernel = 'absent.pto'\nvary.n = '1..{cases}'")
    return command("suite", ".", "--github", "--json", "r.json", "--junit", "r.xml", code=1)


CASES = [
    Case("suite: cases", many_cases, 100),
    Case("one line: --json", one_line_with("--json", "r.json"), 300),
    Case("one line: --report", one_line_with("--report", "r.html"), 300),
    Case("one line: --trace, --msprof", one_line_with("--trace", "t.json", "--msprof", "m"), 300),
    Case("one line: findings", one_line_with("--sanitize", "--github", "--junit", "r.xml"), 300),
    Case("one line: saved results", saved_results, 300),
    Case("sanitize: barrier of ranks", crowds.barrier, 6, power=2),
    Case("sanitize: ranks poll one word", crowds.counter, 6),
    Case("sanitize: blocks add to a word", crowds.blocks(crowds.INCREMENT), 1000),
    Case("sanitize: blocks store a row", crowds.blocks(crowds.LOAD + crowds.STORE), 1000),
    Case("sanitize: atomic adds", crowds.blocks(crowds.LOAD + crowds.ACCUMULATE), 1000),
    Case("sanitize: racing lines", crowds.racing_lines, 90),
    Case("tasks: two streams", partial(crowds.tasks, streams=2), 200),
    Case("tasks: independent", partial(crowds.tasks, streams=0), 200),
]


def cost_of(case: Case, size: int, repeats: int = 1) -> Cost:
    """Measure a case at one size, in a folder of its own.

    A small job is timed over some repeats, or it would gain more from a host's fast moments.
    """
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        work = case.prepare(size)
        inputs = set(Path().iterdir())
        taken = seconds(lambda: [work() for _ in range(repeats)], runs=3) / repeats
        tracemalloc.start()
        work()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return Cost(taken, peak, sum(each.stat().st_size for each in {*Path().iterdir()} - inputs))


def main() -> int:
    """Print each case's growth, and fail if one is over its limit."""
    words = [word for word in sys.argv[1:] if not word.startswith("-")]
    cases = [case for case in CASES if not words or any(word in case.name for word in words)]
    if not cases:
        raise SystemExit(f"no case is named {' or '.join(words)}")
    print(f"{'case':32}{'size':>14}{'time':>8}{'memory':>8}{'output':>8}{'limit':>8}{'larger':>9}")
    within_limits = True
    for case in cases:
        size = max(case.size // 10, 2) if QUICK else case.size
        small, large = cost_of(case, size, FACTOR), cost_of(case, size * FACTOR)
        ratios = [more / less if less else 0 for less, more in zip(small, large, strict=True)]
        limit = SLACK * FACTOR**case.power
        within_limits &= max(ratios) <= limit
        figures = "".join(f"{each:8.1f}" if each else f"{'':8}" for each in (*ratios, limit))
        amounts = f"{large.seconds:7.2f} s{large.memory / 2**20:7.1f} MiB"
        print(f"{case.name:32}{f'{size} to {size * FACTOR}':>14}{figures}{amounts}", flush=True)
    return exit_code(within_limits=within_limits)


if __name__ == "__main__":
    sys.exit(main())
