"""Reductions of the source's valid region along its rows or its columns.

What is said of the card is from `TRowReduce*.hpp`, `TColReduce*.hpp` and each op's own header in
pto-isa. A5 reduces in registers, and leaves the scratch alone unless it sums columns by pairs.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from npusim.base.errors import KernelError
from npusim.base.finding import Finding
from npusim.core.work.aicore import BLOCK_BYTES, VECTOR_BYTES
from npusim.isa.numerics.formats import BF16, F16, F32, Array, Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.element_types import (
    EVERY_NUMBER,
    HALVES,
    NUMBERS,
    NUMBERS_AND_A5_ALL,
    WORDS,
)
from npusim.isa.pto.ir.facts import S_TO_V, V_TO_S, Facts, Need, Price, Scratch, by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile import reduce_rules as rules
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    refine,
    shared_element,
    tile_element,
    valid_row_size,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.padding import copy_padding
from npusim.isa.pto.ops.tile.scratch import ONE_BLOCK, UNUSED
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile import folds
from npusim.isa.tile.reduce import (
    HISTOGRAM_BINS,
    REDUCTIONS,
    arg_reduce,
    cumulative_histogram,
    reduce,
)
from npusim.memory.layout import Pair, round_up

ops = TileOps(pipe="V", overlap="forward")

_TUNED_F32_SHAPES = ((64, 128), (32, 256), (16, 512), (8, 1024))
"""The wholly valid sources for which A2 and A3 first reduce each block of 8 to one value."""
_EXACT_IN_F16 = 2048


def _partial_results(src: Tile, dst: Tile, *, as_tree: bool = False) -> int | Pair:
    """Count the scratch of a row's sum, maximum or minimum. A tree keeps half of each row."""
    type, size = src.type, valid_row_size(src)
    if not type.element.is_float:
        return BLOCK_BYTES
    shape, is_column = (type.rows, type.cols), dst.type.blayout == "col_major"
    is_tuned = shape in _TUNED_F32_SHAPES and shape == (type.valid_rows, type.valid_cols)
    if is_tuned and type.element is F32 and is_column and dst.type.valid_cols == 1:
        return type.rows * size // 8
    registers = max(size // VECTOR_BYTES // 2, 1) if as_tree else 1
    return (src.shape[0], registers * VECTOR_BYTES) if size > VECTOR_BYTES else 0


def _row_candidates(src: Tile, dst: Tile) -> int | Pair:
    size = valid_row_size(src)
    width = rules.candidates_size(size, src.type.element.size)
    return (src.shape[0], width) if size > VECTOR_BYTES else 0


def _column_candidates(src: Tile, dst: Tile) -> int:
    """Count a row each for the row number and the best values, and for 16 bits their indices."""
    width = min(round_up(valid_row_size(src), BLOCK_BYTES), VECTOR_BYTES)
    return width * (3 if src.type.element.size == 2 else 2)


def _index_fits_f16(node: Node, src: Tile, dst: Tile) -> Finding | None:
    """Report row numbers that are rounded, since A2 and A3 widen 16-bit ones through f16."""
    if src.type.element.size != 2 or src.shape[0] <= _EXACT_IN_F16 + 1:
        return None
    message = f"{node.name} rounds row numbers above {_EXACT_IN_F16} to f16 on A2 and A3"
    return node.finding("device", "warning", message, f"reduce {_EXACT_IN_F16} rows at a time")


_PARTIALS = Need(_partial_results, "256 bytes for each row of over 256 (integers: 32 in all)")
_HALF_ROWS = Need(
    partial(_partial_results, as_tree=True), "half of each row of over 256 bytes (integers: 32)"
)
_ROW_CANDIDATES = Need(_row_candidates, "3 elements for each 256 bytes of each longer row")
_COLUMN_CANDIDATES = Need(_column_candidates, "2 rows of up to 256 bytes (16-bit elements: 3)")
_PAIRS = by_target(
    a3=Scratch(
        1,
        Need(lambda src, dst: (src.shape[0] // 2, valid_row_size(src)), "half the rows, by pairs"),
        may_share=True,
    ),
    a5=Scratch(
        1,
        Need(
            lambda src, dst: (max(src.shape[0] // 2, 1), min(valid_row_size(src), VECTOR_BYTES)),
            "up to 256 bytes of half the rows, by pairs",
        ),
        on_a5=True,
    ),
)
_COMPARE_AND_SELECT: Price = ("simple", "simple")
_ROW_INDEX = Facts(
    price=_COMPARE_AND_SELECT, rules=rules.ROW_INDICES, scratch=Scratch(1, _ROW_CANDIDATES)
)
_COLUMN_INDEX = Facts(
    price=_COMPARE_AND_SELECT,
    types=f"{EVERY_NUMBER} tf32",
    rules=rules.COLUMN_INDICES,
    overlap=by_target(a3="never", a5="forward"),
    scratch=Scratch(1, _COLUMN_CANDIDATES),
    pitfalls=by_target(a3=(_index_fits_f16,), a5=()),
)

OF_ROWS = {
    "pto.trowsum": Facts("sum", price="add", scratch=Scratch(1, _HALF_ROWS, may_share=True)),
    "pto.trowprod": Facts("prod", price="multiply", scratch=Scratch(1, ONE_BLOCK)),
    "pto.trowmax": Facts("max", price="simple", scratch=Scratch(1, _PARTIALS, may_share=True)),
    "pto.trowmin": Facts("min", price="simple", scratch=Scratch(1, _PARTIALS, may_share=True)),
    "pto.trowargmax": Facts("argmax").over(_ROW_INDEX),
    "pto.trowargmin": Facts("argmin").over(_ROW_INDEX),
}
OF_COLUMNS = {
    "pto.tcolsum": Facts("sum", price="add", rules=rules.COLUMN_SUMS, scratch=_PAIRS),
    "pto.tcolprod": Facts(
        "prod",
        price="multiply",
        types=by_target(a3=NUMBERS, a5=f"{NUMBERS} bf16"),
        rules=rules.COLUMNS,
    ),
    "pto.tcolmax": Facts("max", price="simple", rules=rules.COLUMN_EXTREMES),
    "pto.tcolmin": Facts("min", price="simple", rules=rules.COLUMN_EXTREMES),
    "pto.tcolargmax": Facts("argmax").over(_COLUMN_INDEX),
    "pto.tcolargmin": Facts("argmin").over(_COLUMN_INDEX),
}


def _plain(node: Node, axis: int) -> tuple[Format, Callable[[Array], Array]]:
    """Give the source's format, and the reduction whose result does not depend on any order."""
    name = node.facts.operation
    finds_index = name.startswith("arg")
    element = tile_element(node, 0) if finds_index else shared_element(node, 0, -1)
    function = arg_reduce if finds_index else reduce
    return element, partial(function, name.removeprefix("arg"), format=element, axis=axis)


def _row_order(node: Node) -> Callable[..., Array]:
    """Choose the order in which a library adds or multiplies the f16 elements of a row."""
    lanes, is_sum = VECTOR_BYTES // F16.size, node.facts.operation == "sum"
    if node.machine.is_a5:
        return partial(folds.registers_in_turn if is_sum else folds.lanes_then_halves, lanes=lanes)
    if is_sum:
        return partial(folds.lanes_as_tree, lanes=lanes)
    return partial(folds.lanes_in_turn, lanes=BLOCK_BYTES // F16.size)


def _column_order(node: Node, *, by_pairs: bool) -> Callable[..., Array]:
    """Choose the order in which a library adds or multiplies the rows of floats."""
    if not node.machine.is_a5:
        return partial(folds.as_tree, odd_joins=0) if by_pairs else folds.in_turn
    if follows_tilelib(node):
        return folds.in_turn
    return partial(folds.as_tree, odd_joins=-1) if by_pairs else folds.two_at_a_time


@ops.issue(
    OF_ROWS,
    flow="aligned",
    types=NUMBERS,
    rules=rules.ROWS,
    flags_after=by_target(a3=(V_TO_S, S_TO_V), a5=()),
)
def of_rows(node: Node) -> Step:
    """`dst[i, 0] = f(src[i, :])`.

    On A2 and A3, the scalar unit ends a product, an integer reduction and a search of long rows.
    """
    node.require_operands(2, 3)
    name, (element, compute) = node.facts.operation, _plain(node, axis=1)
    if element is F16 and name in ("sum", "prod"):
        compute = partial(_row_order(node), REDUCTIONS[name])
    finds_index = name.startswith("arg")
    by_blocks = name == "prod" or not (element.is_float or finds_index)
    if by_blocks:
        refine(node, scratch=Scratch(1, ONE_BLOCK))
    elif not finds_index:
        refine(node, flags_after=())
    op = TileOp(node, "row_reduce", name, element)

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        task = op.task(src, compute, [src.valid], [dst.region(src.shape[0], 1)])
        is_long = valid_row_size(src) > VECTOR_BYTES
        task.takes_flags = by_blocks or is_long
        if is_long and not (by_blocks or node.machine.is_a5):
            task.overlap = "any"  # All of the source has gone into the scratch by then.
        return task

    return with_scratch(node, step, 2)


@ops.issue(OF_COLUMNS, flow="aligned", types=NUMBERS_AND_A5_ALL, scratch=Scratch(1, UNUSED))
def of_columns(node: Node) -> Step:
    """`dst[0, j] = f(src[:, j])`. A2 and A3 start from a copy of the first row's whole blocks."""
    has_scratch = node.require_operands(2, 3) == 3
    name, (element, compute) = node.facts.operation, _plain(node, axis=0)
    by_pairs = bool(node.attribute("isBinary")) and name == "sum"
    if name == "sum" and not (by_pairs and has_scratch):
        refine(node, scratch=Scratch(1, UNUSED))
    if element in (F16, BF16, F32) and name in ("sum", "prod"):
        compute = partial(_column_order(node, by_pairs=by_pairs), REDUCTIONS[name])
    starts_as_copy = not (node.machine.is_a5 or by_pairs or name.startswith("arg"))
    op = TileOp(node, "column_reduce", name, element)

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        task = op.task(src, compute, [src.valid], [dst.region(1, src.shape[1])])
        if starts_as_copy:
            copy_padding(task, src, dst, range(1), whole_rows=False)
        elif by_pairs and not node.machine.is_a5:
            task.overlap = "any"  # All of the source has gone into the scratch by then.
        return task

    return with_scratch(node, step, 2)


@ops.issue(
    "pto.thistogram",
    price="simple",
    types=by_target(a3="", a5=f"{HALVES} {WORDS}"),
    rules=rules.HISTOGRAM,
    overlap=("forward", "never"),
)
def thistogram(node: Node) -> Step:
    """Count one byte of each row's elements whose higher bytes match `idx`, as running totals."""
    node.require_operands(3)
    element = tile_element(node, 0)
    byte = int(node.attribute("byte", node.attribute("isMSB", 1)))
    if element.is_float or not 0 <= byte < element.size:
        raise KernelError(f"{node.name} cannot count byte {byte} of {element} elements")
    higher_bytes = element.size - 1 - byte
    one_filter_a_row = element.size == 2
    op = TileOp(node, "row_reduce", "histogram", element)

    def compute(src: Array, filters: Array) -> Array:
        octets = src[..., np.newaxis].copy().view(np.uint8)
        wanted = filters if one_filter_a_row else filters.T[:, ::-1]
        counted = (octets[..., byte + 1 :] == wanted.view(np.uint8)[:, np.newaxis]).all(axis=-1)
        return cumulative_histogram(octets[..., byte], counted)

    def step(core: AICore, src: Tile, idx: Tile, dst: Tile) -> TileTask:
        rows = src.shape[0]
        filters = (
            idx.region(rows, higher_bytes) if one_filter_a_row else idx.region(higher_bytes, 1)
        )
        return op.task(src, compute, [src.valid, filters], [dst.region(rows, HISTOGRAM_BINS)])

    return step
