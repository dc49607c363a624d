"""The cube: matrix products on tiles, and the micro-instructions that feed and drain it."""

from npusim.isa.pto.ops.cube import (
    img2col,
    l0_loads,
    mad,
    registers,
    staging,
    tiles,
    writeback,
    writeback_wrappers,
)

TABLES = (
    img2col.ops,
    l0_loads.ops,
    mad.ops,
    registers.ops,
    staging.ops,
    tiles.ops,
    writeback.ops,
    writeback_wrappers.ops,
)
