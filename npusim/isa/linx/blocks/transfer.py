"""TLSU blocks that move whole rectangles: loads, stores, moves and prefetches."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.work.linx import Transfer
from npusim.isa.linx.blocks import atomics, convolution
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.cells import CELLS, Shape
from npusim.isa.linx.blocks.elements import Elements
from npusim.isa.linx.blocks.operation import Choice, Operation
from npusim.isa.linx.blocks.tiles import FRACTAL, Descriptor, Tile
from npusim.isa.linx.encoding.forms import sign_extend
from npusim.isa.linx.encoding.names import ATOMIC_STORES
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.header import TileHeader
from npusim.memory.window import Window


def strides(call: Call, shape: Shape, layout: str | None) -> tuple[int, int]:
    """Give the bytes from row to row and from column to column of the matrix in memory."""
    format = call.format
    if layout in FRACTAL:
        raise KernelError(f"a matrix in memory cannot have the layout {layout}")
    if layout in CELLS:
        raise call.unknown(f"cannot have the layout {layout} in memory")
    if not call.scalars:
        stride = (shape[0] if layout == "DN" else call.pitch() or shape[1]) * format.size
    elif call.header.generation is Generation.AUGUST:
        stride = call.elements(sign_extend(call.scalar(1), 64), format) * format.size
    else:
        stride = sign_extend(call.scalar(1), 64)
    return (format.size, stride) if layout == "DN" else (stride, format.size)


def _window(call: Call, shape: Shape, layout: str | None) -> Window:
    dims = tuple(zip(shape, strides(call, shape, layout), strict=True))
    return Window(call.pe.memory, call.scalar(0), call.format.dtype, dims)


def _active_elements(call: Call, shape: Shape, layout: str | None) -> Elements:
    """Give the elements of the matrix in memory that the execution mask enables."""
    if call.format.packed > 1:
        raise call.unknown(f"takes neither a mask nor an atomic operation on {call.format}")
    down, across = strides(call, shape, layout)
    rows, columns = np.indices(shape, sparse=True)
    return Elements(call, rows * down + columns * across, call.active(shape))


def work(call: Call, kind: Literal["load", "store"], shape: Shape, layout: str | None) -> Transfer:
    """Describe moving a matrix between memory and a tile."""
    down, across = strides(call, shape, layout)
    rows, length, stride = (shape[1], shape[0], across) if layout == "DN" else (*shape, down)
    row_bytes = length * call.format.size
    return Transfer(
        kind=kind,
        rows=rows,
        row_bytes=row_bytes,
        stride=stride,
        address=call.scalar(0) + min(0, (rows - 1) * stride),
        span=max(0, rows - 1) * abs(stride) + row_bytes,
    )


def _load(call: Call) -> Transfer:
    """TLOAD takes its address and its stride from the B.IOR."""
    shape, in_memory = call.shape(), call.layouts[0]
    if call.mask:
        call.give(_active_elements(call, shape, in_memory).load())
    else:
        window = _window(call, shape, in_memory)
        call.touch(window, "read")
        call.give(window.load())
    return work(call, "load", shape, in_memory)


def _source(call: Call) -> Tile:
    return call.shared[0] if call.shared else call.source(0)


def stored(call: Call, tile: Tile) -> Descriptor:
    """Find the matrix that a TSTORE takes. Before late code, omitted dimensions are the tile's."""
    shape = call.shape(default=tile.descriptor.valid if tile.descriptor else None)
    usual = "ND" if call.header.generation is Generation.JUNE else None
    return call.find(tile, call.format, shape, call.pitch(), call.layouts[0] or usual)


def _store(call: Call) -> Transfer:
    """TSTORE writes a matrix to memory, or combines it atomically with what is there."""
    tile, in_memory, controls = _source(call), call.layouts[1], call.header.controls
    descriptor = stored(call, tile)
    shape, matrix = descriptor.valid, tile.matrix(descriptor)
    if controls.atomic:
        elements = _active_elements(call, shape, in_memory)
        atomics.update(call, elements, ATOMIC_STORES[controls.compare], matrix)
        return replace(work(call, "store", shape, in_memory), atomic=True)
    if controls.compare and call.since(Generation.LATE):
        raise call.unknown("has an atomic operation, and is not atomic")
    if call.mask:
        _active_elements(call, shape, in_memory).store(matrix)
    else:
        window = _window(call, shape, in_memory)
        call.touch(window, "write")
        window.store(matrix)
    return work(call, "store", shape, in_memory)


def _prefetch(call: Call) -> Transfer:
    """TPREFETCH takes the time of a load, and changes nothing."""
    shape, layout = call.shape(default=(1, 1)), call.layouts[0]
    call.touch(_window(call, shape, layout), "read")
    return work(call, "load", shape, layout)


def moved(size: int) -> Transfer:
    """Describe copying so many bytes from one tile to another."""
    return Transfer(kind="move", rows=1, row_bytes=size)


def _move(call: Call) -> Transfer:
    """TMOV copies the bytes and the descriptor, unless it changes the layout or has a mask."""
    source, (before, after) = _source(call), call.layouts
    own = source.descriptor
    if call.mask is None and before == after == (source.cells if before else None):
        call.results.append(source.resized(call.result_size))
        return moved(call.results[0].data.size)
    if own is None and call.header.dtype is None:
        raise KernelError("TMOV needs the shape of source 1, which has none")
    format = own.format if own and not call.header.dtype else call.format
    is_bare = own and not any(call.header.dims)
    shape = own.valid if own and is_bare else call.shape(format, own.valid if own else None)
    pitch = call.pitch(format)
    if source.cells and after == "ND" and own and (pitch or 0) < shape[1]:
        pitch = source.data.size // max(1, own.physical[0] * format.size)
    matrix = call.view(source, call.find(source, format, shape, pitch, before or source.cells))
    call.write(call.merged(matrix, format), format, pitch, after or source.cells)
    return moved(call.results[0].data.size)


_LOAD = Operation(_load, 0, registers=2, shares=True, takes_pairs=True, flow="move")


def _load_form(header: TileHeader) -> Operation:
    return convolution.LOAD_WEIGHTS if header.controls.layout.endswith("NK") else _LOAD


def _with_one_source(operation: Operation) -> Choice:
    """Let a shared tile take the place of the one local source."""
    from_shared = replace(operation, tiles=0, maskable=False)
    return lambda header: (
        from_shared if any(not each.is_result for each in header.shared) else operation
    )


_STORE = Operation(_store, 1, 2, ("atomic", "compare"), shares=True, takes_pairs=True, flow="move")

OPERATIONS: Mapping[str, Operation | Choice] = {
    "TLOAD": _load_form,
    "TSTORE": _with_one_source(_STORE),
    "TMOV": _with_one_source(Operation(_move, 1, shares=True, takes_pairs=True, flow="move")),
    "TPREFETCH": Operation(_prefetch, 0, registers=2, maskable=False, takes_pairs=True),
}
