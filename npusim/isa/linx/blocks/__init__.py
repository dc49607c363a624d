"""What tile blocks compute.

A header becomes a `Plan`, which names an `Operation`. Each time the block runs, the `TileUnit`
gathers its operands into a `Call`, and the operation reads and gives matrices:

    def _add(call: Call) -> None:
        call.give(call.read(0) + call.read(1))

    OPERATIONS = {"TADD": Operation(_add, tiles=2)}

Layouts, views, assembly, execution masks and shared tiles are all dealt with around that.
"""

from npusim.isa.linx.blocks.context import Cluster, PeContext
from npusim.isa.linx.blocks.plan import Plan
from npusim.isa.linx.blocks.unit import TileUnit

__all__ = ["Cluster", "PeContext", "Plan", "TileUnit"]
