"""What tile blocks compute."""

from npusim.isa.linx.blocks.shared import SharedTiles
from npusim.isa.linx.blocks.unit import TileUnit, describe

__all__ = ["SharedTiles", "TileUnit", "describe"]
