"""Vector scopes and their instructions: the physical ones in `micro`, the virtual ones in `vmi`."""

from npusim.isa.pto.ops.vector import implicit_scope, micro, scalar, scope, sort, ub, ub_gather, vmi

TABLES = (
    scope.ops,
    implicit_scope.ops,
    sort.ops,
    ub.ops,
    ub_gather.ops,
    scalar.ops,
    *micro.TABLES,
    *vmi.TABLES,
)
