"""What tile blocks compute."""

from npusim.isa.linx.blocks.call import PeContext
from npusim.isa.linx.blocks.shared import SharedTiles
from npusim.isa.linx.blocks.unit import TileUnit, describe

__all__ = ["PeContext", "SharedTiles", "TileUnit", "describe"]
