"""Where MX scales lie: in buffers of their own, beside L0A and L0B."""

from npusim.base.errors import UnsupportedError
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Pointer, Tile
from npusim.isa.pto.syntax.types import TileType
from npusim.memory.space import Space

_ADDRESS_SHIFT = 4
"""An operand's scales start at its own address divided by 16."""


def scale_pointer(core: AICore, operand: Pointer) -> Pointer:
    """Where the cube looks for the scales of an operand in L0A or L0B."""
    return Pointer(_beside(core, operand.space.name), operand.address >> _ADDRESS_SHIFT)


def scale_buffer(core: AICore, type: TileType) -> Space:
    """The MX buffer of a scale tile: the left one's scales lie by row, the right's by column."""
    return _beside(core, "l0a" if type.slayout == "row_major" else "l0b")


def is_bound(scales: Tile) -> bool:
    """Whether a scale tile has its place in an MX buffer. Until then it is only a name."""
    return scales.space.name.endswith("_mx")


def _beside(core: AICore, space: str) -> Space:
    machine = core.device.machine
    if f"buffers.{space}_mx" not in machine:
        raise UnsupportedError(f"{machine.name} has no buffer for MX scales beside {space.upper()}")
    return core.space(f"{space}_mx")
