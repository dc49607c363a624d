"""Tile loads and stores."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from npusim.base.errors import InputError, KernelError
from npusim.base.finding import Finding
from npusim.core.task import Operand, Task, copy
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.atomic import atomic, atomic_mode
from npusim.isa.pto.hardware.ctrl import ATOMIC_TYPE, Control
from npusim.isa.pto.hardware.fixpipe_options import Epilogue, pick
from npusim.isa.pto.hardware.gm_source import read_from
from npusim.isa.pto.hardware.l2_hints import bypasses_l2
from npusim.isa.pto.hardware.layout_records import Shaped, layout_records
from npusim.isa.pto.hardware.packing import check_packing
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.unit_flags import obey_unit_flags, unit_flag_mode
from npusim.isa.pto.hardware.values import Tile, View, holds_scales, is_nz, packed_axis
from npusim.isa.pto.ir.clauses import Clauses
from npusim.isa.pto.ir.facts import by_target
from npusim.isa.pto.ir.kinds import INTEGER
from npusim.isa.pto.ir.library import follows_tilelib, pad_value
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import in_space
from npusim.isa.pto.ops.buffer import transfer_rules as rules
from npusim.isa.pto.ops.buffer.burst_limits import misfit
from npusim.isa.pto.ops.buffer.mapping import Mapping, map_view
from npusim.isa.pto.syntax.types import MemRefType, TileType, ViewType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.isa.tile.indexing import padded
from npusim.memory.layout import FRACTAL_ROWS, SCALE_GROUPS, Pair, blocks, round_up

ops = OpTable(repeatable=True)
_LOAD = rules.partition, in_space("ub l1", 1)
_STORE_ROUTES = {("ub", "gm"): "MTE3", ("l0c", "gm"): "FIX"}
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
    """Make a cached `map_view` for one static op, whose views seldom change but in address."""
    uncached = bypasses_l2(node)
    # ptoas may take an NZ view for ND, but TileLib picks its template by the tile in UB.
    is_guessed = "pto.inferred_layout" in node.operation.attributes
    goes_by_tile = is_guessed and type.space == "ub" and is_nz(type) and follows_tilelib(node)

    @lru_cache(_MAPPINGS_KEPT)
    def checked(name: str, valid: Pair, *view: Any) -> tuple[Mapping, Finding | None]:
        found = map_view(type, element, loads, valid, *view)
        found = found._replace(work=found.work._replace(uncached=uncached))
        described = f"{name} is {valid[0]}x{valid[1]}"
        if found.warning:
            return found, node.finding("layout", "warning", f"{described}, but {found.warning}")
        if fault := misfit(type, found, is_a5=node.machine.is_a5, loads=loads):
            message = f"the card cannot move {name} as this view says: {fault.effect}"
            return found, node.finding("device", fault.severity, message, fault.hint)
        if _follows_view(node, type, found, loads=loads):
            message = (
                f"{described}, and npusim moves only that; the card takes its bursts from the "
                f"view, which is {found.whole[0]}x{found.whole[1]}"
            )
            return found, node.finding("device", "warning", message, "give both the same shape")
        return found, None

    def mapping(core: AICore, view: View, tile: Tile) -> Mapping:
        layout = None if goes_by_tile else view.layout
        found, finding = checked(tile.name, tile.shape, view.shape, view.strides, layout)
        if finding:
            core.device.report(finding)
        return found

    return mapping


def _follows_view(node: Node, type: TileType, mapping: Mapping, *, loads: bool) -> bool:
    """Whether a view that is larger than the valid region makes pto-isa move the wrong bytes.

    It counts bursts by the view, which spoils GM in a store. A2 and A3 also take the gap from it.
    """
    if type.slayout != "none_box" or 0 in mapping.stored or follows_tilelib(node):
        return False
    axis = packed_axis(type)
    more, longer = (mapping.whole[each] > mapping.stored[each] for each in (1 - axis, axis))
    shifted = longer and mapping.stored[1 - axis] > 1 and not node.machine.is_a5
    return shifted or (more and not loads)


def _pad_value(node: Node, type: TileType) -> Array | None:
    """The element that a load pads each burst to 32 bytes with, if any. Loads to L1 always pad."""
    if holds_scales(type) or (type.pad == "null" and type.space != "l1"):
        return None
    if type.pad in ("null", "zero") or type.slayout != "none_box":
        return np.zeros((), type.element.dtype)
    return pad_value(node, type.pad, type.element)


@ops.issue(
    "pto.tload",
    pipe="MTE2",
    copies_in=True,
    types=rules.MOVABLE,
    typed_operand=1,
    rules=by_target(a3=_LOAD, a5=(rules.partition, rules.loadable_on_a5)),
)
@ops.issue("pto.tprefetch", pipe="MTE2", types=rules.MOVABLE, typed_operand=1, rules=_LOAD)
def tload(node: Node) -> Step:
    """`tile[i, j] = view[i, j]` in the valid region.

    A cache hint changes no value: `offset` leads to an uncached alias of the same bytes.
    """
    dropped = _padding_clauses(node)
    node.ignore("layout")
    site, type = node.site, node.operand_type(1, TileType)
    _view_element(node, 0, type)
    mapper, filler = _mapper(node, type, type.element, loads=True), _pad_value(node, type)
    axis, limit = packed_axis(type), (type.rows, type.cols)
    block = BLOCK_BYTES // type.element.size * (1 if type.space == "ub" else type.element.packed)

    def step(core: AICore, view: View, tile: Tile, *_clauses: object) -> Task:
        if dropped:
            core.device.report(dropped)
        mapping = mapper(core, view, tile)
        source, shape = read_from(core, view.base, mapping.operand), mapping.shape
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


@ops.value("pto.get_l2_cache_offset", pure=True)
def get_l2_cache_offset(node: Node) -> Step:
    """Give the distance to GM's uncached alias: 0, as on a card whose driver has mapped none."""
    return lambda core: 0


