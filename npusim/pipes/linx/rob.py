"""One PE's block ROB: dispatch in order, issue when ready, commit in order.

No block waits for a younger one, so all of a block's times are settled as it is dispatched. A block
that cannot issue gets the time `NEVER`, which spreads to whatever waits for it.
"""

import heapq
from collections import deque
from collections.abc import Mapping

from npusim.core.block import ACCUMULATOR, Block, BlockCode, TileSource, registers_in
from npusim.core.op import Op
from npusim.core.rob import NEVER, DecodeStop, Entry, Hold, HoldReason, RobState, RuntimeShape
from npusim.core.work.linx import Matmul
from npusim.machines import Machine
from npusim.pipes.linx.cost import Costs
from npusim.pipes.linx.engine import Engine
from npusim.pipes.linx.ordering import MemoryOrder
from npusim.pipes.linx.tiles import TileFile

_TILE_ENGINES = ("tlsu", "vector", "cube")


def _delay(
    entry: Entry, time: float, reason: HoldReason, provider: Entry, source: TileSource | None = None
) -> None:
    """Start a block no sooner than `time`, and note what it waits for if that comes last."""
    block = entry.block
    if time > block.start:
        block.start, block.cause = time, provider.block
        if time == NEVER:
            entry.hold = Hold(reason, provider, source)


