"""VMI: logical vectors of any length, as PTOAS documents them in `docs/isa/vmi-isa`.

The older, typed ops of `VMIOps.td` that the documented ones lower to are here as well.
"""

from npusim.isa.pto.ops.vector.vmi import (
    compute,
    convert,
    elementwise,
    masks,
    memory,
    parts,
    rearrange,
    reduce,
)

TABLES = (
    compute.ops,
    convert.ops,
    elementwise.ops,
    masks.ops,
    memory.ops,
    parts.ops,
    rearrange.ops,
    reduce.ops,
)
