"""Hands blocks to the slots of each device as they fall free."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from npusim.core.launch import Launch, Progress, Stream
from npusim.core.op import Core


@dataclass
class _Slot:
    launch: Launch
    launch_number: int
    number: int
    waiting: Iterator[int]
    """The blocks that have not started, shared by the launch's slots."""
    cores: Sequence[Core] = ()
    running: int = 0


class Dispatcher:
    """Tracks which blocks are running, and starts the next one when a slot falls free."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self.services = [stream for launch in launches for stream in launch.services]
        self.unstarted = self._blocks = sum(launch.blocks for launch in launches)
        self.clock: Callable[[], float | None] = lambda: None
        """A function that gives the simulated time, or None in functional mode."""
        self._blocks_done = 0
        self._ops_done = 0
        self._slots: list[_Slot] = []
        self._slot_of: dict[Core, _Slot] = {}
        for launch_number, launch in enumerate(launches):
            for service in launch.services:
                service.core.launch = launch_number
            waiting = iter(range(launch.blocks))
            count = min(launch.slots, launch.blocks)
            self._slots += [_Slot(launch, launch_number, each, waiting) for each in range(count)]

    @property
    def cores(self) -> list[Core]:
        """The cores of the blocks that have started and not ended."""
        return [core for slot in self._slots if slot.running for core in slot.cores]

    def progress(self) -> Progress:
        """Report how far the run has got."""
        ops = self._ops_done + sum(core.issued for core in self.cores)
        return Progress(self._blocks_done, self._blocks, self.clock(), ops)

    def begin(self) -> list[Stream]:
        """Start the first block of every slot, and return their streams with the services'."""
        return [stream for slot in self._slots for stream in self._fill(slot)] + self.services

    def ended(self, core: Core) -> list[Stream]:
        """Record that a core has ended, and return the streams that can start as a result."""
        slot = self._slot_of.pop(core, None)
        if slot is None:
            return []
        slot.running -= 1
        if slot.running:
            return []
        self._blocks_done += 1
        self._ops_done += sum(each.issued for each in slot.cores)
        return self._fill(slot)

    def _fill(self, slot: _Slot) -> list[Stream]:
        block = next(slot.waiting, None)
        if block is None:
            return []
        streams = slot.launch.start(block, slot.number)
        slot.cores, slot.running = [stream.core for stream in streams], len(streams)
        for core in slot.cores:
            core.launch = slot.launch_number
            self._slot_of[core] = slot
        self.unstarted -= 1
        return streams
