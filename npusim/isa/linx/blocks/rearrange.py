"""TEPL blocks that generate, move, sort and count elements."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from npusim.base.errors import KernelError
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.cells import CELLS
from npusim.isa.linx.blocks.indexed import indices
from npusim.isa.linx.blocks.operation import Operation
from npusim.isa.linx.encoding.forms import sign_extend
from npusim.isa.numerics.convert import decode, encode, repack_nibbles
from npusim.isa.numerics.formats import U8, U16, U32, Array, Format
from npusim.isa.tile.indexing import padded
from npusim.isa.tile.reduce import cumulative_histogram

_SORT_WIDTH, _MAX_SORT_WIDTH = 32, 64


def _flag(call: Call, index: int) -> bool:
    if call.scalar(index) > 1:
        raise KernelError(f"{call.header.function} takes 0 or 1, not {call.scalar(index)}")
    return bool(call.scalar(index))


def _give(call: Call, matrix: Array) -> None:
    """Make the result of a block whose lb2 may describe the source and not the result."""
    pitch = call.pitch() or 0
    fits = matrix.shape[1] <= pitch and len(matrix) * pitch * call.format.size <= call.result_size
    call.write(matrix, call.format, pitch if fits else None)


def _rectangle(call: Call, outer: Array, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Give the part of `outer` whose first row and column the B.IOR gives."""
    top, left = call.scalar(0), call.elements(call.scalar(1), call.format)
    if top + shape[0] > outer.shape[0] or left + shape[1] > outer.shape[1]:
        raise KernelError(
            f"{shape[0]} x {shape[1]} elements at row {top}, column {left} "
            f"are outside a tile of {outer.shape[0]} x {outer.shape[1]}",
            kind="out-of-bounds",
        )
    return slice(top, top + shape[0]), slice(left, left + shape[1])


def _extract(call: Call) -> None:
    source = call.typed(0)
    call.give(source[_rectangle(call, source, call.shape())])


def _insert(call: Call) -> None:
    result, part = call.typed(0).copy(), call.typed(1)
    result[_rectangle(call, result, part.shape)] = part
    _give(call, result)


def _concatenate(call: Call) -> None:
    left, right = call.typed(0), call.typed(1)
    if len(left) != len(right):
        raise KernelError(f"TCONCAT joins {len(left)} rows to {len(right)}")
    _give(call, np.hstack((left, right)))


def _transpose(call: Call) -> None:
    source = call.typed(0)
    _give(call, source.T if call.format.packed == 1 else repack_nibbles(source, axis=1).T)


def _fill_padding(call: Call) -> None:
    source, padding = call.typed(0), call.element(0)
    rows, columns = call.shape(default=call.own(0).valid)
    result = padded(source[:rows, :columns], (rows, columns), padding)
    call.write(result, call.format, call.pitch() or columns, fill=padding)


def _count(call: Call) -> None:
    """In cells, TCI's second register holds a step for rows above one for columns."""
    if call.layouts[1] in CELLS:
        down, across = (sign_extend(call.scalar(1) >> low, 32) for low in (32, 0))
        if max(abs(down), abs(across)) > 1 or call.format.is_float:
            raise call.unknown(f"cannot count {call.format} in steps of {down} and {across}")
        rows, columns = np.indices(call.shape(), sparse=True)
        call.give(call.element(0) + (rows * down + columns * across).astype(call.format.dtype))
        return
    steps = np.arange(call.shape()[1]).astype(call.format.dtype)
    call.give(call.element(0) - steps if _flag(call, 1) else call.element(0) + steps)


def _triangle(call: Call) -> None:
    rows, columns = np.indices(call.shape(), sparse=True)
    above, diagonal = columns - rows, sign_extend(call.scalar(0), 64)
    inside = above >= diagonal if _flag(call, 1) else above <= diagonal
    call.give(encode(inside.astype(np.float32), call.format))


def _rows(chosen: Array, count: int) -> Array:
    if chosen.size and not 0 <= chosen.min() <= chosen.max() < count:
        worst = chosen.min() if chosen.min() < 0 else chosen.max()
        raise KernelError(f"row {worst} is outside a tile of {count} rows", kind="out-of-bounds")
    return chosen.astype(np.int64)


