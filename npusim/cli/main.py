"""Finds the command, runs it, and turns errors into one message and an exit code.

A command is a module with `EXAMPLE`, `configure(parser)` and `execute(args) -> int`. Only the one
that is asked for is imported.
"""

import atexit
import gc
import re
import shlex
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module

import npusim
from npusim.base.errors import Error, ExitCode, InputError, LimitError, UnexpectedError, suggestion
from npusim.base.finding import Finding
from npusim.cli.output import report_failure
from npusim.cli.process import prepared_process
from npusim.run import COLLECT_AFTER, Interrupted

COMMANDS = {
    "run": ("run", "run a kernel for its values, its cycles or its races"),
    "exec": ("exec", "run a PTODSL, PyPTO or pto-dsl script with npusim as the card"),
    "program": ("program", "run a PyPTO build folder: all its tasks, on one chip"),
    "diff": ("diff", "compare functional with timing mode, two kernels or two saved results"),
    "bisect": ("bisect", "find the compiler pass that broke a kernel"),
    "why": ("why", "follow one element of a result back to the inputs"),
    "debug": ("debug", "stop at any instruction and look at its values, as in gdb"),
    "sync": ("sync", "repair and trim a .pto kernel's flags and barriers"),
    "check": ("check", "find what can be known without running"),
    "suite": ("suite", "run many kernels against their goldens and cycle budgets"),
    "sweep": ("sweep", "vary machine settings or kernel arguments"),
    "calibrate": ("calibrate", "fit a machine file to your own measurements"),
    "machines": ("machines", "list the presets, or show one machine's figures"),
    "examples": ("examples", "copy the example kernels into a folder"),
    "disasm": ("disasm", "disassemble a Linx ELF or a host object"),
    "asm": ("asm", "assemble a Linx ELF"),
    "gfrun": ("gf", "run an ELF functionally, with gfrun's flags and output"),
    "gfsim": ("gf", "run an ELF in time, with gfsim's flags and output"),
}
"""Each command's module and summary."""

INTERRUPTED = 130
_OPTIONAL = re.compile(r"\[-(?:[^][]|\[[^]]*\])*\]")
_EPILOGUE = """example:
  npusim run kernel.elf --timing

exit codes:
  0 clean, 1 the kernel is wrong, 2 bad usage or input, 3 deadlock, 4 unsupported or over a limit"""


def parse(argv: Sequence[str]) -> Namespace:
    """Parse the command line. The chosen command's function is the result's `execute`."""
    style = RawDescriptionHelpFormatter
    parser = ArgumentParser("npusim", None, npusim.__doc__, _EPILOGUE, formatter_class=style)
    parser.add_argument("--version", action="version", version=f"npusim {npusim.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, formatter_class=style)
        if argv and argv[0] == name:
            module = import_module(f"npusim.cli.{module_name}")
            command.description = summary[0].upper() + summary[1:] + "."
            command.epilog = "example:\n  " + module.EXAMPLE.replace("{command}", name)
            command.set_defaults(execute=module.execute)
            module.configure(command)
            command.usage = _short_usage(command)
    if not argv:
        parser.exit(ExitCode.USAGE, parser.format_help())
    if argv[0] not in COMMANDS and (hint := suggestion(argv[0], COMMANDS)):
        parser.error(f"there is no command '{argv[0]}': {hint}")
    args, unknown = parser.parse_known_args(argv if argv[0] == "exec" else _attach_values(argv))
    if unknown:
        command = commands.choices[args.command]
        hint = suggestion(unknown[0], re.findall(r"--[\w-]+", command.format_help()))
        command.error(
            f"unrecognized arguments: {' '.join(unknown)}" + (f": {hint}" if hint else "")
        )
    args.command_line = shlex.join(["npusim", *argv])
    return args


def _short_usage(command: ArgumentParser) -> str:
    """Word a command's usage without its options, which would bury a mistake's message."""
    words = _OPTIONAL.sub("", command.format_usage()).split()
    return " ".join([*words[1:], "[options]"])


def _attach_values(argv: Sequence[str]) -> list[str]:
    """Join each `--arg` to its value, since argparse would take `-1e-3` for an option."""
    words: list[str] = []
    for word in argv:
        if words and words[-1] == "--arg" and not word.startswith("--"):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if argv is None:  # the process is npusim's own, and is mostly modules that stay to its end
        gc.set_threshold(COLLECT_AFTER)
        atexit.register(gc.freeze)
    args = Namespace()
    with prepared_process():
        try:
            args = parse(sys.argv[1:] if argv is None else argv)
            if argv is None:
                gc.freeze()  # so that no collection has to look at those again
            return _execute(args)
        except Error as error:
            report_failure(args, "error", error.findings)
            return int(error.exit_code)
        except KeyboardInterrupt as stop:
            plain = [Finding("interrupted", "note", "stopped")]
            report_failure(
                args, "interrupted", stop.findings if isinstance(stop, Interrupted) else plain
            )
            return INTERRUPTED


def _execute(args: Namespace) -> int:
    """Run the chosen command, and turn a `MemoryError` or `OSError` into npusim's own error."""
    try:
        code = int(args.execute(args))
        sys.stdout.flush()
    except MemoryError as why:
        raise LimitError.out_of_memory(why) from None
    except OSError as why:
        raise InputError(str(why)) from None
    except Error:
        raise
    except Exception as why:
        raise UnexpectedError.outside_any_op(why) from why
    return code
