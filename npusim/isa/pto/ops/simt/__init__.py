"""SIMT launches, with lanes on an array axis."""

from npusim.isa.pto.ops.simt import launch

TABLES = (launch.ops, launch.scalar_ops)
