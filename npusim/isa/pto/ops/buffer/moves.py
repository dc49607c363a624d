"""Moves between on-chip tiles: all of one, a rectangle out of one, or a rectangle into one."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from npusim.core.access import Access, AccessKind
from npusim.core.errors import InputError, KernelError
from npusim.core.finding import Finding
from npusim.core.task import Operand, Task, copy
from npusim.core.work import TileWork, Transfer, Work
from npusim.isa.numerics.convert import convert, pack_nibbles, unpack_nibbles
from npusim.isa.numerics.formats import U8, Array
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.buffer.backend import expands_with_tilelib
from npusim.isa.pto.ops.buffer.epilogue import Epilogue
from npusim.isa.pto.ops.buffer.handles import is_bound, scale_buffer
from npusim.isa.pto.ops.buffer.provenance import flat_write
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.values import (
    Tile,
    holds_scales,
    in_elements,
    layout_of,
    packed_axis,
    vector_buffer,
)
from npusim.memory.layout import (
    FRACTAL_BYTES,
    FRACTAL_ROW_BYTES,
    FRACTAL_ROWS,
    blocks,
    round_up,
    scales,
)
from npusim.memory.matrix import Joined, ends_of_copy, matrix

ops = OpTable()

Pair = tuple[int, int]
_ORIGIN = (0, 0)
_SHAPES_KEPT = 64
_UNITS = {
    ("ub", "ub"): "V",
    ("ub", "l1"): "MTE3",
    **{("l1", target): "MTE1" for target in ("l0a", "l0b", "bt", "ub")},
    ("l1", "fb"): "FIX",
    **{("l0c", target): "FIX" for target in ("l1", "ub")},
}
_TO_VECTOR_CORES = {
    None: (0,),
    "single_mode_vec0": (0,),
    "single_mode_vec1": (1,),
    "dual_mode_split_m": (0, 1),
    "dual_mode_split_n": (0, 1),
}


class Route:
    """How elements get from one type of tile to another, worked out once for a static op."""

    def __init__(self, node: Node, source: TileType, target: TileType, extra_operands: int) -> None:
        self.site = node.site
        self.source, self.target = source, target
        unit = _UNITS.get((source.space, target.space))
        if unit is None:
            raise InputError(f"no pipe moves {source.space.upper()} to {target.space.upper()}")
        self.to_scales = target.space == "fb" and holds_scales(target)
        self.unit = "MTE1" if self.to_scales else unit
        self.converts = source.space == "l0c"
        self.epilogue = Epilogue(node, source.space, extra_operands)
        self.cores = node.choice("accToVecMode", _TO_VECTOR_CORES)
        self.split_axis = int(node.attribute("accToVecMode") == "dual_mode_split_n")
        self.compute = copy if self.converts else _element_function(node, source, target)
        self.to_operand = target.space in ("l0a", "l0b")
        self._whole = target.rows, target.cols
        self.work = lru_cache(_SHAPES_KEPT)(self._work)

    def _work(self, shape: Pair) -> Work:
        """What it costs to move a rectangle."""
        source, target = self.source, self.target
        rows, cols = in_elements(target, *shape)
        if self.unit == "V":
            element, pitch = source.element, source.cols
            if not packed_axis(source):
                rows, cols, pitch = cols, rows, source.rows
            return TileWork("unary", "copy", element.name, element.bits, rows, cols, pitch)
        return transfer(source, target, shape)

    def task(
        self,
        core: AICore,
        source: Tile,
        target: Tile,
        shape: Pair,
        start: Pair,
        end: Pair,
        *quant: Any,
    ) -> Task:
        """Move the rectangle of this shape at `start` in the source to `end` in the target."""
        _require_inside(source, shape, start)
        read: Operand = source.region(*shape, *start)
        if self.converts:
            conversion = self.epilogue(core, self.target.element, shape[1], quant)
            written = self._destination(core, target, shape, end)
            work = transfer(self.source, self.target, shape)
            return flat_write(core, conversion.task(self.site, work, read, written))
        _require_inside(target, shape, end)
        if self.to_scales and not is_bound(target):
            target.rebind(scale_buffer(core, self.target), target.address)
        if (
            self.to_operand
            and shape != self._whole
            and target.type.compact != "normal"
            and all(shape)
        ):
            rows = min(self.target.rows, self.source.rows - start[0])
            cols = min(self.target.cols, self.source.cols - start[1])
            if (rows, cols) != shape:
                shape = rows, cols
                read = _WithMargin(source.region(*shape, *start), read)
        written = target.region(*shape, *end)
        if self.compute is copy:
            read, written = ends_of_copy(read, written)
        task = Task(self.site, self.unit, self.work(shape), self.compute, [read], [written])
        return task if self.unit == "V" else flat_write(core, task)

    def _destination(self, core: AICore, target: Tile, shape: Pair, corner: Pair) -> Operand:
        """In a dual mode, each vector core gets half of the rectangle at the target's address."""
        if len(self.cores) > 1:
            if shape[self.split_axis] % 2:
                raise KernelError(f"{shape[0]}x{shape[1]} cannot be split between two cores")
            shape = (shape[0], shape[1] // 2) if self.split_axis else (shape[0] // 2, shape[1])
        _require_inside(target, shape, corner)
        if self.cores == (0,):
            return target.region(*shape, *corner)
        twins = [target.twin(vector_buffer(core, index)) for index in self.cores]
        return Joined([twin.region(*shape, *corner) for twin in twins], self.split_axis)


class _WithMargin:
    """A load into L0 takes its whole tile, though only the valid part has to mean anything."""

    def __init__(self, whole: Operand, valid: Operand) -> None:
        self.load, self.store, self.invalidate = whole.load, whole.store, whole.invalidate
        self._valid = valid

    @property
    def stale(self) -> bool:
        return self._valid.stale

    def accesses(self, kind: AccessKind) -> list[Access]:
        return self._valid.accesses(kind)


def transfer(source: TileType, target: TileType, shape: Pair) -> Transfer:
    """The work of moving a rectangle between buffers. A burst is a row, a column or a strip."""
    stored = in_elements(target, *shape)
    size = stored[0] * stored[1] * (1 if holds_scales(target) else target.element.size)
    axis = packed_axis(target)
    boxed = [type.slayout != "none_box" for type in (source, target)]
    bursts = stored[1 - axis]
    if all(boxed):
        bursts = blocks(stored[axis] * target.element.size, FRACTAL_ROW_BYTES)
    reshapes = packed_axis(source) != axis or boxed[0] != boxed[1]
    return Transfer(source.space, target.space, size, bursts, reshapes)


def _element_function(node: Node, source: TileType, target: TileType) -> Callable[[Array], Array]:
    old, new = source.element, target.element
    if old.packed > 1 and packed_axis(source) != packed_axis(target):
        return partial(repack, packed_axis(source))
    if old is new or holds_scales(target):
        return copy
    if old.size == new.size:
        return lambda values: values.view(new.dtype)
    if target.space == "bt":
        return lambda values: convert(values, old, new)
    raise InputError(f"{node.name} cannot convert {old} to {new}", hint="use pto.tcvt")


def repack(axis: int, pairs: Array) -> Array:
    """The same 4-bit values, paired along the other axis than the given one."""
    if axis:
        return pack_nibbles(unpack_nibbles(pairs).T).T
    return pack_nibbles(unpack_nibbles(pairs.T).T)


def _require_inside(tile: Tile, shape: Pair, corner: Pair) -> None:
    (rows, cols), (top, left), type = shape, corner, tile.type
    if rows and cols and not (0 <= top <= type.rows - rows and 0 <= left <= type.cols - cols):
        raise KernelError(
            f"{rows}x{cols} elements at [{top}, {left}] do not fit in {tile.name}, "
            f"which is {type.rows}x{type.cols}",
            kind="out-of-bounds",
        )


def _route(node: Node, fixed: int) -> tuple[Route, int]:
    """An op's route, and where its target stands among the operands after the `fixed` first."""
    count = node.require_operands(fixed + 1, fixed + 2, fixed + 3)
    position = node.span("outs").start or fixed
    source, target = node.operand_type(0, TileType), node.operand_type(position, TileType)
    return Route(node, source, target, count - fixed - 1), position - fixed


@ops.issue("pto.tmov", "pto.tmov.fp")
def tmov(node: Node) -> Step:
    """`target[i, j] = source[i, j]`."""
    if node.operand_type(0, TileType).space == "ub" and len(node.operands) == 3:
        return _pack_exponents(node)
    route, position = _route(node, 1)

    def step(core: AICore, source: Tile, *rest: Any) -> Task:
        target, quant = rest[position], rest[:position] + rest[position + 1 :]
        if route.to_operand:
            shape = target.shape
        elif len(route.cores) > 1:
            shape = source.shape
        else:
            shape = min(source.shape[0], target.shape[0]), min(source.shape[1], target.shape[1])
        return route.task(core, source, target, shape, _ORIGIN, _ORIGIN, *quant)

    return step


@ops.issue("pto.textract", "pto.textract_fp")
def textract(node: Node) -> Step:
    """`target[i, j] = source[top + i, left + j]` in the target's valid region."""
    route, position = _route(node, 3)
    scale = (1, 1) if len(route.cores) == 1 else (1, 2) if route.split_axis else (2, 1)

    is_nz = (route.source.blayout, route.source.slayout) == ("col_major", "row_major")
    flips = route.target.space == "l0b" and is_nz and expands_with_tilelib(node)

    def step(core: AICore, source: Tile, top: int, left: int, *rest: Any) -> Task:
        target, quant = rest[position], rest[:position] + rest[position + 1 :]
        if flips:
            source, top, left = _untransposed(node, core, source), left, top
        shape = target.shape[0] * scale[0], target.shape[1] * scale[1]
        return route.task(core, source, target, shape, (top, left), _ORIGIN, *quant)

    return step


def _untransposed(node: Node, core: AICore, tile: Tile) -> Tile:
    """TileLib copies an NZ tile's fractals into L0B as they are, so rows become columns."""
    message = f"TileLib's {node.name} gives L0B the transpose of {tile.name}, unlike pto-isa's"
    hint = "pto.tmov gives the tile itself with both"
    core.device.report(Finding("layout", "warning", message, (node.site.location,), hint))
    type = replace(tile.type, rows=tile.type.cols, cols=tile.type.rows)
    return Tile(type, tile.space, tile.address, tile.shape, tile.name, tile.layout.transposed)


@ops.issue("pto.tinsert", "pto.tinsert_fp")
def tinsert(node: Node) -> Step:
    """`target[top + i, left + j] = source[i, j]` in the source's valid region."""
    route, position = _route(node, 3)
    node.choice("tinsertMode", dict.fromkeys((None, "split2", "split4")))
    wide = route.converts and route.target.element.size == route.source.element.size
    unsplit = None
    if wide and route.target.slayout == "row_major" and expands_with_tilelib(node):
        # TileLib leaves the fixpipe's channel split off, so strips stay 16 elements wide.
        unsplit = layout_of(replace(route.target, fractal=2 * FRACTAL_BYTES))

    def step(core: AICore, source: Tile, top: int, left: int, *rest: Any) -> Task:
        target, quant = rest[position], rest[:position] + rest[position + 1 :]
        if unsplit:
            target = Tile(
                target.type, target.space, target.address, target.shape, target.name, unsplit
            )
        return route.task(core, source, target, source.shape, _ORIGIN, (top, left), *quant)

    return step


def _pack_exponents(node: Node) -> Step:
    """The `tmov` with a scratch tile, which lays E8M0 exponents out as fragments in UB."""
    axis = node.choice("grpAxis", {"axis0": 0, "axis1": 1}, "axis1")
    position = node.span("outs").start or 1

    def step(core: AICore, source: Tile, *rest: Tile) -> Task:
        target = rest[position - 1]
        rows, groups = target.shape if axis else source.shape[::-1]
        padded = round_up(rows, FRACTAL_ROWS), groups
        read = source.pointer.window(U8, (rows, groups), (groups, 1))
        if not axis:
            read = source.pointer.window(U8, (rows, 1), (groups, rows))
        written = matrix(
            target.space, target.address, U8.dtype, scales(*padded), padded, name=target.name
        )
        work = TileWork("gather", "copy", U8.name, U8.bits, 1, rows * groups, rows * groups)
        margins = (0, padded[0] - rows), (0, 0)
        return Task(node.site, "V", work, np.pad, [read], [written], [margins])

    return step
