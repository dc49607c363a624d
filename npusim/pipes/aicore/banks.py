"""UB's banks on A2 and A3, by the rules in the vendor's `bank_conflict_ub` example.

Neighbouring blocks of 32 bytes lie in 16 groups in turn, and each 64 KiB has a bank in every group.
In one cycle a group serves one read and one write, and a bank serves only one of the two.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import ceil
from statistics import fmean

from npusim.core.work.aicore import BANK_GROUPS, BANK_SPAN, BLOCK_BYTES, Placement, TileWork

BLOCKS = 8
"""The 32-byte blocks in a repeat."""


def repeat_cycles(work: TileWork, cycles: Mapping[str, float]) -> float:
    """Work out the mean cycles that UB takes to serve a repeat's operands where they lie."""
    blocks = min(BLOCKS, ceil(work.cols * work.bits / 8 / BLOCK_BYTES))
    in_step = len({operand.pitch for operand in work.placement}) == 1
    rows = range(1 if in_step else min(work.rows, BANK_GROUPS))
    return fmean(_row_cycles(work.placement, row, blocks, cycles) for row in rows)


def _row_cycles(
    placement: tuple[Placement, ...], row: int, blocks: int, cycles: Mapping[str, float]
) -> float:
    written, *read = (_blocks(operand, row, blocks) for operand in placement)
    turns = max(_turns([written]), _turns(read))
    clear = cycles["one_input_cycles"]
    found = clear + (turns - 1) * (cycles["two_input_cycles"] - clear)
    result, *sources = placement
    for source, its_blocks in zip(sources, read, strict=True):
        # Hardware holds a write back by one repeat, which clears it only of a read in step with it.
        shares_bank = source.address // BANK_SPAN == result.address // BANK_SPAN
        out_of_step = (min(written) - min(its_blocks)) % BLOCKS
        if shares_bank and out_of_step and _groups(written) & _groups(its_blocks):
            return max(found, cycles["read_write_cycles"])
    return found


def _blocks(operand: Placement, row: int, count: int) -> set[int]:
    """Number the blocks of a row's first repeat. One that it names twice is accessed once."""
    first = (operand.address + row * operand.pitch) // BLOCK_BYTES
    return {first + block * operand.block_stride for block in range(count)}


def _groups(blocks: set[int]) -> set[int]:
    return {block % BANK_GROUPS for block in blocks}


def _turns(operands: Iterable[set[int]]) -> int:
    """Count the accesses of the busiest group."""
    groups = Counter(block % BANK_GROUPS for blocks in operands for block in blocks)
    return max(groups.values(), default=1)
