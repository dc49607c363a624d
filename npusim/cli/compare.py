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

DEFAULT_THRESHOLD = 2.0


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="PERCENT",
        help="fail if the newer one is more than this much slower (default 2 for saved results)",
    )


def execute(args: Namespace) -> int:
    check_outputs(args, filter(None, [args.kernel, args.other]))
    threshold = DEFAULT_THRESHOLD if args.threshold is None else args.threshold
    if not threshold >= 0:
        raise InputError(f"--threshold must be at least 0, not {threshold:g}")
    if args.other is None:
        raise InputError("a saved result is compared with another", hint="name the newer one too")
    old, new = read_result(Path(args.kernel)), read_result(Path(args.other))
    verdict, *remarks = compare_results(old, new, threshold)
    if Path(args.kernel).samefile(args.other):
        remarks.append(Finding("cycles", "warning", f"{args.other} is compared with itself"))
    findings = [verdict, *graded(remarks, Options(suppress=suppressed(args), strict=args.strict))]
    code = exit_code_of(findings)
    terminal(args).findings(findings)
    publish_test(args, new.kernel, findings, code)
    publish(args, findings_document("failed" if code else "ok", findings), findings)
    return code
