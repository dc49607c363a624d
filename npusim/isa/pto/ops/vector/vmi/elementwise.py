"""VMI's elementwise arithmetic. The names that start with `v` are the documented ones."""

from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.kinds import is_mask
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers
from npusim.isa.pto.ops.vector.micro import arithmetic
from npusim.isa.pto.ops.vector.rules import (
    FLOATS,
    INTEGERS,
    MASKABLE,
    element_name,
    is_signed,
    one_type,
    vectors_of,
)
from npusim.isa.pto.ops.vector.vmi.masks import mask_logic
from npusim.isa.pto.ops.vector.vmi.rules import (
    masks_govern,
    one_layout,
    one_mask_type,
    scalar_is_element,
    vmi,
)
from npusim.isa.pto.ops.vector.vmi.signs import SIGNLESS_ARE_UNSIGNED, read_as, stated_sign
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
)
from npusim.isa.pto.vecscope.registers import (
    vector_type,
)


def _lanewise(node: Node) -> str | None:
    """Require one type of all the vectors, or of all the masks if the op combines those."""
    if not vectors_of(node):
        return "takes no pmode on masks" if node.attribute("pmode") else one_mask_type(node)
    return one_type(node) or one_layout(node) or masks_govern(0)(node)


def _sign_stated(node: Node) -> str | None:
    source = node.operands[0]
    if vector_type(source).signless:
        return f"needs s{element_name(source)} in {source.name}: only siN is signed in VMI"
    return None


def _not_signed(node: Node) -> str | None:
    source = node.operands[0]
    return f"shifts in zeros, and {source.name} is signed" if is_signed(source) else None


_LANEWISE = vmi(_lanewise)
_SIGNED = (*_LANEWISE, _sign_stated)
_SCALAR = (*_LANEWISE, scalar_is_element)
_SCALAR_SHIFT = (*_LANEWISE, numbers("i16"))
_MULTIPLIED = "i16 u16 i32 u32 f16 f32"

ops = OpTable(rules=_LANEWISE)

