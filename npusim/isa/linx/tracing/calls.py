"""Calls that note what an operation reads, and that run it again on other values."""

from collections.abc import Hashable, Mapping
from dataclasses import fields
from typing import NamedTuple

from npusim.core.access import AccessKind
from npusim.isa.linx.blocks.call import Call, Place
from npusim.isa.linx.blocks.elements import Elements
from npusim.isa.linx.blocks.plan import Plan
from npusim.isa.linx.blocks.tiles import Descriptor, Tile
from npusim.isa.linx.header import SharedTile
from npusim.isa.linx.tracing.homes import TileVariable
from npusim.isa.linx.tracing.state import State, tile_name
from npusim.isa.linx.tracing.variables import InMemory, Scattered, Strided
from npusim.isa.numerics.formats import Array, Format
from npusim.memory.window import Window

MASK, OLD = "mask", "old"
"""The roles of an execution mask, and of what its idle elements keep. Other tiles are numbered."""

Read = tuple[Hashable, Descriptor]
"""A tile's role in a block, and a matrix that the block found in it."""


class Lines(NamedTuple):
    """How a tile holds a factor of a product."""

    is_right: bool
    by_rows: bool
    first: int


class _Watched(Tile):
    """A tile whose reads go through a call."""

    role: Hashable
    call: "_Watching"

    def matrix(self, descriptor: Descriptor) -> Array:
        return self.call.matrix(self.role, descriptor)

    def resized(self, size: int) -> Tile:
        return self.call.copy(self.role, size)


class _Watching(Call):
    """A copy of a call that has not run yet, with all its tiles watched."""

    def __init__(self, plain: Call) -> None:
        super().__init__(**{each.name: getattr(plain, each.name) for each in fields(plain)})
        self.plain, self.tiles = plain, dict[Hashable, Tile]()
        self.results, self.outputs, self.accesses = [], [], []
        self.sources = [self.watch(n, tile) for n, tile in enumerate(plain.sources)]
        self.shared = [self.watch(("shared", n), tile) for n, tile in enumerate(plain.shared)]
        if mask := plain.mask:
            carrier = self.watch(MASK, mask.carrier) if isinstance(mask.carrier, Tile) else None
            old = self.watch(OLD, mask.old) if isinstance(mask.old, Tile) else mask.old
            self.mask = mask._replace(carrier=carrier or mask.carrier, old=old)

    def watch(self, role: Hashable, tile: Tile) -> Tile:
        """Give a stand-in for a tile."""
        watched, self.tiles[role] = _Watched(*tile), tile
        watched.role, watched.call = role, self
        return watched

    def matrix(self, role: Hashable, descriptor: Descriptor) -> Array:
        """Give a matrix in a watched tile."""
        raise NotImplementedError

    def copy(self, role: Hashable, size: int) -> Tile:
        """Copy the whole of a watched tile."""
        return self.tiles[role].resized(size)

    def release(self) -> None:
        """Drop the stand-ins, which refer to this call and would keep it from being freed."""
        self.sources, self.shared, self.mask = (
            self.plain.sources,
            self.plain.shared,
            self.plain.mask,
        )


class TracedCall(_Watching):
    """A call that notes what its operation reads and writes."""

    def __init__(self, plain: Call, plan: Plan, state: State) -> None:
        super().__init__(plain)
        self._homes = state.homes
        self.names: dict[Hashable, str] = dict(enumerate(map(tile_name, plan.sources)))
        read = (each for each in plan.header.shared if not each.is_result)
        self.names |= {("shared", n): f"S{each.number}" for n, each in enumerate(read)}
        self.names[MASK] = self.names.get(len(plain.sources), MASK)
        self.names[OLD] = tile_name(plan.merge_base) if plan.merge_base else OLD
        self.reads: dict[Read, TileVariable] = {}
        self.typed_registers: dict[int, Format] = {}
        """The registers that are read as elements, by their place in the B.IOR."""
        self.factors: dict[Hashable, Lines] = {}
        self.memory: InMemory | None = None
        self.access: AccessKind | None = None
        self.overwritten: Array | None = None
        """What the memory that the block writes held before."""
        self.quarters: dict[Hashable, dict[int, Tile]] = {}
        """The tiles that each shared tile was joined from, by quarter."""
        self.offered: tuple[str, Tile] | None = None
        """The shared tile whose quarters it writes."""
        self.fills: set[int] = set()
        """The results that the operation itself pads."""

    def matrix(self, role: Hashable, descriptor: Descriptor) -> Array:
        if (role, descriptor) not in self.reads:
            name, tile = self.names[role], self.tiles[role]
            self.reads[role, descriptor] = self._homes.variable(name, tile, descriptor)
        return self.reads[role, descriptor].load()

    def copy(self, role: Hashable, size: int) -> Tile:
        copy = super().copy(role, size)
        name, tile = self.names[role], self.tiles[role]
        self._homes.of(tile)  # which notes its form, if it has no home yet
        original = Tile(tile.data[:size], copy.descriptor)
        if self.header.function == "GMOV":
            name = f"pe{self.pe.number}.{name}"
        self._homes.originals[copy.data] = self._homes.variable(name, original)
        return copy

    def element(self, index: int, format: Format | None = None, default: int = 0) -> Array:
        self.typed_registers[index] = format or self.format
        return super().element(index, format, default)

    def multiplies(self, tile: Tile, is_right: bool, by_lines: bool, first: int = 0) -> None:
        assert isinstance(tile, _Watched)
        self.factors[tile.role] = Lines(is_right, by_lines, first)

    def touch(self, place: Place, kind: AccessKind) -> None:
        super().touch(place, kind)
        space = self.pe.memory
        if isinstance(place, Elements):
            self.memory = Scattered(space, kind, place.addresses(), self.format, place.enabled)
        elif isinstance(place, Window) and 0 not in place.shape:
            self.memory = Strided(space, kind, place.address, self.format, place.dims)
        if self.memory:
            self.access = kind
            self.overwritten = None if kind == "read" else self.memory.load().copy()

    def take(self, source: SharedTile, quarters: list[int]) -> Tile:
        tile, role = super().take(source, quarters), ("quarters", len(self.quarters))
        offers = self.pe.cluster.quarters.read(self.pe.number, source, quarters)
        self.quarters[role] = {number: offer.tile for number, offer in offers.items()}
        self.names[role] = f"S{source.number}"
        return self.watch(role, tile)

    def share(self, target: SharedTile, tile: Tile) -> None:
        super().share(target, tile)
        self.offered = f"S{target.number}", tile

    def write(
        self,
        matrix: Array,
        format: Format,
        pitch: int | None,
        layout: str | None = None,
        fill: Array | None = None,
    ) -> None:
        if fill is not None:
            self.fills.add(len(self.results))
        super().write(matrix, format, pitch, layout, fill)


class Replay(_Watching):
    """A call whose operation finds given matrices in its tiles, and shares nothing."""

    def __init__(self, plain: Call, traced: TracedCall, given: Mapping[Read, Array]) -> None:
        super().__init__(plain)
        self._traced, self._given, self._taken = traced, given, iter(traced.quarters)

    def matrix(self, role: Hashable, descriptor: Descriptor) -> Array:
        return self._given[role, descriptor]

    def take(self, source: SharedTile, quarters: list[int]) -> Tile:
        role = next(self._taken)
        return self.watch(role, self._traced.tiles[role])

    def share(self, target: SharedTile, tile: Tile) -> None:
        self.results.append(tile)
