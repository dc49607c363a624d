"""`npusim check` reports what can be known about kernels without running them."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from npusim.api.session import graded
from npusim.base.errors import Error, ExitCode, exit_code_of
from npusim.base.finding import Finding
from npusim.cli import job as options
from npusim.cli.output import add_report_options, check_outputs, publish, terminal
from npusim.core.options import Options
from npusim.report import junit
from npusim.report.result_json import findings_document

EXAMPLE = "npusim check kernel.elf kernels/*.pto"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kernels", nargs="+", metavar="kernel", help=options.KERNEL_HELP)
    options.add_machine_options(parser)
    options.add_finding_options(parser)
    add_report_options(parser, junit=True)


def execute(args: Namespace) -> int:
    jobs = [options.kernel_job(args, kernel) for kernel in args.kernels]
    check_outputs(args, [name for job in jobs for name in job.inputs])
    wanted = Options(suppress=options.suppressed(args), strict=args.strict)
    screen, tests = terminal(args), []
    for job in jobs:
        try:
            findings = graded(job.load().check(), wanted)
        except Error as error:  # one unreadable file among many hides nothing about the others
            if len(jobs) == 1:
                raise
            findings = error.findings
        screen.findings(findings)
        warnings = sum(finding.count for finding in findings if finding.severity == "warning")
        counted = f", warnings: {warnings}" if warnings else ""
        screen.line(f"{job.kernel}: {_status(findings)}{counted}")
        tests.append(junit.Case(job.kernel, findings))
    if args.junit:
        junit.write_junit(args.junit, "npusim check", tests)
    findings = [finding for test in tests for finding in test.findings]
    publish(args, findings_document(_status(findings), findings), findings)
    return exit_code_of(findings)


def _status(findings: Sequence[Finding]) -> str:
    return "ok" if exit_code_of(findings) == ExitCode.CLEAN else "failed"
