"""What the sanitizer keeps for each address space."""

from npusim.analysis.sanitize.clocks import Agent, Clock
from npusim.analysis.sanitize.finding_log import FindingLog
from npusim.analysis.sanitize.history import History
from npusim.analysis.sanitize.live_tiles import LiveTiles
from npusim.analysis.sanitize.op_access import Conflict, OpAccess
from npusim.analysis.sanitize.shadow_bytes import ShadowBytes
from npusim.core.access import Access, AddressSpace
from npusim.core.block import Block
from npusim.core.op import SCALAR, Op
from npusim.core.sync import Update


class Shadow:
    """The shadow state of one address space: its earlier accesses, and what it holds."""

    def __init__(self, space: AddressSpace, log: FindingLog) -> None:
        self.reads = History()
        self.writes = History()
        self.updates = History()
        """The atomic updates of signals. They are many, and do not conflict with each other."""
        self.atomics = History()
        """The atomic accesses of pipes, which neither conflict with nor order each other."""
        self.tiles = LiveTiles(log)
        self.bytes = ShadowBytes(space.allocations[0], defined=False) if space.on_chip else None
        """Which bytes are defined, in a space on the chip."""
        self.has_scalar_stores = False

    def history(self, op: Op, access: Access) -> History:
        """Choose the history that records an access."""
        if isinstance(op, Update):
            return self.updates
        if access.kind == "atomic" and op.unit != SCALAR and not isinstance(op, Block):
            return self.atomics
        return self.reads if access.kind == "read" else self.writes

    def conflicts(self, op: Op, op_access: OpAccess, ignored: Agent | None) -> list[Conflict]:
        """Find the earlier accesses that one conflicts with and is not ordered after."""
        access, clock, every = op_access.access, op_access.agent.clock, op_access.polling
        found = self.writes.conflicts(access, clock, ignored, every=every)
        if (self.atomics.recent or self.updates.recent) and not self._is_atomic(op, access):
            found += self.atomics.conflicts(access, clock, ignored, every=every)
            found += self.updates.conflicts(access, clock, ignored, every=every)
        if access.kind != "read" or isinstance(op, Update):
            found += self.reads.conflicts(access, clock, ignored, every=every)
        return found

    def _is_atomic(self, op: Op, access: Access) -> bool:
        return self.history(op, access) in (self.atomics, self.updates)

    def stores(
        self, access: Access, clock: Clock, ignored: Agent, *, every: bool = False
    ) -> list[Conflict]:
        """Find the writes and atomics to an access's bytes that a clock does not cover."""
        histories = self.writes, self.atomics
        return [
            each for h in histories for each in h.conflicts(access, clock, ignored, every=every)
        ]
