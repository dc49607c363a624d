"""Sorts from UB to UB. Each is an op of its own on the V pipe, outside any scope."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.access import Access
from npusim.core.op import SCALAR, Op, Site
from npusim.core.task import Task
from npusim.core.unknown import UNKNOWN
from npusim.core.work.aicore import TileWork
from npusim.isa.numerics.formats import U32, U64, Array, Format
from npusim.isa.pto.hardware.special_registers import SpecialRegisters
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, element_of, require_aligned, require_route
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers, pointer_in
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.isa.tile.sort import RECORD_BYTES, make_records, merge, sort_records
from npusim.memory.window import Window

ops = OpTable(explicit_sync=True)

_GROUP = 32
_WAYS = 4
# A merge's operands: 16 bits of `count` for each list's length, and these fields of `config`.
_LENGTH_BITS = 16
_REPEAT_MASK = 0xFF
_VALID_LISTS_SHIFT = 8
_UNTIL_EXHAUSTED = 1 << 12


def _rows(buffer: Buffer, element: Format, rows: int, cols: int, pitch: int) -> Window:
    return buffer.pointer.window(element, (rows, pitch * element.size), (cols, element.size))


def _work(node: Node, element: Format, count: int) -> TileWork:
    kind = "sort", node.facts.operation, element.name, element.bits
    return TileWork(*kind, 1, count, count, chain=node.price)


@ops.issue(
    "pto.vbitsort",
    operation="sort",
    price="sort",
    pipe="V",
    outside_vecscope=True,
    rules=(pointer_in("ub"), numbers("index")),
)
def vbitsort(node: Node) -> Step:
    """Sort 32 scores and their indices into records in each repeat, greatest first."""
    require_route(node, "ub", "ub", "ub")
    element = element_of(node, 1)

    def compute(scores: Array, indices: Array) -> Array:
        records = sort_records(make_records(scores, indices, element), element)
        return np.ascontiguousarray(records).view(element.dtype)

    def step(core: AICore, dst: Buffer, src: Buffer, indices: Buffer, repeats: int) -> Task:
        windows = []
        words = _GROUP * RECORD_BYTES // element.size  # so that a score and its index stay apart
        shapes = (element, words), (element, _GROUP), (U32, _GROUP)
        for buffer, (format, cols) in zip((dst, src, indices), shapes, strict=True):
            require_aligned(buffer.pointer)
            windows.append(_rows(buffer, format, repeats, cols, cols))
        work = _work(node, element, repeats * _GROUP)
        return Task(node.site, node.pipe, work, compute, windows[1:], windows[:1])

    return step


class Merge(Task):
    """A merge that may end early, and says how far it got in VMS4_SR."""

    special: SpecialRegisters
    ways: Sequence[int]
    _lengths: Sequence[int] = ()
    """How many records each repeat gave, once the merge has run."""

    def read(self) -> list[Array]:
        counts, *merged = self.merge([source.load() for source in self.sources])
        self._lengths = [len(records) for records in merged]
        return [counts, *merged]

    def merge(self, lists: Sequence[Array]) -> list[Array]:
        """Give the records taken from each list, and then those that each repeat makes."""
        merged, taken = zip(*map(self.compute, zip(*lists, strict=True)), strict=True)
        counts = np.zeros(_WAYS, np.int64)
        counts[list(self.ways)] = taken[-1]
        return [counts, *merged]

    def publish(self, staged: list[Array]) -> None:
        counts, *merged = staged
        self.special.merged = tuple(counts.tolist())
        rows = self.results[0].load().copy()
        for row, records in zip(rows, merged, strict=True):
            row[: len(records)] = records
        self.results[0].store(rows)

    def apply(self) -> None:
        self.publish(self.read())

    def footprint(self) -> list[Access]:
        """List the accesses, less the records that an early end leaves as they were."""
        *reads, write = super().footprint()
        if not self._lengths:
            return [*reads, write]
        pitch = write.size // len(self._lengths)
        return reads + [
            write._replace(address=write.address + row * pitch, size=length * RECORD_BYTES)
            for row, length in enumerate(self._lengths)
            if length
        ]

    def trial(self) -> None:
        """A merge has no stand-in, since it also sets a register."""


def _one_element(node: Node) -> str | None:
    wanted = element_of(node, 0)
    for index, buffer in enumerate(node.operands[: _WAYS + 1]):
        if (given := element_of(node, index)) is not wanted:
            return f"merges into {wanted}, and {buffer.name} holds {given}"
    return None


@ops.issue(
    "pto.vmrgsort4",
    operation="merge",
    price="merge",
    pipe="V",
    outside_vecscope=True,
    types="f16 f32",
    rules=(pointer_in("ub"), _one_element, numbers("i64", "i64")),
)
def vmrgsort4(node: Node) -> Step:
    """Merge up to four sorted lists. Each repeat moves every pointer on by their total length."""
    node.require_operands(_WAYS + 3)
    require_route(node, *["ub"] * (_WAYS + 1))
    element = element_of(node, 1)

    def step(core: AICore, dst: Buffer, *operands: Any) -> Op:
        *lists, count, config = operands
        ways = [way for way in range(_WAYS) if config >> (_VALID_LISTS_SHIFT + way) & 1]
        lengths = [(count >> _LENGTH_BITS * way) % (1 << _LENGTH_BITS) for way in ways]
        repeats, total = config & _REPEAT_MASK, sum(lengths)
        if not repeats or not total:
            return Op(node.site, node.pipe)
        if len(ways) < 2:
            raise KernelError("a merge needs two or more valid lists in its config's bits 8 to 11")
        require_aligned(dst.pointer)
        sources = [
            _rows(lists[way], U64, repeats, length, total)
            for way, length in zip(ways, lengths, strict=True)
        ]
        op = Merge(
            node.site,
            node.pipe,
            _work(node, element, repeats * total * RECORD_BYTES // element.size),
            lambda rows: merge(rows, element, bool(config & _UNTIL_EXHAUSTED)),
            sources,
            [_rows(dst, U64, repeats, total, total)],
        )
        op.special, op.ways = core.state(SpecialRegisters), ways
        return op

    return step


class _MergeStatus(Op):
    """The scalar unit reads VMS4_SR. A flag must have made it wait for the merge."""

    def __init__(self, site: Site, special: SpecialRegisters) -> None:
        super().__init__(site, SCALAR)
        self.special = special

    def publish(self, staged: None) -> tuple[int, ...]:
        return self.special.merged

    def skip(self) -> tuple[object, ...]:
        return (UNKNOWN,) * _WAYS


@ops.issue("pto.get_vms4_sr", rules=(numbers(*["i16"] * _WAYS),))
def get_vms4_sr(node: Node) -> Step:
    return lambda core: _MergeStatus(node.site, core.state(SpecialRegisters))
