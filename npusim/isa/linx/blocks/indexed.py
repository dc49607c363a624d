"""TLSU blocks that take one byte offset for each element: gathers and scatters."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.work.linx import Transfer
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.elements import Elements
from npusim.isa.linx.blocks.operation import Choice, Operation
from npusim.isa.linx.blocks.predicates import flags
from npusim.isa.linx.encoding.forms import sign_extend
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.header import TileHeader
from npusim.isa.numerics.formats import U16, U32, Array

_RECORD = 3
"""A B.IOR names this many sources."""


def indices(call: Call, index: int) -> Array:
    """Give a source of integers with the block's shape.

    One that a SIMT body made has no type: by default it is U32, or U16 if that would not fit.
    """
    tile, shape = call.source(index), call.shape()
    own = tile.descriptor
    if own is not None and not own.format.is_float:
        is_wider = call.since(Generation.EARLY) and own.covers(own.format, shape)
        if own.valid == shape or is_wider:
            return call.whole(index)[: shape[0], : shape[1]]
    fits = tile.data.size >= shape[0] * shape[1] * U32.size
    by_option = {"fit": U32 if fits else U16, "u32": U32, "u16": U16}
    return call.read(index, by_option[call.pe.inferred["untyped_offsets"]], shape)


def _has_bounds(header: TileHeader) -> bool:
    """Tell whether the two registers after the base bound the offsets, and are not a mask."""
    is_mask = header.mask_in_registers and len(header.registers) == _RECORD
    return header.generation.since(Generation.LATE) and any(header.registers[1:3]) and not is_mask


def addressed(call: Call, index: int, enabled: Array | None = None) -> Elements:
    """Give the elements at the offsets in a source, but for those that a mask disables."""
    offsets = indices(call, index)
    if (active := call.active(offsets.shape)) is not None:
        if call.format.packed > 1:
            raise call.unknown(f"takes no execution mask on {call.format}")
        enabled = active if enabled is None else enabled & active
    elements = Elements(call, offsets, enabled)
    if _has_bounds(call.header):
        _check_bounds(call, elements.offsets)
    return elements


def _check_bounds(call: Call, offsets: Array) -> None:
    """The hardware orders accesses by the bounds, and does not hold the offsets to them."""
    least, greatest = (sign_extend(call.scalar(index), 64) for index in (1, 2))
    if least > greatest:
        raise KernelError(f"the least offset, {least}, is above the greatest, {greatest}")
    if (outside := offsets[(offsets < least) | (offsets > greatest)]).size:
        message = (
            f"the offset {outside[0]} is outside the bounds {least} to {greatest} that "
            f"{call.header.function} declares, so other accesses to it may pass this one"
        )
        call.pe.remark("out-of-bounds", "warning", message, call.header)


def with_bounds(operation: Operation) -> Choice:
    """Define an indexed operation, whose base may be followed by the bounds of its offsets."""

    def choose(header: TileHeader) -> Operation:
        pairs = operation.takes_pairs and header.generation.since(Generation.LATE)
        registers = _RECORD if _has_bounds(header) else 1
        return replace(operation, registers=registers, takes_pairs=pairs)

    return choose


def _enabled(call: Call, index: int) -> Array:
    own = call.source(index).descriptor
    if own is None:
        return flags(call, index)
    return call.read(index, own.format, call.shape()).astype(np.bool_)


def _gather(call: Call) -> Transfer:
    """MGATHER takes offsets."""
    elements = addressed(call, 0)
    call.give(elements.load())
    return elements.work("gather")


def _masked_gather(call: Call) -> Transfer:
    """MGATHER.MASK takes offsets and a predicate. A disabled element gets the padding."""
    elements = addressed(call, 0, _enabled(call, 1))
    call.give(elements.load(call.padding(call.format)))
    return elements.work("gather")


def _scatter(call: Call) -> Transfer:
    """MSCATTER takes values and offsets."""
    elements = addressed(call, 1)
    elements.store(call.read(0))
    return elements.work("scatter")


def _masked_scatter(call: Call) -> Transfer:
    """MSCATTER.MASK takes values, offsets and a predicate."""
    elements = addressed(call, 1, _enabled(call, 2))
    elements.store(call.read(0))
    return elements.work("scatter")


_gathering = partial(Operation, takes_pairs=True, flow="move")
_scattering = partial(Operation, takes_pairs=True, flow="scatter")

OPERATIONS: Mapping[str, Choice] = {
    "MGATHER": with_bounds(_gathering(_gather, 1, selectors=(0,))),
    "MGATHER.MASK": with_bounds(_gathering(_masked_gather, 2, selectors=(0, 1))),
    "MSCATTER": with_bounds(_scattering(_scatter, 2, selectors=(1,))),
    "MSCATTER.MASK": with_bounds(_scattering(_masked_scatter, 3, selectors=(1, 2))),
}
