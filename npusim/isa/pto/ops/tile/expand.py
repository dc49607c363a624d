"""Arithmetic between a tile and one value for each of its rows, or for each of its columns.

What is said of the card is from `TRowExpandBinOp.hpp` and `TColExpandBinOp.hpp` in pto-isa.
"""

import numpy as np

from npusim.base.finding import Finding
from npusim.core.work.aicore import BLOCK_BYTES, VECTOR_BYTES
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.arith.elementwise import function_of
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.element_types import FLOATS, FLOATS_AND_A5_INTEGERS, NUMBERS_AND_A5_BYTES
from npusim.isa.pto.ir.facts import Facts, Need, Rule, Scratch, by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    Named,
    differ,
    not_empty,
    ordinary_tiles,
    precise_only_with_scratch,
    row_major,
    same_shape,
    same_valid_cols,
    same_valid_shape,
    scratch_bytes,
    scratch_of_same_element,
    tiles,
    unless_result_is_empty,
)
from npusim.isa.pto.ops.tile.base import TileOp, TileTask, row_pitch, shared_element, with_scratch
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.translate.registry import Step
from npusim.memory.layout import blocks

ops = TileOps(flow="aligned", pipe="V", types=NUMBERS_AND_A5_BYTES)

_FIELD_MAX = 255
"""The most repeats of an A2/A3 vector instruction, and its longest stride in 32-byte blocks."""
_SPREAD_ROWS = 240
"""How many rows' values A2 and A3 spread out at a time, in a tile of more than 255 rows."""
_SPREAD_FOR_ANY_ROWS = 8192


def _spread_size(rows: int) -> int:
    """Count the bytes over which a column is spread: a block for each row, eight at a time."""
    return blocks(rows if rows <= _FIELD_MAX else _SPREAD_ROWS, 8) * VECTOR_BYTES


def _wide_and_narrow(src0: Tile, src1: Tile, dst: Tile) -> tuple[Tile, Tile]:
    return (src1, src0) if src0.shape != dst.shape and src1.shape == dst.shape else (src0, src1)


def _spread_column(src0: Tile, src1: Tile, dst: Tile) -> int:
    _, narrow = _wide_and_narrow(src0, src1, dst)
    return _spread_size(dst.shape[0]) if narrow.type.blayout == "col_major" else 0


def _blocks_end_to_end(node: Node, src0: Tile, src1: Tile, dst: Tile) -> Finding | None:
    """Report a row-major narrow source that is not the 32-byte rows that pto-isa takes it for."""
    _, narrow = _wide_and_narrow(src0, src1, dst)
    (rows, cols), block = dst.shape, BLOCK_BYTES // dst.type.element.size
    packed = rows == 1 or row_pitch(narrow) == BLOCK_BYTES
    whole = narrow.shape[1] == block or cols == 1
    if narrow.type.blayout == "col_major" or (packed and whole) or follows_tilelib(node):
        return None
    message = (
        f"{node.name} takes the row-major {narrow.name} for rows of {block} values that lie end to "
        f"end, and repeats all {block} along each row of {dst.name}"
    )
    hint = f"make {narrow.name} one column with blayout=col_major, or fill rows of 32 bytes"
    return node.finding("device", "error", message, hint)


def _one_pitch_if_short(node: Node, src0: Tile, src1: Tile, dst: Tile) -> Finding | None:
    """Report a source of another pitch, where A5 walks a short and wholly valid result as a row."""
    wide, _ = _wide_and_narrow(src0, src1, dst)
    flat = dst.type.valid_cols == dst.type.cols and row_pitch(dst) < VECTOR_BYTES
    if not flat or dst.shape[0] == 1 or row_pitch(wide) == row_pitch(dst) or follows_tilelib(node):
        return None
    message = (
        f"{node.name} reads the rows of {wide.name} {row_pitch(dst)} bytes apart on A5, as those "
        f"of {dst.name} are, but they lie {row_pitch(wide)} apart"
    )
    return node.finding("device", "error", message, "give both tiles the same number of columns")


