"""TLSU blocks that move whole rectangles: loads, stores, moves and prefetches."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.work.linx import Transfer
from npusim.isa.linx.blocks.call import Call, Operation
from npusim.isa.linx.blocks.indexed import Elements
from npusim.isa.linx.blocks.shared import PES, Offer, includes
from npusim.isa.linx.blocks.tiles import FRACTAL, Descriptor, Shape, Tile
from npusim.isa.linx.encoding.forms import sign_extend
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.header import SharedTile
from npusim.isa.numerics.formats import Array
from npusim.memory.layout import blocks
from npusim.memory.window import Window

Kind = Literal["load", "store"]


def _strides(call: Call, shape: Shape, layout: str | None) -> tuple[int, int]:
    """The bytes from row to row and from column to column of the matrix in memory."""
    format = call.format
    if layout in FRACTAL:
        raise KernelError(f"a matrix in memory cannot have the layout {layout}")
    if not call.scalars:
        stride = (shape[0] if layout == "DN" else call.pitch() or shape[1]) * format.size
    elif call.header.generation is Generation.AUGUST:
        stride = call.elements(sign_extend(call.scalar(1), 64), format) * format.size
    else:
        stride = sign_extend(call.scalar(1), 64)
    return (format.size, stride) if layout == "DN" else (stride, format.size)


def _window(call: Call, shape: Shape, layout: str | None) -> Window:
    dims = tuple(zip(shape, _strides(call, shape, layout), strict=True))
    return Window(call.pe.memory, call.scalar(0), call.format.dtype, dims)


def _work(call: Call, kind: Kind, shape: Shape, layout: str | None, parts: int = PES) -> Transfer:
    """`parts` is how many quarters of the rows this PE moves."""
    down, across = _strides(call, shape, layout)
    rows, length, stride = (shape[1], shape[0], across) if layout == "DN" else (*shape, down)
    row_bytes = length * call.format.size
    return Transfer(
        kind=kind,
        rows=blocks(rows * parts, PES),
        row_bytes=row_bytes,
        stride=stride,
        address=call.scalar(0) + min(0, (rows - 1) * stride),
        span=max(0, rows - 1) * abs(stride) + row_bytes,
    )


def _shared(call: Call) -> tuple[SharedTile, list[int]]:
    """The block's shared tile, and the quarters of it that this PE moves."""
    if not call.header.shared:
        raise KernelError(f"{call.header.function} needs a B.IOS")
    tile = call.header.shared[0]
    return tile, call.pe.shared.quarters(call.pe.number, tile.pe_mask)


