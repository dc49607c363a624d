"""TEPL blocks that make and use predicates.

A predicate is a tile of bits for tiles in rows, and a tile of bytes or a register for cells.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from npusim.base.errors import KernelError
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.cells import CELLS
from npusim.isa.linx.blocks.masks import corner, from_words, predicate_words, to_columns, to_word
from npusim.isa.linx.blocks.operation import Choice, Operation
from npusim.isa.linx.blocks.special import PAD_MAX
from npusim.isa.linx.dtypes import format_of
from npusim.isa.linx.encoding.forms import WORD_MASK
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.header import TileHeader
from npusim.isa.numerics.formats import FORMATS, U8, Array
from npusim.isa.tile.masks import compare

_BIT = FORMATS["i1"]
_COMPARISONS = ("eq", "ne", "lt", "gt", "le", "ge")
_PLANE_REGISTERS, _BYTE_OFFSETS = 4, 4
_LAYOUT_BY_ROWS = {32: "M32", 16: "M16"}

_each = partial(Operation, flow="elements")


def flags(call: Call, index: int) -> Array:
    """Give a source that is a predicate."""
    own = call.source(index).descriptor
    if call.layouts[0] in CELLS and not (own and own.format is _BIT):
        return call.read(index, U8, call.shape()) != 0
    return call.read(index, _BIT, call.shape())


def _compare(right: Callable[[Call], Array], call: Call) -> None:
    mode = call.header.controls.compare
    if mode >= len(_COMPARISONS):
        raise KernelError(f"the comparison mode {mode} is reserved")
    holds = compare(_COMPARISONS[mode], call.read(0), right(call), call.format)
    if call.since(Generation.EARLY) and not call.sizes:
        call.outputs.append(_as_register(call, holds))
    elif call.layouts[1] in CELLS:
        fill = np.array(call.header.controls.pad == PAD_MAX, np.uint8)
        call.write(call.merged(holds.view(np.uint8), U8), U8, None, fill=fill)
    else:
        call.write(holds, _BIT, call.pitch())


def _as_register(call: Call, holds: Array) -> int:
    """One register holds half of an 8-bit cell's columns, and the Sat bit picks the upper half."""
    layout, words = call.layouts[0], predicate_words(call.format)
    padding = WORD_MASK if call.header.controls.pad == PAD_MAX else 0
    shape = (holds.shape[0], holds.shape[1])
    columns = to_columns([padding] * words, layout)
    if call.mask is not None:
        old = call.mask.old if isinstance(call.mask.old, int) else 0
        holds = np.where(call.mask.active(shape), holds, from_words([old] * words, layout, shape))
    corner(columns, shape)[...] = holds
    return to_word(np.split(columns, words, axis=1)[-1 if call.saturates else 0])


def _select_by_tile(otherwise: Callable[[Call], Array], call: Call) -> None:
    call.give(np.where(flags(call, 0), call.read(1), otherwise(call)))


def _select_by_registers(otherwise: Callable[[Call], Array], call: Call) -> None:
    words = [call.scalar(index) for index in range(predicate_words(call.format))]
    chosen = from_words(words, call.layouts[0], call.shape())
    call.give(np.where(chosen, call.read(0), otherwise(call)))


def _select_form(header: TileHeader) -> Operation:
    """TSEL has its predicate in registers if it has a B.IOR for more than an execution mask."""
    in_registers = len(header.sources) < 3 or (header.registers and not header.mask_in_registers)
    if not (in_registers and header.registers and header.generation.since(Generation.EARLY)):
        return _each(partial(_select_by_tile, lambda call: call.read(2)), 3)
    return _each(partial(_select_by_registers, lambda call: call.read(1)), 2, _words(header))


def _select_scalar_form(header: TileHeader) -> Operation:
    """TSELS has its predicate in the registers before the scalar, or as its first tile."""
    has_more = any(header.registers[1:]) and not header.mask_in_registers
    if not (header.generation.since(Generation.EARLY) and (len(header.sources) < 2 or has_more)):
        return _each(partial(_select_by_tile, lambda call: call.element(0)), 2, 1)
    words = _words(header)
    return _each(partial(_select_by_registers, lambda call: call.element(words)), 1, words + 1)


def _words(header: TileHeader) -> int:
    return predicate_words(format_of(header.dtype)) if header.dtype else 1


def _from_registers(call: Call) -> None:
    """TGPR2T packs each row's bits of four registers into bytes, at an offset in one cell."""
    shape, offset = call.shape(), call.header.controls.rounding
    layout = call.layouts[1] or _LAYOUT_BY_ROWS.get(shape[0], "M32")
    if call.format is not U8 or shape != CELLS.get(layout) or offset >= _BYTE_OFFSETS:
        raise call.unknown("makes one whole cell of U8, with a byte offset of at most 3")
    planes = to_columns([call.scalar(index) for index in range(_PLANE_REGISTERS)], layout)
    packed = np.packbits(planes, axis=1, bitorder="little")
    cell = np.full(shape, call.padding(U8), np.uint8)
    cell[:, offset * packed.shape[1] :][:, : packed.shape[1]] = packed
    call.write(call.merged(cell, U8), U8, None, layout)


_comparison = partial(_each, controls=("compare", "saturate"))

OPERATIONS: Mapping[str, Operation | Choice] = {
    "TCMP": _comparison(partial(_compare, lambda call: call.read(1)), 2),
    "TCMPS": _comparison(partial(_compare, lambda call: call.element(0)), 1, registers=1),
    "TSEL": _select_form,
    "TSELS": _select_scalar_form,
    "TGPR2T": Operation(_from_registers, 0, _PLANE_REGISTERS, ("rounding",)),
}