def _padding_clauses(node: Node) -> Finding | None:
    """A warning, if a load has clauses that ptoas accepts and then leaves out of its code."""
    clauses = Clauses(node, "ins", "outs", "offset", *_PADDING_CLAUSES)
    optional = (clauses.values(word) for word in ("offset", *_PADDING_CLAUSES))
    node.require_operands(2 + sum(map(len, optional)))
    for offset in clauses.values("offset"):
        node.require(offset, INTEGER)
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


@ops.issue(
    "pto.tstore",
    "pto.tstore_fp",
    "pto.tstore.fp",
    routes=by_target(a3=_STORE_ROUTES | {("l1", "gm"): "MTE3"}, a5=_STORE_ROUTES),
    types=rules.MOVABLE,
    rules=(rules.partition, rules.has_route, rules.factors_in_fb, rules.fills_view, rules.storable),
)
def tstore(node: Node) -> Step:
    """`view[i, j] = tile[i, j]` in the valid region, through the fixpipe from an accumulator."""
    count = node.require_operands(2, 3, 4)
    node.ignore("layout")
    site, type = node.site, node.operand_type(0, TileType)
    position = node.span("outs").start or 1
    element = _view_element(node, position, type)
    epilogue = Epilogue(node, type, element, count - 2)
    operation = node.choice("atomicType", _ATOMICS, "atomic_none")
    phase = unit_flag_mode(node, "stPhase")
    mapper = _mapper(node, type, element if type.space == "l0c" else type.element, loads=False)

    def step(core: AICore, tile: Tile, *rest: Any) -> Task:
        view, quant = pick(rest, position - 1)
        mapping = mapper(core, view, tile)
        source = tile.region(*mapping.shape)
        target: Operand = mapping.operand(view.base)
        control = core.state(Control)
        if operation:
            target = atomic(target, element, operation)
            control.set(ATOMIC_TYPE, 0, site)  # pto-isa ends with set_atomic_none.
        elif mode := atomic_mode(control.value):
            if mode[0].size != element.size:
                raise KernelError(f"an atomic {mode[0]} store cannot write {element}")
            target = atomic(target, *mode)
        if type.space != "l0c":
            return Task(site, "MTE3", mapping.work, copy, [source], [target])
        check_packing(core, site, tile, mapping.shape)
        conversion = epilogue(core, mapping.shape[1], quant)
        task = conversion.task(site, mapping.work, source, target)
        if phase:
            obey_unit_flags(core, task, source, phase)
        return task

    return step
