"""TLSU blocks in which the PEs swap tiles: GMOV, and shared tiles up to release 0.58.3.

Until then each PE owned one quarter of the bytes of every shared tile.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.work.linx import Transfer
from npusim.isa.linx.blocks import transfer
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.cells import Shape
from npusim.isa.linx.blocks.elements import Elements
from npusim.isa.linx.blocks.operation import Choice, Operation
from npusim.isa.linx.blocks.shared import PES, Offer, includes
from npusim.isa.linx.blocks.tiles import Descriptor, Tile
from npusim.isa.linx.header import SharedTile
from npusim.isa.numerics.formats import Array
from npusim.memory.layout import blocks


def _shared(call: Call) -> tuple[SharedTile, list[int]]:
    """Give the block's shared tile, and the quarters of it that this PE moves."""
    if not call.header.shared:
        raise call.unknown("needs a B.IOS")
    tile = call.header.shared[0]
    return tile, call.pe.cluster.quarters.quarters(call.pe.number, tile.pe_mask)


def _in_memory(
    call: Call, descriptor: Descriptor, size: int, quarters: list[int], layout: str | None
) -> tuple[Array, Elements]:
    """Say which of the valid elements lie in some quarters, and where those are in memory."""
    count = size // descriptor.format.size
    own = np.isin(descriptor.unpack(np.arange(count)) * PES // count, quarters)
    rows, columns = np.nonzero(own)
    down, across = transfer.strides(call, descriptor.valid, layout)
    return own, Elements(call, rows * down + columns * across)


def _work(
    call: Call, kind: Literal["load", "store"], shape: Shape, layout: str | None, quarters: int
) -> Transfer:
    whole = transfer.work(call, kind, shape, layout)
    return replace(whole, rows=blocks(whole.rows * quarters, PES))


def _load(call: Call) -> Transfer:
    shape, (in_memory, in_tile) = call.shape(), call.layouts
    target, quarters = _shared(call)
    descriptor = Descriptor.fit(call.format, shape, target.size, call.pitch(), in_tile or "ND")
    own, elements = _in_memory(call, descriptor, target.size, quarters, in_memory)
    matrix = np.zeros(shape, call.format.raw).view(call.format.dtype)
    matrix[own] = elements.load()
    call.share(target, Tile.of(matrix, descriptor, target.size))
    return _work(call, "load", shape, in_memory, len(quarters))


def _store(call: Call) -> Transfer:
    in_memory, (source, quarters) = call.layouts[1], _shared(call)
    tile = call.take(source, quarters)
    descriptor = transfer.stored(call, tile)
    own, elements = _in_memory(call, descriptor, tile.data.size, quarters, in_memory)
    elements.store(tile.matrix(descriptor)[own])
    return _work(call, "store", descriptor.valid, in_memory, len(quarters))


def _move_to_shared(call: Call) -> Transfer:
    """In a TMOV.L2S, each PE gives its own quarter of its source."""
    target, quarters = _shared(call)
    call.share(target, call.source(0).resized(target.size))
    return transfer.moved(target.size * len(quarters) // PES)


def _move_from_shared(call: Call) -> Transfer:
    """In a TMOV.S2L, each PE takes every quarter in the mask."""
    source, _ = _shared(call)
    quarters = [number for number in range(PES) if includes(source.pe_mask, number)]
    call.results.append(call.take(source, quarters).resized(call.result_size))
    return transfer.moved(call.results[0].data.size)


def _move_from_peer(call: Call) -> Transfer:
    """GMOV takes the source tile of the PE that the B.IOR names."""
    peer = call.scalar(0)
    if peer >= PES:
        raise KernelError(f"GMOV names PE {peer}, and there are {PES}")
    offer = Offer(call.source(0).resized(call.result_size), call.pe.latest)
    taken = call.pe.cluster.quarters.exchange(call.pe.number, offer, peer)
    call.results.append(call.accept(taken))
    return transfer.moved(call.results[0].data.size)


_operation = partial(Operation, maskable=False, takes_pairs=True, flow="move")

IN_QUARTERS: Mapping[str, Operation] = {
    "TLOAD": _operation(_load, 0),
    "TSTORE": _operation(_store, 0),
    "TSTORE.SPART": _operation(_store, 0),
}
"""These take the place of the usual operations in a block with a B.IOS."""

OPERATIONS: Mapping[str, Operation | Choice] = {
    "TSTORE.SPART": transfer.OPERATIONS["TSTORE"],
    "TMOV.L2S.INSERT": _operation(_move_to_shared, 1),
    "TMOV.L2S.PUBLISH": _operation(_move_to_shared, 1),
    "TMOV.S2L.BROADCAST": _operation(_move_from_shared, 0),
    "TMOV.S2L.EXTRACT": _operation(_move_from_shared, 0),
    "GMOV": _operation(_move_from_peer, 1, registers=1),
}

COLLECTIVE = ("GMOV", "TMOV.L2S.INSERT", "TMOV.L2S.PUBLISH")
"""Every PE takes part in these, even one that the mask leaves out."""
