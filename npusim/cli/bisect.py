"""`npusim bisect` finds the compiler pass that broke a kernel."""

from argparse import ArgumentParser, Namespace
from collections import Counter

from npusim.api.bisect import Bisection, search
from npusim.api.equivalence import Arguments
from npusim.api.job import Prepared
from npusim.api.kernel import Kernel
from npusim.api.pipeline import Pipeline
from npusim.base.errors import ExitCode
from npusim.base.finding import Table
from npusim.base.text import plural
from npusim.cli import job as options
from npusim.cli.diff import STATUS, add_comparison_options, caveats
from npusim.cli.output import add_report_options, check_outputs, publish, publish_test, terminal
from npusim.report.result_json import findings_document, plain
from npusim.report.terminal import Terminal

EXAMPLE = "npusim bisect dump.txt --source kernel.pto --arg rows=64 --junit bisect.xml"
_STYLES = {"-": "red", "+": "green", " ": "", "...": "blue"}
_WIDTH = 140


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "kernel",
        metavar="dump",
        help="the output of --mlir-print-ir-after-all, - for standard input, or a folder of stages",
    )
    parser.add_argument(
        "--source", metavar="FILE", help="the kernel that was compiled, to check the first pass too"
    )
    parser.add_argument(
        "--sync-pass", metavar="NAME", help="the pass from which sync is taken as written"
    )
    add_comparison_options(parser)
    options.add_target_options(parser.add_argument_group("machine"))
    options.add_launch_options(parser)
    options.add_finding_options(parser)
    add_report_options(parser, junit=True)
    parser.set_defaults(encoding=None)


def execute(args: Namespace) -> int:
    job = options.launch_job(args, sanitize=args.sanitize, check=False)
    dump = "/dev/stdin" if args.kernel == "-" else args.kernel
    pipeline = Pipeline(dump, args.source, args.sync_pass, job.target, job.settings)
    check_outputs(args, [*job.inputs, *pipeline.files])

    def arguments(kernel: Kernel) -> Arguments:
        prepared = Prepared(job, kernel)
        return prepared.args, prepared.made_up

    outcome = search(pipeline, arguments, job.run_options(), (args.rtol, args.atol))
    screen = terminal(args)
    screen.table(_stage_table(outcome))
    screen.line()
    screen.findings(outcome.findings)
    _show_changes(screen, outcome)
    _show_verdict(screen, args, outcome)
    publish_test(args, args.kernel, outcome.findings, outcome.verdict_code)
    document = findings_document(STATUS[outcome.verdict_code], outcome.findings)
    facts = {name: getattr(outcome, name) for name in ("machine", "stages", "suspects", "changes")}
    culprit = outcome.culprit and outcome.culprit.name
    publish(args, document | {"culprit": culprit} | plain(facts), outcome.findings)
    return outcome.verdict_code


def _stage_table(outcome: Bisection) -> Table:
    """List the stages that changed something, and all that were not run."""
    rows = [
        (
            number,
            stage.name,
            stage.location.line,
            "assumed" if stage.sync == "auto" else "as written",
            None if stage.cycles is None else f"{stage.cycles:,}",
            ": ".join(filter(None, [stage.status, stage.reason])),
        )
        for number, stage in enumerate(outcome.stages, 1)
        if stage.changed or stage.status == "not run"
    ]
    return Table("", ("stage", "after", "line", "sync", "cycles", "result"), tuple(rows))


def _show_changes(screen: Terminal, outcome: Bisection) -> None:
    if not outcome.suspects:
        return
    names = _suspects(outcome, "and")
    if not outcome.changes:
        screen.prose(f"The IR is the same after {names}, but its sync is now taken as written.")
    else:
        screen.line((f"What {names} changed", "bold"))
    gutter = max((len(str(row.line or "")) for row in outcome.changes), default=0)
    for mark, _, line, text in outcome.changes:
        shown = text if len(text) <= _WIDTH else f"{text[:_WIDTH]}..."
        screen.line((f"  {line or '':>{gutter}} {mark} {shown}".rstrip(), _STYLES[mark]))
    screen.line()


def _suspects(outcome: Bisection, conjunction: str) -> str:
    *others, last = (outcome.stages[position].name for position in outcome.suspects)
    return f" {conjunction} ".join(filter(None, [", ".join(others), last]))


def _show_verdict(screen: Terminal, args: Namespace, outcome: Bisection) -> None:
    code, counts = outcome.verdict_code, Counter(stage.status for stage in outcome.stages)
    verdict = "ok" if code == ExitCode.CLEAN else STATUS[code]
    if outcome.suspects:
        verdict = f"the first bad pass is {_suspects(outcome, 'or')}"
    tally = ", ".join(
        f"{counts[each]} {each}" for each in ("good", "bad", "not run") if counts[each]
    )
    screen.prose(
        f"{args.kernel} on {outcome.machine}: ",
        (verdict, "bold red" if code else "bold green"),
        *caveats(args, outcome.findings),
        f"; {plural(len(outcome.stages), 'stage')}: {tally}",
    )
