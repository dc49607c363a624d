"""One PE's share of the decoder, and its branch predictor."""

from npusim.core.block import Block, BlockCode
from npusim.core.op import Op
from npusim.core.rob import NEVER, DecodeStop
from npusim.machines import Machine


class Decoder:
    """Counts decode slots. If the PEs share the decoder, each gets an equal part of the slots."""

    def __init__(self, machine: Machine, now: float) -> None:
        self._width: int = machine["decode.width"]
        self._turns: int = machine["pes"] if machine["decode.shared"] else 1
        self._mispredict_cycles: int = machine["decode.mispredict_cycles"]
        self.pace = self._turns / self._width
        """Cycles from one instruction to the next."""
        self.slot = now * self._width
        """The slots used or lost so far, or `NEVER` once decoding has stopped for good."""
        self.cause: Op | None = None
        """The op that decoding last waited for."""
        self.stop: DecodeStop = "end"
        self.successors: dict[BlockCode, BlockCode] = {}
        """Where each branch went last time."""

    @property
    def now(self) -> float:
        """The cycle in which the next instruction can be decoded."""
        return self.slot // self._width

    @property
    def phase(self) -> float:
        """The slots of that cycle that are used already."""
        return self.slot % self._width

    def resume(self, now: float, phase: float, cause: Op | None) -> None:
        """Go on from a later place, after blocks that were timed without this decoder."""
        self.slot, self.cause = now * self._width + phase, cause

    def decode(self, code: BlockCode) -> float:
        """Use the slots of a block, and return the cycle by which all of it is decoded."""
        self.slot += code.instructions * self._turns
        return -(-self.slot // self._width)

    def predict(self, branch: Block, successor: BlockCode) -> None:
        """Expect a branch to go where it went last time, and wait for it if it does not."""
        if self.successors.setdefault(branch.code, successor) is not successor:
            self.successors[branch.code] = successor
            self.stall(branch.end + self._mispredict_cycles, branch, "branch")

    def stall(self, until: float, cause: Op | None, stop: DecodeStop) -> None:
        """Decode nothing before a cycle."""
        if until * self._width > self.slot:
            self.slot, self.cause = until * self._width, cause
            if until == NEVER:
                self.stop = stop
