"""On A5 a tile op is a vector loop. This writes the loop, for the vector unit to time."""

from math import ceil

from npusim.core.work.aicore import TileWork
from npusim.core.work.vector import Instruction, Loop, Step, VectorWork
from npusim.pipes.aicore.recipes import lanes_of, steps_of

_FIRST, _SECOND, _TOTAL, _OTHER = range(4)
"""Registers."""
_TWO_LOADS = ("binary", "compare", "select", "column_expand")
_PERMUTES = {"gather": "vgather2", "transpose": "vgather2", "sort": "vbitsort"}
_PERMUTE_STEPS = {"pattern": "vintlv", "block": "vintlv", "merge": "vmrgsort4"}


def loop_of(work: TileWork) -> VectorWork:
    """Registers of a row inside rows, or one flat loop if the rows touch."""
    if not work.rows or not work.cols:
        return VectorWork(())
    lanes = lanes_of(work)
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
    """From the loads of one register's worth to its store."""
    names = _instructions(work)
    loads = [] if work.pattern == "fill" else [_load(work, value)]
    if work.pattern in _TWO_LOADS and names:
        loads.append(_load(work, _SECOND))
    chain = [Instruction(name, work.bits, (value, _SECOND), (value,)) for name in names]
    if work.pattern == "fill":
        chain.insert(0, Instruction("vbr", work.bits, (), (value,)))
    return (*loads, *chain, _store(work, value))


def _unpacking(work: TileWork) -> tuple[Step, ...]:
    """One load of 4-bit pairs is spread over two registers."""
    halves = (_FIRST, _OTHER)
    spread = Instruction("vintlv", work.bits, (_FIRST,), halves)
    converts = [Instruction("vcvt", work.bits, (half,), (half,)) for half in halves]
    return (_load(work, _FIRST), spread, *converts, *[_store(work, half) for half in halves])


def _instructions(work: TileWork) -> list[str]:
    if work.pattern in _PERMUTES:
        return [_PERMUTE_STEPS.get(work.operation, _PERMUTES[work.pattern])]
    names = [f"v{step}" for step in steps_of(work)]
    if work.precise:
        return ["precise_divide" if name == "vdiv" else name for name in names]
    narrow, wide = sorted((work.bits, work.result_bits))
    if work.pattern == "convert" and wide >= 4 * narrow:
        return ["vselr", *names]  # a load or store spreads elements to twice their width at most
    return names


def _fold(work: TileWork) -> tuple[Step, ...]:
    names = _instructions(work)
    chain = [Instruction(name, work.bits, (_FIRST, _TOTAL), (_TOTAL,)) for name in names]
    return (_load(work, _FIRST), *chain)


def _row_reduction(work: TileWork, across: int) -> tuple[Step, ...]:
    name = "vcadd" if work.operation in ("sum", "add", "prod") else "vcmax"
    reduce = Instruction(name, work.bits, (_TOTAL,), (_TOTAL,))
    folds = _repeat(across - 1, _fold(work)) if across > 1 else ()
    return (_load(work, _TOTAL), *folds, reduce, _store(work, _TOTAL))


def _load(work: TileWork, register: int) -> Instruction:
    return Instruction("vlds", work.bits, (), (register,), "load")


def _store(work: TileWork, register: int) -> Instruction:
    return Instruction("vsts", work.bits, (register,), (), "store")
