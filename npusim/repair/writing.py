"""Carries a plan's sync into the kernel's file."""

from collections.abc import Sequence
from itertools import groupby

from npusim.base.finding import MissingFence
from npusim.isa.pto.program import PtoProgram
from npusim.isa.pto.syntax.tree import Operation
from npusim.ordering.outline import Block, Outline, Sync
from npusim.ordering.spelling import Style, spelt, spelt_fence, style_at, style_of
from npusim.repair.source import Edited, Source


def write(
    data: bytes, program: PtoProgram, outline: Outline, fences: Sequence[MissingFence]
) -> Edited:
    """Give the file with the outline's live sync, and with a `pto.mem_bar` for each fence."""
    source, style = Source(data, program), style_of(program.text)
    gaps = {gap: (block, n) for block in outline.blocks for n, gap in enumerate(block.gaps)}
    for gap, (block, number) in gaps.items():
        for op in dict.fromkeys(sync.operation for sync in gap if not sync.live):
            if op:
                source.remove(op)
        _add(source, style, block, number)
    ops = {op.location.key: op for op in program.module.root.walk()} if fences else {}
    for fence in fences:
        text = spelt_fence(fence.order, style_at(style, fence.before))
        source.add_before(ops[fence.before.key], text)
    return source.edited()


def _add(source: Source, style: Style, block: Block, gap: int) -> None:
    """Write a gap's new sync beside the items and the old sync that stay around it."""
    syncs = [sync for sync in block.gaps[gap] if sync.live]
    runs = [list(run) for _, run in groupby(syncs, key=lambda sync: sync.operation)]
    previous = block.items[gap - 1].operations[-1] if gap else None
    last = block.items[gap].operations[0] if gap < len(block.items) else None
    for number, run in enumerate(runs):
        if run[0].operation:
            previous = run[0].operation
        else:
            following = runs[number + 1][0].operation if number + 1 < len(runs) else last
            _add_between(source, style, run, previous, following)


def _add_between(
    source: Source,
    style: Style,
    run: list[Sync],
    previous: Operation | None,
    following: Operation | None,
) -> None:
    trails = True
    for sync in run:
        trails = trails and sync.trails
        if previous and (trails or not following):
            source.add_after(previous, spelt(sync, style_at(style, previous.location)))
        elif following:
            source.add_before(following, spelt(sync, style_at(style, following.location)))
