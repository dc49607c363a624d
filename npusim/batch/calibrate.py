"""Fits a few of a machine's figures to measured cycles, by Gauss-Newton steps on logarithms."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import Error, InputError, KernelError, UnsupportedError
from npusim.batch.measurements import Measurement
from npusim.machines import Machine

MIN_ROWS = 3
MAX_FIGURES = 8
ROUNDS = 6
PROBE = 0.2
"""The step, in the logarithm of a figure, over which its effect is measured."""
MAX_MOVE = np.log(16)
"""The furthest that a figure's logarithm may move from where it started."""
PULL = 0.01
"""The cost of change: moving a figure by a factor of e is as bad as this error on one row."""
MIN_GAIN = 0.1
"""The share of the squared error that one more figure must remove."""

_TIMING_FIGURE = re.compile(
    r".*(cycles|latency|interval|cost)|cube\.macs\..*|(transfer|l2|gm)\.(.*[._])?bytes"
)
Vector = NDArray[np.float64]
Settings = dict[str, float]
Predictor = Callable[[Settings], Sequence[float]]
"""A function that predicts the cycles of the rows, with some figures changed."""


@dataclass(frozen=True)
class Calibration:
    """A fitted machine, and each row's cycles on it and on the one that it started from."""

    start: Machine
    settings: Settings
    before: list[int]
    after: list[int]
    held_out: list[int]
    """The rows that the fit never saw."""


def calibrate(
    rows: Sequence[Measurement], figures: Sequence[str] = (), hold_out: float = 0.25, seed: int = 0
) -> Calibration:
    """Fit the given figures, or else the few that explain most, to all but a share of the rows."""
    if len(rows) < MIN_ROWS:
        raise InputError(f"calibration needs at least {MIN_ROWS} rows, and there are {len(rows)}")
    if not 0 < hold_out < 1:
        raise InputError(f"the share to hold out must be between 0 and 1, not {hold_out}")
    machine = _shared_machine(rows)
    keys = [_numeric_key(machine, figure) for figure in figures]
    count = min(max(1, round(len(rows) * hold_out)), len(rows) - 2)
    held_out = sorted(Random(seed).sample(range(len(rows)), count))
    before = predict(rows, {})
    seen = [row for index, row in enumerate(rows) if index not in held_out]
    settings = fit(machine, partial(predict, seen), [row.cycles for row in seen], keys)
    return Calibration(machine, settings, before, predict(rows, settings), held_out)


def fit(
    start: Machine, predictor: Predictor, measured: Sequence[float], keys: Sequence[str] = ()
) -> Settings:
    """Find the figures that bring predictions closest to measurements. With no keys, pick some."""
    problem = _Fit(start, predictor, measured)
    return problem.solve(list(dict.fromkeys(keys)) or problem.choose())


def predict(rows: Sequence[Measurement], settings: Mapping[str, float]) -> list[int]:
    """Simulate each row with some figures changed, and return its cycles."""
    return [_cycles(row, settings) for row in rows]


def _cycles(row: Measurement, settings: Mapping[str, float]) -> int:
    job = replace(row.job, settings={**row.job.settings, **settings})
    try:
        try:
            result = job.prepare().run(values=False)
        except UnsupportedError:  # its control flow may need values
            result = job.prepare().run()
    except Error as error:
        raise error.at(row.location) from None
    if result.errors:
        raise KernelError.of(result.errors)
    return result.cycles or 1


def _shared_machine(rows: Sequence[Measurement]) -> Machine:
    machines: list[Machine] = []
    for row in {row.job.kernel: row for row in reversed(rows)}.values():
        try:
            machines.append(row.job.load().machine)
        except Error as error:
            raise error.at(row.location) from None
    names = sorted({machine.name for machine in machines})
    if len(names) > 1:
        raise InputError(f"the kernels are for {' and '.join(names)}", hint="choose with --target")
    return machines[0]


