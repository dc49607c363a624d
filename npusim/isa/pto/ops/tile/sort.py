"""Sorting and merging. A sorted tile holds the eight-byte records of `isa.tile.sort`."""

from typing import Any

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.core.access import Access, AccessKind
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.special_registers import SpecialRegisters
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Scratch
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    shared_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.sort import RECORD_BYTES, as_records, make_records, merge, sort_groups

ops = TileOps(pipe="V")

SORT_GROUP = 32
MERGE_WAYS = 4


@ops.issue("pto.tsort32", price="sort", scratch=Scratch(2, on_a5=True))
def tsort32(node: Node) -> Step:
    """Pair each score with its index and sort each run of 32. One row of indices may serve all."""
    element = shared_element(node, -1, 0)
    op = TileOp(node, "sort", "sort", element)

    def compute(scores: Array, indices: Array) -> Array:
        records = sort_groups(make_records(scores, indices, element), element, SORT_GROUP)
        return records.view(element.dtype)

    def step(core: AICore, src: Tile, idx: Tile, dst: Tile) -> TileTask:
        rows, cols = src.shape
        indices = idx.region(1 if idx.shape[0] == 1 else rows, cols)
        result = dst.region(rows, cols * RECORD_BYTES // element.size)
        return op.task(src, compute, [src.valid, indices], [result])

    return with_scratch(node, step, 3)


@ops.issue("pto.tmrgsort", price="merge", scratch=Scratch(-3, on_a5=True))
def tmrgsort(node: Node) -> Step:
    """Merge the sorted blocks of one tile four at a time, or two to four sorted tiles."""
    return _merge_blocks(node) if isinstance(node.operands[1].type, Format) else _merge_tiles(node)


def _merge_blocks(node: Node) -> Step:
    node.require_operands(3)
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

    def __init__(self, special: SpecialRegisters) -> None:
        self.special = special

    def load(self) -> Array:
        return np.array(self.special.merged)

    def store(self, values: Array) -> None:
        self.special.merged = tuple(values.tolist())

    def invalidate(self) -> None:
        """Nothing to record: a run without values never reads the register."""

    def accesses(self, kind: AccessKind) -> list[Access]:
        return []


def _merge_tiles(node: Node) -> Step:
    """`dst` takes the first records. After a merge that ends early, the rest of it is zero."""
    # After two to four lists come any scratch tile, the result and the counts.
    others = 2 if "no_tmp" in node.group("ins").items else 3
    ways = node.require_operands(*[others + lists for lists in (2, 3, MERGE_WAYS)]) - others
    element = shared_element(node, -2, *range(ways))
    per_record = RECORD_BYTES // element.size
    until_exhausted = bool(node.attribute("exhausted"))
    if until_exhausted:
        _require_unread(node, node.operands[-1])
    op = TileOp(node, "sort", "merge", element)

    def compute(*operands: Any) -> tuple[Array, Array]:
        *lists, cols = operands
        records, taken = merge([as_records(each[0]) for each in lists], element, until_exhausted)
        merged = records.view(element.dtype)[:cols]
        return np.pad(merged, (0, cols - len(merged))), np.pad(taken, (0, MERGE_WAYS - ways))

    def step(core: AICore, *operands: Any) -> TileTask:
        *lists, dst, _counts = operands
        widths = [src.shape[1] - src.shape[1] % per_record for src in lists]
        sources = [src.region(1, width) for src, width in zip(lists, widths, strict=True)]
        cols = min(sum(widths), dst.shape[1])
        results = dst.region(1, cols), _MergeStatus(core.state(SpecialRegisters))
        return op.task(dst, compute, sources, results, [cols])

    return with_scratch(node, step, ways + 2)


def _require_unread(node: Node, counts: Value) -> None:
    """The counts go to an SSA value, which cannot change; `ptoas` has no way to read it either."""
    for user in node.function.walk():
        if user.name != node.name and counts in user.operands:
            raise UnsupportedError(
                f"{user.name} reads {counts.name}, which {node.name} cannot update",
                hint="pto.get_vms4_sr gives the records taken from each list",
            )
