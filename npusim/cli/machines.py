"""`npusim machines` lists the presets, or prints one machine as TOML."""

from argparse import ArgumentParser, Namespace

from npusim.base.errors import ExitCode, InputError
from npusim.base.finding import Table
from npusim.cli.job import add_pairs
from npusim.cli.output import terminal
from npusim.machines import load_machine, preset_names

EXAMPLE = "npusim machines a3 --set cores=20 > my.toml"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="a preset or a machine file to print as TOML")
    add_pairs(parser, "--set", metavar="KEY=VALUE", help="change a figure: buffers.ub=384KiB")


def execute(args: Namespace) -> int:
    if args.name:
        print(load_machine(args.name).changed(dict(args.set)).as_toml(), end="")
    elif args.set:
        raise InputError("--set needs a machine to change", hint="name a preset or a machine file")
    else:
        machines = map(load_machine, preset_names())
        rows = tuple((each.name, each["clock_mhz"], each["description"]) for each in machines)
        terminal(args).table(Table("", ("preset", "MHz", "machine"), rows), indent=0)
    return ExitCode.CLEAN
