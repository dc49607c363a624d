"""How fast npusim runs, as ratios to baselines from the same run. docs/speed.md has the method."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads this when it is imported

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simpy
from gemm import gemm
from measure import QUICK, exit_code, seconds

import npusim
from npusim.core.result import Result

HERE = Path(__file__).parent
OTHERS = ("fast_forward.py", "long_kernel.py", "scalar.py", "vector.py", "sanitize.py", "why.py")
GRID, CORES = (4, 6), 24
SMALL, LARGE = 1536, 1536 if QUICK else 6144
PASSES = 2 if QUICK else 10
NOMINAL_OPS = 10 * (LARGE // 128) * (LARGE // 256) * (LARGE // 64)
"""Ten for each product of the large GEMM."""


class Ratio(NamedTuple):
    """One figure."""

    name: str
    measured: float
    baseline: float
    unit: str
    limit: float


def saved(folder: Path, size: int, passes: int = 1) -> Path:
    """The file of a GEMM."""
    path = folder / f"gemm-{size}-{passes}.pto"
    path.write_text(gemm(size, GRID, passes=passes))
    return path


def count_cycles(path: Path, size: int) -> Callable[[], Result]:
    """A cycles-only run of a GEMM, whose file is read and whose buffers are made beforehand."""
    kernel = npusim.load(path)
    buffers = [np.zeros(size * size * each, np.uint8) for each in (4, 2, 2)]
    return lambda: kernel.run(*buffers, blocks=CORES, values=False)


def with_values(folder: Path) -> Iterator[Ratio]:
    """The small GEMM, read, run and checked."""
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, SMALL, SMALL)).astype(np.float16)
    a32, b32, path = a.astype(np.float32), b.astype(np.float32), saved(folder, SMALL)
    product = a32 @ b32.T

    def run(**options: bool) -> None:
        c = np.zeros((SMALL, SMALL), np.float32)
        npusim.load(path).run(c, a, b, blocks=CORES, **options)
        np.testing.assert_allclose(c, product, atol=1e-2)

    yield Ratio("values", seconds(run), seconds(lambda: a32 @ b32.T), "s", 5)
    checked, timed = seconds(lambda: run(sanitize=True)), seconds(lambda: run(timing=True))
    yield Ratio("sanitize", checked, timed, "s", 2)


def cycles_only(folder: Path) -> Iterator[Ratio]:
    """The large GEMM, beside SimPy doing nothing."""

    def bare_events() -> None:
        env = simpy.Environment()
        env.run(env.process(env.timeout(1) for _ in range(NOMINAL_OPS)))

    ours = seconds(count_cycles(saved(folder, LARGE), LARGE), runs=2)
    yield Ratio("timing", ours, seconds(bare_events, runs=2), "s", 4)


def start_up(_: Path) -> Iterator[Ratio]:
    """A whole command on a tiny kernel."""

    def command(*words: object) -> float:
        line = [sys.executable, *map(str, words)]
        return seconds(lambda: subprocess.run(line, check=True, capture_output=True))

    kernel = HERE.parent / "examples" / "pto" / "vector_add.pto"
    ours = command("-m", "npusim", "run", kernel, "--timing", *["--arg", "ones:64x256xf32"] * 3)
    yield Ratio("start", ours, command("-c", "import numpy"), "s", 3.5)


def growth(folder: Path) -> Iterator[Ratio]:
    """The small GEMM ten times over, beside once."""

    def peak_mib(work: Callable[[], Result]) -> float:
        """Apart from the arguments and the simulated on-chip buffers."""
        tracemalloc.start()
        buffers = CORES * sum(buffer.size for buffer in work().buffers)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return (peak - buffers) / 2**20

    once, often = (count_cycles(saved(folder, SMALL, passes), SMALL) for passes in (1, PASSES))
    yield Ratio(f"time x{PASSES}", seconds(often), seconds(once), "s", 12)
    yield Ratio(f"memory x{PASSES}", peak_mib(often), peak_mib(once), "MiB", 1.2)


def main() -> int:
    """Print every figure, and fail if one misses its limit."""
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for measure in (with_values, cycles_only, start_up, growth):
            for name, measured, baseline, unit, limit in measure(Path(folder)):
                missed |= measured > limit * baseline
                amounts = f"{measured:6.2f} / {baseline:5.2f} {unit:3}"
                print(
                    f"{name:11}{amounts} = {measured / baseline:5.2f} (limit {limit})", flush=True
                )
    codes = [exit_code(within_limits=not missed)]
    for script in OTHERS:
        print(f"\n{script}", flush=True)
        codes.append(subprocess.call([sys.executable, HERE / script, *sys.argv[1:]]))
    return max(codes)


if __name__ == "__main__":
    sys.exit(main())
