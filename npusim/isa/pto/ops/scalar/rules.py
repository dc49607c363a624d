"""What `ptoas` asks of pointers and structs."""

from collections import defaultdict
from functools import lru_cache

from npusim.isa.numerics.formats import Format
from npusim.isa.pto.ir.kinds import described
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import TERMINATORS, Operation, Value
from npusim.isa.pto.syntax.types import MemRefType, OtherType, PointerType, Type

_ADDRESS_BITS = 64
_FIELD_TYPES = ("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64")


@lru_cache(maxsize=4)
def _users(function: Operation) -> dict[Value, list[Operation]]:
    users = defaultdict(list)
    for op in function.walk():
        for operand in op.operands:
            users[operand].append(op)
    return users


def keeps_its_type(node: Node) -> str | None:
    """Require that an `addptr` gives a pointer of the type that it takes."""
    given, made = node.operands[0].type, node.results[0].type
    return None if given == made else f"turns {described(given)} into {described(made)}"


def keeps_its_space(node: Node) -> str | None:
    """Require that a cast between pointers stays in one address space."""
    given, made = node.operands[0].type, node.results[0].type
    if (
        isinstance(given, PointerType)
        and isinstance(made, PointerType)
        and given.space != made.space
    ):
        return f"cannot turn {described(given)} into {described(made)}"
    if isinstance(given, MemRefType) and isinstance(made, Format):
        return "cannot turn a memref into an integer"
    return None


def address_has_64_bits(node: Node) -> str | None:
    """Require that the integer side of an `inttoptr` or a `ptrtoint` is an i64."""
    for value in node.operands + node.results:
        if isinstance(value.type, Format) and value.type.bits != _ADDRESS_BITS:
            return f"needs an address of type i64, and {value.name} is of type {value.type}"
    return None


def only_for_scalar_access(node: Node) -> str | None:
    """Require that a pointer made from an integer serves only scalar loads and stores."""
    for user in _users(node.function).get(node.results[0], ()):
        if user.name not in ("pto.load_scalar", "pto.store_scalar"):
            use = f"{user.name} at {user.location.brief}"
            return f"gives a pointer for pto.load_scalar and pto.store_scalar only, not for {use}"
    return None


def _is_struct(type: Type | str) -> bool:
    return isinstance(type, OtherType) and type.name == "pto.struct"


def _is_storable(field: Type | str) -> bool:
    if isinstance(field, OtherType) and _is_struct(field):
        return bool(field.parameters) and all(map(_is_storable, field.parameters))
    return isinstance(field, Format) and field.name in _FIELD_TYPES


def has_scalar_fields(node: Node) -> str | None:
    """Require that a struct holds numbers of 8 to 64 bits, and other structs."""
    if _is_storable(node.results[0].type):
        return None
    return f"needs one or more fields, each a struct or one of {', '.join(_FIELD_TYPES)}"


def stays_in_its_region(node: Node) -> str | None:
    """Require that a struct, which lives on the stack, is neither returned nor yielded."""
    for user in _users(node.function).get(node.results[0], ()):
        if user.name in TERMINATORS:
            use = f"{user.name} at {user.location.brief}"
            return f"makes a struct on the stack, which {use} passes out"
    return None


def declared_here(node: Node) -> str | None:
    """Require that a struct is used by the name that its declaration gave it."""
    struct = node.operands[0]
    if struct.owner is not None and struct.owner.name == "pto.declare_struct":
        return None
    return f"needs {struct.name} to come straight from a pto.declare_struct in this function"