def _fields_hold_rows(node: Node, src0: Tile, src1: Tile, dst: Tile) -> Finding | None:
    """Report rows or pitches that wrap, where A2 and A3 take one repeat for each row."""
    rows, pitch = dst.shape[0], max(row_pitch(src0), row_pitch(dst))
    if dst.type.valid_cols != dst.type.cols or rows == 1:
        return None
    if rows > _FIELD_MAX:
        effect = f"computes only {rows % (_FIELD_MAX + 1)} of its {rows} rows"
    elif pitch // BLOCK_BYTES > _FIELD_MAX:
        wrapped = pitch % ((_FIELD_MAX + 1) * BLOCK_BYTES)
        effect = f"steps {wrapped} bytes from row to row, and not {pitch}"
    else:
        return None
    message = f"{node.name} {effect} on A2 and A3, where that field has 8 bits"
    hint = f"split the tile, or give {dst.name} its valid columns at run time (v_col=?)"
    return node.finding("device", "error", message, hint)


def _is_like(tile: Named, dst: Named) -> bool:
    return not any(map(differ, tile.valid, dst.valid))


def _narrow_misfit(narrow: Named, dst: Named) -> str | None:
    """Say why a tile is neither one column-major column, nor 32 bytes for each row."""
    by_row = narrow.type.blayout == "row_major"
    cols = BLOCK_BYTES // dst.type.element.size if by_row else 1
    if differ(narrow.valid[0], dst.valid[0]):
        return f"needs {narrow.name} to have the valid rows of {dst.name}"
    if differ(narrow.valid[1], cols):
        layout = "row" if by_row else "column"
        return f"needs {cols} valid columns in the {layout}-major {narrow.name}"
    return None


def _second_is_narrow(node: Node) -> str | None:
    return _narrow_misfit(*tiles(node)[1:])


def _one_wide_one_narrow(node: Node) -> str | None:
    src0, src1, dst = tiles(node)
    reasons = [
        f"needs {wide.name} to be row-major"
        if wide.type.blayout != "row_major"
        else _narrow_misfit(narrow, dst)
        for wide, narrow in ((src0, src1), (src1, src0))
        if _is_like(wide, dst)
    ] or [f"needs a source with the valid shape of {dst.name}"]
    return not_empty(-1)(node) or (reasons[0] if all(reasons) else None)


def _scratch_only_for_a_column(node: Node) -> str | None:
    src0, src1, dst = tiles(node)
    narrow = src1 if _is_like(src0, dst) else src0 if _is_like(src1, dst) else None
    is_column = narrow and narrow.type.blayout == "col_major" and not differ(narrow.valid[1], 1)
    if node.scratch_at is None or is_column:
        return None
    return "takes a scratch tile on A2 and A3 only if one source is a column-major column"


def _least_scratch(src0: Named, src1: Named, dst: Named) -> int:
    rows = dst.valid[0]
    return _SPREAD_FOR_ANY_ROWS if rows is None else _spread_size(rows)


def _by_row_rules(*own: Rule) -> tuple[Rule, ...]:
    common = (ordinary_tiles, row_major(-1), *own)
    return by_target(a3=(*common, scratch_of_same_element, *_SPREADING), a5=common)


def _either_way_rules(*on_a3: Rule) -> tuple[Rule, ...]:
    """Make the rules of an op whose narrow source may come first, and whose result may be 0x0."""
    common = (ordinary_tiles, row_major(-1), scratch_of_same_element)
    return by_target(
        a3=(*common, unless_result_is_empty(_one_wide_one_narrow, *on_a3)),
        a5=(*common, unless_result_is_empty(_one_wide_one_narrow)),
    )


