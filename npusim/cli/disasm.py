"""`npusim disasm` disassembles a Linx ELF or a host object."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from npusim.base.errors import ExitCode
from npusim.base.text import read_bytes
from npusim.cli.output import echo
from npusim.isa.linx.disassembler import disassemble, disassemble_host
from npusim.isa.linx.files.elf import is_host_code
from npusim.isa.linx.program import load_program

EXAMPLE = "npusim disasm kernel.elf --function main"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kernel", help="a Linx ELF or listing, or an x86-64 or AArch64 object")
    parser.add_argument("--function", metavar="NAME", help="only this one, by name or address")
    parser.add_argument("--encoding", metavar="NAME", help="override the Linx encoding generation")


def execute(args: Namespace) -> int:
    data = read_bytes(Path(args.kernel))
    if is_host_code(data):
        lines = disassemble_host(data, args.kernel, args.function)
    else:
        lines = disassemble(load_program(data, args.kernel, args.encoding).code, args.function)
    for line in lines:
        echo(args, line or "\n")
    return ExitCode.CLEAN
