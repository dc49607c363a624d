"""Rules of `ptoas` about scalars and pointers, for the ops of vector scopes and SIMT threads."""

from collections.abc import Sequence

from npusim.isa.numerics.formats import Format
from npusim.isa.pto.ir.facts import Rule
from npusim.isa.pto.ir.kinds import described
from npusim.isa.pto.ir.module import ENTRY_MARKS
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.syntax.types import MemRefType, PointerType, Type, VectorType
from npusim.isa.pto.syntax.value_ops import is_number


def spelling(type: Type) -> str:
    """Spell a number's type as rules list it: `f32`, or `2xf16` for a short vector."""
    if isinstance(type, VectorType):
        return f"{type.lanes}x{type.element}"
    return type.name if isinstance(type, Format) else described(type)


def one_of(words: Sequence[str]) -> str:
    """List alternatives for a message: `a, b or c`."""
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def numbers_of(node: Node) -> list[Value]:
    """List the scalars and short vectors among an op's operands, and then its results."""
    return [value for value in node.operands + node.results if is_number(value.type)]


def numbers(*accepted: str) -> Rule:
    """Make a rule from the types that each of `numbers_of` may have. `index` is an i64 here."""

    def rule(node: Node) -> str | None:
        for value, types in zip(numbers_of(node), accepted, strict=False):
            if spelling(value.type) not in types.replace("index", "i64").split():
                wanted = one_of(types.split())
                return f"needs {wanted} as {value.name}, which is {spelling(value.type)}"
        return None

    return rule


def pointee_is_value(node: Node) -> str | None:
    """Require a load or a store to move the very type that its pointer points to."""
    value = (node.results or node.operands)[0]
    for buffer in node.operands:
        if isinstance(type := buffer.type, PointerType | MemRefType):
            lanes = getattr(type, "lanes", 1)
            pointee = f"{lanes}x{type.element}" if lanes > 1 else type.element.name
            if pointee != (moved := spelling(value.type)):
                return f"moves {moved} as {value.name}, and {buffer.name} points to {pointee}"
    return None


def pointer_in(*spaces: str) -> Rule:
    """Make the rule that an op's buffers are `!pto.ptr`s into one of these spaces."""

    def rule(node: Node) -> str | None:
        for value in node.operands:
            type = value.type
            if hasattr(type, "space") and not (
                isinstance(type, PointerType) and type.space in spaces
            ):
                wanted = one_of([space.upper() for space in spaces])
                return f"needs a pointer to {wanted} as {value.name}, which is {described(type)}"
        return None

    return rule


def is_marked_entry(function: Operation) -> bool:
    """Whether a function's attributes tell `ptoas` that it is a kernel."""
    return any(mark in function.attributes for mark in (*ENTRY_MARKS, "hacc.entry"))


def _past_the_cache(node: Node) -> str | None:
    if "pto.simt_entry" in node.function.attributes or not is_marked_entry(node.function):
        return "can stand only in a function marked pto.entry, pto.kernel or pto.aicore"
    value = (node.results or node.operands)[0]
    if spelling(value.type) not in ("i8", "i16", "i32", "i64"):
        return f"moves only i8, i16, i32 or i64, and {value.name} is {spelling(value.type)}"
    return None


DEVICE_ACCESS = (pointer_in("gm"), pointee_is_value, _past_the_cache)
"""The rules of `pto.ld_dev` and `pto.st_dev`."""
