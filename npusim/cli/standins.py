"""`npusim-gfrun` and `npusim-gfsim`, for scripts that take the path of one program."""

import sys

from npusim.cli.main import main


def gfrun() -> int:
    """`npusim gfrun`."""
    return main(["gfrun", *sys.argv[1:]])


def gfsim() -> int:
    """`npusim gfsim`."""
    return main(["gfsim", *sys.argv[1:]])
