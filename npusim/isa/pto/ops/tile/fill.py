"""Ops that make a tile's values from scalars: constants, sequences, triangles and random bits.

What the card does is from pto-isa's `TExpandS.hpp`, `TCI.hpp`, `TTri.hpp` and `TRandom.hpp`.
"""

from functools import partial
from typing import Any

import numpy as np

from npusim.base.errors import KernelError
from npusim.base.finding import Finding
from npusim.core.task import Task
from npusim.core.work.aicore import VECTOR_BYTES, Transfer
from npusim.isa.numerics.convert import constant, encode
from npusim.isa.numerics.formats import I32, U32, Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Need, Scratch, by_target
from npusim.isa.pto.ir.kinds import NUMBER, TILE
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    each,
    holds,
    on_scratch,
    row_major,
    scratch_bytes,
    signless_scalars,
    unboxed,
)
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    refine,
    row_pitch,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.element_types import (
    FLOATS,
    INT16,
    INT32,
    UP_TO_32_BITS,
    full_precision,
    scalar_like,
)
from npusim.isa.pto.ops.tile.scratch import gives_addresses
from npusim.isa.pto.ops.tile.spills import overrun
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.philox import WORDS, philox
from npusim.memory.layout import FRACTAL_BYTES, Pair, blocks, round_up

ops = TileOps(pipe="V")

_FILL_RULES = signless_scalars, scalar_like(0, 1)
_SEQUENCE_SCRATCH = {2: 1792, 4: 768}
"""The bytes in which A2 and A3 build a sequence, by the size of an element."""


def l1_fill(type: TileType) -> Transfer:
    """Describe the work of filling a tile in L1."""
    return Transfer("l1", "l1", type.rows * type.cols * type.element.size)


def note_disputed_pipe(node: Node, pipe: str, by_ptoas: str) -> None:
    """Note that an op runs on another pipe than the one for which `ptoas` inserts sync."""
    message = (
        f"{node.name} runs on {pipe} here, as in the device library, "
        f"but ptoas 0.60 inserts its sync as if it ran on {by_ptoas}"
    )
    node.report("device", "note", message, "put pto.barrier <PIPE_ALL> around it to suit both")


def _fills_end_to_end(node: Node, number: float, dst: Tile) -> Finding | None:
    """Warn that the A2/A3 library takes any static valid width for a tile without padding."""
    rows, cols = dst.shape
    is_padded = dst.type.blayout == "row_major" and cols * dst.type.element.size < row_pitch(dst)
    if rows == 1 or dst.type.valid_cols is None or not is_padded:
        return None
    message = (
        f"on A2 and A3 {node.name} fills the first {rows * cols} elements of {dst.name} end to "
        f"end, not {cols} in each row, because the valid width is in the type"
    )
    return node.finding("device", "warning", message, "make the valid width dynamic, with `?`")


@ops.issue(
    "pto.texpands",
    flow="aligned",
    price="copy",
    pitfalls=by_target(a3=(_fills_end_to_end,), a5=()),
    types=by_target(a3=f"{INT16} {INT32} {FLOATS}", a5=UP_TO_32_BITS),
    rules=by_target(a3=(*_FILL_RULES, row_major()), a5=_FILL_RULES),
)
def texpands(node: Node) -> Step:
    """`dst[i, j] = scalar`. In L1 a DMA pipe does it, for the whole tile."""
    node.takes(NUMBER, TILE)
    type = node.operand_type(1, TileType)
    compute = partial(constant, format=type.element)
    if type.space == "l1":
        refine(node, pipe="MTE2", rules=_FILL_RULES)
        note_disputed_pipe(node, node.pipe, "V")
        unit, work = node.pipe, l1_fill(type)
        return lambda core, number, dst: Task(
            node.site, unit, work, compute, [], [dst.whole], [number]
        )
    op = TileOp(node, "fill", "copy", type.element)
    return lambda core, number, dst: op.task(dst, compute, [], [dst.valid], [number])


def _sequence_scratch(start: int, dst: Tile) -> int:
    return _SEQUENCE_SCRATCH.get(dst.type.element.size, 0)


def _negates_start(node: Node, start: int, dst: Tile) -> Finding | None:
    if node.pipe != "V" or not node.attribute("descending") or start == 0:
        return None
    message = (
        f"on A2 and A3 {node.name} counts up and then negates, "
        f"so {dst.name} starts at {-start} and not at {start}"
    )
    return node.finding("device", "warning", message, "count down from 0, and add with pto.tadds")


_SEQUENCE_RULES = scalar_like(0, -1), each(lambda type: type.cols > 1, "to have several columns")
_PLAIN_WORDS = on_scratch(
    partial(holds, f"{INT32} f32"),
    row_major,
    unboxed,
    partial(each, lambda type: type.fractal == FRACTAL_BYTES, "to have the default fractal size"),
)