UNARY = {
    "pto.vmi.vabs": Facts("abs", price="simple", types=f"i8 i16 i32 {FLOATS}", rules=_SIGNED),
    "pto.vmi.vneg": Facts("neg", price="add", types=f"{INTEGERS} f16 f32"),
    "pto.vmi.vexp": Facts("exp", price="exp", types="f16 f32"),
    "pto.vmi.vln": Facts("log", price="log", types="f16 f32"),
    "pto.vmi.vsqrt": Facts("sqrt", price="sqrt", types="f16 f32"),
    "pto.vmi.vrelu": Facts("relu", price="simple", types="i32 f16 f32", rules=_SIGNED),
    "pto.vmi.vnot": Facts("not", price="simple", types=INTEGERS),
    "pto.vmi.negf": Facts("neg", price="add", types="f16 f32"),
    "pto.vmi.negi": Facts("neg", price="add", types=INTEGERS),
    "pto.vmi.absf": Facts("abs", price="simple", types="f16 f32"),
    "pto.vmi.absi": Facts("abs", price="simple", types="i8 i16 i32", rules=_SIGNED),
    "pto.vmi.sqrt": Facts("sqrt", price="sqrt", types="f16 f32"),
    "pto.vmi.exp": Facts("exp", price="exp", types="f16 f32"),
    "pto.vmi.ln": Facts("log", price="log", types="f16 f32"),
    "pto.vmi.relu": Facts("relu", price="simple", types="i32 f16 f32", rules=_SIGNED),
    "pto.vmi.not": Facts("not", price="simple", types=INTEGERS),
}
BINARY = {
    "pto.vmi.vadd": Facts("add", price="add", types=MASKABLE),
    "pto.vmi.vsub": Facts("sub", price="add", types=MASKABLE),
    "pto.vmi.vmul": Facts("mul", price="multiply", types=f"{_MULTIPLIED} bf16"),
    "pto.vmi.vdiv": Facts("div", price="divide", types="f16 f32"),
    "pto.vmi.vmax": Facts("max", price="simple", types=MASKABLE),
    "pto.vmi.vmin": Facts("min", price="simple", types=MASKABLE),
    "pto.vmi.vand": Facts("and", price="simple", types=INTEGERS),
    "pto.vmi.vor": Facts("or", price="simple", types=INTEGERS),
    "pto.vmi.vxor": Facts("xor", price="simple", types=INTEGERS),
    "pto.vmi.vshl": Facts("shl", price="simple", types=INTEGERS),
    "pto.vmi.vshr": Facts("shr", price="simple", types=INTEGERS),
    "pto.vmi.vprelu": Facts("prelu", price="multiply", types=FLOATS),
    "pto.vmi.vadds": Facts("add", price="add", types=MASKABLE, rules=_SCALAR),
    "pto.vmi.vmuls": Facts("mul", price="multiply", types=_MULTIPLIED, rules=_SCALAR),
    "pto.vmi.vmaxs": Facts("max", price="simple", types=MASKABLE, rules=_SCALAR),
    "pto.vmi.vmins": Facts("min", price="simple", types=MASKABLE, rules=_SCALAR),
    "pto.vmi.vshls": Facts("shl", price="simple", types=INTEGERS, rules=_SCALAR_SHIFT),
    "pto.vmi.vshrs": Facts("shr", price="simple", types=INTEGERS, rules=_SCALAR_SHIFT),
    "pto.vmi.vlrelu": Facts("prelu", price="multiply", types=FLOATS, rules=_SCALAR),
    "pto.vmi.addf": Facts("add", price="add", types=FLOATS),
    "pto.vmi.addi": Facts("add", price="add", types=INTEGERS),
    "pto.vmi.subf": Facts("sub", price="add", types=FLOATS),
    "pto.vmi.subi": Facts("sub", price="add", types=INTEGERS),
    "pto.vmi.mulf": Facts("mul", price="multiply", types=FLOATS),
    "pto.vmi.muli": Facts("mul", price="multiply", types="i16 u16 i32 u32"),
    "pto.vmi.minf": Facts("min", price="simple", types=FLOATS),
    "pto.vmi.mini": Facts("min", price="simple", types=INTEGERS),
    "pto.vmi.maxf": Facts("max", price="simple", types=FLOATS),
    "pto.vmi.maxi": Facts("max", price="simple", types=INTEGERS),
    "pto.vmi.andi": Facts("and", price="simple", types=INTEGERS),
    "pto.vmi.ori": Facts("or", price="simple", types=INTEGERS),
    "pto.vmi.xori": Facts("xor", price="simple", types=INTEGERS),
    "pto.vmi.shli": Facts("shl", price="simple", types=INTEGERS),
    "pto.vmi.divf": Facts("div", price="divide", types="f16 f32"),
    "pto.vmi.shrui": Facts("shr", price="simple", types=INTEGERS, rules=(*_LANEWISE, _not_signed)),
    "pto.vmi.shrsi": Facts("shr", price="simple", types="i8 i16 i32", rules=_SIGNED),
}
TERNARY = {
    # lhs * rhs + acc
    "pto.vmi.fma": Facts(operand_order=(0, 1, 2), types=FLOATS),
    # lhs * rhs + acc, with acc first
    "pto.vmi.vmula": Facts(operand_order=(1, 2, 0), types=MASKABLE),
    # x * alpha + acc
    "pto.vmi.vaxpy": Facts(operand_order=(0, 2, 1), types=FLOATS, rules=_SCALAR),
}


@ops.instruction(UNARY, operand_order=(0,))
@ops.instruction(BINARY, operand_order=(0, 1))
@ops.instruction(TERNARY, operation="fma", price="multiply")
def elementwise(node: Node) -> VectorInstruction:
    """Compute `result[i] = f(operands[i]...)`, on vectors or on masks."""
    if is_mask(node.results[0].type):
        node.facts = node.facts._replace(types=None)
        return mask_logic(node, node.facts.operation)
    element = vector_type(node.results[0]).element
    if node.facts.operation in SIGNLESS_ARE_UNSIGNED:
        element = read_as(node.results[0], stated_sign(node))
    return arithmetic.lane_arithmetic(node, element)
