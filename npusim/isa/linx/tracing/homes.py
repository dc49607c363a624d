"""Tiles as the variables of traced instructions.

A tile never changes once it is made, so each has a storage of its own: its home. The parts of an
assembly and of a shared tile have theirs inside the whole tile's.

An element is not always a run of bytes. A predicate is a bit, an 8-byte element of M32 lies in two
cells, and a 4-bit pair of N8 lies in two bytes. Such a tile has addresses in a form of its own, and
a block that reads it in another form is preceded by an implicit change of form.
"""

from collections.abc import Hashable
from functools import lru_cache
from typing import Generic, Literal, NamedTuple, TypeVar
from weakref import ReferenceType, ref

import numpy as np

from npusim.core.executed import Indices
from npusim.isa.linx.blocks.cells import CELL_BYTES, CELLS, cell_shape
from npusim.isa.linx.blocks.tiles import Descriptor, Tile
from npusim.isa.linx.tracing.variables import Flags, Typed
from npusim.isa.numerics.formats import FORMATS, U8, U64, Array, Format
from npusim.memory.space import Bytes

T = TypeVar("T")
Form = Literal["bytes", "bits", "halves", "nibbles"]


def form_of(descriptor: Descriptor | None) -> Form:
    """Say how the elements of a matrix lie in a tile's bytes."""
    if descriptor is None:
        return "bytes"
    format, layout = descriptor.format, descriptor.layout
    if format.bits == 1:
        return "bits"
    if layout == "N8" and format.packed > 1:
        return "nibbles"
    return "halves" if layout == "M32" and format.size == U64.size else "bytes"


def everything(form: Form, size: int, element: Format = U8) -> Descriptor:
    """Describe all of a tile of `size` bytes. Plain bytes are taken as a row of `element`."""
    format, shape, layout = {
        "bytes": (element, (1, size // element.size), "ND"),
        "bits": (FORMATS["i1"], (1, 8 * size), "ND"),
        "halves": (U64, (32, size // (2 * CELL_BYTES)), "M32"),
        "nibbles": (FORMATS["u4x2"], (32 * (size // CELL_BYTES), 4), "N8"),
    }[form]
    return Descriptor(format, shape, shape, layout)


@lru_cache(maxsize=64)
def _places(descriptor: Descriptor) -> Indices:
    """Give each valid element's address. In a form other than bytes, a cell goes row by row."""
    format, (height, width), layout = descriptor.format, descriptor.physical, descriptor.layout
    if layout not in CELLS:
        return descriptor.unpack(np.arange(height * width)) * format.size
    tall, wide = cell_shape(format, layout)
    rows, columns = np.indices(descriptor.valid, sparse=True)
    if form_of(descriptor) == "bytes":
        numbers, places = np.arange(height * width * format.size), np.zeros(descriptor.valid, int)
        for shift in (0, 8, 16):  # Read tiles whose bytes hold a byte of their own addresses.
            found = Tile((numbers >> shift).astype(np.uint8)).matrix(descriptor).view(format.raw)
            places |= (found & 0xFF).astype(int) << shift
        return places
    if layout == "N8":
        cell = columns // wide * (height // tall) + rows // tall
    else:
        cell = rows // tall * (width // wide) + columns // wide
    return ((cell * tall + rows % tall) * wide + columns % wide) * format.size


class Home(NamedTuple):
    """A home is where a tile's first byte lies, and the form in which the tile was written."""

    key: Hashable
    offset: int = 0
    form: Form = "bytes"

    def storage(self, form: Form) -> Hashable:
        """Give the storage of the tile's elements in a form."""
        return self.key if form == "bytes" else (self.key, form)


class TileVariable(Typed):
    """The matrix that a descriptor finds in a tile."""

    def __init__(
        self, name: str, tile: Tile, descriptor: Descriptor, home: Home, mask: Flags | None = None
    ) -> None:
        self.name, self.element, self.mask = name, descriptor.format, mask
        self.tile, self.descriptor, self.home = tile, descriptor, home
        self.form, self.shape = form_of(descriptor), descriptor.valid
        self.storage = home.storage(self.form)

    def load(self) -> Array:
        return self.tile.matrix(self.descriptor)

    def addresses(self) -> Indices:
        return _places(self.descriptor) + self.home.offset * (8 if self.form == "bits" else 1)

    def whole(self, size: int | None = None) -> "TileVariable":
        """Give all of the tile, or its first `size` bytes, in elements like these."""
        descriptor = everything(self.form, size or self.tile.data.size, self.element)
        return TileVariable(self.name, self.tile, descriptor, self.home)

    def rest(self, outer: "TileVariable") -> "TileVariable | None":
        """Give the elements of a larger matrix in the same tile that are not among these."""
        if outer.size == self.size:
            return None
        return _Rest(self, outer)


class _Rest(TileVariable):
    def __init__(self, inner: TileVariable, outer: TileVariable) -> None:
        super().__init__(outer.name, outer.tile, outer.descriptor, outer.home)
        self._inner = inner

    def active(self) -> Flags:
        return np.isin(self.addresses(), self._inner.addresses(), invert=True, kind="table")


class ByTile(Generic[T]):
    """A value for each tile's bytes, shared by the views of them, and forgotten along with them."""

    def __init__(self) -> None:
        self._values: dict[int, tuple[ReferenceType[Array], T]] = {}
        self._limit = 64

    def __setitem__(self, data: Bytes, value: T) -> None:
        if len(self._values) > self._limit:
            self._values = {n: each for n, each in self._values.items() if each[0]() is not None}
            self._limit = 2 * len(self._values) + 64
        self._values[id(_owner(data))] = ref(_owner(data)), value

    def get(self, data: Bytes) -> T | None:
        """Give the value, if there is one."""
        found = self._values.get(id(_owner(data)))
        return found[1] if found and found[0]() is _owner(data) else None


def _owner(data: Bytes) -> Array:
    return data if data.base is None else data.base


class Homes(ByTile[Home]):
    """The homes of one run's tiles. Their keys are the same in every run."""

    def __init__(self) -> None:
        super().__init__()
        self._count = 0
        self.originals = ByTile[TileVariable]()
        """The tile that each copy of a whole tile was made from."""

    def new(self, tile: Tile) -> Home:
        """Give a tile a home of its own."""
        self._count += 1
        home = self[tile.data] = Home(("tile", self._count), 0, form_of(tile.descriptor))
        return home

    def of(self, tile: Tile) -> Home:
        """Find the home of a tile or of a view. One that nobody has written gets a new one."""
        home = self.get(tile.data) or self.new(tile)
        return home._replace(
            offset=home.offset + tile.data.ctypes.data - _owner(tile.data).ctypes.data
        )

    def variable(self, name: str, tile: Tile, descriptor: Descriptor | None = None) -> TileVariable:
        """Give a matrix in a tile: by default its own, or else its bytes."""
        found = descriptor or tile.descriptor or everything("bytes", tile.data.size)
        return TileVariable(name, tile, found, self.of(tile))
