"""The cube: matmul and gemv on tiles, and its micro-instructions."""

from npusim.isa.pto.registry import OpTable

TABLES: tuple[OpTable, ...] = ()
