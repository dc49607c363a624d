"""The `arith` dialect."""

from npusim.isa.pto.emit import Emitter
from npusim.isa.pto.node import Node
from npusim.isa.pto.registry import OpTable

ops = OpTable()


@ops.inline("arith.constant")
def constant(out: Emitter, node: Node) -> None:
    out.alias(node.results[0], out.bind(node.attribute("value")))
