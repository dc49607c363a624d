"""`npusim exec` runs a Python script with npusim in place of the card."""

import os
import runpy
import sys
import traceback
from argparse import REMAINDER, ArgumentParser, Namespace
from contextlib import ExitStack, chdir, redirect_stdout
from dataclasses import replace
from pathlib import Path

from npusim.base.errors import Error, ExitCode, InputError
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.base.text import as_path
from npusim.cli import card as shared
from npusim.cli.job import add_finding_options
from npusim.cli.output import add_report_options, check_outputs, publish, terminal
from npusim.integrations.card import Card, findings_of, verdict_of
from npusim.integrations.hooks import hooked
from npusim.report.files import STANDARD_OUTPUT

EXAMPLE = "npusim exec --sanitize --report softmax.html softmax.py --rows 128"
_OWN_FLAGS = (
    *("--timing", "--sanitize", "--check-floats"),
    *("--report", "--json", "--strict", "--no-ptoas"),
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("script", help="a Python file, or a folder with a __main__.py")
    parser.add_argument("arguments", nargs=REMAINDER, help="the script's own").required = False
    shared.add_card_options(parser.add_argument_group("card"))
    add_finding_options(parser)
    add_report_options(parser)


def execute(args: Namespace) -> int:
    script = as_path(args.script, "a script")
    if not (script / "__main__.py" if script.is_dir() else script).is_file():
        raise InputError(f"cannot run {script}: it is no file, nor a folder with a __main__.py")
    check_outputs(args, [script, *args.arguments, args.target or script], [args.report])
    card = Card()
    shared.set_up(card, args)
    with ExitStack() as stack:
        stack.enter_context(chdir("."))  # outputs are named from here, wherever the script goes
        if STANDARD_OUTPUT in args.outputs:
            stack.enter_context(redirect_stdout(sys.stderr))
        stack.enter_context(hooked(card))
        failure = _run(script, args.arguments)
    if not (card.launches or card.refusals):
        idle = shared.nothing_launched(str(script))
        card.refusals.append(replace(idle, severity="note") if failure else idle)
    if failure and not verdict_of(card.launches, card.refusals):
        card.refuse(failure)
    code = verdict_of(card.launches, card.refusals)
    findings = findings_of(card.launches, card.refusals) + _misplaced(args.arguments)
    shared.show(terminal(args), str(script), card, findings, code)
    shared.draw(card, args.report, str(script), code, args.command_line)
    publish(args, shared.document(card.launches, findings, code), findings)
    return code


def _run(script: Path, arguments: list[str]) -> Error | None:
    """Run a script as `python` would, and say how it failed, if it did."""
    argv, path = sys.argv, sys.path[:]
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str((script if script.is_dir() else script.parent).resolve()))
    try:
        runpy.run_path(os.path.abspath(script), run_name="__main__")  # noqa: PTH100
    except SystemExit as stop:
        if stop.code not in (None, ExitCode.CLEAN):
            return Error(f"the script exited with {stop.code!r}", kind="exit")
    except Error as error:
        return error
    except Exception as why:
        return _raised(why)
    finally:
        sys.argv, sys.path[:] = argv, path
    return None


def _raised(why: Exception) -> Error:
    """Print an exception's traceback from the script's first frame on, and sum it up."""
    frames = why.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    if frames is None and isinstance(why, SyntaxError):
        place = Location(path=why.filename, line=why.lineno, column=why.offset, text=why.text)
        return InputError(f"the script is not Python: {why.msg}", place)
    sys.stdout.flush()
    traceback.print_exception(type(why), why, frames)
    return Error(f"the script raised {type(why).__name__}", kind="exit")


def _misplaced(arguments: list[str]) -> list[Finding]:
    """Point out npusim's options that came after the script, and so went to it."""
    flags = [word for word in arguments if word.partition("=")[0] in _OWN_FLAGS]
    hint = "npusim's own options go before the script's name"
    return [Finding("arguments", "note", f"{flag} went to the script", hint=hint) for flag in flags]
