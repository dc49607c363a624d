"""The vector unit of A2 and A3, whose instructions run over UB in repeats of 256 bytes."""

from math import ceil

from npusim.core.work.aicore import Duration, TileWork
from npusim.core.work.vector import PriceClass
from npusim.machines import Machine

BLOCKS = 8
"""The 32-byte blocks in a repeat."""

_SPECIAL = ("exp", "log", "sqrt")
_TWO_INPUTS = ("binary", "compare", "select", "row_expand", "column_expand")
_PER_ELEMENT = ("gather", "sort", "transpose")


class RepeatUnit:
    """Prices a tile op as a few instructions, with a barrier between dependent ones."""

    def __init__(self, machine: Machine) -> None:
        self._cycles = machine.section("repeat")

    def duration(self, work: TileWork) -> Duration:
        """Price a tile op. The next one can start while its last repeats drain."""
        cycles = self._cycles
        if not work.rows or not work.cols:
            return Duration(cycles["startup_cycles"], 1)
        stages = self._stages(work)
        busy = sum(stages) + cycles["barrier_cycles"] * (len(stages) - 1)
        if work.pattern == "binary" and work.cols < work.lanes:
            busy += cycles["mask_cycles"]
        is_slow = any(step in (*_SPECIAL, "divide") for step in work.chain)
        is_deep = work.pattern == "row_reduce" or is_slow
        return Duration(busy + cycles["startup_cycles"] + is_deep * cycles["deep_cycles"], busy)

    def _stages(self, work: TileWork) -> list[float]:
        """The busy cycles of each instruction, or run of independent ones."""
        cycles, rows = self._cycles, work.rows
        across = ceil(work.cols / work.lanes)
        if work.pattern == "row_reduce":
            folds = [rows * cycles["two_input_cycles"]] * (across - 1)
            return [*folds, rows * cycles["reduce_cycles"]]
        if work.pattern == "column_reduce":
            return [across * cycles["two_input_cycles"]] * max(rows - 1, 1)
        if work.pattern in _PER_ELEMENT and work.chain != ("interleave",):
            kind = work.chain[0] if work.pattern == "sort" else work.pattern
            return [rows * work.cols / work.lanes * cycles[f"{kind}_cycles"]]
        repeats = self._repeats(work)
        stages = [repeats * self._repeat_cycles(step, work) for step in work.chain]
        if work.pattern == "row_expand":
            stages.insert(0, ceil(rows / BLOCKS) * cycles["two_input_cycles"])
        return stages

    @staticmethod
    def _repeats(work: TileWork) -> int:
        """Count repeats. Rows that touch run as one, but two-input ops give a short row its own."""
        lanes = work.lanes
        by_row = (work.pattern in _TWO_INPUTS or work.chain[-1] == "divide") and work.cols < lanes
        if work.cols == work.pitch and not by_row and not work.pattern.endswith("expand"):
            return ceil(work.rows * work.cols / lanes)
        return work.rows * ceil(work.cols / lanes)

    def _repeat_cycles(self, step: PriceClass, work: TileWork) -> float:
        if step == "divide":
            return self._cycles["divide_cycles"]
        if step in _SPECIAL:
            return self._cycles["special_cycles"] * 32 / work.bits
        two_inputs = step == "convert" or (work.pattern in _TWO_INPUTS and step != "copy")
        return self._cycles["two_input_cycles" if two_inputs else "one_input_cycles"]
