"""`npusim diff OLD.json NEW.json` compares two saved results."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from npusim.analysis.regression import compare_results
from npusim.api.session import graded
from npusim.base.errors import InputError, exit_code_of
from npusim.base.finding import Finding
from npusim.cli.job import suppressed
from npusim.cli.output import check_outputs, publish, publish_test, terminal
from npusim.core.options import Options
from npusim.report.result_json import findings_document, read_result


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=float,
        default=2.0,
        metavar="PERCENT",
        help="saved results: fail if the new one is more than this much slower (default 2)",
    )


def execute(args: Namespace) -> int:
    check_outputs(args, filter(None, [args.kernel, args.other]))
    if not args.threshold >= 0:
        raise InputError(f"--threshold must be at least 0, not {args.threshold:g}")
    if args.other is None:
        raise InputError("a saved result is compared with another", hint="name the newer one too")
    old, new = read_result(Path(args.kernel)), read_result(Path(args.other))
    verdict, *remarks = compare_results(old, new, args.threshold)
    if Path(args.kernel).samefile(args.other):
        remarks.append(Finding("cycles", "warning", f"{args.other} is compared with itself"))
    findings = [verdict, *graded(remarks, Options(suppress=suppressed(args), strict=args.strict))]
    code = exit_code_of(findings)
    terminal(args).findings(findings)
    publish_test(args, new.kernel, findings, code)
    publish(args, findings_document("failed" if code else "ok", findings), findings)
    return code
