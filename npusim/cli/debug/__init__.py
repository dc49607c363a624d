"""`npusim debug` stops a kernel at any instruction, at a prompt with gdb's and pdb's habits.

`api/debug` moves the run. Here, `shell` reads commands, `moving`, `stopping`, `looking`, `why` and
`info` carry them out on a `session`, and `prompt` edits the line in a terminal.
"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from npusim.api.goldens import Golden
from npusim.base.errors import ExitCode, exit_code_of
from npusim.base.text import decode, read_text
from npusim.cli import job as options
from npusim.cli.debug.session import Session
from npusim.cli.debug.shell import Shell
from npusim.cli.output import add_report_options, check_outputs, publish, terminal
from npusim.report.result_json import findings_document, result_document

EXAMPLE = "npusim debug norm.pto --arg x=x.npy -ex 'break 77 if block == 2' -ex continue"


def configure(parser: ArgumentParser) -> None:
    options.add_kernel_options(parser)
    options.add_launch_options(parser)
    options.add_mode_options(parser, "each pipe's queue, and the flags")
    group = parser.add_argument_group("commands", "They are read from standard input otherwise.")
    group.add_argument(
        "--at-finding",
        nargs="?",
        const="1",
        metavar="N|KIND",
        help="open at the gravest finding, such as a deadlock, or at one by number or kind",
    )
    for flags, kind, metavar, about in (
        (("-x", "--commands"), Path, "FILE", "run the commands of a file first"),
        (("-ex", "-c", "--command"), str, "COMMAND", "run a command first"),
    ):
        group.add_argument(
            *flags, dest="script", type=kind, action="append", metavar=metavar, help=about
        )
    group.add_argument("--batch", action="store_true", help="leave after those, with no prompt")
    values = parser.add_argument_group("values")
    options.add_pairs(values, "--golden", metavar="PLACE=SPEC", help="compare at the run's end")
    options.add_finding_options(parser)
    add_report_options(parser)
    parser.set_defaults(script=[])


def execute(args: Namespace) -> int:
    job = options.launch_job(args, **options.mode_of(args))
    job = replace(job, golden=[Golden.parse(place, text) for place, text in args.golden])
    inputs = [*job.inputs, *(str(each) for each in args.script if isinstance(each, Path))]
    check_outputs(args, inputs)
    script = [
        (each.name, read_text(each)) if isinstance(each, Path) else (None, each)
        for each in args.script
    ]
    with closing(Session(job.prepare(), terminal(args), inputs)) as session:
        shell = Shell(session)
        shell.open(args.at_finding)
        for name, text in script:
            shell.run_script(text.split("\n"), name)
        if args.batch or sys.stdin is None or shell.has_quit:
            pass
        elif sys.stdin.isatty():
            from npusim.cli.debug.prompt import interact

            interact(shell)
        elif not script:
            shell.run_script(map(decode, sys.stdin.buffer), None)
    return _conclude(args, session, failed=shell.has_failed)


def _conclude(args: Namespace, session: Session, *, failed: bool) -> int:
    """Write the reports, and give `run`'s exit code if the run has been to its end."""
    result, failure = session.debugger.result, session.debugger.failure
    if failure:
        publish(args, findings_document("error", failure.findings), failure.findings)
        code = exit_code_of(failure.findings)
    elif result:
        publish(args, result_document(result), result.findings)
        code = result.verdict_code
    else:
        publish(args, findings_document("interrupted", []), [])
        code = ExitCode.CLEAN
    return ExitCode.USAGE if failed else code
