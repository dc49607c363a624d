"""TEPL blocks that rearrange the bytes of M32 and M16 cells, whatever type those hold."""

from collections.abc import Callable, Mapping

import numpy as np

from npusim.base.errors import KernelError
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.cells import CELLS, Cell
from npusim.isa.linx.blocks.masks import ROW_LAYOUTS
from npusim.isa.linx.blocks.operation import Operation
from npusim.isa.numerics.formats import U32, Array
from npusim.isa.tile.indexing import padded
from npusim.memory.layout import round_up

_WORD = U32.size
_LANE_BITS = 0x1F
_SHUFFLES: tuple[Callable[[Array, Array, int], Array], ...] = (
    lambda lane, by, _width: lane - by,
    lambda lane, by, _width: lane + by,
    lambda lane, by, _width: lane ^ by,
    lambda _lane, by, width: by % width,
)
"""TSHUF's modes give the row of a segment that each row reads: up, down, butterfly and index."""


def _cell(call: Call) -> Cell:
    layout = call.layouts[1]
    if layout is None or layout not in ROW_LAYOUTS:
        raise call.unknown("needs tiles in M32 or M16")
    return CELLS[layout]


def _bytes(call: Call, index: int, multiple: int = 1) -> Array:
    """Give the valid bytes of each row of a source, with zeros up to a multiple of some."""
    rows = np.ascontiguousarray(call.whole(index)).view(np.uint8)
    shape = (len(rows), round_up(rows.shape[1], multiple))
    return padded(rows, shape, np.zeros((), np.uint8))


def _alike(call: Call, *matrices: Array) -> None:
    if len({each.shape for each in matrices}) > 1:
        raise KernelError(f"the sources of {call.header.function} differ in their rows or bytes")


def _control_bytes(call: Call) -> bytes:
    return call.scalar(0).to_bytes(8, "little")


def _give_like_source(call: Call, data: Array) -> None:
    format, (_, columns) = call.format, call.own(0).valid
    if format.bits != call.own(0).format.bits:
        raise call.unknown(f"cannot take {call.own(0).format} as {format}")
    call.give(np.ascontiguousarray(data[:, : columns * format.size]).view(format.dtype))


def _permute(call: Call) -> None:
    """In TPERMUTE, each byte picks from the same row of the same cell of both sources."""
    width, format = _cell(call).width, call.format
    first, second = _bytes(call, 0, width), _bytes(call, 1, width)
    picks = _bytes(call, 2, width)
    _alike(call, first, second, picks)
    rows, columns = call.own(0).valid
    if (active := call.active((rows, columns * format.packed))) is not None:
        used = active.reshape(rows, columns, -1).any(axis=2).repeat(format.size, axis=1)
        picks[:, : used.shape[1]] *= used
    if picks.size and picks.max() >= 2 * width:
        message = f"byte {picks.max()} is outside two rows of {width} bytes"
        raise KernelError(message, kind="out-of-bounds")
    runs = (rows, first.shape[1] // width, width)
    both = np.concatenate((first.reshape(runs), second.reshape(runs)), axis=2)
    _give_like_source(call, np.take_along_axis(both, picks.reshape(runs), 2).reshape(first.shape))


def _shuffle(call: Call) -> None:
    """In TSHUF, each word comes from another row of its segment, or else is its own or zero."""
    mode, segment, zeroes = _control_bytes(call)[:3]
    width = 2 << segment
    if mode >= len(_SHUFFLES) or width > _cell(call).lines or zeroes > 1:
        raise call.unknown(f"has no control word {call.scalar(0):#x}")
    words, amounts = (_bytes(call, index, _WORD).view(np.uint32) for index in (0, 1))
    _alike(call, words, amounts)
    row = np.arange(len(words))[:, np.newaxis]
    lane = _SHUFFLES[mode](row % width, (amounts & _LANE_BITS).astype(np.int64), width)
    other = row - row % width + lane
    inside = (lane >= 0) & (lane < width) & (other < len(words))
    taken = np.take_along_axis(words, np.where(inside, other, row), axis=0)
    _give_like_source(call, np.where(inside | (not zeroes), taken, 0).view(np.uint8))


def _field(call: Call, index: int, first: int, count: int) -> Array:
    """Give some bytes of each word of a source, moved to the low end."""
    _cell(call)
    return _bytes(call, index, _WORD).view(np.uint32) >> (8 * first) & ((1 << 8 * count) - 1)


def _give_words(call: Call, words: Array) -> None:
    """The execution mask of TPACK and TUNPACK counts words, and the result has the block's type."""
    format = call.format
    if format.kind != "unsigned" or words.shape[1] * _WORD % format.size:
        raise call.unknown(f"cannot make {format} from {words.shape[1]} words a row")
    call.write(np.ascontiguousarray(call.merged(words, U32)).view(format.dtype), format, None)


def _pack(call: Call) -> None:
    """TPACK joins the low bytes of each word of one source to those of the other."""
    low, high = _control_bytes(call)[:2]
    if not (low and high and low + high <= _WORD):
        raise call.unknown(f"cannot join {low} and {high} bytes in a word")
    first, second = _field(call, 0, 0, low), _field(call, 1, 0, high)
    _alike(call, first, second)
    _give_words(call, first | second << (8 * low))


def _unpack(call: Call) -> None:
    """TUNPACK takes some bytes out of each word."""
    first, count = _control_bytes(call)[:2]
    if not (count and first + count <= _WORD):
        raise call.unknown(f"cannot take {count} bytes from byte {first} of a word")
    _give_words(call, _field(call, 0, first, count))


OPERATIONS: Mapping[str, Operation] = {
    "TPERMUTE": Operation(_permute, 3, takes_pairs=True),
    "TSHUF": Operation(_shuffle, 2, registers=1, takes_pairs=True),
    "TPACK": Operation(_pack, 2, registers=1, mask_words=2),
    "TUNPACK": Operation(_unpack, 1, registers=1, mask_words=2),
}
