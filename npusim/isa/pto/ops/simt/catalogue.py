"""What each op without regions means for SIMT threads."""

from typing import Any

import numpy as np

from npusim.base.errors import UnsupportedError, suggestion
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.arith.arrays import as_lanes, as_scalar, element_shape, lanewise
from npusim.isa.pto.ir.kinds import ANY, BUFFER, INTEGER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.scalar.arith import CONSTANTS, constant_value
from npusim.isa.pto.ops.scalar.llvm import LOCAL, Local
from npusim.isa.pto.ops.simt import identity, maths, memory, warp
from npusim.isa.pto.simt.threads import Instruction, Threads
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.translate import signatures
from npusim.isa.pto.translate.registry import lookup

INSTRUCTIONS = {**identity.instructions, **warp.instructions, **memory.instructions}
_UNIFORM = (
    *("pto.get_block_idx", "pto.get_block_num", "pto.get_subblock_idx", "pto.get_subblock_num"),
    *("pto.tile_buf_addr", "pto.tensor_view_addr", "pto.make_tensor_view", "pto.partition_view"),
    *("pto.get_tensor_view_dim", "pto.get_tensor_view_stride"),
    "pto.trap",
    *("memref.cast", "memref.memory_space_cast", "memref.reinterpret_cast", "memref.subview"),
    "memref.dim",
)
"""Ops of the scalar unit that threads may run too."""


def instruction_of(node: Node) -> Instruction:
    """An op as a function of the threads and its operands."""
    if node.name in CONSTANTS:
        value = as_lanes(constant_value(node), node.results[0].type)
        return lambda threads: value
    if node.name in INSTRUCTIONS:
        return INSTRUCTIONS[node.name](node)
    if node.name in _UNIFORM:
        return _on_scalar_unit(node)
    if any(BUFFER.holds(each.type) or LOCAL.holds(each.type) for each in node.results):
        if node.name == "arith.select":
            node.takes(INTEGER, ANY, ANY)
            return lambda threads, *operands: select(node.results[0], *operands)
        if node.name == "builtin.unrealized_conversion_cast":
            return memory.castptr(node)
    function = maths.BUILDERS.get(node.name, lanewise)(node)
    if function is None:
        hint = suggestion(node.name, [*INSTRUCTIONS, *maths.BUILDERS])
        raise UnsupportedError(f"{node.name} is not supported in SIMT code", hint=hint)
    return lambda threads, *operands: function(*map(np.asarray, operands))


def select(result: Value, condition: Array, chosen: Any, other: Any) -> Any:
    """For each thread, one of two numbers or pointers."""
    if chosen is other:
        return chosen
    if isinstance(chosen, np.ndarray | np.generic):
        where = condition[..., np.newaxis] if element_shape(result.type) else condition
        return np.where(where, chosen, other)
    place: Any = np.where(condition, place_of(chosen), place_of(other))
    if not isinstance(chosen, Local):
        return chosen.pointer._replace(address=place)
    if chosen.storage is not other.storage:
        raise UnsupportedError(f"the threads disagree on the buffer that {result.name} is in")
    return chosen._replace(offset=place)


def place_of(pointer: Any) -> Any:
    """A pointer's address, or its offset if it points into a local buffer."""
    return pointer.offset if isinstance(pointer, Local) else pointer.pointer.address


def _on_scalar_unit(node: Node) -> Instruction:
    """Once for all the threads, which have to agree on its operands."""
    definition = lookup(node.name)
    assert definition is not None
    step = definition.build(node)
    signatures.check_step(node, step)

    def scalar(threads: Threads, operand: Value, value: Any) -> Any:
        if not isinstance(operand.type, Format):
            return value
        given = threads.each(np.asarray(value))[threads.mask]
        if (given != given[0]).any():
            raise UnsupportedError(f"{node.name} needs the same {operand.name} in every thread")
        return as_scalar(np.asarray(given[0]), operand.type)

    def run(threads: Threads, *operands: Any) -> Any:
        pairs = zip(node.operands, operands, strict=True)
        result = step(threads.core, *[scalar(threads, *pair) for pair in pairs])
        return as_lanes(result, node.results[0].type) if isinstance(result, int) else result

    return run
