"""VMI's elementwise arithmetic. The names that start with `v` are the documented ones."""

from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.kinds import is_mask
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro import arithmetic
from npusim.isa.pto.ops.vector.vmi.masks import mask_logic
from npusim.isa.pto.ops.vector.vmi.signs import SIGNLESS_ARE_UNSIGNED, read_as, stated_sign
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
)
from npusim.isa.pto.vecscope.registers import (
    vector_type,
)

ops = OpTable()

UNARY = {
    "pto.vmi.vabs": Facts("abs", price="simple"),
    "pto.vmi.vneg": Facts("neg", price="add"),
    "pto.vmi.vexp": Facts("exp", price="exp"),
    "pto.vmi.vln": Facts("log", price="log"),
    "pto.vmi.vsqrt": Facts("sqrt", price="sqrt"),
    "pto.vmi.vrelu": Facts("relu", price="simple"),
    "pto.vmi.vnot": Facts("not", price="simple"),
    "pto.vmi.negf": Facts("neg", price="add"),
    "pto.vmi.negi": Facts("neg", price="add"),
    "pto.vmi.absf": Facts("abs", price="simple"),
    "pto.vmi.absi": Facts("abs", price="simple"),
    "pto.vmi.sqrt": Facts("sqrt", price="sqrt"),
    "pto.vmi.exp": Facts("exp", price="exp"),
    "pto.vmi.ln": Facts("log", price="log"),
    "pto.vmi.relu": Facts("relu", price="simple"),
    "pto.vmi.not": Facts("not", price="simple"),
}
BINARY = {
    "pto.vmi.vadd": Facts("add", price="add"),
    "pto.vmi.vsub": Facts("sub", price="add"),
    "pto.vmi.vmul": Facts("mul", price="multiply"),
    "pto.vmi.vdiv": Facts("div", price="divide"),
    "pto.vmi.vmax": Facts("max", price="simple"),
    "pto.vmi.vmin": Facts("min", price="simple"),
    "pto.vmi.vand": Facts("and", price="simple"),
    "pto.vmi.vor": Facts("or", price="simple"),
    "pto.vmi.vxor": Facts("xor", price="simple"),
    "pto.vmi.vshl": Facts("shl", price="simple"),
    "pto.vmi.vshr": Facts("shr", price="simple"),
    "pto.vmi.vprelu": Facts("prelu", price="multiply"),
    "pto.vmi.vadds": Facts("add", price="add"),
    "pto.vmi.vmuls": Facts("mul", price="multiply"),
    "pto.vmi.vmaxs": Facts("max", price="simple"),
    "pto.vmi.vmins": Facts("min", price="simple"),
    "pto.vmi.vshls": Facts("shl", price="simple"),
    "pto.vmi.vshrs": Facts("shr", price="simple"),
    "pto.vmi.vlrelu": Facts("prelu", price="multiply"),
    "pto.vmi.addf": Facts("add", price="add"),
    "pto.vmi.addi": Facts("add", price="add"),
    "pto.vmi.subf": Facts("sub", price="add"),
    "pto.vmi.subi": Facts("sub", price="add"),
    "pto.vmi.mulf": Facts("mul", price="multiply"),
    "pto.vmi.muli": Facts("mul", price="multiply"),
    "pto.vmi.minf": Facts("min", price="simple"),
    "pto.vmi.mini": Facts("min", price="simple"),
    "pto.vmi.maxf": Facts("max", price="simple"),
    "pto.vmi.maxi": Facts("max", price="simple"),
    "pto.vmi.andi": Facts("and", price="simple"),
    "pto.vmi.ori": Facts("or", price="simple"),
    "pto.vmi.xori": Facts("xor", price="simple"),
    "pto.vmi.shli": Facts("shl", price="simple"),
    "pto.vmi.divf": Facts("div", price="divide"),
    "pto.vmi.shrui": Facts("shr", price="simple"),
    "pto.vmi.shrsi": Facts("shr", price="simple"),
}
TERNARY = {
    "pto.vmi.fma": arithmetic.TERNARY["pto.vmadd"],
    "pto.vmi.vmula": arithmetic.TERNARY["pto.vmula"],
    "pto.vmi.vaxpy": arithmetic.TERNARY["pto.vaxpy"],
}


@ops.instruction(UNARY, operand_order=(0,))
@ops.instruction(BINARY, operand_order=(0, 1))
@ops.instruction(TERNARY)
def elementwise(node: Node) -> VectorInstruction:
    """Compute `result[i] = f(operands[i]...)`, on vectors or on masks."""
    if is_mask(node.results[0].type):
        return mask_logic(node, node.facts.operation)
    element = vector_type(node.results[0]).element
    if node.facts.operation in SIGNLESS_ARE_UNSIGNED:
        element = read_as(node.results[0], stated_sign(node))
    return arithmetic.lane_arithmetic(node, element)
