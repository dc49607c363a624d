"""`npusim examples` copies the example kernels into a folder."""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

import npusim
from npusim.base.errors import ExitCode, InputError

EXAMPLE = "npusim examples kernels"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a folder that is new or empty")


def execute(args: Namespace) -> int:
    package = Path(npusim.__file__).parent
    installed = package / "examples"  # a checkout keeps them beside the package instead
    source = installed if installed.is_dir() else package.parent / "examples"
    try:
        if args.folder.exists() and any(args.folder.iterdir()):
            raise InputError(f"{args.folder} is not empty")
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, args.folder, ignore=ignore, dirs_exist_ok=True)
    except OSError as why:
        raise InputError(f"cannot copy the examples to {args.folder}: {why.strerror}") from None
    print(f"Copied. Try: npusim run {args.folder / 'linx' / 'matmul.elf'} --timing")
    return ExitCode.CLEAN
