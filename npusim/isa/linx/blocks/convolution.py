"""TLSU blocks that load the two matrices of a convolution: image patches, and weights.

Both have K along their rows, ordered by kernel row, kernel column and channel. The channels are
padded with zeros to a multiple of 32 bytes.
"""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.core.work.linx import Transfer
from npusim.isa.linx.blocks import group
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.cells import CELLS
from npusim.isa.linx.blocks.elements import Elements
from npusim.isa.linx.blocks.operation import Choice, Operation
from npusim.isa.linx.blocks.shared import PES, includes
from npusim.isa.linx.header import TileHeader
from npusim.isa.numerics.formats import Array
from npusim.memory.layout import round_up

_CHANNEL_BYTES = 32
_CHANNELS_FIRST: Mapping[str, bool] = {
    **dict.fromkeys(("NORM", "ND2M32", "ND2M16"), False),
    **dict.fromkeys(("DN2ND", "CUBE_M32", "CUBE_M16"), True),
}
"""TIMG2COL's layouts, and whether the image in memory is NCHW and not NHWC."""


def _fields(call: Call, index: int, *widths: int) -> list[int]:
    """Cut a register into fields from its low end. The bits above them must be zero."""
    word, starts = call.scalar(index), [0, *accumulate(widths)]
    if word >> starts[-1]:
        raise call.unknown(f"has bits set above bit {starts[-1] - 1} of its parameter {word:#x}")
    return [
        word >> start & ((1 << width) - 1) for start, width in zip(starts, widths, strict=False)
    ]


def _taps(call: Call, first: int, kernel: tuple[int, int], channels: int) -> list[Array]:
    """Give the kernel row, kernel column and channel of each column of the result."""
    run, count = _CHANNEL_BYTES // call.format.size, call.shape()[1]
    padded = round_up(channels, run)
    depth = kernel[0] * kernel[1] * padded
    if first % run or count % run or not count or first + count > depth:
        message = f"columns {first} to {first + count - 1} are not runs of {run} within K = {depth}"
        raise KernelError(message, kind="out-of-bounds")
    return list(np.unravel_index(np.arange(first, first + count), (*kernel, padded)))


def _rows(call: Call, first: int, total: int, own: range) -> Array:
    """Give the numbers of this PE's rows, as a column."""
    count = call.shape()[0]
    if first + count > total:
        message = f"rows {first} to {first + count - 1} are outside the {total} that there are"
        raise KernelError(message, kind="out-of-bounds")
    return np.arange(first + own.start, first + own.stop)[:, np.newaxis]


def _give(call: Call, index: Array, present: Array, own: range) -> Transfer:
    """Load the elements with these indices, and zero where none is present."""
    format, (index, present) = call.format, np.broadcast_arrays(index, present)
    elements = Elements(call, index * format.size, present)
    pitch = call.pitch() or index.shape[1]
    if call.header.shared and call.header.shared[0].part:
        call.part_start, call.sizes = (
            own.start * pitch * format.size,
            [len(own) * pitch * format.size],
        )
    layout = call.layouts[1] if call.layouts[1] in CELLS else "ND"
    call.write(elements.load(), format, pitch, layout)
    return elements.work("gather")


def _patch_rows(call: Call) -> range:
    """Give the rows that this PE loads: all for a lone writer, or its share as in a product."""
    count, layout, pe = call.shape()[0], call.layouts[1], call.pe.number
    if bool(call.header.shared) == (layout in CELLS):
        raise call.unknown("makes a shared tile in rows, or a local one in M32 or M16")
    if call.header.pe_mask.bit_count() == 1 and call.header.shared:
        return range(count)
    if layout is None or layout not in CELLS:
        return group.own_rows(count, pe)
    share = CELLS[layout].lines
    if count > PES * share:
        raise KernelError(f"four tiles in {layout} cannot hold {count} rows")
    return range(count)[pe * share :][:share]


def _image_to_columns(call: Call) -> Transfer:
    """TIMG2COL gives one row for each place of the kernel on the padded image."""
    if call.header.controls.layout not in _CHANNELS_FIRST:
        raise call.unknown(f"has no layout {call.header.controls.layout}")
    height, width, channels, *kernel = _fields(call, 3, 16, 16, 16, 8, 8)
    top, left, bottom, right, *steps = _fields(call, 4, 8, 8, 8, 8, 5, 5, 6, 6)
    first_row, first_column = _fields(call, 5, 32, 32)
    dilation, stride = steps[:2], steps[2:]
    if 0 in (height, width, channels, *kernel, *steps):
        raise KernelError("an image's sizes, and its kernel's sizes and steps, may not be zero")
    down, across = (
        max(0, (size - (taps - 1) * gap - 1) // step + 1)
        for size, taps, gap, step in zip(
            (top + height + bottom, left + width + right), kernel, dilation, stride, strict=True
        )
    )
    own = _patch_rows(call)
    out_y, out_x = np.divmod(_rows(call, first_row, down * across, own), max(1, across))
    tap_y, tap_x, channel = _taps(call, first_column, (kernel[0], kernel[1]), channels)
    y = out_y * stride[0] + tap_y * dilation[0] - top
    x = out_x * stride[1] + tap_x * dilation[1] - left
    present = (y >= 0) & (y < height) & (x >= 0) & (x < width) & (channel < channels)
    if _CHANNELS_FIRST[call.header.controls.layout]:
        return _give(call, (channel * height + y) * width + x, present, own)
    return _give(call, (y * width + x) * channels + channel, present, own)


def _weight_rows(call: Call) -> range:
    """The PEs in the mask share the rows evenly, and the first take what is left over."""
    writers = [pe for pe in range(PES) if includes(call.header.pe_mask, pe)]
    rank = sum(pe < call.pe.number for pe in writers)
    each, rest = divmod(call.shape()[0], len(writers))
    first = rank * each + min(rank, rest)
    return range(first, first + each + (rank < rest))


def _load_weights(call: Call) -> Transfer:
    """A TLOAD of weights gives one row for each output channel, from OHWI or OIHW."""
    if not call.header.shared:
        raise call.unknown("loads weights only into a shared tile")
    channels, outputs, height, width = _fields(call, 1, 16, 16, 8, 8)
    first_row, first_column = _fields(call, 2, 32, 32)
    own = _weight_rows(call)
    output = _rows(call, first_row, outputs, own)
    y, x, channel = _taps(call, first_column, (height, width), channels)
    if call.layouts[0] == "OHWI":
        index = ((output * height + y) * width + x) * channels + channel
    else:
        index = ((output * channels + channel) * height + y) * width + x
    return _give(call, index, channel < channels, own)


LOAD_WEIGHTS = Operation(_load_weights, 0, registers=3, maskable=False, shares=True, flow="move")


def _image_form(header: TileHeader) -> Operation:
    if header.kind == "TEPL":
        message = "TIMG2COL needs a feature-map descriptor, and no instruction of its time sets one"
        raise UnsupportedError(message, header.location)
    return Operation(_image_to_columns, 0, registers=6, maskable=False, shares=True, flow="move")


OPERATIONS: Mapping[str, Choice] = {"TIMG2COL": _image_form}
