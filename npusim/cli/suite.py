"""`npusim suite` runs many kernels against their goldens and cycle budgets."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npusim.base.errors import ExitCode
from npusim.base.finding import Cell, Finding, Table
from npusim.base.location import Location
from npusim.base.text import plural
from npusim.batch.case import Case
from npusim.batch.suite import Verdict
from npusim.batch.suite_file import FILE_NAME, read_suite, unread_suites
from npusim.cli.job import add_target_options, anchored_target
from npusim.cli.many import add_pool_options, journal_notes, open_journal, run_all
from npusim.cli.output import add_report_options, publish, terminal
from npusim.report import junit
from npusim.report.result_json import plain

EXAMPLE = "npusim suite kernels/ --timing --junit results.xml"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("suite", type=Path, help="a TOML list of cases, or a folder of kernels")
    group = parser.add_argument_group("for every case")
    group.add_argument("--timing", action="store_true", help="simulate time")
    group.add_argument("--sanitize", action="store_true", help="also look for races")
    group.add_argument("--check-floats", action="store_true", help="find the first NaN or infinity")
    group.add_argument("--sync", choices=["auto", "explicit"], help="assume ideal sync, or not")
    group.add_argument("--strict", action="store_true", help="turn warnings into errors")
    add_target_options(group)
    add_pool_options(parser)
    add_report_options(parser, junit=True)


def execute(args: Namespace) -> int:
    cases = read_suite(args.suite, _overrides(args))
    inputs = [case.job.folder / name for case in cases for name in case.job.inputs]
    journal = open_journal(
        args, bytes(args.suite.absolute()), [args.suite, args.suite / FILE_NAME, *inputs]
    )
    with run_all(args, cases, journal) as verdicts:
        _report(args, verdicts, unread_suites(args.suite) + journal_notes(verdicts, journal))
    return ExitCode.WRONG if any(verdict.failures for verdict in verdicts) else ExitCode.CLEAN


def _overrides(args: Namespace) -> dict[str, Any]:
    names = ("timing", "sanitize", "check_floats", "sync", "strict")
    given = {name: getattr(args, name) for name in names}
    given["target"] = anchored_target(args)
    return {name: value for name, value in given.items() if value} | {"set": dict(args.set)}


def _report(args: Namespace, verdicts: list[Verdict], general: list[Finding]) -> None:
    """Show the verdicts, and the `general` findings that concern no one case."""
    failures = [each for v in verdicts for each in _named(v.case, v.failures)]
    remarks = [each for v in verdicts for each in _named(v.case, v.remarks)]
    screen = terminal(args)
    screen.findings([*failures, *[each for each in remarks if each.severity == "warning"]])
    screen.findings(general)
    columns = ("case", "result", "cycles", "seconds", "warnings and notes")
    screen.table(Table("", columns, tuple(map(_row, verdicts))), indent=0)
    screen.line(_totals(verdicts))
    if args.junit:
        junit.write_junit(args.junit, str(args.suite), list(map(_test, verdicts)))
    entries = [
        {"name": v.case.name, "passed": not v.failures, "failures": plain(v.failures)}
        | {"remarks": plain(v.remarks), **v.record}
        for v in verdicts
    ]
    document = {"status": "failed" if failures else "ok", "findings": plain(general)}
    publish(args, document | {"cases": entries}, [*failures, *general, *remarks])


def _named(case: Case, findings: Sequence[Finding]) -> list[Finding]:
    """Name the case in each finding. One that has no place is put at the case's kernel."""
    kernel = (Location(path=case.job.kernel),)
    named = [
        replace(each, message=f"{case.name}: {each.message}", locations=each.locations or kernel)
        for each in findings
    ]
    return _from_here(case, named)


def _from_here(case: Case, findings: Sequence[Finding]) -> list[Finding]:
    """Make the findings' paths, which start at the suite's folder, start at the current one."""

    def moved(where: Location) -> Location:
        return replace(where, path=str(case.job.folder / where.path)) if where.path else where

    return [replace(each, locations=tuple(map(moved, each.locations))) for each in findings]


def _test(verdict: Verdict) -> junit.Case:
    findings = _from_here(verdict.case, [*verdict.failures, *verdict.remarks])
    return junit.Case(verdict.case.name, findings, verdict.record.get("seconds", 0))


def _row(verdict: Verdict) -> tuple[Cell, ...]:
    failures, record = verdict.failures, verdict.record
    outcome = f"FAIL ({failures[0].kind})" if failures else "pass"
    kinds = ", ".join(dict.fromkeys(remark.kind for remark in verdict.remarks))
    return verdict.case.name, outcome, record.get("cycles"), record.get("seconds"), kinds


def _totals(verdicts: list[Verdict]) -> str:
    failed = sum(bool(verdict.failures) for verdict in verdicts)
    resumed = sum(verdict.resumed for verdict in verdicts)
    earlier = f" ({resumed} from an interrupted run)" if resumed else ""
    assumed = sum(map(_assumed_sync, verdicts))
    caveat = f", races inside a core not checked in {plural(assumed, 'case')}" if assumed else ""
    return f"{len(verdicts) - failed} passed, {failed} failed{earlier}{caveat}"


def _assumed_sync(verdict: Verdict) -> bool:
    """Whether a case was meant to look for races, and ran under ideal sync."""
    case = verdict.case
    looked = case.job.options.get("sanitize") or case.schedules is not None
    return bool(looked) and any(remark.kind == "auto-sync" for remark in verdict.remarks)
