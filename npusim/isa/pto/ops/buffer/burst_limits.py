"""Views that the DMA cannot express, so that the card moves other bytes than the view names.

A load or store is a run of contiguous bursts: a tile's rows, its columns, or its strips. The fields
are those of pto-isa's common/arch/{memory,register}/t{load,store}_common.hpp and npu/*/T{Load,
Store}.hpp, whose asserts a release build drops.
"""

from collections.abc import Iterator
from typing import NamedTuple

from npusim.base.finding import Severity
from npusim.core.access import Dims
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.pto.hardware.values import holds_scales, is_nz, packed_axis
from npusim.isa.pto.ops.buffer.mapping import Mapping
from npusim.isa.pto.syntax.types import TileType

_MAX_BURSTS = 4095
_SHORT_FIELD = 1 << 16
_LONG_FIELD = 1 << 32
_SPLIT = "move it in several parts, each with a view of its own"


class Misfit(NamedTuple):
    """What the card does in place of a load or store, and what to change."""

    effect: str
    hint: str
    severity: Severity = "error"


class _Run(NamedTuple):
    """The bursts of one instruction in GM. Their length and stride count bytes."""

    noun: str
    bursts: int
    length: int
    stride: int


def misfit(type: TileType, mapping: Mapping, *, is_a5: bool, loads: bool) -> Misfit | None:
    """Find the first way in which a tile's DMA cannot follow a view."""
    if holds_scales(type) or 0 in mapping.stored:
        return None
    check = _strips if mapping.layout == "nz" else _lines
    return next(check(type, mapping, is_a5, loads), None)


def _lines(type: TileType, mapping: Mapping, is_a5: bool, loads: bool) -> Iterator[Misfit]:
    """Check a view of plain rows or columns."""
    size, axis = mapping.element.size, packed_axis(type)
    sides = mapping.dims[: mapping.row_axes], mapping.dims[mapping.row_axes :]
    transposes = is_a5 and loads and type.space == "l1" and is_nz(type) and mapping.layout != "nd"
    if transposes and _gaps(size, sides[1]) and not _gaps(size, sides[0]):
        axis = 0
    along, across, noun = sides[axis], sides[1 - axis], "row" if axis else "column"
    if gaps := _gaps(size, along):
        # pto-isa does not compile for a view and a tile that are known to lie in different ways.
        refused = mapping.stored[1 - axis] > 1 and (mapping.layout == "dn") == bool(axis)
        yield Misfit(
            f"each {noun} is one burst of neighbouring elements, and the view's lie "
            f"{gaps[0][1]} bytes apart",
            f"use a tile that lies by {'column' if axis else 'row'}, or a view with stride 1 there",
            "warning" if refused else "error",
        )
    count, stride = across[-1] if across else (1, 0)
    if type.space == "l0c" and _gaps(stride, across):
        yield Misfit("the fixpipe has one stride for all rows, and the view has several", _SPLIT)
    run = _Run(noun, count, mapping.stored[axis] * size, stride)
    single = (type.cols, type.rows)[axis] == 1
    converts = type.space == "l1" and (type.slayout != "none_box" or (loads and single))
    if is_a5 or type.space == "l0c":
        yield from _unsigned(run, "stride", run.stride, _LONG_FIELD, "bytes")
    elif converts:
        yield from _unsigned(run, "stride", run.stride // size, _SHORT_FIELD, "elements")
    else:
        yield from _gapped(type, run)


def _strips(type: TileType, mapping: Mapping, is_a5: bool, loads: bool) -> Iterator[Misfit]:
    """Check an NZ view, each of whose strips is a burst."""
    rows, cols = mapping.dims[: mapping.row_axes], mapping.dims[mapping.row_axes :]
    size, length = mapping.element.size, mapping.stored[0] * cols[-1][0] * mapping.element.size
    count, stride = cols[-2] if len(cols) > 1 else (1, 0)
    if _gaps(size, (*rows, cols[-1])):
        effect = "each strip of an NZ view is one burst, and this view's fractals have gaps"
        yield Misfit(effect, "give its last three axes the strides of a dense array")
    run = _Run("strip", count, length, stride)
    if type.space == "l0c":
        if _gaps(length, cols[:-1]):
            yield Misfit("the fixpipe puts NZ strips end to end, whatever their stride", _SPLIT)
    elif is_a5:
        yield from _unsigned(run, "stride", run.stride, _LONG_FIELD, "bytes")
    else:
        yield from _gapped(type, run)


def _gapped(type: TileType, run: _Run) -> Iterator[Misfit]:
    """Check bursts of A2 and A3, which give the gap from the end of each to the next."""
    gap = run.stride - run.length
    if run.bursts > _MAX_BURSTS:
        yield Misfit(f"one copy has at most {_MAX_BURSTS} {run.noun}s, not {run.bursts}", _SPLIT)
    if type.space == "ub":
        yield from _unsigned(run, "gap", gap, _LONG_FIELD, "bytes")
        return
    for what, size in (("length", run.length), ("gap", gap if run.bursts > 1 else 0)):
        if size % BLOCK_BYTES:
            effect = (
                f"L1's DMA counts blocks, and rounds a {run.noun}'s {what} of {size} bytes down"
            )
            yield Misfit(effect, f"make it a multiple of {BLOCK_BYTES} bytes")
    yield from _unsigned(run, "gap", gap // BLOCK_BYTES, _SHORT_FIELD, "blocks of 32 bytes")


def _unsigned(run: _Run, field: str, value: int, limit: int, unit: str) -> Iterator[Misfit]:
    if run.bursts > 1 and not 0 <= value < limit:
        yield Misfit(
            f"the {field} between {run.noun}s has {limit.bit_length() - 1} unsigned bits, so "
            f"{value} {unit} wrap to {value % limit}",
            f"move one {run.noun} at a time",
        )


def _gaps(size: int, dims: Dims) -> Dims:
    """The axes that do not carry on where those inside them end, given the innermost stride."""
    found = []
    for count, stride in reversed(dims):
        if count > 1:
            found += [(count, stride)] if stride != size else []
            size = count * stride
    return tuple(found)
