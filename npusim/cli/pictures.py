"""The pictures of a timing run. Their writers are imported only when asked for."""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from dataclasses import replace

from npusim.api.job import Prepared
from npusim.base.errors import InputError
from npusim.cli.progress import progress_bar
from npusim.core.observer import Observer
from npusim.core.result import Result
from npusim.report.tables import MSPROF_SUFFIXES, write_msprof


def configure(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("pictures (each implies --timing)")
    group.add_argument("--report", metavar="FILE", help="one self-contained HTML page")
    group.add_argument("--trace", metavar="FILE", help="a trace for Perfetto and Chrome")
    group.add_argument("--konata", metavar="FILE", help="Linx: a Konata pipeline log")
    group.add_argument("--msprof", metavar="PREFIX", help="msprof's two CSV tables")


def targets(args: Namespace) -> list[str]:
    """List the files that the picture options will write."""
    tables = [args.msprof + suffix for suffix in MSPROF_SUFFIXES] if args.msprof else []
    return [*filter(None, (args.report, args.trace, args.konata)), *tables]


def run(prepared: Prepared, args: Namespace) -> Result:
    """Run a job and write its pictures."""
    kernel = prepared.kernel
    is_linx = kernel.machine["family"] == "linx"
    if args.konata and not is_linx:
        raise InputError("a Konata log shows a Linx pipeline", hint="use --trace for `.pto`")
    observers: list[Observer] = []
    with ExitStack() as stack:
        observers += stack.enter_context(progress_bar())
        if args.trace:
            from npusim.report.trace import tracing

            observers.append(stack.enter_context(tracing(args.trace, kernel.machine["clock_mhz"])))
        if args.report:
            from npusim.analysis.activity import report_observers

            observers += report_observers(kernel.machine)
        result = prepared.run(observers=observers, trace=bool(args.konata))
    if args.report:
        from npusim.report.html import write_html

        write_html(args.report, result, command=args.command_line, sanitized=args.sanitize)
    if args.konata:
        from npusim.report.konata import write_konata

        write_konata(args.konata, result)
    if args.msprof:
        write_msprof(args.msprof, result)
    return replace(result, timeline=[], lifetimes=[], activity=None)
