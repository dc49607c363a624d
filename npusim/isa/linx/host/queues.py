"""The queue manager behind `hl.qmt`, `hl.qpush` and `hl.qpop`, which all PEs share.

A result holds a count in its low bits, and a status in its top two.
"""

from collections import deque

from npusim.base.errors import LimitError
from npusim.isa.linx.files.image import ADDRESS_LIMIT
from npusim.memory.space import Space

MAX_QUEUES = 4096

_WORD = 8
_CAPACITY_MASK = 0x3FF
_REFUSED, _MISSING = 1 << 62, 2 << 62
_MIRRORS = 2 * ADDRESS_LIMIT


class Queue:
    """One queue. For the guest, it exists once it has been given a capacity.

    Each instruction copies `changes` to the address `mirror`, atomically. So a queue orders PEs,
    and lets one sleep while it is empty, just as a flag in memory does.
    """

    def __init__(self, mirror: int) -> None:
        self.mirror = mirror
        self.changes = 0
        self._capacity: int | None = None
        self._entries: deque[int] = deque()
        self._suspended = False

    def manage(self, capacity: int, initialise: int, suspend: int, resume: int) -> int:
        """Run `hl.qmt`, and give the bytes of a new queue, or the free entries of an old one."""
        if initialise:
            self._capacity, self._suspended = capacity & _CAPACITY_MASK, False
            self._entries.clear()
        if self._capacity is None:
            return _REFUSED
        if suspend or resume:
            self._suspended = bool(suspend)
        self.changes += initialise | suspend | resume
        return self._capacity * _WORD if initialise else self._capacity - len(self._entries)

    def push(self, entry: int, at_head: int) -> int:
        """Run `hl.qpush`, and give the free entries that are left."""
        if self._capacity is None:
            return _MISSING
        free = self._capacity - len(self._entries)
        if self._suspended or not free:
            return _REFUSED | free
        self._entries.insert(0 if at_head else len(self._entries), entry)
        self.changes += 1
        return free - 1

    def pop(self) -> tuple[int, int]:
        """Run `hl.qpop`, and give the entry at the head, and how many are left."""
        if not self._entries:
            return 0, _MISSING if self._capacity is None else _REFUSED
        self.changes += 1
        return self._entries.popleft(), len(self._entries)


class Queues(dict[int, Queue]):
    """The queues of one run, by address. An address only names a queue: its bytes are untouched."""

    def __init__(self, space: Space) -> None:
        self._space = space

    def __missing__(self, address: int) -> Queue:
        if len(self) == MAX_QUEUES:
            raise LimitError(f"the kernel names more than {MAX_QUEUES:,} queues")
        if not self:
            self._space.reserve("the queue manager", _MIRRORS, MAX_QUEUES * _WORD)
        queue = self[address] = Queue(_MIRRORS + len(self) * _WORD)
        return queue
