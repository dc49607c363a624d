"""One PE's block ROB: dispatch in order, issue when ready, commit in order.

No block waits for a younger one, so all of a block's times are settled as it is dispatched. A block
that cannot issue gets the time `NEVER`, which spreads to whatever waits for it.
"""

import heapq
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from npusim.core.block import ACCUMULATOR, Block, BlockCode, TileSource, registers_in
from npusim.core.inspection import Queues
from npusim.core.load import MemoryLoad
from npusim.core.op import Op
from npusim.core.rob import NEVER, Entry, Hold, HoldReason, RobState, RuntimeShape
from npusim.core.work.linx import Matmul, Transfer
from npusim.machines import Machine
from npusim.pipes.linx.cost import Costs
from npusim.pipes.linx.decoder import Decoder
from npusim.pipes.linx.engine import Engine
from npusim.pipes.linx.memory import Memory
from npusim.pipes.linx.ordering import MemoryOrder
from npusim.pipes.linx.pool import SharedPool
from npusim.pipes.linx.scalar import ScalarCore
from npusim.pipes.linx.tiles import EarlyReleaseFile, TileFile

_TILE_ENGINES = ("tlsu", "vector", "cube")


class Cluster(NamedTuple):
    """What the PEs have in common. Older machines have neither an L2 nor a limit on the pool."""

    costs: Costs
    memory: Memory | None
    pool: SharedPool | None
    load: MemoryLoad

    @classmethod
    def of(cls, machine: Machine) -> "Cluster":
        """Build the parts that a machine has figures for."""
        shared, load = machine.section("shared"), MemoryLoad(has_l2=bool(machine.section("memory")))
        return cls(
            Costs(machine),
            Memory(machine, load) if load.has_l2 else None,
            SharedPool(shared["bytes"], shared["buffers"]) if shared else None,
            load,
        )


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
    """The ROB takes each block in program order: `admit`, then `dispatch` unless that failed."""

    def __init__(
        self, machine: Machine, engines: Mapping[str, Engine], cluster: Cluster, now: float = 0
    ) -> None:
        self.engines = engines
        self._costs, self._memory, self._pool, self._load = cluster
        self._depth: int = machine["rob.depth"]
        self._commit_width: int = machine["rob.commit_width"]
        self._scalar_latency: int = machine["scalar.latency"]
        self._load_latency: int = machine["scalar.load_latency"]
        self._inherit: str = machine["tmov.inherit"]
        self._renames_moves: bool = machine["tmov.renames"]
        self._forwards: bool = machine["cube.forwards"]
        self._queue_depth = {name: machine[f"{name}.queue_depth"] for name in _TILE_ENGINES}

        capacity, early = machine["tiles.bytes"], machine["tiles.early_release"]
        self.tiles = EarlyReleaseFile(capacity, self._depth) if early else TileFile(capacity)
        self.decoder = Decoder(machine, now)
        self._scalar = ScalarCore(machine) if machine["scalar.dataflow"] else None
        self._order = MemoryOrder()
        self.capacity = max(self._depth, self._commit_width)
        """How many of the newest blocks can matter to the next."""
        self._entries: deque[Entry] = deque(maxlen=self.capacity)
        self._count = 0
        self._refused: Entry | None = None
        self._queues: dict[str, list[tuple[float, int, Block]]] = {n: [] for n in _TILE_ENGINES}
        self._writers: dict[int, Entry] = {}
        self._constants = 0
        self._last_end = now

    @property
    def finish(self) -> float:
        """When the blocks so far will have committed."""
        if self._refused is not None:
            return NEVER
        return self._entries[-1].commit if self._entries else 0

    def admit(self, block: Block) -> bool:
        """Decode a block and set `block.issued`. Return False if there will never be room."""
        code, entries, decoder = block.code, self._entries, self.decoder
        if entries and entries[-1].block.code.branches:
            decoder.predict(entries[-1].block, code)
        if len(entries) >= self._depth:
            oldest = entries[-self._depth]
            decoder.stall(oldest.commit, oldest.last, "rob")
        if self._scalar and (awaited := self._scalar.make_room(block)):
            decoder.stall(awaited.end, awaited, "rob")
        queue = self._queues.get(code.engine)
        if queue is not None:
            if len(queue) >= self._queue_depth[code.engine]:
                start, _, leaving = heapq.heappop(queue)
                decoder.stall(start, leaving, "queue")
            if decoder.slot != NEVER:
                decoder.stall(*self.tiles.make_room(block, self._count, decoder.now), "tile file")
        if decoder.slot == NEVER:
            self._refused = self.tiles.refused or Entry(self._count, block)
            return False
        block.issued = decoder.decode(code)
        return True

    def pause(self, until: float, cause: Op) -> None:
        """Decode nothing before a cycle, because the PE waits for another."""
        self.decoder.stall(until, cause, "branch")

    def dispatch(self, block: Block) -> None:
        """Settle when an admitted block starts, ends and commits."""
        code = block.code
        entry = Entry(self._count, block)
        self._count += 1
        block.start, block.cause = block.issued, self.decoder.cause
        self._wait_for_data(entry)
        earliest = block.start if block.start > block.issued else 0
        self._wait_for_registers(entry)
        if code.engine == "scalar":
            self._compute(entry, earliest)
        else:
            self._execute(entry)
            heapq.heappush(self._queues[code.engine], (block.start, entry.number, block))
            self.tiles.rename(entry)
        self.engines[code.engine].account(block)
        if code.writes:
            self._note_writes(entry)
        self._commit(entry)

    def _note_writes(self, entry: Entry) -> None:
        code = entry.block.code
        for register in code.written_registers:
            self._writers[register] = entry
            if self._scalar and not code.steps:
                self._scalar.ready[register] = entry.block.end
        self._constants = (self._constants & ~code.writes) | code.constants

    def _wait_for_data(self, entry: Entry) -> None:
        """Move a block's start to when its tiles are there, and its memory is its own."""
        block, code = entry.block, entry.block.code
        for other in block.after:
            if other.end > block.start:
                block.start, block.cause = other.end, other
        for source in code.sources[:-1] if code.assembles else code.sources:
            if tile := self.tiles.resolve(source):
                producer = tile.producer
                forwarded = isinstance(block.work, Matmul) and (
                    source.hand == ACCUMULATOR or (self._forwards and producer.block.unit == "cube")
                )
                time = producer.released if forwarded else producer.block.end
                _delay(entry, time, "tile", producer, source)
                block.after = (*block.after, producer.block)
        if code.drains and self._entries:
            _delay(entry, self._entries[-1].commit, "memory", self._entries[-1])
        if block.loaded or block.stored or code.engine == "tlsu":
            for older in self._order.admit(entry):
                _delay(entry, older.block.end, "memory", older)
                block.after = (*block.after, older.block)

    def _wait_for_registers(self, entry: Entry) -> None:
        scalar = self._scalar
        for register in entry.block.code.read_registers:
            if writer := self._writers.get(register):
                time = scalar.ready[register] if scalar else writer.block.end
                _delay(entry, time, "register", writer)

    def _compute(self, entry: Entry, earliest: float) -> None:
        """Run a scalar block. Only its registers may be there later than `earliest`."""
        block, code, memory = entry.block, entry.block.code, self._memory
        self.engines["scalar"].decode_cycles += code.instructions * self.decoder.pace
        loaded: float = 0
        if memory and block.loaded:
            loaded = memory.scalar_load(block.loaded, block.start)
            if (writer := memory.other_writer(block, block.loaded)) and writer.commit > block.start:
                block.start, block.cause = writer.commit, writer.last
                loaded = max(loaded, writer.commit)
        if memory and block.stored:
            memory.scalar_store(block.stored, entry)
        if self._scalar and code.steps:
            block.end = self._scalar.run(block, self.decoder.pace, earliest, loaded)
        else:
            latency = self._load_latency if code.loads else self._scalar_latency
            block.end = max(block.start, loaded) + latency

    def _execute(self, entry: Entry) -> None:
        """Run a tile block on its engine."""
        block, code, work, pool = entry.block, entry.block.code, entry.block.work, self._pool
        entry.shape = self._runtime_shape(entry)
        if code.inherits and not self._may_inherit(entry) and entry.hold is None:
            block.start = NEVER
            entry.hold = Hold("descriptor", None, next(iter(code.sources), None))
        if pool and block.shared_result:
            user = pool.allocate(block, *block.shared_result)
            if user and user.end > block.start:
                block.start, block.cause = user.end, user
        if block.start == NEVER or (code.inherits and self._renames_moves):
            block.end = entry.released = block.start
            return
        engine = self.engines[code.engine]
        transfer = work if isinstance(work, Transfer) and work.kind != "move" else None
        if transfer and transfer.kind in ("load", "gather"):
            self._load.read_bytes += transfer.rows * transfer.row_bytes
        elif transfer:
            self._load.written_bytes += transfer.rows * transfer.row_bytes
        if self._memory and transfer:
            grant, block.end = self._memory.transfer(block, transfer, engine, block.start)
        else:
            port, cycles, latency = self._costs.demand(block)
            grant = engine.ports[port].book(block, block.start, max(cycles, 1))
            block.end = grant.end + latency
        block.start, entry.released = grant.start, grant.end
        if grant.behind is not None:
            block.cause = grant.behind
        if pool:
            pool.read(block)

    def _may_inherit(self, entry: Entry) -> bool:
        return self._inherit == "always" or (self._inherit == "static" and entry.shape is None)

    def _runtime_shape(self, entry: Entry) -> RuntimeShape | None:
        """Say why renaming cannot know the descriptor of a block's results, if it cannot."""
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

    def scalar_tail(self) -> list[Entry]:
        """List the blocks that have not committed, if only they and their codes matter from now on.

        That takes them all to be scalar, on a machine that times no scalar access by its address.
        """
        now = self.decoder.now
        tail = list(takewhile(lambda entry: entry.commit >= now, reversed(self._entries)))
        is_plain = all(entry.block.unit == "scalar" and entry.commit < NEVER for entry in tail)
        return tail[::-1] if is_plain and not (self._memory or self._scalar) else []

    def newest_blocks(self, count: int) -> list[Block]:
        """List the last few blocks to have been dispatched."""
        return [self._entries[position].block for position in range(-count, 0)]

    def resume(self, tail: Sequence[Entry], use: Sequence[float], ran: Sequence[BlockCode]) -> None:
        """Go on after scalar blocks that were timed elsewhere, and that leave a `scalar_tail`.

        `use` is what they add to their engine's account, and `ran` has those that wrote registers.
        """
        self.engines["scalar"].resume(use, [entry.block for entry in tail])
        self._count += int(use[0])
        self._entries.clear()
        self._entries.extend(tail)
        self._order = MemoryOrder()
        for code in ran:
            self._note_writes(Entry(0, Block(code)))
        for number, entry in enumerate(tail, self._count - len(tail)):
            entry.number, self._last_end = number, max(self._last_end, entry.block.end)
            self._order.admit(entry)
            self._note_writes(entry)

    def in_flight(self) -> Queues:
        """Give the blocks that have not committed by the cycle that decoding has reached."""
        now = self._last_end if self.decoder.slot == NEVER else self.decoder.now
        return Queues(now, {"rob": [entry.block for entry in self._entries if entry.commit > now]})

    def snapshot(self) -> RobState:
        """Return the state in which the PE has stopped, once `finish` is `NEVER`."""
        stuck = tuple(entry for entry in self._entries if entry.commit == NEVER)
        stop, hands = self.decoder.stop, self.tiles.live()
        return RobState(int(self._last_end), stuck, stop, self._refused, hands)