def _numeric_key(machine: Machine, figure: str) -> str:
    key = figure.strip().lower()
    machine.changed({key: machine.get(key)})  # refuses a misspelt one, with a suggestion
    if type(machine[key]) not in (int, float):
        raise InputError(f"{key} is not a number, so it cannot be fitted")
    return key


class _Fit:
    """One fitting problem. A *move* is the logarithm of the factor that a figure is changed by."""

    def __init__(self, machine: Machine, predictor: Predictor, measured: Sequence[float]) -> None:
        self._machine = machine
        self._predictor = predictor
        self._measured = np.log(measured)

    def choose(self) -> list[str]:
        """Pick, one by one, the figures that remove most error: at most one for every two rows."""
        candidates = [key for key in self._machine if _TIMING_FIGURE.fullmatch(key)]
        start = self._errors([], np.zeros(0))
        slopes = self._slopes(candidates, start)
        chosen: list[str] = []
        cost = _cost(start, np.zeros(0))

        def cost_with(key: str) -> float:
            matrix = np.column_stack([slopes[each] for each in (*chosen, key)])
            moves = _step(matrix, start, np.zeros(len(chosen) + 1))
            return _cost(start + matrix @ moves, moves)

        for _ in range(min(MAX_FIGURES, len(slopes), start.size // 2)):
            best = min((key for key in slopes if key not in chosen), key=cost_with)
            if cost_with(best) >= cost * (1 - MIN_GAIN):
                break
            cost = cost_with(best)
            chosen.append(best)
        return chosen

    def solve(self, keys: Sequence[str]) -> Settings:
        """Find the values of some figures that fit best."""
        moves = np.zeros(len(keys))
        errors = self._errors(keys, moves)
        for _ in range(ROUNDS if keys else 0):
            probes = moves + PROBE * np.eye(len(keys))
            slopes = np.column_stack([self._errors(keys, each) - errors for each in probes]) / PROBE
            step = _step(slopes, errors, moves)
            for share in (1, 1 / 2, 1 / 4):
                tried = np.clip(moves + share * step, -MAX_MOVE, MAX_MOVE)
                found = self._errors(keys, tried)
                if _cost(found, tried) < _cost(errors, moves):
                    moves, errors = tried, found
                    break
            else:
                break
        return self._settings(keys, moves)

    def _slopes(self, keys: Sequence[str], start: Vector) -> dict[str, Vector]:
        """Measure each figure's effect on the errors, and leave out those that have none.

        Most figures touch no row, so they are probed in groups, which are halved if one does.
        """
        unequal = PROBE * (1 + np.arange(len(keys)) / len(keys))  # so that no two effects cancel
        slope = (self._errors(keys, unequal) - start) / PROBE
        if not slope.any():
            return {}
        if len(keys) == 1:
            return {keys[0]: slope}
        first, second = keys[: len(keys) // 2], keys[len(keys) // 2 :]
        return self._slopes(first, start) | self._slopes(second, start)

    def _errors(self, keys: Sequence[str], moves: Vector) -> Vector:
        return np.log(self._predictor(self._settings(keys, moves))) - self._measured

    def _settings(self, keys: Sequence[str], moves: Vector) -> Settings:
        settings: Settings = {}
        for key, factor in zip(keys, np.exp(moves).tolist(), strict=True):
            old = self._machine[key]
            new = old * factor if old else max(0, factor - 1)
            whole = max(round(new), min(old, 1))
            settings[key] = whole if type(old) is int else float(f"{new:.4g}")
        return settings


def _step(slopes: Vector, errors: Vector, moves: Vector) -> Vector:
    """Solve for the change of moves that lowers `_cost` most, if the slopes hold."""
    matrix = np.vstack([slopes, PULL * np.eye(moves.size)])
    return np.linalg.lstsq(matrix, -np.concatenate([errors, PULL * moves]), rcond=None)[0]


def _cost(errors: Vector, moves: Vector) -> float:
    return float(errors @ errors + PULL**2 * (moves @ moves))
