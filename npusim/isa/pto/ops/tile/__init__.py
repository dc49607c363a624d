"""Tile ops on the vector and scalar units, and the gathers and scatters that reach GM."""

from npusim.isa.pto.ops.tile import (
    convert,
    debug,
    elementwise,
    fill,
    gather,
    global_gather,
    masks,
    rearrange,
    reduce,
    sort,
)

TABLES = tuple(
    module.ops
    for module in (
        elementwise,
        reduce,
        convert,
        masks,
        fill,
        rearrange,
        gather,
        global_gather,
        sort,
        debug,
    )
)
