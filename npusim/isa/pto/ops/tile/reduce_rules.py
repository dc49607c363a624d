"""What `ptoas` asks of the reductions besides their types: see its `lib/PTO/IR/PTO.cpp`."""

from npusim.core.work.aicore import BLOCK_BYTES, VECTOR_BYTES
from npusim.isa.pto.ir.element_types import BYTES, WORDS
from npusim.isa.pto.ir.facts import Rule, by_target
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    Named,
    col_major,
    differ,
    each,
    exceeds,
    first_broken,
    holds,
    not_empty,
    on_scratch,
    ordinary_tiles,
    row_major,
    same_valid_cols,
    same_valid_rows,
    scratch_bytes,
    scratch_of_same_element,
    scratch_tile,
    scratch_valid,
    spelt,
    tiles,
    unboxed,
    unless_result_is_empty,
)
from npusim.isa.tile.reduce import HISTOGRAM_BINS
from npusim.memory.layout import blocks, round_up

Rules = tuple[Rule, ...]


def candidates_size(row_size: int, element_size: int) -> int:
    """Count the bytes in which A2 and A3 keep the best value and index of each 256 of a row."""
    values = blocks(row_size, VECTOR_BYTES) * element_size
    return round_up(2 * values, BLOCK_BYTES) + round_up(values, BLOCK_BYTES)


def _candidate_cols(src: Named) -> int | None:
    cols, size = src.valid[1], src.type.element.size
    return None if cols is None else candidates_size(cols * size, size) // size


def _row_candidates_fit(node: Node) -> str | None:
    tile, src = scratch_tile(node), tiles(node)[0]
    if tile is None or tile.valid == src.valid:
        return None
    rows, cols = src.valid
    if cols is None or cols * src.type.element.size > VECTOR_BYTES:
        if tile.type.rows != src.type.rows:
            return f"needs {tile.name} to have the {src.type.rows} rows of {src.name}"
        least = scratch_valid(lambda *_: (rows, _candidate_cols(src)))
        return first_broken(node, on_scratch(row_major), least)
    if tile.type.blayout == "row_major":
        return first_broken(node, on_scratch(unboxed), scratch_valid(lambda *_: (rows, 2)))
    if tile.type.cols != 1 or differ(tile.valid[1], 1):
        return f"needs the column-major {tile.name} to be one column"
    return first_broken(node, on_scratch(unboxed), scratch_valid(lambda *_: (rows and 2 * rows, 1)))


def _column_candidates_fit(node: Node) -> str | None:
    tile, src = scratch_tile(node), tiles(node)[0]
    if tile is None or tile.valid == src.valid:
        return None
    return scratch_valid(lambda *_: (1, _candidate_cols(src)))(node)


def _pairs_fit(node: Node) -> str | None:
    tile, src, binary = scratch_tile(node), tiles(node)[0], node.attribute("isBinary")
    if tile is None or binary is None:
        return tile and "needs the attribute isBinary when it has a scratch tile"
    rows, cols = src.valid
    if not binary:
        return None
    if rows is None or cols is None:
        return f"needs the valid shape of {src.name} in its type to sum by pairs"
    if cols > tile.type.cols:
        return f"needs {cols} columns in {tile.name}, which has {tile.type.cols}"
    return scratch_bytes(lambda *_: blocks(rows, 2) * cols * src.type.element.size)(node)


def _histogram_byte_agrees(node: Node) -> str | None:
    byte, older = node.attribute("byte"), node.attribute("isMSB")
    if None not in (byte, older) and int(byte) != int(older):
        return "has a byte and an isMSB that disagree"
    return None


def _histogram_shapes(node: Node) -> str | None:
    src, idx, dst = tiles(node)
    if dst.type.rows != src.type.rows:
        return f"needs {dst.name} to have the {src.type.rows} rows of {src.name}"
    if dst.type.cols < HISTOGRAM_BINS or exceeds(HISTOGRAM_BINS, dst.valid[1] or None):
        return f"needs {HISTOGRAM_BINS} valid columns in {dst.name}"
    higher_bytes = 3 - int(node.attribute("byte", node.attribute("isMSB", 1)))
    valid: tuple[int | None, int | None]
    if src.type.element.size == 2:
        layout, shape = col_major(1), (src.type.rows, 1)
        valid = src.valid[0], 0 if idx.valid[1] == 0 else 1
    elif higher_bytes:
        layout, shape = row_major(1), (higher_bytes, src.type.cols)
        valid = 0 if idx.valid[0] == 0 else higher_bytes, src.valid[1]
    else:
        return None
    if idx.shape != shape or any(map(differ, idx.valid, valid)):
        return f"needs {idx.name} to be {spelt(shape)}, with {spelt(valid)} valid"
    return first_broken(node, layout, unboxed(1))


_INDICES = holds(WORDS, -1)
_A_BLOCK: Rules = (scratch_of_same_element, scratch_bytes(lambda src, dst: BLOCK_BYTES))
_ROW_LAYOUTS: Rules = (
    ordinary_tiles,
    row_major(0),
    unboxed(),
    each(lambda type: type.blayout == "row_major" or type.cols == 1, "to be one column", -1),
)
_ROW_SHAPES: Rules = (
    not_empty(0),
    same_valid_rows(),
    each(lambda type: not differ(type.valid_cols, 1), "to have one valid column", -1),
)
_ROWS: Rules = (*_ROW_LAYOUTS, unless_result_is_empty(*_ROW_SHAPES))
_ROW_INDICES: Rules = (*_ROW_LAYOUTS, *_ROW_SHAPES, _INDICES)
_COLUMN_LAYOUTS: Rules = (ordinary_tiles, row_major(), unboxed())
_FILLED_COLUMNS: Rules = (
    *_COLUMN_LAYOUTS,
    unless_result_is_empty(not_empty(0), same_valid_cols()),
)
_COLUMN_INDICES: Rules = (
    *_FILLED_COLUMNS,
    each(lambda type: not differ(type.valid_rows, 1), "to have one valid row", -1),
    _INDICES,
    on_scratch(row_major),
)
_PAIRS: Rules = (on_scratch(row_major, unboxed), scratch_of_same_element, _pairs_fit)

ROWS = by_target(a3=(*_ROWS, *_A_BLOCK), a5=_ROWS)
ROW_INDICES = by_target(
    a3=(*_ROW_INDICES, *_A_BLOCK, _row_candidates_fit), a5=(*_ROW_INDICES, on_scratch(row_major))
)
COLUMNS: Rules = (*_COLUMN_LAYOUTS, unless_result_is_empty(same_valid_cols()))
COLUMN_EXTREMES = by_target(a3=COLUMNS, a5=_FILLED_COLUMNS)
COLUMN_SUMS = by_target(a3=(*COLUMNS, *_PAIRS), a5=(*_FILLED_COLUMNS, *_PAIRS))
COLUMN_INDICES = by_target(
    a3=(*_COLUMN_INDICES, *_A_BLOCK, _column_candidates_fit), a5=_COLUMN_INDICES
)
HISTOGRAM: Rules = (
    ordinary_tiles,
    _histogram_byte_agrees,
    row_major(0, 2),
    unboxed(0, 2),
    holds(BYTES, 1),
    holds(WORDS, 2),
    same_valid_rows(0, 2),
    _histogram_shapes,
)
