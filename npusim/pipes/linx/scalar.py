"""Times a scalar block instruction by instruction, each as soon as its inputs are there."""

from collections import deque

from npusim.core.block import Block
from npusim.machines import Machine


class ScalarCore:
    """One PE's thread on the scalar core: when each register is ready, and what is in flight."""

    def __init__(self, machine: Machine) -> None:
        self.ready: dict[int, float] = {}
        """When each register's newest value arrives."""
        self._latencies: dict[str, int] = {
            "alu": machine["scalar.latency"],
            "load": machine["scalar.load_latency"],
            "multiply": machine["scalar.multiply_latency"],
            "divide": machine["scalar.divide_latency"],
        }
        self._room: int = machine["scalar.rob_depth"]
        self._window: deque[Block] = deque()

    def make_room(self, block: Block) -> Block | None:
        """Put a block into the scalar ROB, and return the one that must leave it first."""
        window, awaited = self._window, None
        self._room -= block.code.instructions
        while self._room < 0 and window:
            oldest = window.popleft()
            self._room += oldest.code.instructions
            # A tile block leaves as soon as it has reached its engine's queue.
            if oldest.unit == "scalar" and (awaited is None or oldest.end > awaited.end):
                awaited = oldest
        window.append(block)
        return awaited

    def run(self, block: Block, pace: float, earliest: float, loaded: float) -> float:
        """Settle when a block's registers are ready, and return when its last instruction ends.

        Its instructions were decoded `pace` cycles apart, the last at `block.issued`. None starts
        before `earliest`, and no load before `loaded`.
        """
        ready, latencies, steps = self.ready, self._latencies, block.code.steps
        decoded = block.issued - int(pace * (len(steps) - 1))
        done: list[float] = []
        for index, (unit, registers, inputs, results) in enumerate(steps):
            time = max(decoded + int(pace * index), earliest, loaded if unit == "load" else 0)
            for register in registers:
                time = max(time, ready.get(register, 0))
            for step in inputs:
                time = max(time, done[step])
            done.append(time + latencies[unit])
            for register in results:
                ready[register] = done[-1]
        return max([block.start + 1, *done])
