"""Tile ops on the vector and scalar units, and the gathers and scatters that reach GM."""

from npusim.isa.pto.ops.tile import (
    convert,
    debug,
    elements,
    elementwise,
    expand,
    fill,
    fillpad,
    gather,
    global_gather,
    interleave,
    masks,
    partial,
    quantize,
    rearrange,
    reduce,
    remainders,
    scatter,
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
        quantize,
        masks,
        fill,
        fillpad,
        rearrange,
        elements,
        interleave,
        gather,
        scatter,
        global_gather,
        sort,
        debug,
    )
)
