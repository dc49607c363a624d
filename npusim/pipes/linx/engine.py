"""A tile engine: its ports, and the account of its time."""

from collections import defaultdict
from collections.abc import Sequence
from operator import add

from npusim.core.block import Block
from npusim.core.rob import NEVER
from npusim.pipes.linx.port import Intervals, Port

_BLOCKS_BETWEEN_CLEANUPS = 64


class Engine:
    """The scalar core, TLSU, vector core or cube. Several PEs may share one."""

    def __init__(self) -> None:
        self.ports: defaultdict[str, Port] = defaultdict(Port)
        self.blocks = 0
        self.decode_cycles: float = 0
        """The decoder's time, which is the scalar core's own: it sets the pace of long blocks."""
        self._running = Intervals()
        self._occupied: float = 0
        self._occupied_until: float = 0

    def account(self, block: Block) -> None:
        """Count a block whose times are settled. Blocks come in the order of their dispatch."""
        end = block.end
        if end == NEVER:
            return
        self.blocks += 1
        if self.blocks % _BLOCKS_BETWEEN_CLEANUPS == 0:
            self._running.forget(block.issued)
        self._running.include(block.start, end)
        if end > self._occupied_until:
            self._occupied += end - max(block.issued, self._occupied_until)
            self._occupied_until = end

    @property
    def use(self) -> tuple[float, ...]:
        """The figures that grow with each block."""
        return self.blocks, self.decode_cycles, self._occupied, self._running.total

    def resume(self, use: Sequence[float], in_flight: Sequence[Block]) -> None:
        """Count blocks that were timed elsewhere, from what they add to `use` and the last few."""
        blocks, self.decode_cycles, self._occupied, running = map(add, self.use, use)
        self.blocks, self._occupied_until = int(blocks), max(block.end for block in in_flight)
        spans = [(block.start, block.end) for block in in_flight if block.end > block.start]
        self._running.restart(running, spans)

    @property
    def busy(self) -> float:
        """The cycles of the engine's busiest port, without latency, which other work could hide."""
        if not self.ports:
            return max(self._running.total, self.decode_cycles)
        return max(port.cycles for port in self.ports.values())

    @property
    def stalled(self) -> float:
        """The cycles in which the engine had blocks, and all of them were waiting."""
        return self._occupied - self._running.total
