"""The types of `.pto` values. A scalar's type is its `Format`; `index` is i64."""

from dataclasses import dataclass, field
from typing import Literal

from npusim.isa.numerics.formats import Format

Shape = tuple[int | None, ...]
"""Sizes, with None for `?`."""


@dataclass(frozen=True, slots=True)
class PointerType:
    """The type of a pointer, such as `!pto.ptr<f32, ub>`."""

    element: Format
    space: str = "gm"
    """One of gm, ub, l1, l0a, l0b, l0c, bt and fb, whichever way the text spells it."""
    lanes: int = 1
    """The elements in one pointee: 1, or 2 for `!pto.ptr<vector<2xf16>, gm>`."""

    @property
    def step(self) -> int:
        """Bytes from one pointee to the next."""
        return self.element.size * self.lanes


@dataclass(frozen=True, slots=True)
class ViewType:
    """The type of a view: `!pto.tensor_view<...>` or `!pto.partition_tensor_view<...>`."""

    element: Format
    shape: Shape
    is_partition: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class MemRefType:
    """MLIR's type of a strided buffer, `memref<...>`."""

    element: Format
    shape: Shape
    space: str = "gm"
    strides: Shape | None = None
    offset: int | None = 0


@dataclass(frozen=True, slots=True)
class TileType:
    """The type of a tile, `!pto.tile_buf<...>`, in either spelling."""

    space: str
    """The buffer, named as for pointers: vec is ub, mat is l1, left l0a, right l0b, acc l0c."""
    element: Format
    rows: int
    cols: int
    valid_rows: int | None
    valid_cols: int | None
    blayout: Literal["row_major", "col_major"] = "row_major"
    slayout: Literal["none_box", "row_major", "col_major"] = "none_box"
    fractal: int = 512
    pad: Literal["null", "zero", "max", "min"] = "null"
    compact: str = "null"
    spelling: str = field(default="", compare=False)
    """The element type as it is written, since one format may have several names."""
    image: tuple[int, ...] = ()
    """C1, H, W and C0, for a `!pto.conv_tile_buf`, which has a row for each C0 channels."""

    @property
    def signless(self) -> bool:
        """Whether the element is spelt `iN`, rather than `siN` or `uiN`."""
        return self.spelling[:1] == "i" and self.spelling[1:].isdigit()


@dataclass(frozen=True, slots=True)
class MultiTileType:
    """`!pto.multi_tile_buf<...>`: several slots of one tile type."""

    tile: TileType
    count: int


@dataclass(frozen=True, slots=True)
class ArrayType:
    """The type of a small array: `!pto.local_array<4x8xi32>`, or `tensor<...>` in attributes."""

    element: Format
    shape: Shape


@dataclass(frozen=True, slots=True)
class VectorType:
    """The type of a vector: `!pto.vreg<64xf32>`, `!pto.vmi.vreg<...>` or `vector<2xf16>`."""

    name: str
    element: Format
    lanes: int
    signless: bool = field(default=False, compare=False)
    """Whether the element is spelt `iN`, and so leaves its sign to the op."""
    layout: str = field(default="", compare=False)
    """The text of a VMI vector's `#pto.vmi.layout<...>`, if it has one."""


@dataclass(frozen=True, slots=True)
class OtherType:
    """Any other type, such as `!pto.mask<b32>` (name `pto.mask`) or `!pto.struct<i64, i32>`."""

    name: str
    parameters: tuple["Type | str", ...] = ()


Type = (
    Format
    | PointerType
    | ViewType
    | MemRefType
    | TileType
    | MultiTileType
    | ArrayType
    | VectorType
    | OtherType
)
