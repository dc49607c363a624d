"""`npusim calibrate` fits a machine file to measured cycles."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from npusim.base.errors import ExitCode
from npusim.base.finding import Table
from npusim.batch.calibrate import Calibration, calibrate
from npusim.batch.measurements import Measurement, read_measurements
from npusim.cli.job import add_target_options, anchored_target
from npusim.cli.output import add_report_options, check_outputs, publish, terminal
from npusim.report.files import replacing
from npusim.report.terminal import Terminal

EXAMPLE = "npusim calibrate measured.csv --target a3 --out my-card.toml"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("csv", help="columns kernel and cycles; also arguments, blocks, entry")
    parser.add_argument("--out", metavar="FILE", help="save the fitted machine")
    add_target_options(parser.add_argument_group("machine to start from"))
    fit = parser.add_argument_group("fit")
    fit.add_argument(
        "--fit",
        action="append",
        default=[],
        metavar="KEY",
        help="a figure to fit; by default, the few that explain most of the error",
    )
    fit.add_argument(
        "--hold-out",
        type=float,
        default=0.25,
        metavar="SHARE",
        help="of the rows, to judge the fit by (default %(default)s)",
    )
    fit.add_argument("--seed", type=int, default=0, metavar="N", help="picks those rows")
    add_report_options(parser)


def execute(args: Namespace) -> int:
    target = anchored_target(args)
    rows = [
        row._replace(job=replace(row.job, target=target, settings=dict(args.set)))
        for row in read_measurements(Path(args.csv))
    ]
    inputs = [row.job.folder / name for row in rows for name in row.job.inputs]
    check_outputs(args, [args.csv, *inputs], [args.out])
    fitted = calibrate(rows, args.fit, args.hold_out, args.seed)
    document = _document(rows, fitted)
    _show(terminal(args), document)
    if args.out:
        with replacing(args.out) as file:
            file.write(f"# Fitted by npusim calibrate: {', '.join(fitted.settings) or 'nothing'}\n")
            file.write(fitted.start.changed(fitted.settings).as_toml())
    publish(args, document, [])
    return ExitCode.CLEAN


def _document(rows: Sequence[Measurement], fitted: Calibration) -> dict[str, Any]:
    entries: list[dict[str, Any]] = [
        {
            "kernel": row.job.kernel,
            "blocks": row.job.options["blocks"],
            "measured": round(row.cycles),
            "before": fitted.before[index],
            "after": fitted.after[index],
            "use": "held out" if index in fitted.held_out else "fitted",
        }
        for index, row in enumerate(rows)
    ]

    def error(use: str, when: str) -> float:
        pairs = zip(entries, rows, strict=True)
        return fmean(abs(each[when] / row.cycles - 1) for each, row in pairs if each["use"] == use)

    figures = [
        {"figure": key, "before": fitted.start[key], "after": value}
        for key, value in fitted.settings.items()
    ]
    errors = [
        {"rows": use, "before": error(use, "before"), "after": error(use, "after")}
        for use in ("fitted", "held out")
    ]
    return {"status": "ok", "rows": entries, "figures": figures, "errors": errors}


def _show(screen: Terminal, document: dict[str, Any]) -> None:
    for entries in filter(None, (document["rows"], document["figures"])):
        cells = tuple(tuple(entry.values()) for entry in entries)
        screen.table(Table("", tuple(entries[0]), cells), indent=0)
        screen.line()
    for each in document["errors"]:
        change = f"{each['before']:.1%} before, {each['after']:.1%} after"
        screen.line(f"mean error on the rows {each['rows']}: {change}")
