"""`npusim diff` compares functional with timing mode, or two saved results."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from npusim.base.errors import ExitCode, InputError
from npusim.base.text import plural
from npusim.cli import compare
from npusim.cli import job as options
from npusim.cli.output import add_report_options, check_outputs, publish, publish_test, terminal
from npusim.report.result_json import findings_document
from npusim.report.terminal import race_caveat

EXAMPLE = (
    "npusim diff add.pto --arg random:64xf32 --arg zeros:64xf32 --schedules 8 --junit diff.xml"
)
_STATUS = {ExitCode.CLEAN: "ok", ExitCode.WRONG: "failed", ExitCode.DEADLOCK: "deadlock"}


def configure(parser: ArgumentParser) -> None:
    options.add_kernel_options(parser)
    parser.add_argument("other", nargs="?", help="after a saved result: the newer one")
    parser.add_argument(
        "--schedules",
        type=int,
        default=3,
        metavar="N",
        help="runs with random latencies, besides the nominal one (default 3)",
    )
    parser.add_argument(
        "--sanitize",
        action=BooleanOptionalAction,
        help="make all the sanitizer's checks, or none; by default, it looks only for races",
    )
    compare.configure(parser)
    options.add_launch_options(parser)
    options.add_finding_options(parser)
    add_report_options(parser, junit=True)


def execute(args: Namespace) -> int:
    if args.kernel.lower().endswith(".json"):
        return compare.execute(args)
    if args.other is not None:
        hint = "to compare two kernels, save each with `npusim run --json` first"
        raise InputError("a kernel is compared with itself, so diff takes only one", hint=hint)
    job = options.launch_job(args, sanitize=args.sanitize)
    check_outputs(args, job.inputs)
    outcome = job.prepare().diff(args.schedules)
    status, first = _STATUS[outcome.verdict_code], outcome.functional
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
