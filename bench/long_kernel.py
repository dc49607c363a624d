"""The memory that each op of a very long straight-line kernel takes, beside its text."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import QUICK, exit_code

SHORT, LONG = (100, 1000) if QUICK else (20_000, 100_000)
LIMIT = 40
"""Bytes of memory for each byte of text."""
ADD = "pto.tadd ins(%a, %a : !tile, !tile) outs(%b : !tile)\n"
HEAD = """!tile = !pto.tile_buf<vec, 8x64xf32>
func.func @line() attributes {pto.entry} {
%a = pto.alloc_tile : !tile
%b = pto.alloc_tile : !tile
"""
_BYTES_A_UNIT = 1 if sys.platform == "darwin" else 1024


def peak(ops: int, folder: Path) -> int:
    """Time a kernel in a process of its own, and give the most memory that any has held so far."""
    path = folder / "line.pto"
    path.write_text(f"{HEAD}{ADD * ops}return\n}}")
    script = "import sys, npusim; npusim.load(sys.argv[1]).run(timing=True)"
    subprocess.run([sys.executable, "-c", script, path], check=True)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * _BYTES_A_UNIT


def main() -> int:
    """Print the memory that each further op takes, and fail if it is over the limit."""
    with tempfile.TemporaryDirectory() as folder:
        short, long = (peak(ops, Path(folder)) for ops in (SHORT, LONG))
    each = (long - short) / (LONG - SHORT)
    print(f"{each:,.0f} bytes an op, {each / len(ADD):.0f} times its text (limit {LIMIT})")
    return exit_code(within_limits=each <= LIMIT * len(ADD))


if __name__ == "__main__":
    sys.exit(main())
