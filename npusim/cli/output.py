"""The options and checks that the commands share for what they write."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from npusim.core.errors import Error, InputError
from npusim.core.finding import Finding
from npusim.report.files import STANDARD_OUTPUT
from npusim.report.result_json import findings_document, write_json
from npusim.report.terminal import Terminal


def add_report_options(parser: ArgumentParser, *, junit: bool = False) -> None:
    """`--json`, `--github` and, if asked for, `--junit`."""
    group = parser.add_argument_group("reports")
    group.add_argument("--json", metavar="FILE", help="save the result; - prints only the JSON")
    group.add_argument("--github", action="store_true", help="print GitHub Actions annotations")
    if junit:
        group.add_argument("--junit", metavar="FILE", help="save a JUnit XML report")


def terminal(args: Namespace) -> Terminal:
    """Standard output, which stays silent if it is to hold only JSON."""
    return Terminal(sys.stdout, quiet=getattr(args, "json", None) == STANDARD_OUTPUT)


def check_outputs(
    args: Namespace, inputs: Iterable[str | Path], others: Iterable[str | None] = ()
) -> None:
    """Before any work: refuse outputs that cannot be written or would replace an input."""
    named = [getattr(args, "json", None), getattr(args, "junit", None), *others]
    sources = [Path(name) for name in inputs if Path(name).exists()]
    seen = set()
    for path in [Path(name) for name in named if name not in (None, STANDARD_OUTPUT)]:
        if path.is_dir() or not path.absolute().parent.is_dir():
            why = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise InputError(f"cannot write {path}: {why}")
        if path.is_file() and any(path.samefile(source) for source in sources):
            raise InputError(f"{path} is an input, and will not be overwritten")
        if path.resolve() in seen and not path.is_char_device():
            raise InputError(f"{path} is named for two outputs")
        seen.add(path.resolve())
    args.outputs_checked = True


def publish(args: Namespace, document: dict[str, Any], findings: Sequence[Finding]) -> None:
    """Write the JSON and the annotations that were asked for."""
    if args.json:
        write_json(args.json, document)
    if args.github and args.json != STANDARD_OUTPUT:
        from npusim.report.github import annotations

        for line in annotations(findings):
            print(line)


def report_error(args: Namespace, error: Error) -> None:
    """Show an error, and put it where the result would have gone."""
    Terminal(sys.stderr).findings(error.findings)
    json = getattr(args, "json", None)
    if hasattr(args, "github") and (json == STANDARD_OUTPUT or "outputs_checked" in args):
        with suppress(InputError):
            publish(args, findings_document("error", error.findings), error.findings)
