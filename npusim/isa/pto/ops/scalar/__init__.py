"""The scalar unit: arithmetic, control flow, pointers and scalar memory."""

from npusim.isa.pto.ops.scalar import arith, control, pointers

TABLES = (
    arith.ops,
    control.ops,
    pointers.ops,
)
