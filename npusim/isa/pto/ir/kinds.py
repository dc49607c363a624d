"""The kinds of value that an op can ask for, in the words that messages use."""

from collections.abc import Callable
from typing import NamedTuple

from npusim.isa.numerics.formats import Format
from npusim.isa.pto.syntax.types import (
    ArrayType,
    MemRefType,
    MultiTileType,
    OtherType,
    PointerType,
    TileType,
    Type,
    VectorType,
    ViewType,
)


class Kind(NamedTuple):
    """A set of types."""

    description: str
    holds: Callable[[Type], bool]


def is_vector(type: Type) -> bool:
    """Whether this is `!pto.vreg` or `!pto.vmi.vreg`."""
    return isinstance(type, VectorType) and type.name != "vector"


def is_mask(type: Type) -> bool:
    """Whether this is `!pto.mask` or `!pto.vmi.mask`."""
    return isinstance(type, OtherType) and type.name in ("pto.mask", "pto.vmi.mask")


def is_alignment(type: Type) -> bool:
    """Whether this is `!pto.align`, the state of an unaligned stream."""
    return isinstance(type, OtherType) and type.name == "pto.align"


INTEGER = Kind("an integer", lambda type: isinstance(type, Format) and not type.is_float)
NUMBER = Kind("a number", lambda type: isinstance(type, Format))
TILE = Kind("a tile", lambda type: isinstance(type, TileType))
VIEW = Kind("a tensor view or memref", lambda type: isinstance(type, ViewType | MemRefType))
BUFFER = Kind(
    "a pointer, view or tile",
    lambda type: isinstance(type, PointerType | ViewType | MemRefType | TileType),
)
VECTOR = Kind("a vector register", is_vector)
MASK = Kind("a mask", is_mask)
ALIGN = Kind("a !pto.align", is_alignment)
ANY = Kind("a value", lambda type: True)

CLASS_NAMES: dict[type, str] = {
    Format: "a number",
    PointerType: "a pointer",
    ViewType: "a tensor view",
    MemRefType: "a memref",
    TileType: "a tile",
    MultiTileType: "a multi-tile",
    ArrayType: "an array",
    VectorType: "a vector",
    OtherType: "a mask, struct or handle",
}


def described(type: Type) -> str:
    """A type in a few words, such as `a 16x64 tile of f32 in UB`."""
    match type:
        case Format():
            return f"a number of type {type}"
        case PointerType():
            return f"a pointer to {type.element} in {type.space.upper()}"
        case TileType():
            return f"a {type.rows}x{type.cols} tile of {type.element} in {type.space.upper()}"
        case VectorType():
            return f"a vector of {type.lanes} x {type.element}"
        case OtherType():
            return f"a !{type.name}"
    return CLASS_NAMES[type.__class__]


def can_stand_for(given: Type, wanted: Type) -> bool:
    """Whether a value may be passed to a region or function that declares another type."""
    if isinstance(wanted, Format):
        return isinstance(given, Format) and given.is_float == wanted.is_float
    if VIEW.holds(wanted):
        return VIEW.holds(given)
    return isinstance(given, type(wanted))
