"""Whether the path through SIMT code and its addresses can be known without its data."""

from collections.abc import Sequence

from npusim.isa.pto.ir.scf import For, control_flow, deciding_values, walk
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.syntax.types import MemRefType, PointerType
from npusim.isa.pto.translate.registry import facts_of


def is_data_dependent(region: Region) -> bool:
    """Whether a branch or a trip count might depend on a value from memory."""
    operations = list(walk(region.operations))
    if any(each.name == "func.call" for each in operations):
        return True
    loaded = _from_memory(operations)
    flows = filter(None, map(control_flow, operations))
    return any(not loaded.isdisjoint(deciding_values(flow)) for flow in flows)


def is_indirect(region: Region) -> bool:
    """Whether an address might depend on a value from memory. An offset follows its pointer."""
    operations = list(walk(region.operations))
    loaded = _from_memory(operations)
    return any(
        isinstance(operand.type, PointerType | MemRefType)
        and not loaded.isdisjoint(each.operands[position:])
        for each in operations
        for position, operand in enumerate(each.operands)
    )


def _from_memory(operations: Sequence[Operation]) -> set[Value]:
    """Find the values that may depend on a load. Of an op with regions, all do if any does."""
    loaded: set[Value] = set()
    known = -1
    while known < len(loaded):
        known = len(loaded)
        for operation in operations:
            regions = operation.regions
            inputs = operation.operands + [value for each in regions for value in each.yielded]
            if facts_of(operation.name, "simt").loads or not loaded.isdisjoint(inputs):
                flow = control_flow(operation)  # A loop's index follows its bounds alone.
                entered = (
                    [flow.carried] if isinstance(flow, For) else [r.arguments for r in regions]
                )
                loaded.update(operation.results, *entered)
    return loaded
