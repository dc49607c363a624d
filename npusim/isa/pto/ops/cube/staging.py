"""Micro-instructions that prepare L1, the bias table and the fixpipe's parameter tables."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npusim.base.errors import InputError, KernelError
from npusim.core.task import Task, flows
from npusim.core.work.aicore import BLOCK_BYTES, Transfer
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import F32, U16, U32, Array, Format
from npusim.isa.pto.hardware.bursts import Bursts, Repeat
from npusim.isa.pto.hardware.ctrl import Field
from npusim.isa.pto.hardware.gm_source import read_from
from npusim.isa.pto.hardware.l2_hints import with_cache_control
from npusim.isa.pto.hardware.layout_records import Shaped, flat_write, layout_records
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, element_of, require_aligned, require_route
from npusim.isa.pto.ir.clauses import Clauses
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.operand_rules import pointers, same_width
from npusim.isa.pto.ops.cube import micro_rules as rules
from npusim.isa.pto.ops.cube.registers import Registers, parameter_table
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.layout import blocks, round_up
from npusim.memory.window import runs

ops = OpTable(explicit_sync=True)

_NZ_FIELDS = [Field(low, 16) for low in (0, 16, 32, 48)]
"""A `Placement`, in the register `mte2_nz_para`."""
_SMALL_C0 = 4
_TABLE_BLOCKS = {"a5": {"bt": 32, "fb": 64}, "a3": {"bt": 64, "fb": 128}}
"""Bytes in the unit of a table load, as in pto-isa's TMov.hpp."""


