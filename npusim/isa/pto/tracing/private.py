"""Memory that has no address space: local buffers, structs, arrays, and the slots of threads.

An op that uses it either gives the value that it loads, or is given the one that it stores.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from npusim.core.executed import Indices
from npusim.isa.pto.arith.locals import Aggregate, Local
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.simt.threads import Registers, Threads
from npusim.isa.pto.syntax.types import ArrayType, OtherType, Type
from npusim.isa.pto.tracing.variables import Cells, Register, Typed, is_number

_SLOT_BYTES = 8
_PRIVATE = ("llvm.ptr", "pto.struct", "pto.eventid_array")


def _is_private(type: Type) -> bool:
    return isinstance(type, ArrayType) or (isinstance(type, OtherType) and type.name in _PRIVATE)


def uses_private_memory(node: Node) -> bool:
    """Whether an op of the scalar unit loads or stores a number in a local buffer or aggregate."""
    types = [each.type for each in node.operands]
    moved = node.results[0].type if node.results else None
    has_number = is_number(moved) if moved else any(map(is_number, types))
    return has_number and any(map(_is_private, types))


def private_cells(
    node: Node, operands: Sequence[Register], made: Sequence[Register], threads: Threads | None
) -> tuple[list[Typed], list[Typed]] | None:
    """Give the sources and the results of an op, if it loads or stores a private value."""
    numbers = [each for each in operands if is_number(each.value.type)]
    moved = made[0] if made else numbers.pop() if numbers else None
    if moved is None or not is_number(moved.value.type):
        return None
    if (place := _place(node, operands, numbers, threads)) is None:
        return None
    name, storage, starts = place
    values, size = moved.load(), moved.element.size
    lanes = getattr(moved.value.type, "lanes", None)
    addresses = starts if lanes is None else np.add.outer(starts, np.arange(lanes) * size)
    values, live = np.broadcast_to(values, addresses.shape), None
    if threads:
        live = np.broadcast_to(
            threads.mask if lanes is None else threads.mask[:, None], values.shape
        )
    cells = Cells(name, moved.element, storage, addresses, values, live)
    indices: list[Typed] = [each.as_address() for each in numbers]
    return ([cells, *indices], [moved]) if made else ([moved, *indices], [cells])


def _place(
    node: Node, operands: Sequence[Register], indices: Sequence[Register], threads: Threads | None
) -> tuple[str, Hashable, Indices] | None:
    """Find a name, a storage, and the address in it for each thread."""
    ids = threads.ids if threads else np.zeros((), np.int64)
    for each in operands:
        if isinstance(each.held, Local):
            storage, offset = each.held
            return storage.name, storage, np.asarray(ids * storage.rows.shape[1] + offset)
        if isinstance(each.held, Aggregate):
            stated = node.operation.attributes.get("path", node.literals)
            path = *stated, *(int(index.held) for index in indices)
            return f"{each.name}{list(path)}", (each.held, path), ids
    if threads and (slot := node.operation.attributes.get("slot")) is not None:
        return f"slot {slot}", (threads.core, Registers, slot), ids * _SLOT_BYTES
    return None
