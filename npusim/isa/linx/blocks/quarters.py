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
from npusim.isa.linx.blocks.shared import PES, Offer, includes, joined
from npusim.isa.linx.blocks.tiles import UNDEFINED_SIZE, Descriptor, Tile
from npusim.isa.linx.header import SharedTile
from npusim.isa.numerics.formats import Array
from npusim.memory.layout import blocks


def _accept(call: Call, offer: Offer) -> Tile:
    call.block.follow([offer.writer] if offer.writer else [])
    return offer.tile


def take(call: Call, source: SharedTile, quarters: list[int]) -> Tile:
    """Give some quarters of a shared tile, once their PEs have written them."""
    offers = call.pe.cluster.quarters.read(call.pe.number, source, quarters)
    if offers:
        return joined({number: _accept(call, offer) for number, offer in offers.items()})
    if quarters:
        return call.pe.unwritten(f"S{source.number}", call.header)
    return Tile.blank(UNDEFINED_SIZE)


def _share(call: Call, target: SharedTile, tile: Tile) -> None:
    call.pe.cluster.quarters.write(call.pe.number, target, Offer(tile, call.block))


def _shared(call: Call) -> tuple[SharedTile, list[int]]:
    """Give the block's shared tile, and the quarters of it that this PE moves."""
    if not call.header.shared:
        raise call.unknown("needs a B.IOS")
    tile = call.header.shared[0]
    return tile, call.pe.cluster.quarters.quarters(call.pe.number, tile.pe_mask)


def _in_memory(
    call: Call, descriptor: Descriptor, size: int, quarters: list[int], layout: str | None
) -> tuple[Array, Elements]:
    """Give the places of the valid elements of some quarters, in the tile and in memory."""
    count = size // descriptor.format.size
    places = descriptor.unpack(np.arange(count))
    rows, columns = np.nonzero(np.isin(places * PES // count, quarters))
    down, across = transfer.strides(call, descriptor.valid, layout)
    return places[rows, columns], Elements(call, rows * down + columns * across)


def _work(
    call: Call, kind: Literal["load", "store"], shape: Shape, layout: str | None, quarters: int
) -> Transfer:
    whole = transfer.work(call, kind, shape, layout)
    return replace(whole, rows=blocks(whole.rows * quarters, PES))


def _load(call: Call) -> Transfer:
    shape, (in_memory, in_tile) = call.shape(), call.layouts
    target, quarters = _shared(call)
    descriptor = Descriptor.fit(call.format, shape, target.size, call.pitch(), in_tile or "ND")
    places, elements = _in_memory(call, descriptor, target.size, quarters, in_memory)
    data = np.zeros(target.size, np.uint8)
    data.view(call.format.dtype)[places] = elements.load()
    _share(call, target, Tile(data, descriptor))
    return _work(call, "load", shape, in_memory, len(quarters))


def _store(call: Call) -> Transfer:
    in_memory, (source, quarters) = call.layouts[1], _shared(call)
    tile = take(call, source, quarters)
    descriptor = transfer.stored(call, tile)
    places, elements = _in_memory(call, descriptor, tile.data.size, quarters, in_memory)
    elements.store(tile.data.view(call.format.dtype)[places])
    return _work(call, "store", descriptor.valid, in_memory, len(quarters))


def _move_to_shared(call: Call) -> Transfer:
    """In a TMOV.L2S, each PE gives its own quarter of its source."""
    target, quarters = _shared(call)
    _share(call, target, call.source(0).resized(target.size))
    return transfer.moved(target.size * len(quarters) // PES)


def _move_from_shared(call: Call) -> Transfer:
    """In a TMOV.S2L, each PE takes every quarter in the mask."""
    source, _ = _shared(call)
    quarters = [number for number in range(PES) if includes(source.pe_mask, number)]
    call.results.append(take(call, source, quarters).resized(call.result_size))
    return transfer.moved(call.results[0].data.size)


def _move_from_peer(call: Call) -> Transfer:
    """GMOV takes the source tile of the PE that the B.IOR names."""
    peer = call.scalar(0)
    if peer >= PES:
        raise KernelError(f"GMOV names PE {peer}, and there are {PES}")
    offer = Offer(call.source(0).resized(call.result_size), call.pe.latest)
    taken = call.pe.cluster.quarters.exchange(call.pe.number, offer, peer)
    call.results.append(_accept(call, taken))
    return transfer.moved(call.results[0].data.size)


_operation = partial(Operation, maskable=False, takes_pairs=True)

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
