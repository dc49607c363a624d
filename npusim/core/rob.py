"""The state of a block ROB, as data: what the timing model keeps and a deadlock report reads."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from npusim.core.block import Block, TileSource
from npusim.core.launch import Stall
from npusim.core.op import Core

NEVER = math.inf
"""The time of an event that will not happen."""

HoldReason = Literal["descriptor", "tile", "register", "memory"]
DecodeStop = Literal["rob", "queue", "tile file", "branch", "end"]


class Hold(NamedTuple):
    """Why a block will never issue."""

    reason: HoldReason
    on: "Entry | None" = None
    """The older block that the held one waits for. A block with none is the root of its chain."""
    source: TileSource | None = None


class Entry:
    """A block's place in the ROB. Its other times are on the block itself."""

    __slots__ = ("block", "commit", "hold", "last", "number", "released", "shape")

    def __init__(self, number: int, block: Block) -> None:
        self.number = number
        self.block = block
        self.released: float = 0
        """When the block's engine can take other work, which is before its results arrive."""
        self.commit: float = 0
        self.last = block
        """The block that ends last among those up to this one, and so decides the commit."""
        self.hold: Hold | None = None
        self.shape: RuntimeShape | None = None
        """The reason that renaming cannot know the descriptor of the block's results, if any."""


class RuntimeShape(NamedTuple):
    """A block that takes a dimension from a register that holds no constant."""

    number: int
    block: Block
    writer: Block | None
    """The block that last wrote the register. None if it came in as an argument."""


@dataclass(slots=True, eq=False)
class Tile:
    """The result behind a name such as `t#1`."""

    producer: Entry
    size: int
    """The bytes that the tile holds in the tile file: 0 once freed, and for the accumulator."""


class RobState(NamedTuple):
    """A ROB that will never commit another block."""

    cycle: int
    """The cycle at which the last block that can run ends."""
    entries: tuple[Entry, ...]
    """What is left in the ROB, oldest first."""
    stop: DecodeStop
    """Why no further block enters."""
    refused: Entry | None
    """The block that cannot enter. None if the PE has none to offer."""
    hands: dict[str, tuple[Tile, ...]]
    """Each hand's tiles, newest first."""


class RobStall(Stall):
    """A stall that comes with the whole state of its ROB."""

    state: RobState

    @classmethod
    def of(cls, core: Core, state: RobState) -> "RobStall":
        """Make the stall of a ROB.

        Its queue is the ROB's blocks, then the one that cannot enter.
        """
        waiting = (*state.entries, state.refused) if state.refused else state.entries
        stall = cls(core, "rob", tuple(entry.block for entry in waiting))
        stall.state = state
        return stall
