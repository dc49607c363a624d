"""SIMT launches, with lanes on an array axis."""

from npusim.isa.pto.ops.simt import arith, identity, launch, memory, slots, warp

TABLES = (launch.ops, arith.ops, identity.ops, memory.ops, slots.ops, warp.ops)
