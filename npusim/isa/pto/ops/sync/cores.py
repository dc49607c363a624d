"""Which core this is, and the parts of a mixed kernel that run on only one kind."""

from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()


@ops.inline("pto.section.cube", "pto.section.vector")
def section(out: Emitter, node: Node) -> None:
    if node.name == f"pto.section.{out.translator.kind}":
        out.region(node.operation.regions[0])


@ops.value("pto.get_block_idx", pure=True, uniform=True)
def block_index(node: Node) -> Step:
    return lambda core: core.block


@ops.value("pto.get_block_num", pure=True, uniform=True)
def block_count(node: Node) -> Step:
    return lambda core: core.device.options.blocks


@ops.value("pto.get_subblock_idx", pure=True, uniform=True)
def sub_block_index(node: Node) -> Step:
    return lambda core: core.index


@ops.value("pto.get_subblock_num", pure=True, uniform=True)
def sub_block_count(node: Node) -> Step:
    return lambda core: core.device.vectors if core.kind == "vector" else 1