def _quarters_in_memory(
    call: Call, descriptor: Descriptor, size: int, quarters: list[int], layout: str | None
) -> tuple[Array, Elements]:
    """The valid elements in some quarters: their places in the tile, and in memory."""
    count = size // descriptor.format.size
    places = descriptor.unpack(np.arange(count))
    rows, columns = np.nonzero(np.isin(places * PES // count, quarters))
    down, across = _strides(call, descriptor.valid, layout)
    return places[rows, columns], Elements(call, rows * down + columns * across)


def load(call: Call) -> Transfer:
    """TLOAD: the B.IOR gives the address and the stride."""
    shape, (in_memory, in_tile) = call.shape(), call.layouts
    if not call.header.shared:
        window = _window(call, shape, in_memory)
        call.accesses += window.accesses("read")
        call.give(window.load())
        return _work(call, "load", shape, in_memory)
    target, quarters = _shared(call)
    descriptor = Descriptor.fit(call.format, shape, target.size, call.pitch(), in_tile or "ND")
    places, elements = _quarters_in_memory(call, descriptor, target.size, quarters, in_memory)
    data = np.zeros(target.size, np.uint8)
    data.view(call.format.raw)[places] = elements.load()
    call.share(target, Tile(data, descriptor))
    return _work(call, "load", shape, in_memory, len(quarters))


def store(call: Call) -> Transfer:
    """TSTORE, of a local tile or of this PE's quarters of a shared one."""
    in_memory = call.layouts[1]
    if not call.header.shared:
        tile = call.source(0)
        descriptor = _stored(call, tile)
        window = _window(call, descriptor.valid, in_memory)
        window.store(tile.matrix(descriptor))
        call.accesses += window.accesses("write")
        return _work(call, "store", descriptor.valid, in_memory)
    source, quarters = _shared(call)
    tile = call.shared_source(source, quarters)
    descriptor = _stored(call, tile)
    places, elements = _quarters_in_memory(call, descriptor, tile.data.size, quarters, in_memory)
    elements.store(tile.data.view(call.format.raw)[places])
    return _work(call, "store", descriptor.valid, in_memory, len(quarters))


def _stored(call: Call, tile: Tile) -> Descriptor:
    """The matrix that a TSTORE takes. Dimensions that it leaves out are those of the tile."""
    shape = call.shape(default=tile.descriptor.valid if tile.descriptor else None)
    usual = "ND" if call.header.generation is Generation.JUNE else None
    return tile.seen_as(call.format, shape, call.pitch(), call.layouts[0] or usual)


def prefetch(call: Call) -> Transfer:
    """TPREFETCH: takes the time of a load, and changes nothing."""
    shape, layout = call.shape(default=(1, 1)), call.layouts[0]
    call.accesses += _window(call, shape, layout).accesses("read")
    return _work(call, "load", shape, layout)


def _moved(size: int) -> Transfer:
    return Transfer(kind="move", rows=1, row_bytes=size)


def move(call: Call) -> Transfer:
    """TMOV: copies the bytes and the descriptor, unless the B.DATR changes the layout."""
    source = call.source(0)
    if call.layouts == (None, None):
        call.results.append(source.resized(call.result_size))
        return _moved(call.results[0].data.size)
    format = call.format if call.header.dtype else call.own(0).format
    shape = call.shape(format, source.descriptor.valid if source.descriptor else None)
    call.give(call.read(0, format, shape), format)
    return _moved(call.results[0].data.size)


def move_to_shared(call: Call) -> Transfer:
    """TMOV.L2S: each PE gives its own quarter of its source."""
    target, quarters = _shared(call)
    call.share(target, call.source(0).resized(target.size))
    return _moved(target.size * len(quarters) // PES)


def move_from_shared(call: Call) -> Transfer:
    """TMOV.S2L: each PE takes every quarter in the mask."""
    source, _ = _shared(call)
    quarters = [number for number in range(PES) if includes(source.pe_mask, number)]
    call.results.append(call.shared_source(source, quarters).resized(call.result_size))
    return _moved(call.results[0].data.size)


def move_from_peer(call: Call) -> Transfer:
    """GMOV: takes the source tile of the PE that the B.IOR names."""
    peer = call.scalar(0)
    if peer >= PES:
        raise KernelError(f"GMOV names PE {peer}, and there are {PES}")
    offer = Offer(call.source(0).resized(call.result_size), call.pe.latest)
    call.results.append(call.accept(call.pe.shared.exchange(call.pe.number, offer, peer)))
    return _moved(call.results[0].data.size)


OPERATIONS: Mapping[str, Operation] = {
    "TLOAD": load,
    "TSTORE": store,
    "TSTORE.SPART": store,
    "TPREFETCH": prefetch,
    "TMOV": move,
    "TMOV.L2S.INSERT": move_to_shared,
    "TMOV.L2S.PUBLISH": move_to_shared,
    "TMOV.S2L.BROADCAST": move_from_shared,
    "TMOV.S2L.EXTRACT": move_from_shared,
    "GMOV": move_from_peer,
}

COLLECTIVE = ("GMOV", "TMOV.L2S.INSERT", "TMOV.L2S.PUBLISH")
"""Every PE takes part in these, even one that the mask leaves out."""
