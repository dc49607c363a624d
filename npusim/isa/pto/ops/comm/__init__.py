"""SDMA and communication between devices."""

from npusim.isa.pto.registry import OpTable

TABLES: tuple[OpTable, ...] = ()
