"""DMA micro-instructions."""

from npusim.isa.pto.registry import OpTable

TABLES: tuple[OpTable, ...] = ()
