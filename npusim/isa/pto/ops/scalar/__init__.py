"""The scalar unit: arithmetic, control flow, pointers and scalar memory."""

from npusim.isa.pto.ops.scalar import arith, control

TABLES = (
    arith.ops,
    control.ops,
)
