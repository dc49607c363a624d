"""Tile ops on the vector and scalar units, and the gathers and scatters that reach GM."""

from npusim.isa.pto.ops.tile import (
    convert,
    debug,
    elementwise,
    expand,
    fill,
    gather,
    global_gather,
    masks,
    partial,
    rearrange,
    reduce,
    remainders,
    sort,
)

TABLES = tuple(
    module.ops
    for module in (
        elementwise,
        remainders,
        expand,
        partial,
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
