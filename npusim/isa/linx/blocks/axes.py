"""TEPL blocks that work along rows or columns: reductions, and expansions of one row or column."""

from collections.abc import Mapping
from functools import partial, reduce

import numpy as np

from npusim.base.errors import KernelError
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.cells import CELLS
from npusim.isa.linx.blocks.operation import Operation
from npusim.isa.linx.blocks.special import canonical
from npusim.isa.linx.blocks.vector import BINARY, EXTREMES, apply, give_exp_difference
from npusim.isa.linx.generation import Generation
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import BF16, F16, F32, F64, U32, Array, Format
from npusim.isa.tile import elementwise as maths
from npusim.isa.tile.reduce import with_zero_sign

_AXES = {"ROW": 1, "COL": 0}
"""The axis that a reduction removes and an expansion restores."""


def _vector(call: Call, index: int, axis: int) -> Array:
    """Give the one row or column that is expanded. Without a descriptor, its rows fill its tile."""
    tile, (rows, columns), format = call.source(index), call.shape(), call.format
    layout = call.layouts[0] if call.layouts[0] in CELLS else None
    if axis == 0:
        return call.view(tile, tile.seen_as(format, (1, columns), None, layout))
    column = _broadcast_column(call, layout)
    pitch = _column_pitch(call, tile.data.size, format, call.result_size, call.second_format)
    shape = (rows, column + 1)
    found = tile.described(format, shape, layout) or tile.seen_as(format, shape, pitch, layout)
    return call.view(tile, found)[:, column:]


def _broadcast_column(call: Call, layout: str | None) -> int:
    """In late code, the B.DATR's rounding field is a byte offset in the first cell's rows."""
    offset = call.header.controls.rounding if call.since(Generation.LATE) else 0
    column, rest = divmod(offset, call.format.size)
    if offset and (rest or layout is None or offset >= CELLS[layout].width):
        raise call.unknown(f"finds no {call.format} at byte {offset} of a row of a cell")
    return column


def _column_pitch(call: Call, size: int, format: Format, full_size: int, full: Format) -> int:
    """Give the pitch of a one-column tile that has as many physical rows as the full-shape one."""
    if call.pe.inferred["column_pitch"] == "dense":
        return 1
    rows = full_size // max(1, (call.pitch() or call.shape()[1]) * full.size)
    return max(1, size // max(1, rows * format.size))


def _expand(axis: int, call: Call) -> None:
    call.give(np.broadcast_to(_vector(call, 0, axis), call.shape()))


def _expand_with(name: str, axis: int, call: Call) -> None:
    call.give(apply(call, name, call.format, call.read(0), _vector(call, 1, axis)))


def _expand_exp_difference(axis: int, call: Call) -> None:
    give_exp_difference(call, call.read(0), _vector(call, 1, axis))


def _fold(name: str, stored: Array, format: Format, axis: int) -> Array:
    """Reduce in index order and round at each step, as pto-spec requires. A sum starts at +0."""
    if stored.shape[axis] == 0:
        raise KernelError("a reduction has no elements to reduce")
    function = maths.ARITHMETIC[name]
    if isinstance(function, np.ufunc) and (format in (F64, F32, F16, BF16) or not format.is_float):
        result = function.accumulate(stored, axis, stored.dtype).take([-1], axis)
    else:
        result = reduce(maths.elementwise(name, format), np.split(stored, stored.shape[axis], axis))
    if name in EXTREMES:
        result = with_zero_sign(name, result, stored, format, axis)
    elif name == "add" and format.is_float:
        zero = np.zeros((), format.raw).view(format.dtype)
        result = np.where(decode(result, format) == 0, zero, result)
    return canonical(result, format)


def _give_reduced(call: Call, values: Array, format: Format, axis: int) -> None:
    pitch = call.pitch()
    if axis == 1:
        pitch = _column_pitch(call, call.result_size, format, call.source(0).data.size, call.format)
    call.write(values, format, pitch)


def _reduce(name: str, axis: int, call: Call) -> None:
    _give_reduced(call, _fold(name, call.read(0), call.format, axis), call.format, axis)


def _locate(name: str, axis: int, call: Call) -> None:
    """Give the index of the first extreme value. Its bits must match, as +0 is above -0."""
    stored, format = call.read(0), call.format
    found = stored.view(format.raw) == _fold(name, stored, format, axis).view(format.raw)
    _give_reduced(call, found.argmax(axis, keepdims=True).astype(U32.dtype), U32, axis)


def _along(axis_name: str, axis: int) -> dict[str, Operation]:
    reduction = partial(Operation, tiles=1, maskable=False, flow="fold", axis=axis)
    expansion = partial(
        Operation, controls=("rounding",) if axis else (), flow="expansion", axis=axis
    )
    operations = {
        "SUM": reduction(partial(_reduce, "add", axis)),
        "PROD": reduction(partial(_reduce, "mul", axis)),
        "EXPAND": expansion(partial(_expand, axis), 1, flow="move"),
        "EXPANDEXPDIF": expansion(partial(_expand_exp_difference, axis), 2),
    }
    for name in ("MAX", "MIN"):
        operations[name] = reduction(partial(_reduce, BINARY[name], axis))
        operations[f"ARG{name}"] = reduction(partial(_locate, BINARY[name], axis))
    for name in ("ADD", "SUB", "MUL", "DIV", "MAX", "MIN"):
        operations[f"EXPAND{name}"] = expansion(partial(_expand_with, BINARY[name], axis), 2)
    return {f"T{axis_name}{name}": operation for name, operation in operations.items()}


OPERATIONS: Mapping[str, Operation] = {
    block: operation for axis in _AXES.items() for block, operation in _along(*axis).items()
}
