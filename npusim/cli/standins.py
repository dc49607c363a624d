"""`npusim-gfrun` and `npusim-gfsim`, for scripts that take the path of one program."""

import sys

from npusim.cli.main import main


def gfrun() -> int:
    """Run `npusim gfrun` with the process's arguments."""
    return main(["gfrun", *sys.argv[1:]])


def gfsim() -> int:
    """Run `npusim gfsim` with the process's arguments."""
    return main(["gfsim", *sys.argv[1:]])
