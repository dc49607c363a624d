"""On A5 a tile op is a vector loop. This writes the loop, for the vector unit to time."""

from math import ceil

from npusim.core.work.aicore import TileWork
from npusim.core.work.vector import Instruction, Loop, PriceClass, Step, VectorWork

_FIRST, _SECOND, _TOTAL, _OTHER = range(4)
"""Registers."""
_TWO_LOADS = ("binary", "compare", "select", "column_expand")


def loop_of(work: TileWork) -> VectorWork:
    """Write a tile op as a loop over the registers of each row, or as one if the rows touch."""
    if not work.rows or not work.cols:
        return VectorWork(())
    lanes = work.lanes
    rows, across = work.rows, ceil(work.cols / lanes)
    if work.pattern == "row_reduce":
        return VectorWork(_repeat(rows, _row_reduction(work, across)))
    if work.pattern == "column_reduce":
        return VectorWork(_repeat(across, (*_repeat(rows, _fold(work)), _store(work, _TOTAL))))
    if work.cols == work.pitch and not work.pattern.endswith("expand"):
        rows, across = 1, ceil(rows * work.cols / lanes)
    body = _body(work)
    if work.pattern == "convert" and work.element.endswith("x2"):
        body, across = _unpacking(work), ceil(across / 2)
    elif work.pattern == "convert" and work.bits == 2 * work.result_bits and across > 1:
        body, across = body + _body(work, _OTHER), ceil(across / 2)
    row = _repeat(across, body)
    if work.pattern == "row_expand":
        row = (_load(work, _SECOND), *row)
    return VectorWork(_repeat(rows, row))


def _repeat(trips: int, body: tuple[Step, ...]) -> tuple[Step, ...]:
    return body if trips == 1 else (Loop(trips, body),)


def _body(work: TileWork, value: int = _FIRST) -> tuple[Step, ...]:
    """The steps for one register's worth of elements, from their loads to their store."""
    steps = _chain(work)
    loads = [] if work.pattern == "fill" else [_load(work, value)]
    if work.pattern in _TWO_LOADS and steps:
        loads.append(_load(work, _SECOND))
    chain = [_compute(work, step, (value, _SECOND), value) for step in steps]
    if work.pattern == "fill":
        chain.insert(0, _compute(work, "simple", (), value))
    return (*loads, *chain, _store(work, value))


def _unpacking(work: TileWork) -> tuple[Step, ...]:
    """The steps that convert one load of 4-bit pairs, which fills two registers."""
    halves = (_FIRST, _OTHER)
    spread = _compute(work, "interleave", (_FIRST,), *halves)
    converts = [_compute(work, "convert", (half,), half) for half in halves]
    return (_load(work, _FIRST), spread, *converts, *[_store(work, half) for half in halves])


def _chain(work: TileWork) -> list[PriceClass]:
    """The instructions between a register's load and its store."""
    chain: list[PriceClass] = [step for step in work.chain if step != "copy"]
    if work.precise:
        return ["precise_divide" if step == "divide" else step for step in chain]
    narrow, wide = sorted((work.bits, work.result_bits))
    if work.pattern == "convert" and wide >= 4 * narrow:
        return ["shuffle", *chain]  # a load or store spreads elements to twice their width at most
    return chain


def _compute(
    work: TileWork, price: PriceClass, sources: tuple[int, ...], *results: int
) -> Instruction:
    return Instruction(price, price, work.bits, sources, results)


def _fold(work: TileWork) -> tuple[Step, ...]:
    steps = _chain(work)
    chain = [_compute(work, step, (_FIRST, _TOTAL), _TOTAL) for step in steps]
    return (_load(work, _FIRST), *chain)


def _row_reduction(work: TileWork, across: int) -> tuple[Step, ...]:
    is_arithmetic = work.chain[0] in ("add", "multiply")
    reduce = _compute(work, "reduce_sum" if is_arithmetic else "reduce_max", (_TOTAL,), _TOTAL)
    folds = _repeat(across - 1, _fold(work)) if across > 1 else ()
    return (_load(work, _TOTAL), *folds, reduce, _store(work, _TOTAL))


def _load(work: TileWork, register: int) -> Instruction:
    return Instruction("vlds", "load", work.bits, (), (register,), "load")


def _store(work: TileWork, register: int) -> Instruction:
    stride = work.placement[0].block_stride if work.placement else 1
    return Instruction("vsts", "store", work.bits, (register,), (), "store", block_stride=stride)
