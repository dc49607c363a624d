"""Vector scopes and their instructions: the physical ones in `micro`, the virtual ones in `vmi`."""

from npusim.isa.pto.ops.vector import loose, repeats, scope, sort

TABLES = (scope.ops, loose.ops, sort.ops, repeats.ops)
