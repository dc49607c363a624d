"""Remembers, in checked runs, how parts of L1 and L0 were written, and with which K range.

A load with the wrong stride or K block stays in bounds and reads initialised bytes, so only this
can tell that it is wrong.
"""

from collections import defaultdict
from typing import NamedTuple

from npusim.core.access import AddressSpace
from npusim.core.op import Site
from npusim.core.task import Task
from npusim.isa.pto.hardware.state import AICore, Cluster
from npusim.isa.pto.hardware.values import Pointer
from npusim.memory.layout import Layout, Pair


class Shaped(NamedTuple):
    """A matrix in L1: `strips` runs of `rows` rows of 32 bytes, `stride` bytes apart."""

    site: Site
    start: int
    strips: int
    rows: int
    stride: int


class Slice(NamedTuple):
    """An operand or its scales in L0: from value `first` along K, of the `depth` that L1 held."""

    site: Site
    start: int
    first: int
    depth: int


class Packed(NamedTuple):
    """A matrix that a tile op or the cube has written to L0, and the layout that it used."""

    site: Site
    start: int
    shape: Pair
    layout: Layout


Record = Shaped | Slice | Packed


class LayoutRecords:
    """The records of a block's buffers, each with the range of addresses that it speaks for."""

    def __init__(self, cluster: Cluster) -> None:
        self._records: dict[AddressSpace, dict[tuple[int, int], Record]] = defaultdict(dict)

    def note(self, task: Task, record: Record | None) -> None:
        """Forget what a task overwrites, and remember what it writes instead."""
        accesses = task.results[0].accesses("write")
        if not accesses or not accesses[0].space.on_chip:
            return
        space = accesses[0].space
        low, high = accesses[0].extent
        for access in accesses[1:]:
            low, high = min(low, access.extent[0]), max(high, access.extent[1])
        records = self._records[space]
        if records.pop((low, high), None) is None:  # No other record overlaps one that was there.
            for each in [each for each in records if each[0] < high and low < each[1]]:
                del records[each]
        if record:
            records[low, high] = record

    def matrix_at(self, pointer: Pointer) -> Shaped | None:
        """The matrix that covers an address in L1."""
        record = self._at(pointer)
        return record if isinstance(record, Shaped) and record.stride else None

    def slice_at(self, pointer: Pointer) -> Slice | None:
        """The slice that starts at an address in L0."""
        record = self._at(pointer)
        return record if isinstance(record, Slice) and record.start == pointer.address else None

    def packed_at(self, pointer: Pointer) -> Packed | None:
        """The packed matrix that covers an address in L0."""
        record = self._at(pointer)
        return record if isinstance(record, Packed) else None

    def _at(self, pointer: Pointer) -> Record | None:
        for (low, high), record in self._records[pointer.space].items():
            if low <= pointer.address < high:
                return record
        return None


def layout_records(core: AICore) -> LayoutRecords | None:
    """The block's records, if this run keeps any."""
    return core.cluster.state(LayoutRecords) if core.device.checks_inside else None


def flat_write(core: AICore, task: Task) -> Task:
    """Note a task whose result has no shape that is worth remembering."""
    if records := layout_records(core):
        records.note(task, None)
    return task
