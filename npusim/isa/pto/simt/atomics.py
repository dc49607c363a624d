"""Atomic updates by many threads at once, as if they took turns in order.

Values are rows of bytes, one for each thread.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from npusim.isa.numerics.formats import Array, Format

_FOLDS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}

Update = Callable[..., tuple[Array, Array]]
"""A function from each thread's address, the first value there and its operands, to the value that
it sees and the value that it leaves."""


def updater(name: str, format: Format) -> Update:
    """Make the atomic of this name, for elements of this format."""
    if name == "exch":
        return partial(_by_turns, lambda old, new: new)
    if name == "cas":
        return partial(_by_turns, _compare_and_swap)
    return partial(_fold, _FOLDS[name], format)


def _compare_and_swap(old: Array, expected: Array, new: Array) -> Array:
    return np.where((old == expected).all(axis=1, keepdims=True), new, old)


def _queues(addresses: Array) -> tuple[Array, Array, Array]:
    """Sort the threads by address, and give each its address's number and its place in line."""
    order = np.argsort(addresses, kind="stable")
    ordered = addresses[order]
    queue = np.cumsum(np.diff(ordered, prepend=ordered[0]) > 0)
    return order, queue, np.arange(order.size) - np.searchsorted(ordered, ordered)


def _fold(
    combine: np.ufunc, format: Format, addresses: Array, first: Array, operand: Array
) -> tuple[Array, Array]:
    """Keep a running total for each address, in a table with a row for each turn."""
    order, queue, turn = _queues(addresses)
    table = np.zeros((turn.max() + 2, queue[-1] + 1, first.shape[1]), np.uint8)
    table[0, queue], table[turn + 1, queue] = first[order], operand[order]
    totals = combine.accumulate(table.view(format.dtype), dtype=format.dtype).view(np.uint8)
    seen, left = np.empty_like(first), np.empty_like(first)
    seen[order], left[order] = totals[turn, queue], totals[turn + 1, queue]
    return seen, left


def _by_turns(
    combine: Callable[..., Array], addresses: Array, first: Array, *operands: Array
) -> tuple[Array, Array]:
    """Update for all the threads that are first in line, then for the second, and so on."""
    order, _, turn = _queues(addresses)
    seen, left = first.copy(), np.empty_like(first)
    places, depth = np.flatnonzero(turn == 0), 0
    while places.size:
        threads = order[places]
        if depth:
            seen[threads] = left[order[places - 1]]
        left[threads] = combine(seen[threads], *[rows[threads] for rows in operands])
        depth += 1
        places = np.flatnonzero(turn == depth)
    return seen, left
