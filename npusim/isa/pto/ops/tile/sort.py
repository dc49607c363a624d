"""Sorting and merging, after pto-isa's `TSort32.hpp` and `TMrgSort.hpp`.

A sorted tile holds the eight-byte records of `isa.tile.sort`.
"""

from typing import Any

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.base.finding import Finding
from npusim.core.access import Access, AccessKind
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.formats import I16, U16, Array, Format
from npusim.isa.pto.hardware.special_registers import SpecialRegisters
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import V_TO_S, Need, Rule, Scratch, by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ir.tile_rules import (
    each,
    holds,
    on_scratch,
    row_major,
    same_shape,
    scratch_bytes,
    scratch_of_same_element,
    scratch_tile,
    tiles,
)
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    refine,
    shared_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.element_types import INT32, full_precision
from npusim.isa.pto.ops.tile.spills import overrun, row_tails
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import VectorType
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.sort import RECORD_BYTES, as_records, make_records, merge, sort_groups
from npusim.memory.layout import round_up

ops = TileOps(pipe="V", types="f16 f32")

SORT_GROUP = 32
MERGE_WAYS = 4
_GROUP_BYTES = SORT_GROUP * RECORD_BYTES
_BLOCK_MULTIPLE = 64
_MAX_REPEATS = 255
_STAGED_ROW = SORT_GROUP * _MAX_REPEATS
"""The longest row that is padded whole in the scratch tile: in elements, but on A5 in bytes."""


def _padded_row(src: Tile, idx: Tile, dst: Tile, unit: int = 1) -> int:
    cols, size = src.shape[1], src.type.element.size
    if cols % SORT_GROUP == 0:
        return 0
    return size * (round_up(cols, SORT_GROUP) if cols * unit <= _STAGED_ROW else SORT_GROUP)


def _padded_row_on_a5(src: Tile, idx: Tile, dst: Tile) -> int:
    return _padded_row(src, idx, dst, src.type.element.size)


def _sort_overrun(node: Node, src: Tile, idx: Tile, dst: Tile) -> Finding | None:
    rows, cols = src.shape
    written = round_up(cols * RECORD_BYTES, _GROUP_BYTES)
    hint = f"give the rows of {dst.name} {written} bytes"
    return overrun(node, dst, rows, written, f"writes whole groups of {SORT_GROUP} records", hint)


_SORT_RULES = row_major(), holds(INT32, 1), on_scratch(row_major, full_precision)
_PADDED_ROW = "a row rounded up to 32 scores, unless it is a multiple already"


