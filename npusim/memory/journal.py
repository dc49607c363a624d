"""Lets an op run in place, and then takes its stores back."""

import numpy as np

from npusim.core.task import Array
from npusim.memory.space import PAGE


class Journal:
    """Keeps what each page of some arrays held before its first change.

    Time and memory follow the pages that are stored to, and not the size of the arrays.
    """

    def __init__(self) -> None:
        self._pages: dict[tuple[int, int], tuple[Array, Array]] = {}
        """A view of each page and its old contents, by the array's id and the page's start."""

    def save(self, data: Array, offsets: int | Array, size: int) -> None:
        """Note that `size` elements at each offset of a flat array are about to change."""
        for page in _pages(offsets, size):
            start = page * PAGE
            if (id(data), start) not in self._pages:
                view = data[start : start + PAGE]
                self._pages[id(data), start] = view, view.copy()

    def changed(self, data: Array) -> list[slice]:
        """The pages of an array that have been saved."""
        return [slice(start, start + PAGE) for owner, start in self._pages if owner == id(data)]

    def undo(self) -> None:
        """Put back every page, and start afresh."""
        for view, old in self._pages.values():
            view[:] = old
        self._pages.clear()


def _pages(offsets: int | Array, size: int) -> range | list[int]:
    if isinstance(offsets, int):
        return range(offsets // PAGE, (offsets + size - 1) // PAGE + 1)
    if not offsets.size:
        return []
    starts = offsets.ravel()
    within = [*range(0, size, PAGE), size - 1]  # some byte in each page that a store reaches
    pages = np.concatenate([starts + byte for byte in within]) // PAGE
    first = int(pages.min())
    return (first + np.bincount(pages - first).nonzero()[0]).tolist()
