"""The engine: each channel sleeps until its doorbell changes, then works through its ring."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.base.location import Location
from npusim.core.access import AddressSpace
from npusim.core.action import Action, QueueAction, lasting
from npusim.core.launch import Ops
from npusim.core.op import Core, Op, Site
from npusim.core.sync import Poll, Update
from npusim.core.task import Task, copy
from npusim.core.work.aicore import Transfer
from npusim.machines import Machine, records
from npusim.machines.records import DESCRIPTOR, RECORD_BYTES, offset_of
from npusim.memory.window import Window
from npusim.sdma.workspace import Installed

MOVER = "DMA"
"""The unit that moves the data. The channel's scalar unit fetches entries and retires them."""
NO_BLOCK = -1
_BYTE, _WORD, _POST_ID = np.dtype(np.uint8), np.dtype("<u4"), np.dtype("<u8")
_OPCODE_MASK = 0xFF


class Author(NamedTuple):
    """The core that wrote a queue entry, and the place in the kernel where it did."""

    core: Core
    location: Location


class Channel(Core):
    """One SDMA queue, run as a core. It acts on the bytes in GM alone, whoever wrote them."""

    def __init__(self, parts: Installed, number: int, machine: Machine, prefix: str) -> None:
        self.gm = gm = parts.control.space
        name = f"{prefix}SDMA channel {number}"
        super().__init__(name, "sdma", block=NO_BLOCK, index=number, rank=gm.rank)
        self.parts = parts
        self.machine = machine
        self.generation = records.GENERATIONS[machine["generation"]]
        self.depth = parts.rings.data.size // parts.registers.data.size
        self.ring = parts.rings.base + number * self.depth * RECORD_BYTES
        registers = parts.registers.base + number * RECORD_BYTES
        descriptor = parts.control.base + (number + 1) * RECORD_BYTES
        self.doorbell = self._word(registers + self.generation.doorbell, "the doorbell")
        self.tail = self._word(descriptor + offset_of(DESCRIPTOR, "tail"), "the tail")
        self._head = self._word(descriptor + offset_of(DESCRIPTOR, "head"), "the head")
        self.head = int(self.tail.load()) % self.depth
        """The slot that the channel works on, or will next. The word in GM is a copy."""
        self.authors: dict[int, Author] = {}
        """The author of each slot that has been written and not yet retired, for reports."""
        self.location = Location()
        """The place where the doorbell was last rung, for reports."""
        for word in (self._head, self.doorbell):  # whatever a failed launch left is dropped
            word.store(self.head)

    @property
    def pending(self) -> int:
        """How many entries have been rung and not yet retired."""
        return (int(self.doorbell.load()) - self.head) % self.depth

    @property
    def positions(self) -> tuple[int, int]:
        """The values of the doorbell and of the tail."""
        return int(self.doorbell.load()), int(self.tail.load())

    def memories(self) -> Mapping[str, AddressSpace]:
        return {"gm": self.gm}

    def serve(self, kernel: Location) -> Ops:
        """Yield the channel's ops for ever: wait for the doorbell, then run the new entries."""
        idle = Site("sdma.idle", kernel)
        while True:
            asleep = not self._rung()
            yield Poll(idle, self._rung, "a doorbell", self.doorbell.accesses("read"))
            last = self._read_doorbell()
            if asleep:
                wake = lasting(self.machine["sdma.wake_cycles"])
                yield QueueAction(Site("sdma.wake", self.location), lambda: self.pending, (), wake)
            while self.head != last:
                yield from self._execute()

    def _rung(self) -> bool:
        return int(self.doorbell.load()) != self.head or self.doorbell.stale

    def _read_doorbell(self) -> int:
        if self.doorbell.stale or self.parts.rings.stale:
            message = "this cycles-only run skipped a DMA write to an SDMA queue"
            raise UnsupportedError(message, self.location, hint="run with values")
        last = int(self.doorbell.load())
        if last >= self.depth:
            message = (
                f"the doorbell of {self.name} is rung with {last}, past its {self.depth} slots"
            )
            raise KernelError(message, self.location, hint="ring with the tail after masking it")
        return last

    def _execute(self) -> Ops:
        author = self.authors.get(self.head)
        where = author.location if author else self.location
        entry = self._bytes(self.ring + self.head * RECORD_BYTES, RECORD_BYTES, "the ring")
        decode = partial(self._decode, entry, where)
        work = lasting(self.machine["sdma.entry_cycles"])
        move = yield Action(Site("sdma.fetch", where), decode, entry.accesses("read"), work)
        yield move
        written = self._head.accesses("atomic")
        retire = QueueAction(Site("sdma.retire", where), self._retire, written, lasting(0))
        retire.after = [move]
        yield retire

    def _retire(self) -> int:
        self.authors.pop(self.head, None)
        self.head = (self.head + 1) % self.depth
        self._head.store(self.head)
        return self.pending

    def _decode(self, stored: Window, where: Location) -> Op:
        entry = stored.load().view(self.generation.entry)[0]
        subject = f"entry {self.head} of {self.name}"
        if (kind := int(entry["header"]) & records.ENTRY_TYPE_MASK) != records.ENTRY_TYPE:
            hint = "write every entry up to the tail before ringing"
            raise KernelError(f"{subject} has the type {kind}, and SDMA's is 11", hint=hint)
        opcode, size = int(entry["control"]) & _OPCODE_MASK, int(entry["length"])
        if opcode not in (records.COPY, records.PREFETCH):
            raise UnsupportedError(f"{subject} has the unknown opcode {opcode}")
        self._require_own_layout(int(entry["control"]), subject)
        source = self._bytes(int(entry["source"]), size)
        if opcode == records.PREFETCH:
            work = Transfer("gm", "l2", size)
            site = Site("sdma.prefetch", where)
            return Action(site, lambda: None, source.accesses("read"), work, MOVER)
        return self._copy(source, self._bytes(int(entry["target"]), size), where)

    def _require_own_layout(self, control: int, subject: str) -> None:
        fitting = [name for name, each in records.GENERATIONS.items() if each.recognises(control)]
        if fitting and self.machine["generation"] not in fitting:
            length = offset_of(self.generation.entry, "length")
            message = f"{subject} is laid out for {' and '.join(map(str.upper, fitting))}"
            hint = f"here the control bits differ, and the length is at byte {length}"
            raise KernelError(message, hint=hint)

    def _copy(self, source: Window, target: Window, where: Location) -> Op:
        (size,), owner = source.shape, self.gm.below(target.address)
        if owner is self.parts.control and size == _POST_ID.itemsize:
            post = int(source.load().view(_POST_ID)[0])
            done = Window(self.gm, target.address, _POST_ID, (), "a completion word")
            return Update(Site("sdma.complete", where), done, lambda _: post)
        if size and owner and owner.space is not self.gm and not self.generation.remote_writes:
            raise KernelError(
                f"{self.name} is told to write to {owner.name}, which A5 cannot do to a peer",
                kind="remote-write",
                hint="add {soft_put}, or let the peer read the data",
            )
        work = Transfer("gm", "gm", size)
        task = Task(Site("sdma.copy", where), MOVER, work, copy, [source], [target])
        task.describe = lambda: f"{size} bytes from {source.name} to {target.name}"
        return task

    def _bytes(self, address: int, size: int, name: str | None = None) -> Window:
        owner = self.gm.below(address)
        if name is None and owner and address < owner.end:
            name = owner.name
        return Window(self.gm, address, _BYTE, ((size, 1),), name)

    def _word(self, address: int, name: str) -> Window:
        return Window(self.gm, address, _WORD, (), name)
