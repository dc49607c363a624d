"""Tile ops on the vector unit."""

from npusim.isa.pto.ops.tile import elementwise

TABLES = (elementwise.ops,)
