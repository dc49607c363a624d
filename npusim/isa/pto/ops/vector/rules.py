"""Rules of `ptoas` that vector instructions share, from `VPTO.cpp` and `PTOValidateVPTOIR.cpp`.

A rule about an op's vectors or masks counts those among its operands, and then its results.
"""

from collections.abc import Sequence

from npusim.isa.numerics.formats import Format
from npusim.isa.pto.ir.facts import Rule
from npusim.isa.pto.ir.kinds import BUFFER, described, is_mask, is_vector
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ir.value_rules import numbers_of, one_of, spelling
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import OtherType, PointerType
from npusim.isa.pto.vecscope.registers import vector_type

WORDS = "i32 u32"
INTEGERS = f"i8 u8 i16 u16 {WORDS}"
ALL_INTEGERS = f"{INTEGERS} i64 u64"
FLOATS = "f16 bf16 f32"
MASKABLE = f"{INTEGERS} {FLOATS}"
"""The elements that have a mask of their own width."""
COMPUTABLE = f"{ALL_INTEGERS} {FLOATS} f64"
"""All but the low-precision elements, which can only be moved and converted."""
NARROW_FLOATS = "e4m3 e5m2 e8m0 hif8 hif8x2 e2m1x2 e1m2x2"


def vectors_of(node: Node) -> list[Value]:
    """List an op's vector registers."""
    return [value for value in node.operands + node.results if is_vector(value.type)]


def masks_of(node: Node) -> list[Value]:
    """List an op's masks."""
    return [value for value in node.operands + node.results if is_mask(value.type)]


def element_name(vector: Value) -> str:
    """Spell a vector's element with the `si` of a signed integer, which `i` leaves open."""
    type = vector_type(vector)
    return f"s{type.element}" if is_signed(vector) else type.element.name


def is_signed(vector: Value) -> bool:
    """Whether a vector's type says `siN`."""
    type = vector_type(vector)
    return type.element.kind == "signed" and not type.signless


def granularity(mask: Value) -> str:
    """Read the lane width that a mask's type names: `b8`, `b16`, `b32`, or VMI's `pred`."""
    assert isinstance(mask.type, OtherType)
    return str(next(iter(mask.type.parameters), "b8")).rpartition("x")[2]


def differing(vectors: Sequence[Value], *, lanes: bool = True) -> str | None:
    """Say which of some vectors has another element, or other lanes, than the first."""
    shapes = [f"{vector_type(each).lanes}x" * lanes + element_name(each) for each in vectors]
    for vector, shape in zip(vectors, shapes, strict=True):
        if shape != shapes[0]:
            first = vectors[0].name
            return f"needs one type for {first}, which is {shapes[0]}, and {vector.name}, {shape}"
    return None


def one_type(node: Node) -> str | None:
    """Require all of an op's vectors to have one type."""
    return differing(vectors_of(node))


def keeps_type(node: Node) -> str | None:
    """Require an op's last vector to have the type of its first."""
    vectors = vectors_of(node)
    return differing([vectors[0], vectors[-1]])


def sources_alike(node: Node) -> str | None:
    """Require an op's first two vectors to have one type."""
    return differing(vectors_of(node)[:2])


def holds(position: int, types: str) -> Rule:
    """Make a rule from the elements that one of an op's vectors may have. `siN` must be signed."""

    def rule(node: Node) -> str | None:
        vector, accepted = vectors_of(node)[position], types.split()
        if {element_name(vector), vector_type(vector).element.name}.isdisjoint(accepted):
            return f"needs {one_of(accepted)} in {vector.name}, which holds {element_name(vector)}"
        return None

    return rule


def indices_as_wide(node: Node) -> str | None:
    """Require the second vector to hold integers as wide as the elements of the first."""
    bits = 8 * vector_type(node.operands[0]).element.size
    return holds(1, f"i{bits} u{bits}")(node)


def scalar_fits(node: Node) -> str | None:
    """Require a scalar operand to have the lanes' type. An `iN` also fits unsigned lanes."""
    element = vector_type(vectors_of(node)[0]).element
    accepted = {element.name, f"i{element.bits}" if element.kind == "unsigned" else element.name}
    for scalar in numbers_of(node):
        if (given := spelling(scalar.type)) not in accepted:
            return f"has lanes of {element}, and the scalar {scalar.name} is {given}"
    return None


def masks_are(node: Node, bits: int) -> str | None:
    """Say which of an op's masks is not for lanes of this width."""
    for mask in masks_of(node):
        if (given := granularity(mask)) != f"b{bits}":
            return f"needs !pto.mask<b{bits}> as {mask.name}, which is !pto.mask<{given}>"
    return None


def masks_fit(node: Node) -> str | None:
    """Require an op's masks to have the width of its first vector's lanes, if any mask can."""
    element = vector_type(vectors_of(node)[0]).element
    return masks_are(node, element.bits) if element.name in MASKABLE.split() else None


def masks_as_named(node: Node) -> str | None:
    """Require an op's masks to have the width that its name ends with."""
    return masks_are(node, int(node.name.rpartition("_b")[2]))


def masks_alike(node: Node) -> str | None:
    """Require an op's masks to have one width."""
    return masks_are(node, int(granularity(masks_of(node)[0]).removeprefix("b")))


def buffer_of(node: Node) -> tuple[Value, Format]:
    """Find the buffer among an op's operands, and the element that its type declares."""
    buffer = next(value for value in node.operands if BUFFER.holds(value.type))
    return buffer, getattr(buffer.type, "element")  # noqa: B009 (several classes have one)


def buffer_holds_lanes(node: Node) -> str | None:
    """Require an op's buffer to hold the element of the vector that it loads or stores."""
    buffer, element = buffer_of(node)
    vector = (node.results or node.operands)[0]
    if (lanes := vector_type(vector).element) is not element:
        return f"moves {lanes} as {vector.name}, and {buffer.name} holds {element}"
    return None


def updated_base(node: Node) -> str | None:
    """Require the pointer that a post-update form returns to have the type of its base."""
    base, _ = buffer_of(node)
    for result in node.results:
        is_pointer = isinstance(result.type, PointerType) and isinstance(base.type, PointerType)
        if is_pointer and result.type != base.type:
            return (
                f"must return the type of {base.name}, {described(base.type)}, "
                f"and {result.name} is {described(result.type)}"
            )
    return None


def immediate_offset(node: Node) -> str | None:
    """Require an op's last operand to be a constant."""
    offset = node.operands[-1]
    return f"needs a constant offset, not {offset.name}" if constant(offset) is None else None