@ops.issue(
    "pto.tci",
    pipe=by_target(a3="V", a5="S"),
    price="simple",
    scratch=Scratch(1, Need(_sequence_scratch, "768 bytes, or 1792 for 16-bit elements")),
    pitfalls=by_target(a3=(_negates_start,), a5=()),
    types=f"{INT16} {INT32}",
    typed_operand=-1,
    rules=by_target(
        a3=(
            *_SEQUENCE_RULES,
            _PLAIN_WORDS,
            scratch_bytes(lambda dst: _SEQUENCE_SCRATCH[dst.type.element.size]),
        ),
        a5=(*_SEQUENCE_RULES, on_scratch(full_precision)),
    ),
)
def tci(node: Node) -> Step:
    """`dst[0, j] = start + j`, or counting down. No library writes any other row."""
    node.require_operands(2, 3)
    element = tile_element(node, -1)
    direction = -1 if node.attribute("descending") else 1
    refine(node, pipe="V" if _is_vectorised(node) else "S")
    if node.pipe == "V":
        note_disputed_pipe(node, "V", "S")
    op = TileOp(node, "fill" if node.pipe == "V" else "scalar_loop", "iota", element)

    def compute(start: int, cols: int) -> Array:
        return encode(start + direction * np.arange(cols), element)

    def step(core: AICore, start: int, dst: Tile) -> TileTask:
        cols = dst.shape[1]
        return op.task(dst, compute, [], [dst.region(1, cols)], [start, cols])

    return with_scratch(node, step, 2)


def _is_vectorised(node: Node) -> bool:
    """Whether `tci` has a scratch tile, or will get one from `ptoas` as it places A2/A3 tiles."""
    if len(node.operands) == 3:
        return not follows_tilelib(node)
    return not (node.machine.is_a5 or gives_addresses(node.function))


def _leading_run(node: Node, diagonal: int, dst: Tile) -> int:
    """Count what A5 writes at the start of the last row: ones below the diagonal, or zeros."""
    rows, cols = dst.shape
    run = rows + diagonal - (node.attribute("upperOrLower") == 1)
    return min(run, round_up(cols, VECTOR_BYTES // dst.type.element.size))


def _triangle_overrun(node: Node, diagonal: int, dst: Tile) -> Finding | None:
    written = _leading_run(node, diagonal, dst) * dst.type.element.size
    hint = f"give {dst.name} a spare row, or rows of a multiple of {VECTOR_BYTES} bytes"
    how = "follows the diagonal past the last column"
    return overrun(node, dst, dst.shape[0], written, how, hint)


@ops.issue(
    "pto.ttri",
    price=("simple", "simple"),
    pitfalls=by_target(a3=(), a5=(_triangle_overrun,)),
    types=by_target(a3=f"{INT16} {INT32} f16 f32", a5=UP_TO_32_BITS),
    rules=(row_major(),),
)
def ttri(node: Node) -> Step:
    """`dst[i, j] = j <= i + diagonal` for a lower triangle, and `>=` for an upper one.

    On A5 the part of a row before the diagonal goes on into the padding, up to a whole register.
    """
    node.require_operands(2)
    element = tile_element(node, 1)
    is_upper = node.choice("upperOrLower", {0: False, 1: True}, 0)
    op = TileOp(node, "fill", "triangle", element)

    def before_diagonal(diagonal: int, shape: Pair) -> Array:
        rows, cols = np.indices(shape, sparse=True)
        return cols - rows <= diagonal - is_upper

    def compute(diagonal: int, shape: Pair) -> Array:
        return encode(before_diagonal(diagonal, shape) != is_upper, element)

    def compute_padded(diagonal: int, shape: Pair, cols: int, table: Table) -> Array:
        written = before_diagonal(diagonal, shape) | (np.arange(shape[1]) < cols)
        return table.pack_rows(compute(diagonal, shape), written)

    def step(core: AICore, diagonal: int, dst: Tile) -> TileTask:
        rows, cols = dst.shape
        width = min(_leading_run(node, diagonal, dst), dst.type.cols) if node.machine.is_a5 else 0
        if width <= cols:
            return op.task(dst, compute, [], [dst.valid], [diagonal, dst.shape])
        table = Table.of_region(dst, rows, width)
        return op.task(dst, compute_padded, [], [table], [diagonal, (rows, width), cols, table])

    return step


def _seeded_by_words(node: Node) -> str | None:
    for value in node.operands[:-1]:
        if value.type is not I32:
            return f"needs {value.name} to be an i32"
    return None


@ops.issue(
    "pto.trandom",
    price=("multiply", "simple") * 5,
    types=by_target(a3="", a5=INT32),
    rules=(row_major(), _seeded_by_words),
)
def trandom(node: Node) -> Step:
    """Philox bits from two key words and four counter words. Each counter fills four columns.

    A pass takes one counter for each lane. After a row's last pass the counter moves on only by
    the columns in the row's last register.
    """
    node.require_operands(7)
    rounds = node.choice("rounds", {7: 7, 10: 10}, 10)
    element = tile_element(node, 6)
    if element.size != U32.size:
        raise KernelError(f"{node.name} makes 32-bit elements, not {element}")
    op = TileOp(node, "fill", "random", element)
    lanes = VECTOR_BYTES // element.size

    def compute(shape: Pair, *words: int) -> Array:
        rows, cols = shape
        row_step = (cols - 1) // (WORDS * lanes) * lanes + (cols - 1) % lanes + 1
        offsets = row_step * np.arange(rows)[:, np.newaxis] + np.arange(blocks(cols, WORDS))
        bits = philox(words[:2], words[2:], offsets, rounds)
        return bits.reshape(rows, -1)[:, :cols].view(element.dtype)

    def step(core: AICore, *operands: Any) -> TileTask:
        *words, dst = operands
        return op.task(dst, compute, [], [dst.valid], [dst.shape, *words])

    return step
