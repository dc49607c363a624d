"""The pool that holds shared tiles. Their names are renamed, so a load can run ahead of readers."""

from collections import deque
from dataclasses import dataclass

from npusim.core.block import Block
from npusim.core.op import Op
from npusim.core.rob import NEVER


@dataclass(slots=True)
class _Buffer:
    writer: Block
    size: int
    last_user: Block


class SharedPool:
    """A buffer is free once its name has been written again, and its readers so far have ended."""

    def __init__(self, capacity: int, buffers: int) -> None:
        self._room = capacity
        self._most = buffers
        self._buffers: dict[Op, _Buffer] = {}
        """The buffers in use, by the block that writes each."""
        self._named: dict[int, _Buffer] = {}
        self._replaced: deque[_Buffer] = deque()
        self._awaited: Block | None = None

    def allocate(self, writer: Block, name: int, size: int) -> Block | None:
        """Give a block a buffer, and return the block that must end first. Writers go in order."""
        if name in self._named:
            self._replaced.append(self._named[name])
        self._room -= size
        while self._replaced and (self._room < 0 or len(self._buffers) >= self._most):
            oldest = self._replaced.popleft()
            self._room += oldest.size
            del self._buffers[oldest.writer]
            user = oldest.last_user
            if (self._awaited.end if self._awaited else 0) < user.end < NEVER:
                self._awaited = user
        self._named[name] = self._buffers[writer] = _Buffer(writer, size, writer)
        return self._awaited

    def read(self, reader: Block) -> None:
        """Keep the buffers that a block reads until it has ended."""
        for writer in reader.after:
            buffer = self._buffers.get(writer)
            if buffer is not None and buffer.last_user.end < reader.end < NEVER:
                buffer.last_user = reader
