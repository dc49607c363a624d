"""The vector unit of A2 and A3, whose instructions run over UB in repeats of 256 bytes."""

from math import ceil

from npusim.core.work.aicore import Duration, TileWork
from npusim.core.work.vector import PriceClass
from npusim.machines import Machine
from npusim.pipes.aicore.banks import BLOCKS, repeat_cycles

_SPECIAL = ("exp", "log", "sqrt")
_SLOW_STEPS = {"divide": "divide_cycles", "convert": "two_input_cycles"}
_TWO_INPUTS = ("binary", "compare", "select", "row_expand", "column_expand")
_PER_ELEMENT = ("gather", "sort", "transpose")
_BLOCK_REDUCTIONS = {
    (64, 128): (128, 16, 8),
    (32, 256): (256, 32, 16, 8),
    (16, 512): (512, 64, 8),
    (8, 1024): (1024, 128, 16, 8),
}
"""The f32 shapes that pto-isa reduces by blocks, each with a row's width before every step."""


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
        if work.pattern == "row_reduce" and _reduces_by_blocks(work):
            widths = _BLOCK_REDUCTIONS[rows, work.cols]
            return [rows * width / work.lanes * cycles["one_input_cycles"] for width in widths]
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
        """Price one repeat: by its arithmetic, or by UB's banks if they are slower."""
        cycles = self._cycles
        if work.placement:
            in_ub = repeat_cycles(work, cycles)
        else:
            two_inputs = work.pattern in _TWO_INPUTS and step != "copy"
            in_ub = cycles["two_input_cycles" if two_inputs else "one_input_cycles"]
        if step in _SPECIAL:
            return max(in_ub, cycles["special_cycles"] * 32 / work.bits)
        return max(in_ub, cycles[_SLOW_STEPS[step]]) if step in _SLOW_STEPS else in_ub


def _reduces_by_blocks(work: TileWork) -> bool:
    is_plain = work.element == "f32" and work.operation in ("sum", "max", "min")
    return is_plain and work.cols == work.pitch and (work.rows, work.cols) in _BLOCK_REDUCTIONS
