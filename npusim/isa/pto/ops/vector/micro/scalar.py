"""Scalar ops that have a meaning of their own inside a scope, where the vector unit runs them."""

from npusim.isa.pto.hardware.values import Buffer
from npusim.isa.pto.ir.kinds import ANY, BUFFER, INTEGER, NUMBER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro.addressing import Addressing
from npusim.isa.pto.vecscope.access_log import Port
from npusim.isa.pto.vecscope.instruction import Behaviour, Instructions
from npusim.isa.pto.vecscope.registers import invariant, lifter
from npusim.isa.pto.vecscope.unit import VectorUnit

ops = Instructions("pto.")


@ops.define("load_scalar", "load")
def load(node: Node) -> Behaviour:
    node.takes(BUFFER, INTEGER)
    element = Addressing(node, 0, results=1).element
    port = Port(node.site, "LD", element.size)

    def step(unit: VectorUnit, src: Buffer, index: int) -> float:
        return unit.load(port, src, index * element.size, element.size).view(element.dtype).item()

    return Behaviour(step, memory="load", serial=True, indirect=True)


@ops.define("store_scalar", "store")
def store(node: Node) -> Behaviour:
    node.takes(NUMBER, BUFFER, INTEGER)
    element = Addressing(node, 1).element
    port = Port(node.site, "ST", element.size, register=node.operands[0])
    lift = lifter(node.operands[0], element)

    def step(unit: VectorUnit, value: float, dst: Buffer, index: int) -> None:
        unit.store(port, dst, index * element.size, lift(value))

    return Behaviour(step, memory="store", serial=True)


def select_register(node: Node) -> Behaviour:
    """`arith.select` between two whole registers."""
    node.takes(INTEGER, ANY, ANY)
    return Behaviour(lambda unit, condition, a, b: a if invariant(condition) else b, lanewise=True)
