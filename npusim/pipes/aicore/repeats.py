"""The vector unit of A2 and A3, whose instructions run over UB in repeats of 256 bytes."""

from math import ceil

from npusim.core.work.aicore import Duration, TileWork
from npusim.machines import Machine
from npusim.pipes.aicore.recipes import lanes_of, steps_of

BLOCKS = 8
"""The 32-byte blocks in a repeat."""

_SPECIAL = ("exp", "ln", "sqrt")
_TWO_INPUTS = ("binary", "compare", "select", "row_expand", "column_expand")
_PER_ELEMENT = ("gather", "sort", "transpose")
_LEAKY = ("scalar", "prelu")


class RepeatUnit:
    """Prices a tile op as a few instructions, with a barrier between dependent ones."""

    def __init__(self, machine: Machine) -> None:
        self._cycles = machine.section("repeat")

    def duration(self, work: TileWork) -> Duration:
        """The next op can start while this one's last repeats drain."""
        cycles = self._cycles
        if not work.rows or not work.cols:
            return Duration(cycles["startup_cycles"], 1)
        stages = self._stages(work)
        busy = sum(stages) + cycles["barrier_cycles"] * (len(stages) - 1)
        if work.pattern == "binary" and work.cols < lanes_of(work):
            busy += cycles["mask_cycles"]
        steps = self._steps(work)
        is_deep = work.pattern == "row_reduce" or any(step in (*_SPECIAL, "div") for step in steps)
        return Duration(busy + cycles["startup_cycles"] + is_deep * cycles["deep_cycles"], busy)

    def _stages(self, work: TileWork) -> list[float]:
        """The busy cycles of each instruction, or run of independent ones."""
        cycles, rows = self._cycles, work.rows
        across = ceil(work.cols / lanes_of(work))
        if work.pattern == "row_reduce":
            folds = [rows * cycles["two_input_cycles"]] * (across - 1)
            return [*folds, rows * cycles["reduce_cycles"]]
        if work.pattern == "column_reduce":
            return [across * cycles["two_input_cycles"]] * max(rows - 1, 1)
        if work.pattern in _PER_ELEMENT and work.operation not in ("pattern", "block"):
            kind = work.operation if work.pattern == "sort" else work.pattern
            return [rows * work.cols / lanes_of(work) * cycles[f"{kind}_cycles"]]
        repeats = self._repeats(work)
        stages = [repeats * self._repeat_cycles(step, work) for step in self._steps(work)]
        if work.pattern == "row_expand":
            stages.insert(0, ceil(rows / BLOCKS) * cycles["two_input_cycles"])
        return stages

    @staticmethod
    def _steps(work: TileWork) -> tuple[str, ...]:
        if work.operation in ("rsqrt", "recip") or (work.pattern, work.operation) == _LEAKY:
            return ("native",)
        if (work.pattern, work.operation) == ("scalar", "div"):
            return "dup", "div"
        return steps_of(work) or ("copy",)

    @staticmethod
    def _repeats(work: TileWork) -> int:
        """Rows that touch run as one, except that two-input ops give a short row a repeat."""
        lanes = lanes_of(work)
        by_row = (work.pattern in _TWO_INPUTS or work.operation == "div") and work.cols < lanes
        if work.cols == work.pitch and not by_row and not work.pattern.endswith("expand"):
            return ceil(work.rows * work.cols / lanes)
        return work.rows * ceil(work.cols / lanes)

    def _repeat_cycles(self, step: str, work: TileWork) -> float:
        if step == "div":
            return self._cycles["divide_cycles"]
        if step in _SPECIAL:
            return self._cycles["special_cycles"] * 32 / work.bits
        two_inputs = step == "cvt" or (work.pattern in _TWO_INPUTS and step != "copy")
        return self._cycles["two_input_cycles" if two_inputs else "one_input_cycles"]
