"""`npusim sweep` times one kernel over a grid of machine settings or arguments."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npusim.api.job import Job
from npusim.api.session import make_options
from npusim.base.errors import InputError, exit_code_of
from npusim.base.finding import Finding, Table
from npusim.batch.case import Case
from npusim.batch.suite import Verdict
from npusim.batch.sweep import grid, is_built_in, values_of
from npusim.cli import job as options
from npusim.cli.many import BatchInterrupted, add_pool_options, journal_notes, open_journal, run_all
from npusim.cli.output import add_report_options, publish, terminal
from npusim.report.plot import plot_sweep
from npusim.report.result_json import plain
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
        help="a machine setting, target, blocks, argN or a parameter's name, "
        "over a,b,c or 1..4 or 8..64+8 or 1..64*2",
    )
    group.add_argument("--sanitize", action="store_true", help="also look for races")
    group.add_argument("--no-values", action="store_true", help="count cycles without moving data")
    group.add_argument("--csv", metavar="FILE", help="save the table")
    group.add_argument(
        "--plot", metavar="FILE", help="save an SVG of cycles against the first axis"
    )
    options.add_launch_options(parser)
    options.add_finding_options(parser)
    add_pool_options(parser)
    add_report_options(parser)


def execute(args: Namespace) -> int:
    if not args.vary:
        raise InputError("there is nothing to sweep", hint="add --vary AXIS=VALUES")
    mode = {"timing": True, "values": not args.no_values, "explain": True}
    job = options.launch_job(args, **mode, sanitize=args.sanitize)
    axes = _axes(job, args.vary)
    points, cases = zip(*grid(Case("", job), axes), strict=True)
    batch = repr((Path(args.kernel).absolute(), list(axes))).encode()
    inputs = {name for case in cases for name in case.job.inputs}
    journal = open_journal(args, batch, inputs, [args.csv, args.plot])
    cases[0].job.prepare()  # a bad file or setting would fail at every point, so say it once
    names = [axis.removeprefix("%") for axis in axes]
    point_of = {case.name: point for case, point in zip(cases, points, strict=True)}

    def table(verdicts: Sequence[Verdict]) -> Table:
        rows = [(*point_of[each.case.name], *_measure(each)) for each in verdicts]
        return Table("", (*names, *_MEASURES), tuple(rows))

    try:
        with run_all(args, cases, journal) as verdicts:
            found = [each for v in verdicts for each in v.failures]
            found += [each for v in verdicts for each in v.remarks]
            findings = [*dict.fromkeys(found), *journal_notes(verdicts, journal)]
            _report(args, table(verdicts), findings)
            if args.plot:
                series = _series(names[1:], points, verdicts)
                plot_sweep(args.plot, names[0], next(iter(axes.values())), series)
    except BatchInterrupted as stop:
        if stop.verdicts:
            terminal(args).table(table(stop.verdicts), indent=0)
        raise
    return exit_code_of(findings)


def _axes(job: Job, pairs: Sequence[tuple[str, str]]) -> dict[str, list[str]]:
    """Read `--vary`. A name is a parameter's if the kernel has it, and it means nothing else."""
    kernel = replace(job, settings={}).load()  # they may be for a target that is an axis
    parameters = {each.name for each in kernel.program.parameters(make_options(job.options))}

    def axis(name: str) -> str:
        if f"%{name}" in parameters and not is_built_in(name.lower(), kernel.machine):
            return f"%{name}"
        return name if name.startswith("%") else name.lower()

    axes = {axis(name): values_of(text) for name, text in pairs}
    if len(axes) < len(pairs):
        raise InputError("an axis is named twice", hint="list its values in one --vary")
    return axes


def _report(args: Namespace, table: Table, findings: Sequence[Finding]) -> None:
    screen = terminal(args)
    screen.findings(findings)
    screen.table(table, indent=0)
    if args.csv:
        write_csv(args.csv, table.columns, table.rows)
    document = {
        "status": "failed" if exit_code_of(findings) else "ok",
        "points": [dict(zip(table.columns, row, strict=True)) for row in table.rows],
        "findings": plain(findings),
    }
    publish(args, document, findings)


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
