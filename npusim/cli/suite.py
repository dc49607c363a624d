"""`npusim suite` runs many kernels against their goldens and cycle budgets."""

import hashlib
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from npusim.base.errors import ExitCode
from npusim.base.finding import Finding, Table
from npusim.batch.suite import Journal, Verdict
from npusim.batch.suite_file import FILE_NAME, read_suite
from npusim.cli.job import add_target_options, anchored_target
from npusim.cli.many import add_pool_options, run_all
from npusim.cli.output import add_report_options, check_outputs, publish, terminal
from npusim.report import junit
from npusim.report.result_json import plain
from npusim.run import Interrupted

EXAMPLE = "npusim suite kernels/ --timing --junit results.xml"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("suite", type=Path, help="a TOML list of cases, or a folder of kernels")
    group = parser.add_argument_group("for every case")
    group.add_argument("--timing", action="store_true", help="simulate time")
    group.add_argument("--sanitize", action="store_true", help="also look for races")
    add_target_options(group)
    add_pool_options(parser)
    parser.add_argument(
        "--journal",
        type=Path,
        metavar="FILE",
        help="where results wait until all are in, so that an interrupted run resumes "
        "(default: a hidden file in the current folder)",
    )
    add_report_options(parser, junit=True)


def execute(args: Namespace) -> int:
    cases = read_suite(args.suite, _overrides(args))
    inputs = [case.job.folder / name for case in cases for name in case.job.inputs]
    tag = hashlib.sha256(bytes(args.suite.absolute())).hexdigest()[:8]
    path = args.journal or Path(f".npusim-{tag}.journal")
    check_outputs(args, [args.suite, args.suite / FILE_NAME, *inputs], [str(path.absolute())])
    journal = Journal(path)
    try:
        verdicts = run_all(args, cases, journal)
    except KeyboardInterrupt:
        message = "stopped; the same command runs only the cases that have no result yet"
        raise Interrupted(Finding("interrupted", "note", message)) from None
    _report(args, verdicts)
    journal.discard()
    return ExitCode.WRONG if any(verdict.failures for verdict in verdicts) else ExitCode.CLEAN


def _overrides(args: Namespace) -> dict[str, Any]:
    given = {"timing": args.timing, "sanitize": args.sanitize, "target": anchored_target(args)}
    return {name: value for name, value in given.items() if value} | {"set": dict(args.set)}


def _report(args: Namespace, verdicts: list[Verdict]) -> None:
    failures = [
        replace(finding, message=f"{verdict.case.name}: {finding.message}")
        for verdict in verdicts
        for finding in verdict.failures
    ]
    screen = terminal(args)
    screen.findings(failures)
    columns = ("case", "result", "cycles", "seconds")
    screen.table(Table("", columns, tuple(map(_row, verdicts))), indent=0)
    screen.line(_totals(verdicts))
    if args.junit:
        tests = [junit.Case(v.case.name, v.failures, v.record.get("seconds", 0)) for v in verdicts]
        junit.write_junit(args.junit, str(args.suite), tests)
    entries = [
        {"name": v.case.name, "passed": not v.failures, "failures": plain(v.failures), **v.record}
        for v in verdicts
    ]
    publish(args, {"status": "failed" if failures else "ok", "cases": entries}, failures)


def _row(verdict: Verdict) -> tuple[str, str, int | None, float | None]:
    failures, record = verdict.failures, verdict.record
    outcome = f"FAIL ({failures[0].kind})" if failures else "pass"
    return verdict.case.name, outcome, record.get("cycles"), record.get("seconds")


def _totals(verdicts: list[Verdict]) -> str:
    failed = sum(bool(verdict.failures) for verdict in verdicts)
    resumed = sum(verdict.resumed for verdict in verdicts)
    earlier = f" ({resumed} from an interrupted run)" if resumed else ""
    return f"{len(verdicts) - failed} passed, {failed} failed{earlier}"
