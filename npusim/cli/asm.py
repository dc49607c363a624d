"""`npusim asm` assembles Linx text into an ELF."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from npusim.base.errors import ExitCode, InputError
from npusim.base.text import read_text
from npusim.cli.output import check_outputs
from npusim.isa.linx.assembler import assemble
from npusim.report.files import replacing

EXAMPLE = "npusim asm kernel.s -o kernel.elf"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="Linx assembly text")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="by default the source's name as .elf"
    )
    parser.add_argument("--encoding", metavar="NAME", help="override the source's .generation")


def execute(args: Namespace) -> int:
    text = read_text(args.source)
    if "\0" in text:
        raise InputError(f"{args.source} is not assembly text")
    output = args.output or str(args.source.with_suffix(".elf"))
    check_outputs(args, [args.source], [output])
    elf = assemble(text, args.encoding, str(args.source))
    with replacing(output, binary=True) as file:
        file.write(elf)
    return ExitCode.CLEAN
