"""`npusim sweep` times one kernel over a grid of machine settings or arguments."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from npusim.base.errors import InputError, exit_code_of
from npusim.base.finding import Table
from npusim.batch.suite import Verdict
from npusim.batch.sweep import grid, values_of
from npusim.cli import job as options
from npusim.cli.many import add_pool_options, run_all
from npusim.cli.output import add_report_options, check_outputs, publish, terminal
from npusim.report.plot import plot_sweep
from npusim.report.tables import write_csv

EXAMPLE = "npusim sweep gemm.pto --vary cores=4..32*2 --vary target=a3,a5 --plot sweep.svg"
_MEASURES = ("status", "cycles", "time_us", "bound")


def configure(parser: ArgumentParser) -> None:
    options.add_kernel_options(parser)
    group = parser.add_argument_group("sweep")
    options.add_pairs(
        group,
        "--vary",
        metavar="AXIS=VALUES",
        help="a machine setting, target, blocks or argN, over a,b,c or 1..4 or 8..64+8 or 1..64*2",
    )
    group.add_argument("--no-values", action="store_true", help="count cycles without moving data")
    group.add_argument("--csv", metavar="FILE", help="save the table")
    group.add_argument(
        "--plot", metavar="FILE", help="save an SVG of cycles against the first axis"
    )
    options.add_launch_options(parser)
    add_pool_options(parser)
    add_report_options(parser)


def execute(args: Namespace) -> int:
    axes = {axis.lower(): values_of(text) for axis, text in args.vary}
    if len(axes) < len(args.vary):
        raise InputError("an axis is named twice", hint="list its values in one --vary")
    if not axes:
        raise InputError("there is nothing to sweep", hint="add --vary AXIS=VALUES")
    job = options.launch_job(args, timing=True, values=not args.no_values, explain=True)
    points, cases = zip(*grid(job, axes), strict=True)
    check_outputs(args, {name for case in cases for name in case.job.inputs}, [args.csv, args.plot])
    cases[0].job.prepare()  # a bad file or setting would fail at every point, so say it once
    verdicts = run_all(args, cases)
    columns = (*axes, *_MEASURES)
    rows = [(*point, *_measure(verdict)) for point, verdict in zip(points, verdicts, strict=True)]
    failures = list(dict.fromkeys(each for verdict in verdicts for each in verdict.failures))
    screen = terminal(args)
    screen.findings(failures)
    screen.table(Table("", columns, tuple(rows)), indent=0)
    if args.csv:
        write_csv(args.csv, columns, rows)
    if args.plot:
        first, *others = axes
        plot_sweep(args.plot, first, axes[first], _series(others, points, verdicts))
    entries = [dict(zip(columns, row, strict=True)) for row in rows]
    publish(args, {"status": "failed" if failures else "ok", "points": entries}, failures)
    return exit_code_of(failures)


def _measure(verdict: Verdict) -> tuple[Any, ...]:
    record = verdict.record
    if verdict.failures:
        return verdict.failures[0].kind, None, None, None
    bound = record["profile"] and record["profile"]["bound"]
    return "ok", record["cycles"], round(record["time_us"], 3), bound


def _series(
    others: Sequence[str], points: Sequence[tuple[str, ...]], verdicts: Sequence[Verdict]
) -> dict[str, dict[str, int]]:
    series: dict[str, dict[str, int]] = defaultdict(dict)
    for (value, *rest), verdict in zip(points, verdicts, strict=True):
        if not verdict.failures:
            name = " ".join(f"{axis}={other}" for axis, other in zip(others, rest, strict=True))
            series[name][value] = verdict.record["cycles"]
    return series