class BlockRob:
    """Give it each block in program order: `admit`, and then `dispatch` unless that failed."""

    def __init__(
        self, machine: Machine, engines: Mapping[str, Engine], costs: Costs, now: float = 0
    ) -> None:
        self.engines = engines
        self.tiles = TileFile(machine["tiles.bytes"])
        self._costs = costs
        self._order = MemoryOrder()
        self._width: int = machine["decode.width"]
        self._mispredict_cycles: int = machine["decode.mispredict_cycles"]
        self._depth: int = machine["rob.depth"]
        self._commit_width: int = machine["rob.commit_width"]
        self._scalar_latency: int = machine["scalar.latency"]
        self._load_latency: int = machine["scalar.load_latency"]
        self._inherit: str = machine["tmov.inherit"]
        self._renames_moves: bool = machine["tmov.renames"]
        self._queue_depth = {name: machine[f"{name}.queue_depth"] for name in _TILE_ENGINES}

        self._entries: deque[Entry] = deque(maxlen=max(self._depth, self._commit_width))
        self._count = 0
        self._slot = now * self._width
        """Decode slots used or lost so far. Each cycle has `width` of them."""
        self._decode_cause: Op | None = None
        self._stop: tuple[DecodeStop, Entry | None] = ("end", None)
        self._queues: dict[str, list[tuple[float, int, Block]]] = {n: [] for n in _TILE_ENGINES}
        self._writers: dict[int, Entry] = {}
        self._constants = 0
        self._successors: dict[BlockCode, BlockCode] = {}
        self._last_end = now

    @property
    def finish(self) -> float:
        """When the blocks so far will have committed."""
        if self._stop[1] is not None:
            return NEVER
        return self._entries[-1].commit if self._entries else 0

    def admit(self, block: Block) -> bool:
        """Decode a block and set `block.issued`. False if there will never be room for it."""
        code, entries = block.code, self._entries
        if entries and entries[-1].block.code.branches:
            self._predict(entries[-1].block, code)
        if len(entries) >= self._depth:
            oldest = entries[-self._depth]
            self._stall(oldest.commit, oldest.last, "rob")
        queue = self._queues.get(code.engine)
        if queue is not None and len(queue) >= self._queue_depth[code.engine]:
            start, _, leaving = heapq.heappop(queue)
            self._stall(start, leaving, "queue")
        if code.results and self._slot != NEVER:
            fits, awaited = self.tiles.make_room(code, self._slot // self._width)
            if not fits:
                self._stall(NEVER, None, "tile file")
            elif awaited is not None:
                self._stall(awaited.commit, awaited.last, "tile file")
        if self._slot == NEVER:
            self._stop = (self._stop[0], Entry(self._count, block))
            return False
        self._slot += code.instructions
        block.issued = -(-self._slot // self._width)
        return True

    def pause(self, until: float, cause: Op) -> None:
        """Decode nothing before a cycle, because the PE waits for another."""
        self._stall(until, cause, "branch")

    def _predict(self, branch: Block, successor: BlockCode) -> None:
        """A branch is expected to go where it went last time."""
        if self._successors.setdefault(branch.code, successor) is not successor:
            self._successors[branch.code] = successor
            self._stall(branch.end + self._mispredict_cycles, branch, "branch")

    def _stall(self, until: float, cause: Op | None, stop: DecodeStop) -> None:
        """Decode nothing before a cycle."""
        if until * self._width > self._slot:
            self._slot, self._decode_cause = until * self._width, cause
            if until == NEVER:
                self._stop = (stop, None)

    def dispatch(self, block: Block) -> None:
        """Settle when an admitted block starts, ends and commits."""
        code = block.code
        entry = Entry(self._count, block)
        self._count += 1
        block.start, block.cause = block.issued, self._decode_cause
        self._wait(entry)
        if code.engine == "scalar":
            block.end = block.start + (self._load_latency if code.loads else self._scalar_latency)
            self.engines["scalar"].decode_cycles += code.instructions / self._width
        else:
            self._execute(entry, block.start)
            heapq.heappush(self._queues[code.engine], (block.start, entry.number, block))
            self.tiles.rename(entry)
        self.engines[code.engine].account(block)
        if code.writes:
            for register in code.written_registers:
                self._writers[register] = entry
            self._constants = (self._constants & ~code.writes) | code.constants
        self._commit(entry)

    def _wait(self, entry: Entry) -> None:
        """Move a block's start to when everything that it needs is there."""
        block, code = entry.block, entry.block.code
        for other in block.after:
            if other.end > block.start:
                block.start, block.cause = other.end, other
        if code.drains and self._entries:
            _delay(entry, self._entries[-1].commit, "memory", self._entries[-1])
        for source in code.sources:
            if tile := self.tiles.resolve(source):
                producer = tile.producer
                forwarded = source.hand == ACCUMULATOR and isinstance(block.work, Matmul)
                time = producer.released if forwarded else producer.block.end
                _delay(entry, time, "tile", producer, source)
                block.after = (*block.after, producer.block)
        for register in code.read_registers:
            writer = self._writers.get(register)
            if writer and writer.block.end > block.start:
                _delay(entry, writer.block.end, "register", writer)
        if block.loaded or block.stored or code.engine == "tlsu":
            for older in self._order.admit(entry):
                _delay(entry, older.block.end, "memory", older)
                block.after = (*block.after, older.block)

    def _execute(self, entry: Entry, ready: float) -> None:
        """Run a tile block on its engine."""
        block, code = entry.block, entry.block.code
        entry.shape = self._runtime_shape(entry)
        if code.inherits and not self._may_inherit(entry) and entry.hold is None:
            ready, entry.hold = NEVER, Hold("descriptor", None, next(iter(code.sources), None))
        if ready == NEVER or (code.inherits and self._renames_moves):
            block.start = block.end = entry.released = ready
            return
        port, cycles, latency = self._costs.demand(block)
        grant = self.engines[code.engine].ports[port].book(block, ready, max(cycles, 1))
        block.start, entry.released, block.end = grant.start, grant.end, grant.end + latency
        if grant.behind is not None:
            block.cause = grant.behind

    def _may_inherit(self, entry: Entry) -> bool:
        return self._inherit == "always" or (self._inherit == "static" and entry.shape is None)

    def _runtime_shape(self, entry: Entry) -> RuntimeShape | None:
        """Why renaming cannot know the descriptor of a block's results, if it cannot."""
        code = entry.block.code
        if code.inherits and code.sources:
            tile = self.tiles.resolve(code.sources[0])
            return tile.producer.shape if tile else None
        variable = code.dim_registers & ~self._constants
        if not variable:
            return None
        writer = self._writers.get(registers_in(variable)[0])
        return RuntimeShape(entry.number, entry.block, writer.block if writer else None)

    def _commit(self, entry: Entry) -> None:
        entries, end, width = self._entries, entry.block.end, self._commit_width
        entry.commit = end
        if entries and entries[-1].commit >= end:
            entry.commit, entry.last = entries[-1].commit, entries[-1].last
        if len(entries) >= width and entries[-width].commit >= entry.commit:
            entry.commit = entries[-width].commit + 1
        if self._last_end < end < NEVER:
            self._last_end = end
        entries.append(entry)

    def snapshot(self) -> RobState:
        """The state in which the PE has stopped, once `finish` is `NEVER`."""
        stuck = tuple(entry for entry in self._entries if entry.commit == NEVER)
        hands = {name: tuple(tiles) for name, tiles in self.tiles.hands.items()}
        return RobState(int(self._last_end), stuck, *self._stop, hands)
