"""The second run: the values of the suspect instructions, and who wrote each byte."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from npusim.analysis.provenance.probe import Dependencies
from npusim.analysis.provenance.question import Buffer, Pass, Question, Stop
from npusim.analysis.provenance.record import Record, Values, distinct
from npusim.base.errors import LimitError
from npusim.core.executed import Argument, Array, Indices, Instruction, Variable

MAX_BYTES = 1 << 30
"""The most memory that the kept instructions may take."""
_OVERHEAD = 1000
"""About how many bytes a kept variable takes, apart from its elements."""
_FEW = 64


class Extent(NamedTuple):
    """Where a variable's elements lie: each has `size` bytes, at its offset from `low`."""

    storage: Hashable
    low: int
    high: int
    offsets: Array
    size: int

    def addresses(self, parts: Indices) -> Indices:
        """Give the addresses of some of the variable's bytes, which are counted end to end."""
        elements, within = np.divmod(parts, self.size)
        return self.offsets[elements] + within + self.low


class Kept(Record):
    """A record with its moments, and the places of its variables."""

    read_at: int
    written_at: int
    origin: str | None
    source_extents: Sequence[Extent]
    result_extents: Sequence[Extent]


class Holder(NamedTuple):
    """What some bytes came from: a result of an instruction, or else their storage as it began."""

    record: Kept | None
    number: int = 0
    storage: Hashable = None
    origin: str | None = None
    """Who put them there, if that was not the kernel."""
    is_blank: bool = False
    """Whether they lie in storage that starts with nothing in it."""

    def is_unwritten(self, buffer: Buffer | None) -> bool:
        """Whether nobody put them there, given the buffer that they are in."""
        return self.is_blank and not (buffer and buffer.numbers)


class Read(NamedTuple):
    """Some bytes of a storage, in order of address, just before a moment."""

    storage: Hashable
    addresses: Indices
    moment: int


