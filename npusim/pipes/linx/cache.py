"""Which lines a transfer touches, and which of them a cache holds."""

import math
from itertools import islice

import numpy as np

from npusim.core.work.linx import Transfer
from npusim.memory.layout import blocks as pieces


def lines_touched(address: int, rows: int, row_bytes: int, stride: int, line: int) -> int:
    """Return the sum, over the rows, of the aligned lines that each one lies in."""
    if row_bytes == 0:
        return 0
    period = line // math.gcd(stride, line)
    total = 0
    for row in range(min(rows, period)):
        offset = (address + row * stride) % line
        total += pieces(offset + row_bytes, line) * pieces(rows - row, period)
    return total


def line_numbers(work: Transfer, line: int) -> set[int]:
    """Return the number of each line that a transfer touches."""
    if work.addresses is not None:
        return set((work.addresses.ravel() // line).tolist())
    if not (work.rows and work.row_bytes):
        return set()
    first, offset = divmod(work.address, line)
    if 0 <= work.stride <= work.row_bytes:
        return set(range(first, first + pieces(offset + work.span, line)))
    starts = offset + work.stride * np.arange(work.rows)[:, None]
    probes = np.append(np.arange(0, work.row_bytes, line), work.row_bytes - 1)
    return set(map(first.__add__, ((starts + probes) // line).ravel().tolist()))


def merged_requests(work: Transfer, lanes: int, line: int) -> int:
    """Count a gather's or scatter's requests: one for each different line in `lanes` addresses."""
    if work.addresses is None or not work.addresses.size:
        return work.rows
    lanes = min(lanes, work.addresses.size)
    lines = work.addresses.ravel() // line
    padded = np.concatenate([lines, np.full(-lines.size % lanes, lines[-1])])
    batches = np.sort(padded.reshape(-1, lanes))
    return len(batches) + int(np.count_nonzero(batches[:, 1:] != batches[:, :-1]))


class Cache:
    """A fully associative cache that replaces the oldest fill, and knows when each one arrives."""

    def __init__(self, lines: int) -> None:
        self._capacity = lines
        self._arrivals: dict[int, float] = {}

    def missing(self, lines: set[int]) -> set[int]:
        """Return the lines that are neither here nor on their way."""
        return lines.difference(self._arrivals)

    def arrival(self, lines: set[int]) -> float:
        """Return when the last of these lines arrives, of those that are not missing."""
        return max(map(self._arrivals.__getitem__, lines & self._arrivals.keys()), default=0)

    def fill(self, missing: set[int], arrival: float = 0) -> None:
        """Take in lines, lowest first."""
        self._arrivals.update(dict.fromkeys(sorted(missing), arrival))
        excess = len(self._arrivals) - self._capacity
        if excess > 0:
            self._arrivals = dict(islice(self._arrivals.items(), excess, None))
