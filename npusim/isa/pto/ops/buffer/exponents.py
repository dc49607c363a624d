"""The `tmov` with a scratch tile, which lays E8M0 exponents out as fragments in UB."""

from math import prod

import numpy as np

from npusim.core.access import Access, AccessKind
from npusim.core.task import Adapter, Operand, Task
from npusim.core.work.aicore import TileWork
from npusim.isa.numerics.formats import U8, Array
from npusim.isa.pto.hardware.overlap import overlaps
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    first_broken,
    holds,
    in_space,
    laid_out,
    same_element,
    tiles,
)
from npusim.isa.pto.translate.registry import Step
from npusim.memory.layout import FRACTAL_ROWS, SCALE_GROUPS, blocks, round_up, scales


class _Scratch(Adapter[Operand]):
    """A result whose values mean nothing."""

    def accesses(self, kind: AccessKind) -> list[Access]:
        return [access._replace(scratch=True) for access in self.inner.accesses(kind)]


def pack_exponents(node: Node) -> Step:
    """Build the op. By row, it works in the scratch, and clears the source's last fragments."""
    by_row = node.choice("grpAxis", {"axis0": False, "axis1": True}, "axis1")
    position = node.span("outs").start or 1
    node.facts = Facts(types=None if node.machine.is_a5 else "", rules=(_three_tiles,))
    checked: set[tuple[int, ...]] = set()

    def step(core: AICore, source: Tile, *rest: Tile) -> Task:
        target, scratch = rest[position - 1], rest[2 - position]
        rows, groups = target.shape if by_row else source.shape[::-1]
        padded, size = (round_up(rows, FRACTAL_ROWS), groups), rows * groups
        row_step, group_step = (groups, 1) if by_row else (1, rows)
        read = source.pointer.window(U8, (rows, row_step), (groups, group_step))
        results: list[Operand] = [
            _Scratch(scratch.pointer.window(U8, (by_row * _index_bytes(rows, groups), 1))),
            source.pointer.plus(size).window(U8, (by_row * (prod(padded) - size), 1)),
            target.pointer.matrix(U8, scales(*padded), padded),
        ]
        work = TileWork("gather", "copy", U8.name, U8.bits, 1, size, size, chain=("gather",))
        task = Task(node.site, "V", work, _results, [read], results, [padded[0]])
        if (key := (source.address, target.address, scratch.address)) not in checked:
            checked.add(key)
            for finding in overlaps(node, (source, *rest), task, "never"):
                core.device.report(finding)
        return task

    return step


def _results(exponents: Array, rows: int) -> tuple[int, int, Array]:
    return 0xFF, 0, np.pad(exponents, ((0, rows - len(exponents)), (0, 0)))


def _index_bytes(rows: int, groups: int) -> int:
    """How much scratch it takes to lay out exponents by row, as in pto-isa's a5/TMov.hpp."""
    return 64 + blocks(rows, FRACTAL_ROWS) * groups


def _three_tiles(node: Node) -> str | None:
    """Ask the `tmov` with a scratch tile for three tiles of exponents, with room for padding."""
    at = node.span("outs").start or 1
    source, target, scratch = tiles(node, (0, at, 3 - at))
    if len(set(node.operands)) < 3:
        return "needs three different tiles"
    everyone = 0, 1, 2
    shared = in_space("ub", *everyone), same_element(*everyone), holds("u8 hif8 e8m0", 0)
    if reason := first_broken(node, *shared, laid_out("nd", 0), laid_out("zz", at)):
        return reason
    (rows, cols), (height, groups) = source.valid, target.valid
    if rows is None or cols is None or height is None or groups is None:
        return "needs the valid shapes of its source and target in their types"
    if rows * cols != height * groups:
        return (
            f"has {rows * cols} exponents in {source.name}, and {height * groups} in {target.name}"
        )
    by_column = node.operation.attributes.get("grpAxis") == "axis0"
    if cols != source.type.cols and (by_column or rows != 1):
        return f"needs the valid rows of {source.name} to lie end to end"
    count = rows if by_column else groups
    if count % SCALE_GROUPS or (by_column and (not rows or cols % FRACTAL_ROWS)):
        return f"needs whole fragments of {FRACTAL_ROWS} exponents by {SCALE_GROUPS} groups"
    size = rows * cols if by_column else round_up(height, FRACTAL_ROWS) * groups
    needs = [
        (source, size),
        (target, size),
        (scratch, 0 if by_column else _index_bytes(height, groups)),
    ]
    for tile, needed in needs:
        if prod(tile.shape) < needed:
            return f"needs {needed} bytes in {tile.name}, which has {prod(tile.shape)}"
    return None
