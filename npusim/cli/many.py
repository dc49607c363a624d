"""What `suite` and `sweep` share: where jobs run, the journal, and the progress bar."""

import hashlib
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import track

from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.base.text import is_file
from npusim.batch.case import Case
from npusim.batch.journal import Journal
from npusim.batch.pool import Pool
from npusim.batch.suite import Verdict, run_cases
from npusim.cli.output import check_outputs
from npusim.report.files import descriptor_of
from npusim.run import Interrupted


class BatchInterrupted(Interrupted):
    """An interruption, with the verdicts that were in by then."""

    def __init__(self, verdicts: list[Verdict], total: int, *, resumes: bool) -> None:
        rest = "; the same command runs only the others" if resumes else ""
        message = f"stopped after {len(verdicts)} of {total} runs{rest}"
        super().__init__(Finding("interrupted", "note", message))
        self.verdicts = verdicts


def add_pool_options(parser: ArgumentParser) -> None:
    """Add `--jobs`, `--scheduler`, `--timeout` and `--journal`."""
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
    group.add_argument(
        "--journal",
        type=Path,
        metavar="FILE",
        help="where results wait until all are in, so that an interrupted run resumes "
        "(default: a hidden file in the current folder)",
    )


def open_journal(
    args: Namespace, batch: bytes, inputs: Iterable[str | Path], outputs: Iterable[str | None] = ()
) -> Journal | None:
    """Check all the outputs, and open the journal. `batch` tells the default one from others.

    There is no default one in a folder that cannot be written.
    """
    path = args.journal or Path(f".npusim-{hashlib.sha256(batch).hexdigest()[:8]}.journal")
    is_kept = args.journal or os.access(".", os.W_OK)
    check_outputs(args, inputs, [*outputs, str(path.absolute()) if is_kept else None])
    if is_file(path) and descriptor_of(path) is not None:
        raise InputError(f"{path} is an open stream, and cannot be the journal")
    return Journal(path) if is_kept else None


@contextmanager
def run_all(
    args: Namespace, cases: Sequence[Case], journal: Journal | None
) -> Iterator[list[Verdict]]:
    """Run the cases with a progress bar on a terminal, and yield their verdicts in order.

    The journal is deleted after the block has reported them, unless some are worth another try.
    """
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
    by_name: dict[str, Verdict] = {}
    try:
        for verdict in arriving:
            by_name[verdict.case.name] = verdict
    except KeyboardInterrupt:
        finished = [by_name[case.name] for case in cases if case.name in by_name]
        raise BatchInterrupted(finished, len(cases), resumes=journal is not None) from None
    yield [by_name[case.name] for case in cases]
    if journal and all(verdict.is_final for verdict in by_name.values()):
        journal.discard()


def journal_notes(verdicts: Sequence[Verdict], journal: Journal | None) -> list[Finding]:
    """Say that the journal stays, if it does."""
    retried = sum(not verdict.is_final for verdict in verdicts)
    if not (retried and journal and is_file(journal.path)):
        return []
    message = (
        f"{retried} of {len(verdicts)} runs gave no result; the others wait in {journal.path}, "
        "so the same command runs only those"
    )
    return [Finding("interrupted", "note", message)]
