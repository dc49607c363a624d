"""All that some bytes were computed from, element for element."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from npusim.analysis.provenance.history import History, Holder, Kept, Read
from npusim.analysis.provenance.question import Buffer
from npusim.analysis.provenance.record import distinct
from npusim.core.executed import Indices

Parts = Mapping[Holder, Indices]
"""Some bytes of each of some holders, in order."""


class Lead(NamedTuple):
    """How a result leads to some bytes."""

    steps: int
    """The fewest instructions in between."""
    is_sure: bool
    """Whether all its bytes in the cone do, as those of a single element must."""


class Cone:
    """Goes back from some reads, through each instruction that `enters` accepts.

    Operands that only give addresses are left for another cone, unless `all_operands` is set.
    """

    def __init__(
        self,
        history: History,
        reads: Iterable[Read],
        enters: Callable[[Kept], bool] = lambda record: True,
        *,
        all_operands: bool = False,
    ) -> None:
        self._history = history
        self.parts: dict[Holder, Indices] = {}
        """The bytes that matter of each result, newest first, and then of the initial storage."""
        self._readers: dict[Holder, list[tuple[Holder, Indices]]] = defaultdict(list)
        self.address_reads: list[Read] = []
        self._found: dict[Holder, list[Indices]] = {}
        self._queue: list[tuple[int, int, Holder]] = []
        for read in reads:
            self._add(read, None)
        while self._queue:
            holder = heappop(self._queue)[2]
            record, parts = holder.record, self._close(holder)
            if record and enters(record):
                for position, read in history.reads(record, holder.number, parts):
                    if all_operands or not record.sources[position].is_address:
                        self._add(read, holder)
                    else:
                        self.address_reads.append(read)
        for holder in list(self._found):
            self._close(holder)

    def _add(self, read: Read, reader: Holder | None) -> None:
        for holder, parts in self._history.holders(read):
            if holder.record and holder not in self._found:
                heappush(self._queue, (-holder.record.written_at, holder.number, holder))
            self._found.setdefault(holder, []).append(parts)
            if reader:
                self._readers[holder].append((reader, parts))

    def _close(self, holder: Holder) -> Indices:
        self.parts[holder] = distinct(np.concatenate(self._found.pop(holder)))
        return self.parts[holder]

    def meets(self, goal: Parts) -> bool:
        """Whether the cone holds any of some bytes."""
        shared = (each for each in self.parts if each in goal)
        return any(np.isin(goal[each], self.parts[each]).any() for each in shared)

    def leading_to(self, goal: Mapping[Holder, Indices | None]) -> dict[Holder, Lead]:
        """Find the results that use some bytes of some holders, or any, however indirectly."""
        found: dict[Holder, Lead] = {}
        queue = deque((holder, wanted, Lead(0, is_sure=True)) for holder, wanted in goal.items())
        while queue:
            holder, wanted, lead = queue.popleft()
            for reader, parts in self._readers.get(holder, ()):
                if wanted is None or np.isin(parts, wanted).any():
                    known, is_sure = (
                        found.get(reader),
                        lead.is_sure and self._is_one_element(reader),
                    )
                    if known is None or is_sure > known.is_sure:
                        found[reader] = Lead(known.steps if known else lead.steps + 1, is_sure)
                        queue.append((reader, None, found[reader]))
        return found

    def shortest(self, leads: Mapping[Holder, Lead], start: Holder) -> dict[Holder, Lead]:
        """Keep the results that lie on a shortest way from one of them to the goal."""
        kept = {start: leads[start]} if start in leads else {}
        for holder, lead in sorted(leads.items(), key=lambda item: -item[1].steps):
            readers = (kept.get(reader) for reader, _ in self._readers.get(holder, ()))
            if any(each and each.steps == lead.steps + 1 for each in readers):
                kept[holder] = lead._replace(is_sure=False)
        return kept

    def _is_one_element(self, holder: Holder) -> bool:
        assert holder.record
        size, parts = holder.record.result_extents[holder.number].size, self.parts[holder]
        return bool(parts[0] // size == parts[-1] // size)

    def ends(self) -> Iterator[tuple[Holder, Buffer | None, Indices]]:
        """Yield the bytes that no instruction wrote, each with any buffer that holds them."""
        for holder, addresses in self.parts.items():
            if holder.record is None:
                for buffer, part in self._by_buffer(holder.storage, addresses):
                    yield holder, buffer, part

    def _by_buffer(
        self, storage: Hashable, addresses: Indices
    ) -> Iterator[tuple[Buffer | None, Indices]]:
        """Split sorted addresses by the buffers that hold them. Those in none come last."""
        strays = []
        while addresses.size:
            if buffer := self._history.buffer_at(storage, int(addresses[0])):
                count = int(addresses.searchsorted(buffer.end))
                yield buffer, addresses[:count]
            else:
                count = int(np.argmax(np.diff(addresses, append=-1) != 1)) + 1
                strays.append(addresses[:count])
            addresses = addresses[count:]
        if strays:
            yield None, np.concatenate(strays)


def elements_of(buffer: Buffer, addresses: Indices) -> Indices:
    """List the flat indices of the elements that some bytes of a buffer belong to."""
    return distinct((addresses - buffer.base) // buffer.itemsize)


def bytes_of(buffer: Buffer, elements: Indices) -> Indices:
    """List the addresses of the bytes of some elements of a buffer."""
    return (buffer.base + elements[:, None] * buffer.itemsize + np.arange(buffer.itemsize)).ravel()
