"""The options and checks that the commands share for what they write."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

from npusim.api.array_files import write_npy
from npusim.base.errors import ExitCode, InputError
from npusim.base.finding import Finding
from npusim.base.text import as_path, is_file
from npusim.isa.numerics.formats import Array
from npusim.report.files import STANDARD_OUTPUT, descriptor_of, replacing
from npusim.report.result_json import findings_document, write_json
from npusim.report.terminal import Terminal
from npusim.report.text import printable

_OPENINGS = {
    "json": b'{\n "version"',
    "junit": b"<?xml version='1.0' encoding='utf-8'?>\n<testsuite ",
    "report": b'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    b'<meta name="viewport" content="width=device-width, initial-scale=1">\n<title>npusim</title>',
}
"""How the reports that npusim writes begin."""


def add_report_options(parser: ArgumentParser, *, junit: bool = False) -> None:
    """Add `--json`, `--github` and, if asked for, `--junit`."""
    group = parser.add_argument_group("reports")
    group.add_argument("--json", metavar="FILE", help="save the result; - prints only the JSON")
    group.add_argument("--github", action="store_true", help="print GitHub Actions annotations")
    if junit:
        group.add_argument("--junit", metavar="FILE", help="save a JUnit XML report")


def terminal(args: Namespace) -> Terminal:
    """Make the terminal on standard output, which stays silent if an output file is sent there."""
    return Terminal(guarded(args, sys.stdout), quiet=_owns_standard_output(args))


def echo(args: Namespace, text: str) -> None:
    """Print a kernel's text as whole lines, which can steer neither a terminal nor a CI runner."""
    if text:
        print(printable(text).removesuffix("\n"), file=guarded(args, sys.stdout))


def guarded(args: Namespace, stream: IO[str]) -> IO[str]:
    """Keep a kernel's text from giving commands to GitHub Actions, if that may read the stream."""
    if getattr(args, "github", False) or os.environ.get("GITHUB_ACTIONS") == "true":
        from npusim.report.github import GuardedLog

        return cast(IO[str], GuardedLog(stream))
    return stream


def _owns_standard_output(args: Namespace) -> bool:
    return STANDARD_OUTPUT in getattr(args, "outputs", ())


def _is_standard_output(name: str | None) -> bool:
    return name is not None and (name == STANDARD_OUTPUT or descriptor_of(Path(name)) == 1)


def check_outputs(
    args: Namespace, inputs: Iterable[str | Path], others: Iterable[str | None] = ()
) -> None:
    """Refuse, before any work, the outputs that cannot be written or would replace an input.

    Those that pass are listed in `args.outputs`, with `-` too if one is standard output.
    """
    named = [getattr(args, "json", None), getattr(args, "junit", None), *others]
    sources = [name for name in inputs if is_file(Path(name))]
    args.outputs, taken = [], dict[str, str]()
    for name in [name for name in named if name is not None]:
        place = name if name == STANDARD_OUTPUT else _writable(as_path(name, "an output"), sources)
        place = STANDARD_OUTPUT if _is_standard_output(name) else place
        if place in taken and not Path(name).is_char_device():
            if place != STANDARD_OUTPUT:  # or else this very error would be written there
                args.outputs.remove(taken[place])
            raise InputError(f"{name} is named for two outputs")
        taken[place] = name
        args.outputs += {name, place} if place == STANDARD_OUTPUT else {name}


def _writable(path: Path, sources: Sequence[str | Path]) -> str:
    """Check that an output can be written and is no input, and return its real path."""
    real = Path(os.path.realpath(path))
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.is_file() and any(path.samefile(source) for source in sources):
        raise InputError(f"{path} is an input, and will not be overwritten")
    if not path.exists() and not real.parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist")
    if not os.access(path if path.exists() else real.parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")
    return str(real)


def save_array(name: str, array: Array) -> None:
    """Write an array as `.npy`, or as raw bytes to a file of any other name."""
    with replacing(name, binary=True) as file:
        if name.lower().endswith(".npy"):
            write_npy(file, array)
        else:
            file.write(array.tobytes())


def publish(args: Namespace, document: dict[str, Any], findings: Sequence[Finding]) -> None:
    """Write the JSON and the annotations that were asked for."""
    if args.json:
        write_json(args.json, document)
    _annotate(args, findings)


def publish_test(args: Namespace, name: str, findings: Sequence[Finding], code: ExitCode) -> None:
    """Write the JUnit report of a single test, if asked for. It fails whenever the command does."""
    if args.junit:
        from npusim.report.junit import Case, write_junit

        if code and not any(finding.severity == "error" for finding in findings):
            why = "the program exited with an error, or the finding that ended it was suppressed"
            findings = [Finding("exit", "error", why), *findings]
        write_junit(args.junit, f"npusim {args.command}", [Case(name, findings)])


def _annotate(args: Namespace, findings: Sequence[Finding]) -> None:
    is_taken = _owns_standard_output(args) or _is_standard_output(getattr(args, "json", None))
    if getattr(args, "github", False) and not is_taken:
        from npusim.report.github import annotations

        for line in annotations(findings):
            print(line)


def report_failure(args: Namespace, status: str, findings: Sequence[Finding]) -> None:
    """Show why there is no result, and say so where an earlier one could be taken for it."""
    with suppress(InputError, OSError):  # the terminal may have hung up
        Terminal(guarded(args, sys.stderr)).findings(findings)
        _annotate(args, findings)
    with suppress(InputError, OSError):
        if _may_replace(args, "json"):
            write_json(args.json, findings_document(status, findings))
    with suppress(InputError, OSError):
        if _may_replace(args, "report"):
            from npusim.report.html import no_run, write_failure

            outcome = no_run(getattr(args, "kernel", None) or args.script, status)
            write_failure(args.report, outcome, findings, args.command_line)
    with suppress(InputError, OSError):
        if _may_replace(args, "junit"):
            failure = [replace(finding, severity="error") for finding in findings]
            publish_test(args, status, failure, ExitCode.WRONG)
        sys.stdout.flush()


def _may_replace(args: Namespace, option: str) -> bool:
    """Whether a failure may be written to the report that an option names.

    Until the inputs are known, only an earlier report is sure not to be one of them.
    """
    name = getattr(args, option, None)
    if not name or "outputs" in args:
        return name in getattr(args, "outputs", ())
    if name == STANDARD_OUTPUT or not is_file(Path(name)) or descriptor_of(Path(name)):
        return True
    with Path(name).open("rb") as file:
        return file.read(len(_OPENINGS[option])) == _OPENINGS[option]
