"""Vector scopes and their instructions: the physical ones in `micro`, the virtual ones in `vmi`."""

from npusim.isa.pto.ops.vector import implicit_scope, scope, sort, ub

TABLES = (scope.ops, implicit_scope.ops, sort.ops, ub.ops)
