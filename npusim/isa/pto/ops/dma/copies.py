"""Copies between GM, UB and L1. Each wrapper does what the raw op that ptoas makes of it does."""

from collections.abc import Sequence
from typing import Any

from npusim.base.errors import KernelError
from npusim.core.task import Task
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.hardware.atomic import atomic, atomic_mode
from npusim.isa.pto.hardware.bursts import Bursts, Padding, Repeat, repeats_of
from npusim.isa.pto.hardware.ctrl import Control, bit_pattern
from npusim.isa.pto.hardware.l2_hints import with_cache_control
from npusim.isa.pto.hardware.layout_records import flat_write
from npusim.isa.pto.hardware.route import PIPES
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, Pointer, element_of, require_route, vector_buffer
from npusim.isa.pto.ir.facts import Facts, Rule
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.operand_rules import outside, pointers, same_width
from npusim.isa.pto.ops.dma.registers import Path, pad_type
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(explicit_sync=True, rules=(pointers(2), same_width))


def _cache_control(node: Node) -> str | None:
    given = node.group("l2_cache_ctl").values
    return outside(given[0], "l2_cache_ctl", 0, 15) if given else None


def _padding(node: Node) -> str | None:
    given = node.group("pad").values
    return pad_type(given[0]) if given else None


def _looped(
    core: AICore, path: str, source: Buffer, target: Buffer, length: int, repeats: Sequence[Repeat]
) -> Bursts:
    return Bursts(source.pointer, target.pointer, length, core.state(Path, path).around(repeats))


@ops.issue("pto.mte_gm_ub", pipe="MTE2", copies_in=True, rules=(pointers(2), same_width, _padding))
def mte_gm_ub(node: Node) -> Step:
    require_route(node, "gm", "ub")
    size, pad = element_of(node, 0).size, node.group("pad").values
    pad_format = node.operand_type(node.span("pad").start, Format) if pad else None

    def step(
        core: AICore, source: Buffer, target: Buffer, cache: int, length: int, *rest: Any
    ) -> Task:
        loops = rest[: len(rest) - len(pad)]
        bursts = _looped(core, "outtoub", source, target, length, repeats_of(loops))
        if pad_format is None:
            return with_cache_control(bursts.task(core, node.site, node.pipe), cache)
        value, *counts = rest[len(loops) :]
        left, right = counts or (0, 0)
        path = core.state(Path, "outtoub")
        path.pad_value = bit_pattern(value, pad_format)
        padding = Padding(size, left, right, path.pad_bytes(size))
        return with_cache_control(bursts.padded_task(core, node.site, node.pipe, padding), cache)

    return step


@ops.issue("pto.copy_gm_to_ubuf", pipe="MTE2", copies_in=True)
def copy_gm_to_ubuf(node: Node) -> Step:
    require_route(node, "gm", "ub")
    node.ignore("has_pad", "layout", "ub_pad", "data_select_bit")
    size = element_of(node, 0).size

    def step(core: AICore, source: Buffer, target: Buffer, *controls: int) -> Task:
        _sid, count, length, left, right, use_pad_value, cache, gm_stride, ub_stride = controls
        repeat = Repeat(count, gm_stride, ub_stride)
        bursts = _looped(core, "outtoub", source, target, length, [repeat])
        if not (use_pad_value or left or right):
            return with_cache_control(bursts.task(core, node.site, node.pipe), cache)
        value = core.state(Path, "outtoub").pad_bytes(size) if use_pad_value else None
        padding = Padding(size, left, right, value)
        return with_cache_control(bursts.padded_task(core, node.site, node.pipe, padding), cache)

    return step


def _store(node: Node, core: AICore, bursts: Bursts) -> Task:
    mode = atomic_mode(core.state(Control).value)
    if mode is None:
        return bursts.task(core, node.site, node.pipe)
    if bursts.length % mode[0].size:
        raise KernelError(f"an atomic {mode[0]} store cannot have bursts of {bursts.length} bytes")
    return bursts.task(core, node.site, node.pipe, atomic(bursts.written(), *mode))


