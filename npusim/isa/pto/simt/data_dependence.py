"""Whether the path through SIMT code, and so its cycles, can be known without its data."""

from collections.abc import Sequence

from npusim.isa.pto.ops.simt.memory import ATOMICS, LOADS
from npusim.isa.pto.syntax.tree import Operation, Region, Value

_SOURCES = (*LOADS, *ATOMICS, "llvm.load", "pto.resume")
_DECIDING_OPERANDS = {"scf.if": 1, "scf.index_switch": 1, "scf.condition": 1, "scf.for": 3}


def is_steered_by_data(region: Region) -> bool:
    """Whether a branch or a trip count might depend on a value from memory."""
    operations = [inner for operation in region.operations for inner in operation.walk()]
    if any(each.name == "func.call" for each in operations):
        return True
    loaded = _from_memory(operations)
    return any(
        not loaded.isdisjoint(each.operands[: _DECIDING_OPERANDS.get(each.name, 0)])
        for each in operations
    )


def _from_memory(operations: Sequence[Operation]) -> set[Value]:
    """The values that may depend on a load. Those of an op with regions all do if any does."""
    loaded: set[Value] = set()
    known = -1
    while known < len(loaded):
        known = len(loaded)
        for operation in operations:
            regions = operation.regions
            inputs = operation.operands + [value for each in regions for value in each.yielded]
            if operation.name in _SOURCES or not loaded.isdisjoint(inputs):
                first = 1 if operation.name == "scf.for" else 0  # The index follows the bounds.
                loaded.update(operation.results, *(each.arguments[first:] for each in regions))
    return loaded
