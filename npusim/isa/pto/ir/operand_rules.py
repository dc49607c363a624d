"""The rules that `ptoas` has for the pointers and constant numbers of many ops."""

from typing import cast

from npusim.isa.numerics.formats import Format
from npusim.isa.pto.ir.facts import Rule
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import MemRefType, PointerType

PLAIN_TYPES = "i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32"
"""The element types that every target can move."""
NARROW_TYPES = "e4m3 e5m2 hif8 e8m0 e2m1x2 e1m2x2 hif8x2 bf16x2"
"""The further types that A5 can move."""
FP4_TYPES = ("e2m1x2", "e1m2x2")


def element(value: Value) -> Format:
    """The format of a number, or of the elements of a pointer, view or tile."""
    return cast(Format, getattr(value.type, "element", value.type))


def outside(value: Value, what: str, low: int, high: int | None = None) -> str | None:
    """Say so if a value is a constant that is not from `low` to `high`."""
    number = constant(value)
    if not isinstance(number, int) or (low <= number and (high is None or number <= high)):
        return None
    wanted = f"at least {low}" if high is None else f"from {low} to {high}"
    return f"needs {what} to be {wanted}, and {value.name} is {number}"


def not_multiple(value: Value, what: str, step: int) -> str | None:
    """Say so if a value is a constant that is no multiple of `step`."""
    number = constant(value)
    if not isinstance(number, int) or number % step == 0:
        return None
    return f"needs {what} to be a multiple of {step}, and {value.name} is {number}"


def pointers(count: int) -> Rule:
    """Ask for pointers or memrefs as the first operands, and not tiles or views."""

    def rule(node: Node) -> str | None:
        for value in node.operands[:count]:
            if not isinstance(value.type, PointerType | MemRefType):
                return f"needs {value.name} to be a pointer; take one with pto.tile_buf_addr"
        return None

    return rule


def same_width(node: Node) -> str | None:
    """Ask for a source and a target whose elements have one size."""
    source, target = map(element, node.operands[:2])
    return None if source.size == target.size else f"cannot copy {source} to a pointer to {target}"
