"""What `suite` and `sweep` share: where jobs run, and the progress bar."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from rich.console import Console
from rich.progress import track

from npusim.base.errors import InputError
from npusim.batch.pool import Pool
from npusim.batch.suite import Journal, Verdict, run_cases
from npusim.batch.suite_file import Case


def add_pool_options(parser: ArgumentParser) -> None:
    """Add `--jobs`, `--scheduler` and `--timeout`."""
    group = parser.add_argument_group("workers")
    group.add_argument("--jobs", type=int, metavar="N", help="how many run at once")
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    group.add_argument(
        "--timeout",
        type=float,
        default=Pool.timeout,
        metavar="SECONDS",
        help="for each run (default %(default)s)",
    )


def run_all(
    args: Namespace, cases: Sequence[Case], journal: Journal | None = None
) -> list[Verdict]:
    """Run the cases with a progress bar on a terminal, and return their verdicts in order."""
    if (args.jobs is not None and args.jobs < 1) or not 0 < args.timeout < 1e9:
        raise InputError("--jobs and --timeout must be positive numbers")
    pool = Pool(jobs=args.jobs, scheduler=args.scheduler, timeout=args.timeout)
    arriving = track(
        run_cases(cases, pool, journal),
        "Running",
        total=len(cases),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    by_name = {verdict.case.name: verdict for verdict in arriving}
    return [by_name[case.name] for case in cases]
