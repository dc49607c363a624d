"""SIMT launches, with lanes on an array axis."""

from npusim.isa.pto.registry import OpTable

TABLES: tuple[OpTable, ...] = ()
