"""Dependencies that are found by experiment, against those that the formula has."""

import numpy as np
import pytest

from npusim.analysis.provenance.probe import Dependencies
from npusim.analysis.provenance.record import Record, Values
from npusim.core.executed import Instruction, Variable

ROWS, COLS = 5, 12
GRID = np.arange(ROWS * COLS).reshape(ROWS, COLS)
X, Y = np.random.default_rng(0).uniform(1, 2, (2, ROWS, COLS)).astype(np.float32)
NANS, ZEROS = np.full_like(X, np.nan), np.zeros_like(GRID)


def values(array):
    variable = Variable()
    variable.name, variable.format, variable.load = "v", "any", lambda: array
    return Values(variable)


CASES = {
    "a sum of NaNs": (lambda a, b: a + b, [NANS, Y], (3, 7), [GRID[3, 7], GRID[3, 7]]),
    "zero times zero": (lambda a, b: a * b, [ZEROS, ZEROS], (3, 7), [GRID[3, 7], GRID[3, 7]]),
    "a least integer": (lambda a: a.min(1), [GRID], (3,), [GRID[3]]),
    "a running sum": (lambda a: a.cumsum(1), [X], (3, 6), [GRID[3, :7]]),
    "a sort with ties": (lambda a: np.sort(a, 1), [X.round()], (3, 1), [GRID[3]]),
    "a select of equals": (
        np.where,
        [GRID >= 0, X, X.copy()],
        (3, 7),
        [GRID[3, 7], GRID[3, 7], []],
    ),
    "a neighbour": (lambda a: a + np.roll(a, 1), [X], (4, 0), [[47, 48]]),
    "a product": (lambda a, b: a @ b.T, [X, Y], (1, 4), [GRID[1], GRID[4]]),
    "a gather": (lambda a, b: a.ravel()[b], [X, GRID[::-1]], (0, 2), [GRID[4, 2], GRID[0, 2]]),
    "packed equality": (
        lambda a, b: np.packbits(a == b, axis=1),
        [X, Y],
        (2, 1),
        [GRID[2, 8:], GRID[2, 8:]],
    ),
}


@pytest.mark.parametrize(("function", "sources", "index", "wanted"), CASES.values(), ids=CASES)
def test_probing_finds_exactly_the_operands(function, sources, index, wanted):
    instruction, result = Instruction(), function(*sources)
    vars(instruction).update(site=None, core=None, trip=None)
    instruction.evaluate = lambda given: [function(*given)]
    record = Record(instruction, [*map(values, sources)], [values(result)])
    found = Dependencies(record, 0).of(np.array([np.ravel_multi_index(index, result.shape)]))
    assert [each.tolist() for each in found] == [np.ravel(each).tolist() for each in wanted]
