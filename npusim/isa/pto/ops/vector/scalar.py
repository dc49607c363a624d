"""Scalar ops that have a meaning of their own inside a scope, where the vector unit runs them."""

from npusim.isa.pto.arith.arrays import as_scalar
from npusim.isa.pto.hardware.values import Buffer
from npusim.isa.pto.ir.kinds import ANY, BUFFER, INTEGER, NUMBER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import pointee_is_value
from npusim.isa.pto.ops.vector.micro.addressing import Addressing
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.access_log import AccessSite
from npusim.isa.pto.vecscope.instruction import VectorInstruction
from npusim.isa.pto.vecscope.registers import invariant, is_register, lifter
from npusim.isa.pto.vecscope.unit import VectorUnit

ops = OpTable(flow="move")


@ops.instruction("pto.load_scalar", "pto.load", price="load", rules=(pointee_is_value,))
def load(node: Node) -> VectorInstruction:
    node.takes(BUFFER, INTEGER)
    element = Addressing(node, 0, results=1).element
    site = AccessSite(node.site, "LD", element.size)

    def step(unit: VectorUnit, src: Buffer, index: int) -> float:
        octets = unit.load(site, src, index * element.size, element.size)
        return as_scalar(octets.view(element.dtype), element)

    return VectorInstruction(step, memory="load", serial=True, indirect=True)


@ops.instruction("pto.store_scalar", "pto.store", price="store", rules=(pointee_is_value,))
def store(node: Node) -> VectorInstruction:
    node.takes(NUMBER, BUFFER, INTEGER)
    element = Addressing(node, 1).element
    site = AccessSite(node.site, "ST", element.size, register=node.operands[0])
    lift = lifter(node.operands[0], element)

    def step(unit: VectorUnit, value: float, dst: Buffer, index: int) -> None:
        unit.store(site, dst, index * element.size, lift(value))

    return VectorInstruction(step, memory="store", serial=True)


@ops.instruction("arith.select", price="simple")
def select_register(node: Node) -> VectorInstruction | None:
    """Choose between two whole registers. A choice between scalars is no instruction."""
    if not any(map(is_register, node.results)):
        return None
    node.takes(INTEGER, ANY, ANY)
    return VectorInstruction(
        lambda unit, condition, a, b: a if invariant(condition) else b, lanewise=True
    )
