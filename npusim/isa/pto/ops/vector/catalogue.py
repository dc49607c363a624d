"""Every vector instruction, by name."""

from types import MappingProxyType

from npusim.isa.pto.ops.vector.micro import (
    arithmetic,
    convert,
    indexed,
    loads,
    predicates,
    rearrange,
    reduce,
    scalar,
    stores,
    streams,
)
from npusim.isa.pto.ops.vector.vmi import compute, masks, memory
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.vecscope.instruction import Builder
from npusim.isa.pto.vecscope.registers import is_register

_MICRO = (arithmetic, convert, indexed, loads, predicates, rearrange, reduce, stores, streams)
_VMI = (compute, masks, memory)

INSTRUCTIONS = MappingProxyType(
    {name: build for module in _MICRO + _VMI for name, build in module.ops.items()}
)


def builder_of(operation: Operation) -> Builder | None:
    """The definition of an op inside a scope; None if it means what it does outside."""
    if operation.name == "arith.select" and any(map(is_register, operation.results)):
        return scalar.select_register
    return INSTRUCTIONS.get(operation.name) or scalar.ops.get(operation.name)
