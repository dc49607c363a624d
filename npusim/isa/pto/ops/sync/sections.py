"""The parts of a mixed kernel that run on only one kind of core."""

from npusim.isa.pto.emit import Emitter
from npusim.isa.pto.node import Node
from npusim.isa.pto.registry import OpTable

ops = OpTable()


@ops.inline("pto.section.cube", "pto.section.vector")
def section(out: Emitter, node: Node) -> None:
    if node.name == f"pto.section.{out.translator.kind}":
        out.region(node.operation.regions[0])
