"""The orders in which the device libraries add or multiply floats, rounding every partial result.

Each function takes a NumPy ufunc and stored floats. Those for columns give one row, and those for
rows give one column. Where a single instruction sums a whole register, it is taken to round once.
"""

import numpy as np

from npusim.isa.numerics.formats import Array


def in_turn(combine: np.ufunc, rows: Array) -> Array:
    """Combine each row with the total of those before it."""
    return combine.accumulate(rows, axis=0, dtype=rows.dtype)[-1:]


def two_at_a_time(combine: np.ufunc, rows: Array) -> Array:
    """Combine the rows after the first in pairs, and each pair with the total so far."""
    end = len(rows) - (len(rows) - 1) % 2
    pairs = combine(rows[1:end:2], rows[2:end:2])
    return in_turn(combine, np.concatenate([rows[:1], pairs, rows[end:]]))


def as_tree(combine: np.ufunc, rows: Array, odd_joins: int) -> Array:
    """Combine neighbouring rows until one is left. An odd row joins the pair at `odd_joins`."""
    while len(rows) > 1:
        pairs = combine(rows[:-1:2], rows[1::2])
        if len(rows) % 2:
            pairs[odd_joins] = combine(pairs[odd_joins], rows[-1])
        rows = pairs
    return rows


def pieces(combine: np.ufunc, tile: Array, width: int) -> Array:
    """Cut a tile into a stack of pieces `width` wide. The last is filled up with the identity."""
    rows, cols = tile.shape
    filled = np.pad(tile, ((0, 0), (0, -cols % width)), constant_values=combine.identity)
    return filled.reshape(rows, -1, width).transpose(1, 0, 2)


def at_once(combine: np.ufunc, values: Array) -> Array:
    """Combine along the last axis in f32, and round once."""
    return combine.reduce(values, axis=-1, dtype=np.float32, keepdims=True).astype(values.dtype)


def registers_in_turn(combine: np.ufunc, tile: Array, lanes: int) -> Array:
    """Reduce each register of a row at once, and combine those results in turn."""
    return in_turn(combine, at_once(combine, pieces(combine, tile, lanes)))[0]


def lanes_in_turn(combine: np.ufunc, tile: Array, lanes: int) -> Array:
    """Combine the pieces of a row lane by lane in turn, and then the lanes at once."""
    return at_once(combine, in_turn(combine, pieces(combine, tile, lanes))[0])


def lanes_then_halves(combine: np.ufunc, tile: Array, lanes: int) -> Array:
    """Combine the pieces of a row lane by lane in turn, and then half of the lanes with half."""
    total = in_turn(combine, pieces(combine, tile, lanes))[0]
    while total.shape[1] > 1:
        total = combine(*np.split(total, 2, axis=1))
    return total


def lanes_as_tree(combine: np.ufunc, tile: Array, lanes: int) -> Array:
    """Combine a row's whole pieces as a tree whose first pair takes what is left, then lanes."""
    stack, whole = pieces(combine, tile, lanes), tile.shape[1] // lanes
    paired = whole - whole % 2
    if not paired:
        return lanes_in_turn(combine, tile, lanes)
    pairs = combine(stack[:paired:2], stack[1:paired:2])
    pairs[:1] = in_turn(combine, np.concatenate([pairs[:1], stack[paired:]]))
    return at_once(combine, as_tree(combine, pairs, -1)[0])
