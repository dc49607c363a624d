"""Predicates in registers, and the execution masks that say which elements a block computes.

Registers hold a predicate column by column: element (r, c) is bit `c * 32 + r` in M32, and bit
`c * 16 + r` in M16. An 8-bit type has a second register, for the bits from 64 on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.isa.linx.blocks.cells import CELLS, Shape
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.generation import KNOWN_UP_TO
from npusim.isa.numerics.formats import U8, Array, Format

ROW_LAYOUTS = ("M32", "M16")


def predicate_words(format: Format) -> int:
    """Count the registers in a predicate for elements of this type."""
    return 2 if format.bits == 8 else 1


def to_columns(words: Sequence[int], layout: str | None) -> Array:
    """Spread registers out as all the rows and columns that they have bits for."""
    if layout is None or layout not in ROW_LAYOUTS:
        raise UnsupportedError(f"a predicate in registers needs M32 or M16 tiles; {KNOWN_UP_TO}")
    bits = np.unpackbits(np.array(words, "<u8").view(np.uint8), bitorder="little")
    return bits.view(np.bool_).reshape(-1, CELLS[layout].lines).T


def to_word(columns: Array) -> int:
    """Gather the 64 flags of `to_columns` back into one register."""
    return int.from_bytes(np.packbits(columns.T, bitorder="little").tobytes(), "little")


def corner(columns: Array, shape: Shape) -> Array:
    """Give the flags that belong to the valid elements, from all that `to_columns` gives."""
    if shape[0] > columns.shape[0] or shape[1] > columns.shape[1]:
        raise UnsupportedError(
            f"a predicate in registers has bits for {columns.shape[0]} x {columns.shape[1]} "
            f"elements, and not for {shape[0]} x {shape[1]}; {KNOWN_UP_TO}"
        )
    return columns[: shape[0], : shape[1]]


def from_words(words: Sequence[int], layout: str | None, shape: Shape) -> Array:
    """Give the flags of a predicate in registers."""
    return corner(to_columns(words, layout), shape)


class Mask(NamedTuple):
    """An execution mask lies in registers, or in a tile with one byte for each element."""

    carrier: Sequence[int] | Tile
    layout: str
    inverted: bool
    old: Tile | int | None
    """The tile or register whose values idle elements keep. Without one they become zero."""

    def active(self, shape: Shape) -> Array:
        """Tell which elements the block computes."""
        if isinstance(self.carrier, Tile):
            flags = (self.carrier.read(U8, shape, self.layout) & 1).view(np.bool_)
        else:
            flags = from_words(self.carrier, self.layout, shape)
        return flags ^ self.inverted

    def merged(self, matrix: Array, format: Format) -> Array:
        """Give a result with the idle elements put back."""
        shape = (matrix.shape[0], matrix.shape[1])
        if format.packed > 1:
            active = self.active((shape[0], shape[1] * format.packed))
            chosen = (active[:, 0::2] * 0x0F | active[:, 1::2] * 0xF0).astype(np.uint8)
            return matrix & chosen | self._kept(format, shape) & ~chosen
        return np.where(self.active(shape), matrix, self._kept(format, shape))

    def _kept(self, format: Format, shape: Shape) -> Array:
        if not isinstance(self.old, Tile):
            return np.zeros((), format.raw).view(format.dtype)
        own = self.old.descriptor
        (rows, columns), size = (own.valid, own.format.size) if own else (shape, format.size)
        if rows < shape[0] or columns * size < shape[1] * format.size:
            raise KernelError(
                "idle elements keep the values of the newest tile in the result's hand, "
                f"which is smaller than {shape[0]} x {shape[1]} of {format}",
                hint="set the B.DATR's Zero bit, or push a tile of the result's shape first",
            )
        return self.old.read(format, shape, self.layout)
