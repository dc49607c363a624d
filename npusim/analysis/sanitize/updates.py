"""Orders a poll after the updates of a signal that it needs, not all that happen to have come."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from npusim.analysis.sanitize.clocks import Agent, Clock, Stamp, join
from npusim.core.access import Access, AddressSpace
from npusim.core.sync import Update

_WORD_BYTES = 4
_REMEMBERED = 128
"""How many updates of one word are kept apart. A wait is taken to need all older ones."""


@dataclass
class _Word:
    recent: deque[tuple[int, Stamp]] = field(default_factory=deque)
    """The latest updates, oldest first, each with the value that it replaced."""
    older: dict[Agent, Stamp] = field(default_factory=dict)
    forgotten: int = 0
    """How many updates have left `recent`."""
    joined: tuple[int, Clock] = field(default_factory=lambda: (0, {}))
    """How many updates the latest poll needed, and their clock. The next often needs the same."""

    def needed(self, accepts: Callable[[int], bool]) -> Clock:
        """Join the word's updates, less the last ones that came when it was already acceptable."""
        recent = list(self.recent)
        while recent and accepts(recent[-1][0]):
            recent.pop()
        stamps, (count, clock) = [stamp for _, stamp in recent], self.joined
        if self.forgotten <= count <= self.forgotten + len(stamps):
            stamps = stamps[count - self.forgotten :]
        else:
            stamps, clock = [*self.older.values(), *stamps], {}
        merged = dict(clock)
        for agent, epoch, theirs in reversed(stamps):
            if merged.get(agent, 0) < epoch:
                join(merged, theirs)[agent] = epoch
        self.joined = self.forgotten + len(recent), merged
        return merged


class Updates:
    """Remembers the atomic updates of each signal word in memory."""

    def __init__(self) -> None:
        self._words: dict[tuple[AddressSpace, int], _Word] = {}

    def add(self, update: Update, stamp: Stamp) -> None:
        """Record an update that has ended."""
        (access,) = update.footprint()
        word = self._words.setdefault((access.space, access.address), _Word())
        word.recent.append((update.replaced, stamp))
        if len(word.recent) > _REMEMBERED:
            _, oldest = word.recent.popleft()
            word.older[oldest.agent] = oldest
            word.forgotten += 1

    def needed(self, watched: Access, accepts: Callable[[int], bool]) -> list[Clock]:
        """Give clocks for the updates without which some watched word would not be acceptable."""
        addresses = np.add.outer(watched.starts(), np.arange(0, watched.size, _WORD_BYTES))
        words = (self._words.get((watched.space, each)) for each in addresses.ravel().tolist())
        return [word.needed(accepts) for word in words if word]