_SPREAD = Need(_spread_column, "32 bytes for each row of a column-major source, in 256s")
_SPREADING = _scratch_only_for_a_column, scratch_bytes(_least_scratch)
BY_ROW = {
    "pto.trowexpandadd": Facts(
        "add",
        price="add",
        rules=_by_row_rules(same_valid_shape(0, -1), row_major(0), _second_is_narrow),
    ),
    "pto.trowexpandsub": Facts("sub", price="add", rules=_by_row_rules()),
    "pto.trowexpandmul": Facts("mul", price="multiply", rules=_by_row_rules()),
    "pto.trowexpanddiv": Facts(
        "div",
        price="divide",
        types=FLOATS_AND_A5_INTEGERS,
        rules=_by_row_rules(precise_only_with_scratch),
    ),
    "pto.trowexpandmax": Facts("max", price="simple", rules=_either_way_rules(*_SPREADING)),
    "pto.trowexpandmin": Facts("min", price="simple", rules=_either_way_rules(*_SPREADING)),
    "pto.trowexpandexpdif": Facts(
        "expdif",
        price=("add", "exp"),
        types=FLOATS,
        rules=_either_way_rules(_scratch_only_for_a_column),
    ),
}
BY_COLUMN = {
    "pto.tcolexpandadd": Facts("add", price="add"),
    "pto.tcolexpandsub": Facts("sub", price="add"),
    "pto.tcolexpandmul": Facts("mul", price="multiply"),
    "pto.tcolexpanddiv": Facts("div", price="divide", types=FLOATS_AND_A5_INTEGERS),
    "pto.tcolexpandmax": Facts("max", price="simple"),
    "pto.tcolexpandmin": Facts("min", price="simple"),
    "pto.tcolexpandexpdif": Facts("expdif", price=("add", "exp"), types=FLOATS),
}


@ops.issue(
    BY_ROW,
    overlap="exact",
    scratch=Scratch(2, _SPREAD),
    hidden_ub=by_target(a3=_SPREAD, a5=None),
    pitfalls=by_target(a3=(_blocks_end_to_end,), a5=(_blocks_end_to_end, _one_pitch_if_short)),
)
def by_row(node: Node) -> Step:
    """`dst[i, j] = f(src0[i, j], src1[i, 0])`; either source may be the narrow one.

    In pto-isa, a narrow source with one 32-byte block in each row repeats that block instead.
    """
    node.require_operands(3, 4)
    node.ignore("src1Col", "src0eqdst", "highPrecision")  # the shapes say the same
    name, element = node.facts.operation, shared_element(node, -1, 0, 1)
    function = function_of(node, element)
    op = TileOp(node, "row_expand", name, element)
    by_blocks = all(tile.type.blayout == "row_major" for tile in tiles(node, (0, 1)))
    block = BLOCK_BYTES // element.size if by_blocks and not follows_tilelib(node) else 1
    # The result may lie on a column that has been read whole before the first row is written.
    rows_read_first = 1 if node.machine.is_a5 else 0 if by_blocks else _FIELD_MAX

    def compute(wide: Array, narrow: Array, narrow_first: bool) -> Array:
        if narrow.shape[1] > 1:
            narrow = narrow.take(np.arange(wide.shape[1]), axis=1, mode="wrap")
        return function(narrow, wide) if narrow_first else function(wide, narrow)

    def step(core: AICore, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        wide, narrow = _wide_and_narrow(src0, src1, dst)
        width = block if narrow.shape[1] == block else 1
        sources = [wide.region(*dst.shape), narrow.region(dst.shape[0], width)]
        task = op.task(dst, compute, sources, [dst.valid], [wide is not src0])
        if dst.shape[0] <= rows_read_first:
            task.overlap = "exact", "any"
        return task

    return with_scratch(node, step, 3)


@ops.issue(
    BY_COLUMN,
    overlap="exact",
    rules=(row_major(), same_shape(0, 2), same_valid_shape(0, 2), same_valid_cols(2, 1)),
    pitfalls=by_target(a3=(_fields_hold_rows,), a5=()),
)
def by_column(node: Node) -> Step:
    """`dst[i, j] = f(src0[i, j], src1[0, j])`."""
    node.require_operands(3)
    name, element = node.facts.operation, shared_element(node, 2, 0, 1)
    function = function_of(node, element)
    op = TileOp(node, "column_expand", name, element)

    def step(core: AICore, src0: Tile, src1: Tile, dst: Tile) -> TileTask:
        sources = [src0.region(*dst.shape), src1.region(1, dst.shape[1])]
        return op.task(dst, function, sources, [dst.valid])

    return step
