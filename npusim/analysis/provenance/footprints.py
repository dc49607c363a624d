"""The first run: which instructions may have led to an element, judged by whole operands."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from npusim.analysis.provenance.question import Pass, Question
from npusim.analysis.provenance.record import Mask
from npusim.base.errors import LimitError
from npusim.core.access import Access, AddressSpace
from npusim.core.executed import Instruction

MAX_INSTRUCTIONS = 4_000_000
"""How many instructions a run may execute before the moment that is asked about."""

_Event = tuple[tuple[int, ...], Sequence[Access], Sequence[Access], Sequence[Access]]
"""The earlier events that one needs, the bytes that it reads, writes, and may leave unwritten."""


class Footprints(Pass):
    """Notes each call of a listener. A register's writer is found at once, and memory's later."""

    def __init__(self, question: Question) -> None:
        super().__init__(question)
        self._events: list[_Event] = []
        self._writers: dict[Hashable, int] = {}
        self._under_way: dict[Instruction, int] = {}

    def executing(self, instruction: Instruction) -> None:
        if self.clock >= 2 * MAX_INSTRUCTIONS:
            message = f"a value is followed through at most {MAX_INSTRUCTIONS:,} instructions"
            raise LimitError(message, hint="try fewer blocks or smaller arguments")
        writers = []
        reads: list[Access] = []
        for source in instruction.sources:
            if accesses := source.accesses():
                reads += accesses
            elif (writer := self._writers.get(source.storage)) is not None:
                writers.append(writer)
        self._under_way[instruction] = self.clock
        self._events.append((tuple(writers), reads or (), (), ()))
        self.tick(instruction)

    def executed(self, instruction: Instruction) -> None:
        earlier = [self._under_way.pop(instruction)]
        whole: list[Access] = []
        masked: list[Access] = []
        for result in instruction.results:
            is_masked = result.active() is not None
            if accesses := result.accesses():
                (masked if is_masked else whole).extend(accesses)
                self.spaces[accesses[0].space] = None
                continue
            if (is_masked or result.is_part) and result.storage in self._writers:
                earlier.append(self._writers[result.storage])
            self._writers[result.storage] = self.clock
        self._events.append((tuple(earlier), (), whole or (), masked or ()))
        self.tick(instruction)

    def suspects(self) -> set[int]:
        """List the events that the target may depend on, and forget the run."""
        target, events, wanted = self.target, self._events, _WantedBytes()
        found = set()
        for space in self.spaces:
            if space is target.storage:
                wanted.add(Access(space, "read", target.address, target.size))
        if target.storage in self._writers:
            found.add(self._writers[target.storage])
        self._writers.clear()
        written = {_range_of(each) for event in events for part in event[2:] for each in part}
        while events:
            earlier, reads, whole, masked = events.pop()
            hits = [wanted.take(each) for each in whole] + [wanted.has(each) for each in masked]
            if any(hits) or len(events) in found:
                found.update((len(events), *earlier))
                for access in reads:
                    if _range_of(access) in written:
                        wanted.add(access)
        return found


def _range_of(access: Access) -> object:
    return access.space.below(access.address if access.offsets is None else access.extent[0])


class _WantedBytes:
    """The bytes whose writers are still to be found, as a mask for each mapped range."""

    def __init__(self) -> None:
        self._masks: dict[object, Mask] = {}
        self._spaces: set[AddressSpace] = set()

    def add(self, access: Access) -> None:
        self._spaces.add(access.space)
        mask, index = self._locate(access)
        mask[index] = True

    def has(self, access: Access) -> bool:
        if access.space not in self._spaces or _range_of(access) not in self._masks:
            return False
        mask, index = self._locate(access)
        return bool(mask[index].any())

    def take(self, access: Access) -> bool:
        """Want an access's bytes no longer, and say whether any were wanted."""
        if is_wanted := self.has(access):
            mask, index = self._locate(access)
            mask[index] = False
        return is_wanted

    def _locate(self, access: Access) -> tuple[Mask, Any]:
        """Give a view of a mask, and the index that picks an access's bytes from it."""
        mapped = access.space.below(access.extent[0])
        assert mapped is not None
        if mapped not in self._masks:
            self._masks[mapped] = np.zeros(mapped.data.size, bool)
        mask = self._masks[mapped]
        if access.offsets is not None:
            return mask, (access.starts() - mapped.base)[:, None] + np.arange(access.size)
        shape, strides = zip(*access.dims, (access.size, 1), strict=True)
        return np.ndarray(shape, bool, mask, access.address - mapped.base, strides), ...
