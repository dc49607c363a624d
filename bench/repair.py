"""What a repair of sync costs, in sanitized runs of the same example."""

import re
import sys
from functools import partial
from pathlib import Path

from measure import QUICK, exit_code, seconds

import npusim
from npusim.batch.suite_file import read_suite

SUITE = Path(__file__).parent.parent / "examples" / "suite.toml"
LIMIT = 10
SYNC_OP = re.compile(r"^ *pto\.(set_flag|wait_flag|barrier).*\n", re.MULTILINE)


def main() -> int:
    """Print each example's ratios, as it is and without its sync, and fail if any is too high."""
    cases = [case for case in read_suite(SUITE) if case.job.kernel.startswith("pto/")]
    worst = 0.0
    print(f"{'example':22}{'as it is':>10}{'from no sync':>14}   (limit {LIMIT})")
    for case in cases[:1] if QUICK else cases:
        job = case.job.prepare()
        kernel, blocks = job.kernel, job.options.get("blocks", 1)
        bare = npusim.loads(SYNC_OP.sub("", kernel.source.decode()), kernel.machine)
        repairs = [
            partial(npusim.repair_sync, each, *job.args, blocks=blocks) for each in (kernel, bare)
        ]
        times = [seconds(repair, runs=3) for repair in repairs]
        run = seconds(
            partial(kernel.run, *job.args, blocks=blocks, sanitize=True, check=False), runs=3
        )
        print(f"{kernel.path.name:22}{times[0] / run:10.1f}{times[1] / run:14.1f}")
        worst = max(worst, max(times) / run)
    return exit_code(within_limits=worst <= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
