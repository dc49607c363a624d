"""Reports each instruction of a Linx program with its values, as `core/executed.py` describes.

Only a run with `Detail.INSTRUCTIONS` imports this package. Its classes extend those that run the
program, and hold no instruction's meaning: to evaluate one on other values, they run it again.

| Module | Its job |
|---|---|
| `variables`, `homes` | Registers and memory, and tiles, as variables |
| `state`, `implicit` | One PE's names and listeners; instructions that only hand values on |
| `pe`, `forms`, `scalar` | Scalar instructions |
| `unit`, `calls`, `blocks`, `flows` | Tile blocks |
| `lanes`, `frames`, `lane_forms`, `threads` | The instructions of a SIMT body |
| `outside` | The loader, system calls, system registers and queues |
"""

from npusim.isa.linx.blocks import PeContext
from npusim.isa.linx.pe import ProcessingElement
from npusim.isa.linx.tracing.homes import Homes
from npusim.isa.linx.tracing.outside import Outside
from npusim.isa.linx.tracing.pe import TracedPe
from npusim.isa.linx.tracing.state import State

__all__ = ["Outside", "Tracing"]


class Tracing:
    """Makes the traced PEs of one run."""

    def __init__(self, outside: Outside) -> None:
        self._outside, self._homes = outside, Homes()

    def processing_element(self, context: PeContext) -> ProcessingElement:
        """Make a PE that reports its instructions."""
        state = State(context.number, self._homes, self._outside.symbols)
        return TracedPe(context, state, self._outside)
