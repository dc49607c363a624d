"""A kernel's side of a queue: write entries into the ring, move the tail, ring the doorbell."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.access import Access
from npusim.core.action import Action, lasting
from npusim.core.launch import Ops
from npusim.core.op import Op, Site
from npusim.core.sync import CacheFlush, Fence
from npusim.core.task import Task, copy
from npusim.core.work.aicore import Duration, Transfer
from npusim.isa.numerics.formats import U8, U32
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Pointer
from npusim.machines import records
from npusim.machines.records import RECORD_BYTES, Record
from npusim.memory.window import Window

_TASK_IDS = 1 << 16


class Blocks(NamedTuple):
    """Some of the blocks of a transfer, each of which becomes one entry."""

    target: int
    source: int
    size: int
    starts: range
    """Where in the transfer each block begins."""
    block_bytes: int
    opcode: int = records.COPY

    @classmethod
    def of(cls, target: int, source: int, size: int, block_bytes: int) -> "Blocks":
        """All the blocks of a copy. The last may be short."""
        return cls(target, source, size, range(0, size, block_bytes), block_bytes)

    def fields(self, first: int, count: int) -> dict[str, Any]:
        """What differs between these entries."""
        starts = np.array(self.starts[first : first + count], np.int64)
        return {
            "source": self.source + starts,
            "target": self.target + starts if self.opcode == records.COPY else 0,
            "length": np.minimum(self.block_bytes, self.size - starts),
        }


class Queue:
    """One core's view of a channel. Its head and tail are as they were read, or last written."""

    def __init__(
        self, core: AICore, record: Mapping[str, int], depth: int, head: int, tail: int
    ) -> None:
        """Open a channel from its record or descriptor, and its head's and tail's addresses."""
        self.core = core
        self.generation = records.GENERATIONS[core.device.machine["generation"]]
        self.depth = depth
        gm = core.device.gm
        self._ring = Pointer(gm, record["ring"], "the ring")
        self._stream = record["stream"]
        bell = record["registers"] + self.generation.doorbell
        self.doorbell = Pointer(gm, bell, "the doorbell").window(U32)
        self._head_word = Pointer(gm, head, "the head").window(U32)
        self._tail_word = Pointer(gm, tail, "the tail").window(U32)
        self.head = self.tail = 0

    @property
    def is_stale(self) -> bool:
        """Whether someone else has moved the tail."""
        return int(self._tail_word.load()) % self.depth != self.tail

    def read_positions(self, site: Site) -> Op:
        """Read the head and the tail. The head only numbers tasks, and proves none finished."""

        def read() -> None:
            self.head, self.tail = int(self._head_word.load()), int(self._tail_word.load())
            self.tail %= self.depth

        return Action(site, read, self._tail_word.accesses("read"), _access_time(self.core, 2))

    def write(self, site: Site, blocks: Blocks, qos: int) -> Ops:
        """Fill slots from the tail on. As on hardware, nothing checks that they are free."""
        if (longest := min(blocks.size, blocks.block_bytes)) >> U32.bits:
            message = f"a block of {longest} bytes does not fit the 32-bit length of an entry"
            raise KernelError(message, hint="lower block_bytes")
        fixed = self.generation.fixed_fields(blocks.opcode, qos) | {"stream": self._stream}
        gm, done = self.core.device.gm, 0
        posted = [Access(gm, "read", blocks.source, blocks.size)]
        if blocks.opcode == records.COPY:
            posted.append(Access(gm, "write", blocks.target, blocks.size))
        while done < len(blocks.starts):
            count = min(len(blocks.starts) - done, self.depth - self.tail)
            tasks = (np.arange(count) + self.tail - self.head) % _TASK_IDS
            fields = fixed | blocks.fields(done, count) | {"task": tasks}
            slots = self._ring.plus(self.tail * RECORD_BYTES).window(U8, (count * RECORD_BYTES, 1))
            fill = partial(_fill, slots, self.generation.entry, fields)
            work = _access_time(self.core, count * len(fields))
            writing = Action(site, fill, slots.accesses("write"), work)
            writing.posted = posted
            yield writing
            self.tail = (self.tail + count) % self.depth
            done += count

    def publish(self, site: Site) -> Ops:
        """Make the entries and the new tail visible outside the core."""
        yield store(site, self._tail_word, self.tail)
        yield CacheFlush(site, None)
        yield Fence(site)


class DoorbellCopy(Task):
    """MTE3 rings a doorbell with what a word of UB holds when its turn comes."""

    essential = True

    def __init__(self, site: Site, word: Window, doorbell: Window) -> None:
        super().__init__(site, "MTE3", Transfer("ub", "gm", U32.size), copy, [word], [doorbell])


def store(site: Site, word: Window, value: int) -> Op:
    """A scalar store that the engine depends on."""
    return Action(site, partial(word.store, value), word.accesses("write"))


def read_record(core: AICore, site: Site, start: Pointer, record: Record) -> Op:
    """Uncached loads of a record that only the host writes. The reply is its fields by name."""
    window, names = start.window(U8, (record.itemsize, 1)), record.names or ()

    def read() -> dict[str, int]:
        return dict(zip(names, window.load().view(record)[0].item(), strict=True))

    return Action(site, read, work=_access_time(core, len(names)))


def _access_time(core: AICore, count: int) -> Duration:
    """The time of so many scalar loads or stores."""
    return lasting(count * core.device.machine["scalar.access_cycles"])


def _fill(slots: Window, entry: Record, fields: Mapping[str, Any]) -> None:
    entries = slots.load().view(entry)
    for name, values in fields.items():
        entries[name] = values
