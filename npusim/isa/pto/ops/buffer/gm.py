"""Tile loads and stores."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.core.task import Operand, Task, copy
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.atomic import atomic
from npusim.isa.pto.hardware.fixpipe_options import Epilogue, pick
from npusim.isa.pto.hardware.layout_records import Shaped, layout_records
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.unit_flags import PHASES, obey_unit_flags
from npusim.isa.pto.hardware.values import Tile, View, holds_scales, packed_axis
from npusim.isa.pto.ir.clauses import Clauses
from npusim.isa.pto.ir.library import pad_value
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.buffer.mapping import Mapping, map_view
from npusim.isa.pto.syntax.types import MemRefType, TileType, ViewType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.isa.tile.indexing import padded
from npusim.memory.layout import FRACTAL_ROWS, SCALE_GROUPS, Pair, blocks, round_up

ops = OpTable()
_ATOMICS = {"atomic_none": None, "atomic_add": "add"}
_MAPPINGS_KEPT = 64
_PADDING_CLAUSES = (
    *("pad_mode", "pad_value", "left_padding_num", "right_padding_num"),
    *("init_out_buffer", "init_condition"),
)


def _view_element(node: Node, index: int, tile: TileType) -> Format:
    type = node.operands[index].type
    element = (type if isinstance(type, MemRefType) else node.operand_type(index, ViewType)).element
    if tile.space != "l0c" and element.size != tile.element.size:
        raise InputError(f"{node.name} cannot convert between {element} and {tile.element}")
    return element


def _mapper(
    node: Node, type: TileType, element: Format, *, loads: bool
) -> Callable[[AICore, View, Tile], Mapping]:
    """Maps the views of one static op, which seldom change anything but their address."""
    cached = lru_cache(_MAPPINGS_KEPT)(partial(map_view, type, element, loads))

    def mapping(core: AICore, view: View, tile: Tile) -> Mapping:
        found = cached(tile.shape, view.shape, view.strides, view.layout)
        if found.warning:
            message = f"{tile.name} is {tile.shape[0]}x{tile.shape[1]}, but {found.warning}"
            core.device.report(Finding("layout", "warning", message, (node.site.location,)))
        return found

    return mapping


def _pad_value(node: Node, type: TileType) -> Array | None:
    """What a load writes up to the next 32 bytes. Those into L1 always pad."""
    if holds_scales(type) or (type.pad == "null" and type.space != "l1"):
        return None
    if type.pad in ("null", "zero") or type.slayout != "none_box":
        return np.zeros((), type.element.dtype)
    return pad_value(node, type.pad, type.element)


@ops.issue("pto.tload", pipe="MTE2", copies_in=True)
@ops.issue("pto.tprefetch", pipe="MTE2")
def tload(node: Node) -> Step:
    """`tile[i, j] = view[i, j]` in the valid region."""
    dropped = _padding_clauses(node)
    node.ignore("layout")
    site, type = node.site, node.operand_type(1, TileType)
    _view_element(node, 0, type)
    mapper, filler = _mapper(node, type, type.element, loads=True), _pad_value(node, type)
    axis, limit = packed_axis(type), (type.rows, type.cols)
    block = BLOCK_BYTES // type.element.size * (1 if type.space == "ub" else type.element.packed)

    def step(core: AICore, view: View, tile: Tile, *_padding: object) -> Task:
        if dropped:
            core.device.report(dropped)
        mapping = mapper(core, view, tile)
        source, shape = mapping.operand(view.base), mapping.shape
        if filler is None or shape[axis] % block == 0:
            task = Task(site, node.pipe, mapping.work, copy, [source], [tile.region(*shape)])
        else:
            length = min(round_up(shape[axis], block), limit[axis])
            target = tile.region(*((shape[0], length) if axis else (length, shape[1])))
            padding = target.shape, filler
            task = Task(site, node.pipe, mapping.work, padded, [source], [target], padding)
        if type.space == "l1" and (records := layout_records(core)):
            records.note(task, _shape_in_l1(node, tile, shape))
        return task

    return step


def _padding_clauses(node: Node) -> Finding | None:
    """A warning, if a load has clauses that ptoas accepts and then leaves out of its code."""
    clauses = Clauses(node, "ins", "outs", *_PADDING_CLAUSES)
    node.require_operands(2 + sum(len(clauses.values(word)) for word in _PADDING_CLAUSES))
    given = [
        word for word in _PADDING_CLAUSES if node.attribute(word) or any(node.group(word).items)
    ]
    if not given:
        return None
    message = f"ptoas generates nothing for {', '.join(given)}, so npusim ignores it too"
    hint = "give the tile's type a pad, or use pto.tfillpad"
    return Finding("layout", "warning", message, (node.site.location,), hint)


def _shape_in_l1(node: Node, tile: Tile, shape: Pair) -> Shaped | None:
    type = tile.type
    axis = packed_axis(type)
    along, across, layout = shape[axis], shape[1 - axis], tile.layout
    if holds_scales(type) and across > 1:
        strips, rows = blocks(across, FRACTAL_ROWS), blocks(along, SCALE_GROUPS)
        return Shaped(node.site, tile.address, strips, rows, layout[1 - axis].outer)
    if type.slayout in ("none_box", type.blayout):
        return None
    strips = blocks(along, layout[axis].box * type.element.packed)
    return Shaped(node.site, tile.address, strips, across, layout[axis].outer)


@ops.issue("pto.tstore", "pto.tstore_fp", "pto.tstore.fp")
def tstore(node: Node) -> Step:
    """`view[i, j] = tile[i, j]` in the valid region, through the fixpipe from an accumulator."""
    count = node.require_operands(2, 3, 4)
    node.ignore("layout")
    site, type = node.site, node.operand_type(0, TileType)
    position = node.span("outs").start or 1
    element = _view_element(node, position, type)
    epilogue = Epilogue(node, type.space, count - 2)
    operation = node.choice("atomicType", _ATOMICS, "atomic_none")
    phase = node.choice("stPhase", PHASES, "unspecified")
    mapper = _mapper(node, type, element if type.space == "l0c" else type.element, loads=False)

    def step(core: AICore, tile: Tile, *rest: Any) -> Task:
        view, quant = pick(rest, position - 1)
        mapping = mapper(core, view, tile)
        source = tile.region(*mapping.shape)
        target: Operand = mapping.operand(view.base)
        if operation:
            target = atomic(target, element, operation)
        if type.space != "l0c":
            return Task(site, "MTE3", mapping.work, copy, [source], [target])
        conversion = epilogue(core, element, mapping.shape[1], quant)
        task = conversion.task(site, mapping.work, source, target)
        if phase:
            obey_unit_flags(core, task, source, phase)
        return task

    return step
