"""The functions of `isa/tile/elementwise.py`, as tile ops and vector instructions use them."""

from npusim.base.errors import KernelError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.ir.node import Node
from npusim.isa.tile.elementwise import Function, elementwise, is_defined


def function_of(node: Node, element: Format) -> Function:
    """The function that an op's `operation` names. Elements outside its domain are refused."""
    if not is_defined(node.facts.operation, element):
        raise KernelError(f"{node.name} is not defined for {element} elements")
    return elementwise(node.facts.operation, element)