@ops.issue(
    "pto.tsort32",
    price="sort",
    overlap="never",
    scratch=by_target(
        a3=Scratch(2, Need(_padded_row, _PADDED_ROW)),
        a5=Scratch(2, Need(_padded_row_on_a5, _PADDED_ROW), on_a5=True),
    ),
    pitfalls=(_sort_overrun,),
    rules=by_target(
        a3=(*_SORT_RULES, scratch_bytes(lambda src, idx, dst: src.size)), a5=_SORT_RULES
    ),
)
def tsort32(node: Node) -> Step:
    """Pair each score with its index and sort each run of 32. One row of indices may serve all.

    The library pads a shorter last run, and so writes 32 records for it.
    """
    element = shared_element(node, -1, 0)
    op = TileOp(node, "sort", "sort", element)

    def compute(scores: Array, indices: Array) -> Array:
        records = sort_groups(make_records(scores, indices, element), element, SORT_GROUP)
        return records.view(element.dtype)

    def step(core: AICore, src: Tile, idx: Tile, dst: Tile) -> TileTask:
        rows, cols = src.shape
        indices = idx.region(1 if idx.shape[0] == 1 else rows, cols)
        result = dst.region(rows, cols * RECORD_BYTES // element.size)
        task = op.task(src, compute, [src.valid, indices], [result])
        task.scratch = row_tails(dst, rows, cols * RECORD_BYTES, _GROUP_BYTES)
        return task

    return with_scratch(node, step, 3)


def _merged_bytes(*operands: Any) -> int:
    return sum(src.shape[1] * src.type.element.size for src in operands[:-2])


def _room_for_lists(node: Node) -> str | None:
    (*lists, dst), tmp = tiles(node), scratch_tile(node)
    needed = max(dst.type.cols, sum(src.type.cols for src in lists))
    if tmp and tmp.type.cols < needed:
        return f"needs {needed} columns in {tmp.name}, which has {tmp.type.cols}"
    return None


def _four_counts(node: Node) -> str | None:
    counts = node.operands[-1]
    wanted = [VectorType("vector", element, MERGE_WAYS) for element in (I16, U16)]
    return None if counts.type in wanted else f"needs {counts.name} to be a vector<4xi16>"


def _block_length(node: Node) -> str | None:
    length = constant(node.operands[1])
    if length is None or (length > 0 and length % _BLOCK_MULTIPLE == 0):
        return None
    return f"needs blocks of a positive multiple of {_BLOCK_MULTIPLE} elements, not of {length}"


def _repeats_wrap(node: Node, src: Tile, block: int, dst: Tile) -> Finding | None:
    repeats = src.shape[1] // (MERGE_WAYS * block)
    if repeats <= _MAX_REPEATS:
        return None
    message = (
        f"{node.name} has {repeats} sets of blocks to merge, and the card's 8-bit count wraps, "
        f"so it merges only {repeats % (_MAX_REPEATS + 1)}"
    )
    return node.finding("device", "error", message, f"merge at most {_MAX_REPEATS} at a time")


def _one_row(*positions: int) -> Rule:
    return each(lambda type: type.rows == 1, "to have one row", *positions)


@ops.issue(
    "pto.tmrgsort",
    price="merge",
    overlap="any",
    scratch=Scratch(-3, Need(_merged_bytes, "as much as all the lists"), on_a5=True),
    flags_after=(V_TO_S,),  # to read the counts of a merge that may end early
    rules=(
        *(_one_row(), _four_counts),
        *(on_scratch(_one_row), scratch_of_same_element, _room_for_lists),
    ),
)
def tmrgsort(node: Node) -> Step:
    """Merge the sorted blocks of one tile four at a time, or two to four sorted tiles."""
    node.require_operands(*range(3, MERGE_WAYS + 4))
    return _merge_blocks(node) if isinstance(node.operands[1].type, Format) else _merge_tiles(node)


def _merge_blocks(node: Node) -> Step:
    """Merge straight into the result, with no scratch tile and no flag."""
    node.require_operands(3)
    rules = _one_row(), same_shape(), _block_length
    refine(
        node, overlap="never", scratch=None, flags_after=(), pitfalls=(_repeats_wrap,), rules=rules
    )
    element = shared_element(node, 2, 0)
    per_record = RECORD_BYTES // element.size
    op = TileOp(node, "sort", "merge", element)

    def compute(src: Array, group: int) -> Array:
        return sort_groups(as_records(src), element, group // per_record).view(element.dtype)

    def step(core: AICore, src: Tile, block: int, dst: Tile) -> TileTask:
        if block <= 0 or block % per_record:
            raise KernelError(f"a block of {block} elements is not a whole number of records")
        group = MERGE_WAYS * block
        cols = src.shape[1] // group * group
        return op.task(src, compute, [src.region(1, cols)], [dst.region(1, cols)], [group])

    return step


class _MergeStatus:
    """The register VMS4_SR as a result: how many records a merge took from each list."""

    stale = False
    name = "VMS4_SR"

    def __init__(self, special: SpecialRegisters) -> None:
        self.special = special

    def load(self) -> Array:
        return np.array(self.special.merged)

    def store(self, values: Array) -> None:
        self.special.merged = tuple(values.tolist())

    def invalidate(self) -> None:
        """Record nothing, since a run without values never reads the register."""

    def accesses(self, kind: AccessKind) -> list[Access]:
        return []


def _merge_tiles(node: Node) -> Step:
    """Merge in the scratch tile, and copy the first records to `dst` in whole blocks.

    After a merge that ends early, the rest of `dst` is zero. TileLib merges in `dst` itself, and
    so leaves the rest as it was.
    """
    # After two to four lists come any scratch tile, the result and the counts.
    others = 2 if "no_tmp" in node.group("ins").items else 3
    ways = node.require_operands(*[others + lists for lists in (2, 3, MERGE_WAYS)]) - others
    element = shared_element(node, -2, *range(ways))
    per_record = RECORD_BYTES // element.size
    until_exhausted = bool(node.attribute("exhausted"))
    if until_exhausted:
        _require_unread(node, node.operands[-1])
    else:
        refine(node, flags_after=())
    op = TileOp(node, "sort", "merge", element)
    keeps_rest = until_exhausted and follows_tilelib(node)

    def compute(*operands: Any) -> tuple[Array, Array]:
        *lists, cols, target = operands
        records, taken = merge([as_records(each[0]) for each in lists], element, until_exhausted)
        merged = records.view(element.dtype)[:cols]
        row = target.load().reshape(-1) if keeps_rest else np.zeros(cols, element.dtype)
        return np.concatenate([merged, row[len(merged) :]]), np.pad(taken, (0, MERGE_WAYS - ways))

    def step(core: AICore, *operands: Any) -> TileTask:
        *lists, dst, _counts = operands
        widths = [src.shape[1] - src.shape[1] % per_record for src in lists]
        sources = [src.region(1, width) for src, width in zip(lists, widths, strict=True)]
        cols = min(sum(widths), dst.shape[1])
        results = dst.region(1, cols), _MergeStatus(core.state(SpecialRegisters))
        task = op.task(dst, compute, sources, results, [cols, results[0]])
        copied = round_up(dst.shape[1] * element.size, BLOCK_BYTES)
        task.scratch = row_tails(dst, 1, cols * element.size, copied) if cols else ()
        return task

    return with_scratch(node, step, ways + 2)


def _require_unread(node: Node, counts: Value) -> None:
    """Refuse a read of the counts, which are an SSA value that the merge cannot change."""
    for user in node.function.walk():
        if user.name != node.name and counts in user.operands:
            raise UnsupportedError(
                f"{user.name} reads {counts.name}, which {node.name} cannot update",
                hint="pto.get_vms4_sr gives the records taken from each list",
            )
