"""`npusim check`."""

from argparse import ArgumentParser, Namespace

from npusim.api.session import graded
from npusim.cli import job as options
from npusim.cli.output import add_report_options, check_outputs, publish, terminal
from npusim.core.errors import ExitCode, LimitError, UnsupportedError
from npusim.core.options import Options
from npusim.report.result_json import findings_document

EXAMPLE = "npusim check kernel.elf"


def configure(parser: ArgumentParser) -> None:
    options.add_kernel_options(parser)
    options.add_finding_options(parser)
    add_report_options(parser)


def execute(args: Namespace) -> int:
    job = options.kernel_job(args)
    check_outputs(args, job.inputs)
    wanted = Options(suppress=options.suppressed(args), strict=args.strict)
    findings = graded(job.load().check(), wanted)
    kinds = {finding.kind for finding in findings if finding.severity == "error"}
    warnings = sum(finding.severity == "warning" for finding in findings)
    status = "failed" if kinds else "ok"
    screen = terminal(args)
    screen.findings(findings)
    screen.line(f"{args.kernel}: {status}" + (f", warnings: {warnings}" if warnings else ""))
    publish(args, findings_document(status, findings), findings)
    if kinds and kinds <= {UnsupportedError.kind, LimitError.kind}:
        return ExitCode.UNSUPPORTED
    return ExitCode.WRONG if kinds else ExitCode.CLEAN
