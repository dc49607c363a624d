"""Orders a poll after the updates of a signal that it needs, not all that happen to have come."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from npusim.analysis.sanitize.clocks import Agent, Stamp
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

    def needed(self, accepts: Callable[[int], bool]) -> list[Stamp]:
        """List the word's updates, less the last ones that came when it was already acceptable."""
        recent = list(self.recent)
        while recent and accepts(recent[-1][0]):
            recent.pop()
        return [*(stamp for _, stamp in reversed(recent)), *self.older.values()]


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

    def needed(self, watched: Access, accepts: Callable[[int], bool]) -> list[Stamp]:
        """List the updates without which some watched word would not be acceptable."""
        addresses = np.add.outer(watched.starts(), np.arange(0, watched.size, _WORD_BYTES))
        words = (self._words.get((watched.space, each)) for each in addresses.ravel().tolist())
        return [stamp for word in words if word for stamp in word.needed(accepts)]
