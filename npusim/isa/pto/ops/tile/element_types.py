"""The lists of element types that many tile ops share, and the rules about them."""

from npusim.isa.pto.ir.facts import Rule
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import each, tiles

INT8 = "i8 u8"
INT16 = "i16 u16"
INT32 = "i32 u32"
INT64 = "i64 u64"
FLOATS = "f16 bf16 f32"
FP8 = "e4m3 e5m2 hif8"
FP4 = "e2m1x2 e1m2x2"
UP_TO_32_BITS = f"{INT8} {INT16} {INT32} {FLOATS}"
"""What an op that only moves elements usually takes."""

_LOW_PRECISION = frozenset(f"{FP8} {FP4} e8m0 hif8x2 bf16x2".split())


def is_low_precision(name: str) -> bool:
    """Whether an element type is one of the small or packed floats, which few tile ops take."""
    return name in _LOW_PRECISION


def full_precision(*positions: int) -> Rule:
    """Ask for tiles that hold none of the small or packed floats."""
    wanted = "to hold no 8-bit, 4-bit or packed floats"
    return each(lambda type: not is_low_precision(type.element.name), wanted, *positions)


def scalar_like(scalar: int, tile: int) -> Rule:
    """Ask for a scalar operand of exactly a tile's element type."""

    def rule(node: Node) -> str | None:
        value, (other,) = node.operands[scalar], tiles(node, [tile])
        if value.type is other.type.element:
            return None
        return f"needs {value.name} to be {other.type.element}, like the elements of {other.name}"

    return rule