@ops.issue("pto.mte_ub_gm", pipe="MTE3", rules=(pointers(2), same_width, _cache_control))
def mte_ub_gm(node: Node) -> Step:
    require_route(node, "ub", "gm")
    cache = node.span("l2_cache_ctl")

    def step(core: AICore, *operands: Any) -> Task:
        source, target, length, *loops = operands[: cache.start] + operands[cache.stop :]
        bursts = _looped(core, "ubtoout", source, target, length, repeats_of(loops))
        (control,) = operands[cache.start : cache.stop] or (0,)
        return with_cache_control(_store(node, core, bursts), control)

    return step


@ops.issue("pto.copy_ubuf_to_gm", pipe="MTE3")
def copy_ubuf_to_gm(node: Node) -> Step:
    """Copy from UB to GM. A2 and A3 move whole blocks, unless it is marked as byte-granular."""
    require_route(node, "ub", "gm")
    node.ignore("layout")
    is_exact = node.machine.is_a5 or node.attribute("vpto.byte_granular")
    unit = 1 if is_exact else BLOCK_BYTES

    def step(core: AICore, source: Buffer, target: Buffer, *controls: int) -> Task:
        _sid, count, length, cache, gm_stride, ub_stride = controls
        length -= length % unit
        repeat = Repeat(count, ub_stride, gm_stride)
        bursts = _looped(core, "ubtoout", source, target, length, [repeat])
        return with_cache_control(_store(node, core, bursts), cache)

    return step


@ops.issue("pto.mte_gm_l1", pipe="MTE2")
@ops.issue("pto.copy_gm_to_cbuf", pipe="MTE2", rules=())
def gm_to_l1(node: Node) -> Step:
    require_route(node, "gm", "l1")

    def wrapper(core: AICore, source: Buffer, target: Buffer, length: int, *loops: int) -> Task:
        bursts = _looped(core, "outtol1", source, target, length, repeats_of(loops))
        return flat_write(core, bursts.task(core, node.site, node.pipe))

    def raw(core: AICore, source: Buffer, target: Buffer, *controls: int) -> Task:
        count, length, gm_stride, l1_stride = controls
        return wrapper(core, source, target, length, count, gm_stride, l1_stride)

    return wrapper if node.name == "pto.mte_gm_l1" else raw


def _between(source: str, target: str, *rules: Rule) -> Facts:
    pipe = PIPES[source, target]
    return Facts(pipe=pipe, routes={(source, target): pipe}, rules=(pointers(2), *rules))


_ON_CHIP = {
    "pto.mte_ub_ub": _between("ub", "ub"),
    "pto.mte_ub_l1": _between("ub", "l1"),
    "pto.mte_l1_ub": _between("l1", "ub", same_width),
    "pto.copy_ubuf_to_ubuf": _between("ub", "ub"),
    "pto.copy_ubuf_to_cbuf": _between("ub", "l1"),
    "pto.copy_cbuf_to_ubuf": _between("l1", "ub", same_width),
}


@ops.issue(_ON_CHIP)
def copy_on_chip(node: Node) -> Step:
    """Copy on chip, counting in blocks. The manual says bytes for `mte_l1_ub`; ptoas does not."""
    origin, destination = next(iter(node.facts.routes or {}))
    unit = node.pipe
    require_route(node, origin, destination)

    def task(core: AICore, source: Pointer, target: Pointer, blocks: int, *loops: int) -> Task:
        repeats = repeats_of(loops)
        bursts = Bursts.of_blocks(source, target, blocks, repeats[0])
        bursts = bursts._replace(repeats=[*bursts.repeats, *repeats[1:]])
        return flat_write(core, bursts.task(core, node.site, unit))

    def wrapper(core: AICore, source: Buffer, target: Buffer, blocks: int, *loops: int) -> Task:
        return task(core, source.pointer, target.pointer, blocks, *loops)

    def raw(core: AICore, source: Buffer, target: Buffer, *controls: int) -> Task:
        sub_block, count, blocks, source_gap, target_gap = controls
        start = target.pointer
        if origin == "l1":
            start = start._replace(space=vector_buffer(core, sub_block))
        return task(core, source.pointer, start, blocks, count, source_gap, target_gap)

    return wrapper if node.name.startswith("pto.mte") else raw
