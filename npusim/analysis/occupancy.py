"""Measures how long on-chip bytes hold data that is still to be read, on the first cores."""

from collections import defaultdict, deque

from npusim.core.access import AddressSpace
from npusim.core.block import ACCUMULATOR, HAND_DEPTH, Block
from npusim.core.observer import Observer
from npusim.core.op import Core, Op
from npusim.core.profile import Lifetime
from npusim.core.result import Result


class Occupancy(Observer):
    """Fills `Result.lifetimes`, for all the blocks that run on the first core of each kind.

    A write counts for the whole range that it spans.
    """

    def __init__(self) -> None:
        self._lifetimes: list[Lifetime] = []
        self._ranges: dict[AddressSpace, dict[tuple[int, int], int]] = {}
        """The index in `_lifetimes` of each written range of each buffer that is followed."""
        self._buffers: dict[str, list[AddressSpace]] = {}
        """The buffers of the first core of each kind."""
        self._hands: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=HAND_DEPTH))

    def dispatched(self, core: Core) -> None:
        if not (core.rank or core.number):
            self._buffers[core.kind] = [each for each in core.memories().values() if each.on_chip]
            followed = (space for spaces in self._buffers.values() for space in spaces)
            self._ranges = {space: self._ranges.get(space, {}) for space in followed}

    def finished(self, op: Op) -> None:
        if op.core.rank or op.core.slot:
            return
        if isinstance(op, Block):
            if not op.core.index:
                self._rename(op)
            return
        accesses = [access for access in op.footprint() if access.space in self._ranges]
        for access in sorted(accesses, key=lambda access: access.kind != "read"):
            ranges, (low, high) = self._ranges[access.space], access.extent
            for key in [(start, stop) for start, stop in ranges if start < high and low < stop]:
                if access.kind == "read":
                    self._use(ranges[key], op)
                else:
                    earlier = self._lifetimes[index := ranges.pop(key)]
                    self._lifetimes[index] = earlier._replace(end=min(earlier.end, op.start))
            if access.kind != "read":
                ranges[low, high] = self._begin(access.space.name.upper(), high - low, op)

    def _rename(self, block: Block) -> None:
        for source in block.code.sources:
            if source.distance <= len(hand := self._hands[source.hand]):
                self._use(hand[-source.distance], block)
        for tile in block.code.results:
            buffer = "accumulator" if tile.hand == ACCUMULATOR else "tile file"
            self._hands[tile.hand].append(self._begin(buffer, tile.size, block))

    def _begin(self, buffer: str, size: int, op: Op) -> int:
        self._lifetimes.append(Lifetime(buffer, size, op.start, op.end))
        return len(self._lifetimes) - 1

    def _use(self, index: int, op: Op) -> None:
        lifetime = self._lifetimes[index]
        self._lifetimes[index] = lifetime._replace(end=max(lifetime.end, op.end))

    def conclude(self, result: Result) -> None:
        result.lifetimes = self._lifetimes
