"""The peak memory of each generator of arguments, as a multiple of the array that it makes."""

import sys
import tracemalloc
from pathlib import Path

from measure import QUICK, exit_code

from npusim.api.arrays import make_value

ELEMENTS = 1 << (18 if QUICK else 24)
LIMIT = 1.1
GENERATORS = ("zeros", "ones", "arange", "random", "fill:3")
TYPES = ("i8", "e4m3", "bf16", "f32")


def ratio(generator: str, element: str) -> float:
    """Measure one generator, once its imports are done."""
    make_value(f"{generator}:1x{element}", Path())
    tracemalloc.start()
    array = make_value(f"{generator}:{ELEMENTS}x{element}", Path())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / array.nbytes


def main() -> int:
    """Print the ratios, and fail if one is over the limit."""
    print(f"{f'limit {LIMIT}':10}" + "".join(f"{element:>7}" for element in TYPES))
    worst = 0.0
    for generator in GENERATORS:
        ratios = [ratio(generator, element) for element in TYPES]
        print(f"{generator:10}" + "".join(f"{each:7.2f}" for each in ratios))
        worst = max(worst, *ratios)
    return exit_code(within_limits=worst <= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