@flows("move")
def _zero_extended(values: Array, padded: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    result = np.zeros(padded, values.dtype)
    result[tuple(map(slice, values.shape))] = values
    return result.reshape(shape)


class Matrices(NamedTuple):
    """What a fractal load reads. Its strides count bytes."""

    rows: int
    cols: int
    pitch: int
    matrix_stride: int
    small_c0: int


class Placement(NamedTuple):
    """Where a fractal load writes: how many matrices, and its strides in blocks of 32 bytes."""

    matrices: int
    row_stride: int
    strip_stride: int
    matrix_stride: int


def _to_nz(
    node: Node, *, by_column: bool
) -> Callable[[AICore, Buffer, Buffer, Matrices, Placement], Task]:
    """Make a load that cuts matrices into strips of 32 bytes a row, and zero-pads the last."""
    require_route(node, "gm", "l1")
    element = element_of(node, 0)
    size = element.size

    def load(
        core: AICore, source: Buffer, target: Buffer, given: Matrices, placement: Placement
    ) -> Task:
        rows, cols, count = given.rows, given.cols, placement.matrices
        row_step, strip_step, matrix_step = (stride * BLOCK_BYTES for stride in placement[1:])
        down, across = (size, given.pitch) if by_column else (given.pitch, size)
        steps = (count, given.matrix_stride), (rows, down), (cols, across)
        read = read_from(core, source.pointer, lambda start: start.window(element, *steps))
        work = Transfer("gm", "l1", count * rows * cols * size, runs(size, read.dims), True)
        width = BLOCK_BYTES // size
        if given.small_c0:
            if cols > _SMALL_C0:
                raise KernelError(f"small-C0 mode takes at most {_SMALL_C0} columns, not {cols}")
            width, row_step = _SMALL_C0, _SMALL_C0 * size
            rows = round_up(rows, BLOCK_BYTES // row_step)
        start, strips = target.pointer, blocks(cols, width)
        require_aligned(start)
        dims = (count, matrix_step), (rows, row_step), (strips, strip_step), (width, size)
        written = start.window(element, *dims)
        sizes = (count, rows, strips * width), written.shape
        task = Task(node.site, node.pipe, work, _zero_extended, [read], [written], sizes)
        if records := layout_records(core):
            shaped = Shaped(node.site, start.address, strips, rows, strip_step)
            records.note(task, shaped if count == 1 and row_step == BLOCK_BYTES else None)
        return task

    return load


@ops.issue(
    "pto.mte_gm_l1_frac", pipe="MTE2", rules=(pointers(2), same_width, rules.fractal_geometry)
)
def mte_gm_l1_frac(node: Node) -> Step:
    node.require_operands(11, 12)
    clauses = Clauses(node, "nd2nz", "dn2nz", "shape", "src_layout", "dst_group", "ctrl")
    load = _to_nz(node, by_column="dn2nz" in clauses)

    def step(core: AICore, *operands: Any) -> Task:
        rows, cols = clauses.operands("shape", operands)
        pitch, *outer = clauses.operands("src_layout", operands)
        cache, small_c0 = clauses.operands("ctrl", operands)
        given = Matrices(rows, cols, pitch, outer[0] if outer else 0, small_c0)
        placement = Placement(*clauses.operands("dst_group", operands))
        return with_cache_control(load(core, operands[0], operands[1], given, placement), cache)

    return step


@ops.issue("pto.copy_gm_to_cbuf_multi_nd2nz", "pto.copy_gm_to_cbuf_multi_dn2nz", pipe="MTE2")
def copy_gm_to_cbuf_multi(node: Node) -> Step:
    load = _to_nz(node, by_column=node.name.endswith("dn2nz"))

    def step(core: AICore, source: Buffer, target: Buffer, *controls: int) -> Task:
        _sid, pitch, cache, rows, cols, outer, small_c0 = controls
        register = core.state(Registers)["mte2_nz_para"]
        placement = Placement(*(field.of(register) for field in _NZ_FIELDS))
        given = Matrices(rows, cols, pitch, outer, small_c0)
        return with_cache_control(load(core, source, target, given, placement), cache)

    return step


@ops.issue(
    "pto.raw_fill_l1",
    "pto.create_cbuf_matrix",
    pipe="MTE2",
    rules=(pointers(1), rules.fill_geometry),
)
def fill_l1(node: Node) -> Step:
    require_route(node, "l1")
    word = node.choice("fill_word_bits", {16: U16, 32: U32})

    def raw(core: AICore, target: Buffer, pattern: int, count: int, length: int, gap: int) -> Task:
        start = target.pointer
        require_aligned(start)
        dims = (count, (length + gap) * BLOCK_BYTES), (length * BLOCK_BYTES // word.size, word.size)
        work = Transfer("l1", "l1", count * length * BLOCK_BYTES, count)
        filler = [Field(0, word.bits).of(pattern)]
        task = Task(node.site, node.pipe, work, np.asarray, [], [start.window(word, *dims)], filler)
        return flat_write(core, task)

    def wrapper(core: AICore, target: Buffer, offset: int, *controls: int) -> Task:
        return raw(core, target.pointer.plus(offset), *controls)

    if node.name == "pto.create_cbuf_matrix":
        return raw
    node.require_operands(6)
    return wrapper


def _table_block(node: Node, table: str) -> int:
    return _TABLE_BLOCKS.get(node.machine["generation"], _TABLE_BLOCKS["a3"])[table]


def _widen(element: Format, converts: bool, data: Array) -> Array:
    halves = np.ascontiguousarray(data).view(element.dtype)
    wide = decode(halves, element) if converts else halves.view(np.uint16).astype(np.uint32)
    return wide.view(np.uint8)


@ops.issue("pto.mte_l1_bt", pipe="MTE1", rules=(pointers(2), rules.bias_types))
@ops.issue("pto.copy_cbuf_to_bt", pipe="MTE1")
def l1_to_bias_table(node: Node) -> Step:
    """Copy to the bias table, whose slots have 32 bits, so that 16-bit values are widened."""
    require_route(node, "l1", "bt")
    element, block = element_of(node, 0), _table_block(node, "bt")
    raw = node.name == "pto.copy_cbuf_to_bt"
    if element.size not in (U16.size, F32.size):
        raise InputError(f"a bias cannot be {element}")

    def step(core: AICore, source: Buffer, target: Buffer, *controls: int) -> Task:
        if raw:
            converts, count, length, source_gap, target_gap = controls
        else:
            length, count, source_gap, target_gap = controls
            converts = 1
        growth = F32.size // element.size
        gaps = Repeat(count, source_gap, target_gap + length * (growth - 1))
        bursts = Bursts.of_blocks(source.pointer, target.pointer, length, gaps, block)
        task = bursts.task(core, node.site, node.pipe, bursts.written(bursts.length * growth))
        if growth > 1:
            task.compute = partial(_widen, element, bool(converts) or element.name == "bf16")
        return task

    return step


@ops.issue("pto.mte_l1_fb", pipe="FIX", rules=(pointers(2), rules.into_fb))
@ops.issue("pto.copy_cbuf_to_fbuf", pipe="FIX")
def l1_to_fixpipe_table(node: Node) -> Step:
    require_route(node, "l1")
    block, raw = _table_block(node, "fb"), node.name == "pto.copy_cbuf_to_fbuf"

    def step(core: AICore, source: Buffer, target: Buffer, *controls: int) -> Task:
        if raw:
            count, length, source_gap, target_gap = controls
        else:
            length, count, source_gap, target_gap = controls
        start = parameter_table(core, target.pointer.address)
        gaps = Repeat(count, source_gap, target_gap)
        return Bursts.of_blocks(source.pointer, start, length, gaps, block).task(
            core, node.site, node.pipe
        )

    return step
