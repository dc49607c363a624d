"""Runs scalar blocks several at a time, for a timing model that knows their traces again."""

from collections.abc import Callable, Sequence
from typing import Any

from npusim.base.cache import BoundedCache
from npusim.core.block import BlockCode, ScalarRun, ScalarTrace, Touched
from npusim.isa.linx.host.bus import Bus

SHORTEST, LONGEST = 14, 48
"""A trace ends at the first backward jump after so many blocks, so a loop's traces are alike."""
_TRACES_KEPT = 8192


class Tracer:
    """Runs blocks with no op for each, and notes only their addresses and what they touch."""

    def __init__(self, bus: Bus) -> None:
        self.functions: dict[int, Callable[[list[int]], int]] = {}
        """The blocks that a trace may hold, by address."""
        self.codes: dict[int, BlockCode] = {}
        self.pcs: list[int] = []
        """The blocks that have run since the last `take`."""
        self.pc = 0
        """The block that is to run next, or that has failed."""
        self._touched: list[Touched] = []
        self._traces = BoundedCache[Sequence[int], ScalarTrace](_TRACES_KEPT)
        self.names = _noting(bus, self.pcs, self._touched.append)
        """The functions that translated blocks call while they run here."""

    def run(self, pc: int, registers: list[int], most: int) -> None:
        """Run from a block until the trace ends, or has `most` blocks."""
        function_at, pcs = self.functions.get, self.pcs
        try:
            for count in range(1, LONGEST + 1 if most > LONGEST else most + 1):
                function = function_at(pc)
                if function is None:
                    break
                previous, pc = pc, function(registers)
                pcs.append(previous)
                if pc <= previous and count >= SHORTEST:
                    break
        finally:
            self.pc = pc

    def take(self) -> ScalarRun:
        """Give the op for the blocks that have run."""
        pcs = tuple(self.pcs)
        trace = self._traces.get(pcs)
        if trace is None:
            trace = self._traces[pcs] = ScalarTrace([self.codes[pc] for pc in pcs])
        else:
            trace.is_hot = True
        run = ScalarRun(trace, self._touched.copy())
        self.pcs.clear()
        self._touched.clear()
        return run


def _noting(bus: Bus, pcs: list[int], note: Callable[[Touched], None]) -> dict[str, Any]:
    def load(address: int, width: int) -> int:
        note((len(pcs), False, address, width))
        return bus.load(address, width)

    def store(address: int, width: int, value: int) -> None:
        note((len(pcs), True, address, width))
        bus.store(address, width, value)

    def copy(target: int, source: int, size: int) -> None:
        note((len(pcs), False, source, size))
        note((len(pcs), True, target, size))
        bus.copy(target, source, size)

    def fill(target: int, byte: int, size: int) -> None:
        note((len(pcs), True, target, size))
        bus.fill(target, byte, size)

    plain = {"load": load, "store": store, "copy": copy, "fill": fill}
    return {**plain, "atomic_load": load, "atomic_store": store}
