"""The options that describe a job, shared by every command that runs a kernel."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from npusim.api.job import Job, entry_from
from npusim.base.errors import InputError
from npusim.base.text import is_file

KERNEL_HELP = "a Linx ELF, its objdump listing, or a .pto file"


def assignment(text: str) -> tuple[str, str]:
    """Parse `KEY=VALUE`, as an argparse type."""
    key, equals, value = text.partition("=")
    if not (key.strip() and equals and value):
        raise ArgumentTypeError(f"'{text}' needs a name, '=' and a value")
    return key.strip(), value.strip()


def add_pairs(group: Any, *flags: str, metavar: str, help: str) -> None:
    """Add an option that takes `KEY=VALUE` any number of times."""
    group.add_argument(
        *flags, type=assignment, action="append", default=[], metavar=metavar, help=help
    )


def add_kernel_options(parser: ArgumentParser) -> None:
    """Add the kernel's path, and the options of its machine."""
    parser.add_argument("kernel", help=KERNEL_HELP)
    add_machine_options(parser)


def add_machine_options(parser: ArgumentParser) -> None:
    """Add the options that say what a kernel runs on."""
    group = parser.add_argument_group("machine")
    add_target_options(group)
    group.add_argument("--encoding", metavar="NAME", help="override the Linx encoding generation")


def add_target_options(group: Any) -> None:
    """Add `--target` and `--set`."""
    group.add_argument("--target", metavar="NAME", help="a preset or a machine file")
    add_pairs(group, "--set", metavar="KEY=VALUE", help="change one of the machine's figures")


def anchored_target(args: Namespace) -> str | None:
    """Give `--target` with a machine file's path made absolute, for jobs of another folder."""
    is_machine_file = args.target and is_file(Path(args.target))
    return str(Path(args.target).absolute()) if is_machine_file else args.target


def add_launch_options(parser: ArgumentParser) -> None:
    """Add the options that say how a kernel is started. They go with `add_kernel_options`."""
    group = parser.add_argument_group("launch")
    group.add_argument("--entry", metavar="NAME", help="a function, an address, or CUBE+VECTOR")
    group.add_argument(
        "--arg",
        action="append",
        default=[],
        metavar="[NAME=]SPEC",
        help="once for each argument, or by name for some, and the rest take defaults: "
        "a number, a .npy or raw file, or a generator such as "
        "zeros:64x64xf32, ones:, arange:, random:[SEED:] or fill:VALUE:; "
        "for SDMA and several ranks, sdma:workspace, sdma:template, comm:peers, comm:rank, "
        "or an array followed by @blocks, @window or @ranks",
    )
    group.add_argument("--blocks", type=int, default=1, metavar="N", help="launch width")
    group.add_argument("--sync", choices=["auto", "explicit"], help="assume ideal sync, or not")
    group.add_argument("--max-steps", type=int, metavar="N", help="instructions a core may run")
    add_pairs(
        group,
        "--mem",
        metavar="PLACE=SPEC",
        help="fill l1+0x100, or an ELF's symbol",
    )
    group.add_argument("--stack-top", type=_address, metavar="ADDRESS", help="ELF: initial sp")
    group.add_argument("--files", metavar="DIR", help="ELF: the only folder that the guest sees")
    group.add_argument("--mount", metavar="PATH", help="ELF: the guest's path for that folder")


def add_mode_options(parser: ArgumentParser, timing: str) -> Any:
    """Add the options that `mode_of` reads, given what `--timing` is good for. Give their group."""
    group = parser.add_argument_group("mode")
    add = group.add_argument
    add("--timing", action="store_true", help=f"simulate time: {timing}")
    add("--sanitize", action="store_true", help="also look for races")
    add("--check-floats", action="store_true", help="find the first NaN or infinity")
    add("--schedule", type=int, metavar="SEED", help="vary latencies at random")
    return group


def mode_of(args: Namespace) -> dict[str, Any]:
    """Give the run options that `add_mode_options` describes. A schedule implies timing."""
    given = {name: getattr(args, name) for name in ("sanitize", "check_floats", "schedule")}
    return given | {"timing": args.timing or args.schedule is not None}


def add_finding_options(parser: ArgumentParser) -> None:
    """Add `--suppress` and `--strict`, which decide the findings that count."""
    group = parser.add_argument_group("findings")
    group.add_argument(
        "--suppress",
        action="append",
        default=[],
        metavar="KIND",
        help="leave out a kind of finding",
    )
    group.add_argument("--strict", action="store_true", help="turn warnings into errors")


def kernel_job(args: Namespace, kernel: str) -> Job:
    """Make the job of a kernel on the machine that `add_machine_options` describes."""
    return Job(kernel=kernel, target=args.target, settings=dict(args.set), encoding=args.encoding)


def launch_job(args: Namespace, **more: Any) -> Job:
    """Make the job that the kernel, launch and finding options describe, with `more` options."""
    names = ("blocks", "sync", "max_steps", "stack_top", "files", "mount", "strict")
    options = {name: getattr(args, name, None) for name in names}
    options |= {"entry": entry_from(args.entry), "suppress": suppressed(args), **more}
    given = {name: value for name, value in options.items() if value is not None}
    places = [place for place, _ in args.mem]
    if twice := [place for place in places if places.count(place) > 1]:
        raise InputError(f"--mem fills {twice[0]} twice")
    return replace(
        kernel_job(args, args.kernel), args=args.arg, memory=dict(args.mem), options=given
    )


def suppressed(args: Namespace) -> list[str]:
    """The kinds that `--suppress` names, singly or with commas."""
    listed = ",".join(getattr(args, "suppress", []))
    return [kind.strip() for kind in listed.split(",") if kind.strip()]


def _address(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise ArgumentTypeError(f"'{text}' is not an address") from None
