"""`npusim diff` compares functional with timing mode, two kernels, or two saved results."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from dataclasses import replace

from npusim.api.equivalence import UNCOMPARED
from npusim.api.job import Prepared
from npusim.base.errors import ExitCode, InputError
from npusim.base.finding import Finding
from npusim.base.text import plural
from npusim.cli import compare
from npusim.cli import job as options
from npusim.cli.output import add_report_options, check_outputs, publish, publish_test, terminal
from npusim.report.result_json import findings_document, result_document
from npusim.report.terminal import Part, race_caveat

EXAMPLE = (
    "npusim diff add.pto --arg random:64xf32 --arg zeros:64xf32 --schedules 8 --junit diff.xml"
)
STATUS = {
    ExitCode.CLEAN: "ok",
    ExitCode.WRONG: "failed",
    ExitCode.DEADLOCK: "deadlock",
    ExitCode.UNSUPPORTED: "incomplete",
}


def configure(parser: ArgumentParser) -> None:
    options.add_kernel_options(parser)
    parser.add_argument("other", nargs="?", help="a newer kernel, or a newer saved result")
    parser.add_argument(
        "--schedules",
        type=int,
        default=3,
        metavar="N",
        help="runs with random latencies, besides the nominal one (default 3)",
    )
    add_comparison_options(parser)
    compare.configure(parser)
    options.add_launch_options(parser)
    options.add_finding_options(parser)
    add_report_options(parser, junit=True)


def add_comparison_options(parser: ArgumentParser) -> None:
    """Add the options that say how closely runs are compared, which `bisect` shares."""
    parser.add_argument(
        "--sanitize",
        action=BooleanOptionalAction,
        help="make all the sanitizer's checks, or none; "
        "by default, a diff of one kernel looks only for races",
    )
    for name, kind in (("--rtol", "relative"), ("--atol", "absolute")):
        words = f"{kind} tolerance between two kernels or stages"
        parser.add_argument(name, type=float, metavar="X", help=words)


def caveats(args: Namespace, findings: Sequence[Finding]) -> list[Part]:
    """Word, for the headline of a comparison, what it could not have found."""
    looked = args.sanitize is not False and "race" not in options.suppressed(args)
    is_blind = any(each.kind == "arguments" and each.severity != "note" for each in findings)
    values = ", values hardly checked" if is_blind else ""
    is_partial = any(each.kind == "diff" and each.message.endswith(UNCOMPARED) for each in findings)
    values = values or (", some values not compared" if is_partial else "")
    values = ", values not checked" if "diff" in options.suppressed(args) else values
    return [race_caveat(findings, looked=looked), (values, "bold yellow")]


def execute(args: Namespace) -> int:
    if args.kernel.lower().endswith(".json"):
        return compare.execute(args)
    if args.other is not None:
        return _two_kernels(args)
    if args.rtol is not None or args.atol is not None:
        raise InputError("the two modes of one kernel must agree exactly, so there is no tolerance")
    job = options.launch_job(args, sanitize=args.sanitize)
    check_outputs(args, job.inputs)
    outcome = job.prepare().diff(args.schedules)
    status, first = STATUS[outcome.verdict_code], outcome.functional
    looked = args.sanitize is not False and "race" not in options.suppressed(args)
    screen = terminal(args)
    screen.findings(outcome.findings)
    screen.line(
        f"{first.kernel} on {first.machine}: ",
        (status, "bold red" if outcome.verdict_code else "bold green"),
        f", functional against {plural(len(outcome.timed), 'schedule')}",
        f", exit code {first.exit_code}" if first.exit_code else "",
        race_caveat(outcome.findings, looked=looked),
    )
    publish_test(args, first.kernel, outcome.findings, outcome.verdict_code)
    document = findings_document(status, outcome.findings)
    publish(args, document | {"cycles": [run.cycles for run in outcome.timed]}, outcome.findings)
    return outcome.verdict_code


def _two_kernels(args: Namespace) -> int:
    from npusim.api.kernel_diff import compare_kernels, pair_up

    if args.other.lower().endswith(".json"):
        hint = f"save its result with `npusim run {args.kernel} --timing --json`"
        raise InputError("a kernel cannot be compared with a saved result", hint=hint)
    job = options.launch_job(args, sanitize=args.sanitize)
    check_outputs(args, [*job.inputs, args.other])
    old, new = job.load(), replace(job, kernel=args.other).load()
    pair_up(old, new, shares_target=True)
    prepared = Prepared(job, old)
    arguments, tolerances = (prepared.args, prepared.made_up), (args.rtol, args.atol)
    outcome = compare_kernels(old, new, arguments, prepared.options, tolerances, args.threshold)
    code = outcome.verdict_code
    of_values = [each for each in outcome.findings if each.kind in ("arguments", "diff")]
    screen = terminal(args)
    screen.findings(outcome.findings)
    screen.line(
        f"{args.other} against {args.kernel} on {outcome.new.machine}: ",
        (STATUS[code], "bold red" if code else "bold green"),
        *caveats(args, [*outcome.new.findings, *of_values]),
    )
    publish_test(args, args.other, outcome.findings, code)
    runs = {"old": result_document(outcome.old), "new": result_document(outcome.new)}
    publish(args, findings_document(STATUS[code], outcome.findings) | runs, outcome.findings)
    return code