def _gather(call: Call) -> None:
    chosen = call.where_active(indices(call, 1), 0)
    source = call.read(0, shape=(call.own(0).valid[0], chosen.shape[1]))
    call.give(np.take_along_axis(source, _rows(chosen, len(source)), axis=0))


def _scatter(call: Call) -> None:
    source, chosen = call.typed(0), call.whole(1)
    result = np.zeros(call.shape(), source.dtype)
    if chosen.shape != source.shape or source.shape[1] > result.shape[1]:
        raise KernelError("the shapes of TSCATTER's values, indices and result do not agree")
    result[_rows(chosen, len(result)), np.arange(source.shape[1])] = source
    call.give(result)


def _order(stored: Array, format: Format, descending: bool) -> Array:
    """Sort stably, with NaNs last in both directions."""
    keys = decode(stored, format)
    if descending:
        keys = -keys if format.is_float else ~keys
    return np.argsort(keys, axis=1, kind="stable")


def _sort(call: Call) -> None:
    """TSORT sorts each run of lb0 elements, and gives where in its run each one came from."""
    width, format, own = call.dims[0] or _SORT_WIDTH, call.format, call.own(0)
    if width > _MAX_SORT_WIDTH:
        raise KernelError(f"TSORT sorts runs of at most {_MAX_SORT_WIDTH}, not {width}")
    source = call.typed(0)
    runs = np.split(source, range(width, source.shape[1], width), axis=1)
    order = np.hstack([_order(run, format, _flag(call, 0)) for run in runs])
    starts = np.arange(source.shape[1]) // width * width
    call.write(np.take_along_axis(source, starts + order, axis=1), format, own.physical[1])
    call.write(order.astype(U32.dtype), U32, own.physical[1])


def _merge(call: Call) -> None:
    left, right = call.typed(0), call.typed(1)
    if not len(left) == len(right) == 1:
        raise KernelError("TMRGSORT merges tiles of one row each")
    both = np.hstack((left, right))
    call.give(np.take_along_axis(both, _order(both, call.format, _flag(call, 0)), axis=1))


def _byte(values: Array, place: int) -> Array:
    return (values >> (8 * place)) & 0xFF


def _histogram(call: Call) -> None:
    """Give running counts of one byte, over the elements whose higher bytes match the filter."""
    source, format = call.typed(0), call.format
    byte = call.header.controls.pad
    if format not in (U16, U32) or byte >= format.size:
        raise KernelError(f"THISTOGRAM cannot count byte {byte} of {format}")
    counted = np.ones(source.shape, np.bool_)
    higher = range(format.size - 1, byte, -1)
    if higher and format is U16:  # one filter byte for each row
        counted = _byte(source, 1) == call.read(1, U8, (len(source), 1))
    elif higher:  # one for each higher byte, from the highest
        for place, wanted in zip(higher, call.read(1, U8, (len(higher), 1)), strict=True):
            counted &= _byte(source, place) == wanted
    counts = cumulative_histogram(_byte(source, byte), counted)
    call.write(counts.astype(U32.dtype), U32, None, fill=np.zeros((), U32.dtype))


_unmasked = partial(Operation, maskable=False)
_moving = partial(_unmasked, flow="move")

OPERATIONS: Mapping[str, Operation] = {
    "TEXTRACT": _moving(_extract, 1, registers=2, takes_pairs=True),
    "TINSERT": _moving(_insert, 2, registers=2, takes_pairs=True),
    "TCONCAT": _moving(_concatenate, 2, takes_pairs=True),
    "TTRANS": _unmasked(_transpose, 1, takes_pairs=True, flow="transpose"),
    "TFILLPAD": _moving(_fill_padding, 1, registers=1),
    "TCI": Operation(_count, 0, registers=2),
    "TTRI": Operation(_triangle, 0, registers=2),
    "TGATHER": Operation(_gather, 2, flow="move", selectors=(1,)),
    "TSCATTER": _unmasked(_scatter, 2, flow="scatter", selectors=(1,)),
    "TSORT": _unmasked(_sort, 1, registers=1),
    "TMRGSORT": _unmasked(_merge, 2, registers=1),
    "THISTOGRAM": _unmasked(_histogram, 2),
}
