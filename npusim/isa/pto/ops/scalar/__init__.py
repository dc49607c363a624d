"""The scalar unit: arithmetic, control flow, pointers and scalar memory."""

from npusim.isa.pto.arith import arrays
from npusim.isa.pto.ops.scalar import (
    access,
    affine,
    aggregates,
    arith,
    branches,
    control,
    llvm,
    memrefs,
    pointers,
    special,
)

TABLES = (
    arrays.ops,
    arith.ops,
    control.ops,
    branches.ops,
    pointers.ops,
    access.ops,
    aggregates.ops,
    memrefs.ops,
    llvm.ops,
    special.ops,
    affine.ops,
)