class History(Pass):
    """Keeps the instructions whose events the first run has chosen."""

    def __init__(self, question: Question, events: set[int], *, stops_early: bool) -> None:
        super().__init__(question)
        self._events = events
        self._last = max(events, default=0) if stops_early else None
        self._under_way: dict[Instruction, tuple[int, list[Values], list[Extent]]] = {}
        self._writes: dict[Hashable, _Writes] = defaultdict(_Writes)
        self._arrays: dict[tuple[object, ...], Array] = {}
        self._bytes = 0
        self._formats: dict[tuple[Hashable, int], tuple[str, int]] = {}
        """The format and the size of the elements in which each buffer was first read."""
        self.dependencies: Callable[[Record, int], Dependencies] = lru_cache(16)(Dependencies)

    def executing(self, instruction: Instruction) -> None:
        if self.clock in self._events:
            self._under_way[instruction] = self.clock, *self._copies(instruction.sources)
        self.tick(instruction)

    def executed(self, instruction: Instruction) -> None:
        if instruction in self._under_way:
            self._keep(instruction, *self._under_way.pop(instruction))
        if self.clock == self._last:
            self.clock += 1
            self.target = self.question.target({}, self.spaces)
            raise Stop
        self.tick(instruction)

    def _keep(
        self, instruction: Instruction, read_at: int, sources: list[Values], places: list[Extent]
    ) -> None:
        origin = instruction.origin
        results, extents = self._copies(() if origin else instruction.results)
        record = Kept(instruction, sources, results)
        record.read_at, record.written_at, record.origin = read_at, self.clock, origin
        record.source_extents = places
        for source, extent in zip(sources, places, strict=True):
            if buffer := extent.high and self.question.buffer_at(extent.storage, extent.low):
                self._formats.setdefault(
                    (extent.storage, buffer.base), (source.format, extent.size)
                )
        record.result_extents = list(map(_block, instruction.results)) if origin else extents
        for number, extent in enumerate(record.result_extents):
            self._writes[extent.storage].add(record, number)
        for result in instruction.results:
            self.spaces.update((access.space, None) for access in result.accesses()[:1])

    def _copies(self, variables: Sequence[Variable]) -> tuple[list[Values], list[Extent]]:
        copies, extents = [], []
        for variable in variables:
            values, addresses = Values(variable), variable.addresses().reshape(-1)
            values.stored, size = self._shared(values.stored), values.stored.itemsize
            used = addresses if values.active is None else addresses[values.active]
            low, high = (int(used.min()), int(used.max()) + size) if used.size else (0, 0)
            offsets = (addresses - low).astype(np.int32 if high - low < 1 << 31 else np.int64)
            copies.append(values)
            extents.append(Extent(variable.storage, low, high, self._shared(offsets), size))
        self._bytes += _OVERHEAD * len(variables)
        if self._bytes > MAX_BYTES:
            message = f"the values that lead to the element take more than {MAX_BYTES >> 20} MiB"
            raise LimitError(message, hint="ask about an earlier value, or try smaller arguments")
        return copies, extents

    def _shared(self, array: Array) -> Array:
        """Keep one copy of equal arrays, as a result and the source that reads it are."""
        if array.dtype.hasobject or not array.size:
            return array
        key = array.dtype, array.shape, (data := array.tobytes())
        if key not in self._arrays:
            self._arrays[key] = np.frombuffer(data, array.dtype).reshape(array.shape)
            self._bytes += len(data)
        return self._arrays[key]

    def buffer_at(self, storage: Hashable, address: int) -> Buffer | None:
        """Find the buffer that holds a byte. One without a type takes that in which it is read."""
        buffer = self.question.buffer_at(storage, address)
        if buffer is None or buffer.format or (storage, buffer.base) not in self._formats:
            return buffer
        format, size = self._formats[storage, buffer.base]
        if buffer.shape[0] % size:
            return buffer
        return buffer._replace(shape=(buffer.shape[0] // size,), itemsize=size, format=format)

    def holders(self, read: Read) -> Iterator[tuple[Holder, Indices]]:
        """Split some bytes by their last writer, newest first.

        Each part is given as bytes of that result or, if there is none, as addresses.
        """
        storage, left, moment = read
        writes = self._writes.get(storage)
        for record, number in writes.before(moment, left[0], left[-1]) if writes else ():
            extent = record.result_extents[number]
            if record.origin:
                covered = (extent.low <= left) & (left < extent.high)
                holder, parts = Holder(None, 0, storage, record.origin), left[covered]
            else:
                covered, parts = _covered(left, extent, record.results[number].active)
                holder = Holder(record, number)
            if parts.size:
                yield holder, parts
                if parts.size == left.size:
                    return
                left = left[~covered]
        is_host_memory = not (getattr(storage, "on_chip", True) or self.question.has_loader)
        is_given = is_host_memory or isinstance(storage, Argument)
        yield Holder(None, 0, storage, is_blank=not is_given), left

    def reads(self, record: Kept, number: int, parts: Indices) -> Iterator[tuple[int, Read]]:
        """Yield each source's position, and its bytes that sorted bytes of a result come from.

        A move of a part of an element reads just that part, as one of two floats in a register.
        """
        size = record.result_extents[number].size
        elements, within = np.divmod(parts, size)
        whole = elements[:1] if elements[0] == elements[-1] else np.unique(elements)
        groups: list[tuple[int | None, Indices]] = [(None, whole)]
        if record.is_move and whole.size * size != parts.size:
            groups = [(byte, elements[within == byte]) for byte in np.unique(within).tolist()]
        for byte, wanted in groups:
            for position, found in enumerate(self.dependencies(record, number).of(wanted)):
                if found.size:
                    yield (
                        position,
                        read_of(record, position, found, kept_byte(record, number, position, byte)),
                    )


def kept_byte(record: Kept, number: int, position: int, byte: int | None) -> int | None:
    """Say which byte of a source's element a move copies to a byte of a result's, if just one."""
    source, result = record.sources[position].stored, record.results[number].stored
    if byte is None or not record.is_move or record.sources[position].is_address:
        return None
    is_aligned = source.itemsize == result.itemsize or source.size == result.size
    return byte if is_aligned and byte < source.itemsize else None


def read_of(record: Kept, position: int, elements: Indices, byte: int | None = None) -> Read:
    """Describe the reading of some elements of a source, or of one byte of each."""
    extent = record.source_extents[position]
    within = np.arange(extent.size) if byte is None else np.array([byte])
    addresses = (extent.offsets[elements][:, None] + (within + extent.low)).reshape(-1)
    return Read(extent.storage, distinct(addresses), record.read_at)


def _block(variable: Variable) -> Extent:
    """Describe a stretch of memory, or a register, as a single element."""
    accesses = variable.accesses()
    low, high = accesses[0].extent if accesses else (0, variable.load().nbytes)
    return Extent(variable.storage, low, high, np.zeros(1, np.int32), high - low)


def _covered(addresses: Indices, extent: Extent, active: Array | None) -> tuple[Array, Indices]:
    """Mark the addresses that a result wrote, and say which of its bytes each of those holds."""
    offsets, wanted = extent.offsets, addresses - extent.low
    if offsets.size == 1 and active is None:
        covered = (wanted >= 0) & (wanted < extent.size)
        return covered, wanted[covered]
    near = (offsets > wanted[0] - extent.size) & (offsets <= wanted[-1])
    elements = np.flatnonzero(near if active is None else near & active)
    if not elements.size:
        return np.zeros(addresses.size, bool), elements
    if elements.size > 1:  # Of elements at one address, the last stays.
        elements = elements[np.argsort(offsets[elements], kind="stable")]
    starts = offsets[elements]
    found = np.maximum(starts.searchsorted(wanted, "right") - 1, 0)
    within = wanted - starts[found]
    covered = (within >= 0) & (within < extent.size)
    return covered, (elements[found] * extent.size + within)[covered]


class _Writes:
    """The kept writes to one storage, oldest first."""

    def __init__(self) -> None:
        self._writes: list[tuple[Kept, int]] = []
        self._ranges: list[tuple[int, int]] = []
        self._table: Indices | None = None

    def add(self, record: Kept, number: int) -> None:
        self._writes.append((record, number))
        self._ranges.append(record.result_extents[number][1:3])

    def before(self, moment: int, first: int, last: int) -> Iterator[tuple[Kept, int]]:
        """Yield the writes before a moment that may touch a range of bytes, newest first."""
        end = bisect_left(self._writes, moment, key=lambda write: write[0].written_at)
        for index in reversed(range(max(end - _FEW, 0), end)):
            low, high = self._ranges[index]
            if low <= last and first < high:
                yield self._writes[index]
        end, count = end - _FEW, _FEW
        while end > 0:
            if self._table is None:
                self._table = np.array(self._ranges).T.copy()
            start, count = max(end - count * 8, 0), count * 8
            lows, highs = self._table[:, start:end]
            for index in np.flatnonzero((lows <= last) & (first < highs))[::-1].tolist():
                yield self._writes[start + index]
            end = start
