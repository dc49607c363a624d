"""On-chip buffers as outputs of a job: `l0a`, `ub+0x100:8x64xf32`, or `ub@2.1` for another core."""

import re

import numpy as np

from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.base.text import split_offset
from npusim.core.access import AddressSpace
from npusim.core.observer import Detail, Observer
from npusim.core.op import Core
from npusim.core.result import Result
from npusim.machines import Machine

_OWNER = re.compile(r"([0-9]{1,9})(?:\.([01]))?")


class BufferCopy(Observer):
    """Copies part of an on-chip buffer as its block ends, before the next block takes it over."""

    needs = Detail.NONE

    def __init__(self, place: str, size: int | None, machine: Machine, blocks: int) -> None:
        start, has_owner, owner = place.partition("@")
        self._buffer, self._offset = buffer, offset = split_offset(start.lower())
        match = _OWNER.fullmatch(owner if has_owner else "0")
        if match is None or (match[2] and buffer != "ub"):
            hint = f"write {buffer}@2 for block 2, or ub@2.1 for its second vector core"
            raise InputError(f"cannot read '@{owner}' in '{place}'", hint=hint)
        self._block, self._vector = int(match[1]), int(match[2] or 0)
        if self._block >= blocks:
            hint = f"the last block is {blocks - 1}"
            raise InputError(f"the launch has no block {self._block}", hint=hint)
        capacity = int(machine[f"buffers.{buffer}"])
        if offset + (size or 1) > capacity:
            raise InputError(f"{place} reaches past {buffer.upper()}, which holds {capacity} bytes")
        self.data = np.zeros(size or capacity - offset, np.uint8)
        """The bytes, once the run has ended."""
        self._place = place
        self._space: AddressSpace | None = None

    def retired(self, core: Core) -> None:
        """Copy at the end of each of the block's cores, since one may write another's buffers."""
        if core.rank or core.block != self._block or core.kind == "sdma":
            return
        if core.index == self._vector:
            self._space = core.memories().get(self._buffer, self._space)
        if self._space:
            self.data[:] = self._space.allocations[0].data[self._offset :][: self.data.size]

    def conclude(self, result: Result) -> None:
        if result.status != "ok" or self.data.any():
            return
        if self._space:
            message = f"{self._place} holds only zeros at the end of block {self._block}"
        else:
            message = f"{self._place} is only zeros, since no core with that buffer runs"
        result.findings.append(Finding("coverage", "note", message))
