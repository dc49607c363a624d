"""A ring of slots between a block's cube core and its vector cores, after pto-isa's TPipe.

On A5 the ring usually lies in the consumer's own buffer, and a pop only names a slot. Otherwise it
lies in GM, and a pop loads the entry into a local slot and frees the GM one at once.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

from npusim.base.errors import KernelError
from npusim.base.finding import Finding
from npusim.core.access import Access
from npusim.core.launch import Ops
from npusim.core.op import Site
from npusim.core.sync import SLOT, Claim, Counter, CounterKind, Hold, Signal, Wait
from npusim.core.task import Task, copy
from npusim.core.work.aicore import Transfer
from npusim.isa.pto.hardware.layout_records import flat_write
from npusim.isa.pto.hardware.route import transfer
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK, AICore
from npusim.isa.pto.hardware.values import Pointer, Tile, View
from npusim.isa.pto.ops.sync.cross_core import vector_meeting, wait_unit
from npusim.isa.pto.ops.sync.epilogue import Epilogue
from npusim.isa.pto.syntax.types import TileType, ViewType
from npusim.memory.matrix import Matrix
from npusim.memory.space import Space

_PUSH_UNIT = {"cube": "FIX", "vector": "MTE3"}
_READ_UNIT = {"cube": "MTE1", "vector": "V"}
_L1_TILE: dict[str, Any] = {"space": "l1", "blayout": "col_major", "slayout": "row_major"}


class Split(NamedTuple):
    """How an entry is shared between the vector cores."""

    axis: int | None
    odd: bool = False
    """The first core has one row or column more than the second."""

    def scaled(self, shape: tuple[int, int], factor: float) -> tuple[int, int]:
        """A shape with its length along the axis multiplied."""
        rows, cols = (int(n * factor) if axis == self.axis else n for axis, n in enumerate(shape))
        return rows, cols

    def resized(self, type: TileType, factor: float) -> TileType:
        """A tile type with its length along the axis multiplied."""
        rows, cols = self.scaled((type.rows, type.cols), factor)
        return replace(type, rows=rows, cols=cols)

    def place(self, shape: tuple[int, int], part: int) -> tuple[int, int, int]:
        """Return the top and the left of a vector core's part, and the width of the entry."""
        rows, cols = shape
        if self.axis is None:
            return 0, 0, cols
        if self.axis == 0:
            return part * (rows + self.odd), 0, cols
        first = cols + part * self.odd
        return 0, part * first, 2 * first - self.odd


class _Move(NamedTuple):
    source: Matrix
    left: int
    """The source's first column in its tile."""
    target: Matrix
    work: Transfer


@dataclass(kw_only=True)
class Ring:
    """One direction of a pipe, as one core sees it."""

    site: Site
    """The op that set the pipe up."""
    core: AICore
    producer: str
    """The kind of core that pushes."""
    identity: Hashable
    """A key that both of the ring's ends share."""
    name: str
    slots: int
    slot_size: int
    local_slots: int
    local: int
    """Where the consumer's slots start in its buffer."""
    gm: Pointer | View | None
    gm_offset: int = 0
    """Where a ring of tiles starts in the GM buffer."""
    epilogue: Epilogue = field(default_factory=Epilogue)
    started: int = 0
    """Entries that this core has begun to push, or has popped."""
    ended: int = 0
    """Entries that this core has pushed, or has freed."""
    returned: int = 0
    """Slots that this core has given back."""

    @property
    def period(self) -> int:
        """Free slots are reported in batches of this many."""
        return self.slots if self.slots <= 2 else self.slots // 2

    def push(self, site: Site, split: Split, tile: Tile, part: int) -> Ops:
        """Wait for a slot, copy a tile into it and tell the consumer."""
        slot = yield from self._allocate(site, split)
        for source, left, target, work in self._moves(split, tile, part, slot):
            if not work.size:
                continue
            if tile.type.space == "l0c":
                fixpipe = self.epilogue.conversion(self.core, tile.type, left, source.shape[1])
                yield fixpipe.task(site, work, source, target)
            else:
                task = Task(site, _PUSH_UNIT[self.producer], work, copy, [source], [target])
                yield task if self.gm else flat_write(self.core, task)
        yield from self.commit(site, split)

    def allocate(self, site: Site, split: Split, type: ViewType) -> Ops:
        """Wait for a slot and give a view of it, for the kernel to fill."""
        slot = yield from self._allocate(site, split)
        return self._entry(split, type, slot)

    def commit(self, site: Site, split: Split) -> Ops:
        """Tell the consumer that the oldest allocated slot is full."""
        self._end(site, "pto.talloc")
        yield from self._signal(site, _PUSH_UNIT[self.producer], "queue", split)

    def pop(
        self, site: Site, split: Split, type: TileType, shape: tuple[int, int], name: str, part: int
    ) -> Ops:
        """Wait for an entry and give it as a tile."""
        core, index = self.core, self.started
        unit = _READ_UNIT[core.kind] if self.gm is None else "MTE2"
        self._require_fit(name, shape[0] * shape[1] * type.element.size)
        yield from self._receive(site, unit)
        pitch = self.slot_size
        if self.gm is not None and core.kind == "cube":
            pitch = type.rows * type.cols * type.element.size
        address = self.local + index % self.local_slots * pitch
        tile = Tile(type, core.space(type.space), address, shape, name)
        if self.gm is None:
            yield from self._claim(site, index)
            return tile
        if all(shape):
            source = self._in_gm(split, type, shape, part, index % self.slots)
            work = _gm_work("gm", type.space, type, shape)
            task = Task(site, unit, work, copy, [source], [tile.valid])
            yield flat_write(core, task) if core.kind == "cube" else task
        yield from self._give_back(site, unit, split)
        return tile

    def pop_entry(self, site: Site, split: Split, type: ViewType) -> Ops:
        """Wait for an entry and give a view of it, for the kernel to load."""
        slot = self.started % self.slots
        yield from self._receive(site, "MTE2")
        return self._entry(split, type, slot)

    def free(self, site: Site, split: Split) -> Ops:
        """Release the oldest popped entry, unless its pop already has."""
        index = self.ended
        self._end(site, "pto.tpop")
        if self.gm is None:
            yield from self._claim(site, index)
            yield from self._give_back(site, _READ_UNIT[self.core.kind], split)
        elif self.returned <= index:
            yield from self._give_back(site, "MTE2", split)

    def _end(self, site: Site, opener: str) -> None:
        if self.ended == self.started:
            message = f"no {opener} on {self.name} is open for this {site.name} to end"
            raise KernelError(message, hint=f"run exactly one of these after each {opener}")
        self.ended += 1

    def _allocate(self, site: Site, split: Split) -> Ops:
        core, index = self.core, self.started
        self.started += 1
        if index == self.slots and index % self.period:
            core.device.report(self._lapped(site))
        if index >= self.slots and index % self.period == 0 and core in self._members(split):
            yield Wait(site, wait_unit(core, _PUSH_UNIT[core.kind]), self._counter(core, "credit"))
        return index % self.slots

    def _lapped(self, site: Site) -> Finding:
        message = (
            f"this push reuses a slot without waiting for it: pto-isa waits every {self.period} "
            f"pushes, and {self.name} has {self.slots} slots"
        )
        places = site.location, self.site.location.labelled("sets up the pipe")
        return Finding("invalid", "warning", message, places, "make slot_num even")

    def _receive(self, site: Site, unit: str) -> Ops:
        self.started += 1
        queue = self._counter(self.core, "queue")
        queue.holds.append(Hold(site, unit))
        yield Wait(site, wait_unit(self.core, unit), queue)

    def _give_back(self, site: Site, unit: str, split: Split) -> Ops:
        self.returned += 1
        del self._counter(self.core, "queue").holds[0]
        if self.returned % self.period == 0:
            yield from self._signal(site, unit, "credit", split)

    def _claim(self, site: Site, index: int) -> Ops:
        """Make ideal sync keep every pipe's use of a slot between its pop and its release."""
        core = self.core
        if core.auto_sync:
            address = self.local + index % self.slots * self.slot_size
            slot = Access(self._consumer_space(core.index), "write", address, self.slot_size)
            yield Claim(site, _READ_UNIT[core.kind], [slot])

    def _members(self, split: Split) -> list[AICore]:
        """The cube and the vector cores that take part. An unsplit pipe on A5 has only one."""
        cluster = self.core.cluster
        alone = split.axis is None and self.core.device.machine.is_a5
        return [cluster.cube, *cluster.running_vectors[: 1 if alone else VECTORS_PER_BLOCK]]

    def _signal(self, site: Site, unit: str, kind: CounterKind, split: Split) -> Ops:
        cube, *vectors = self._members(split)
        if self.core is cube:
            yield Signal(site, unit, [self._counter(each, kind) for each in vectors])
        elif self.core in vectors:
            meeting = cube.cluster.state(vector_meeting, self.identity, kind)
            target = self._counter(cube, kind)
            yield Signal(site, unit, [target], meeting if len(vectors) > 1 else None)

    def _counter(self, core: AICore, kind: CounterKind) -> Counter:
        counters, key = core.state(_counters), (kind, self.identity)
        if key not in counters:
            counters[key] = Counter(kind, core, (kind, self.name), self.name, senders=core.partners)
        return counters[key]

    def _consumer_space(self, part: int) -> Space:
        cluster = self.core.cluster
        if self.producer == "vector":
            return cluster.cube.space("l1")
        return cluster.vectors[part].space("ub")

    def _moves(self, split: Split, tile: Tile, part: int, slot: int) -> list[_Move]:
        """The copies that put a tile into a slot."""
        type, (rows, cols) = self.epilogue.entry_type(tile.type), tile.shape
        is_halved = split.axis is not None and self.gm is None and self.producer == "cube"
        size = rows * cols * type.element.size
        self._require_fit(tile.name, size // VECTORS_PER_BLOCK if is_halved else size)
        if self.gm is not None:
            target = self._in_gm(split, type, tile.shape, part, slot)
            return [_Move(tile.valid, 0, target, _gm_work(type.space, "gm", type, tile.shape))]
        address, name = self.local + slot * self.slot_size, SLOT + self.name
        if self.producer == "vector":
            type = replace(split.resized(type, VECTORS_PER_BLOCK), **_L1_TILE)
            entry = Tile(type, self._consumer_space(0), address, tile.shape, name)
            top, left, _ = split.place(tile.shape, part)
            work = transfer(tile.type, type, tile.shape)
            return [_Move(tile.valid, 0, entry.region(rows, cols, top, left), work)]
        type = replace(split.resized(type, 1 / VECTORS_PER_BLOCK), space="ub")
        shape, moves = split.scaled(tile.shape, 1 / VECTORS_PER_BLOCK), []
        for index in range(1 if split.axis is None else VECTORS_PER_BLOCK):
            entry = Tile(type, self._consumer_space(index), address, shape, name)
            top, left, _ = split.place(shape, index)
            work = transfer(tile.type, type, shape)
            moves.append(_Move(tile.region(*shape, top, left), left, entry.valid, work))
        return moves

    def _require_fit(self, name: str | None, size: int) -> None:
        if size > self.slot_size:
            message = f"{name} needs {size} bytes of a slot, which holds {self.slot_size}"
            raise KernelError(message, kind="out-of-bounds", hint="raise the pipe's slot_size")

    def _in_gm(
        self, split: Split, type: TileType, shape: tuple[int, int], part: int, slot: int
    ) -> Matrix:
        """Where a tile's valid region lies in a GM slot, which holds an entry's rows end to end."""
        assert self.gm is not None
        share = split if self.core.kind == "vector" else Split(None)
        (rows, cols), element = shape, type.element
        top, left, width = share.place(shape, part)
        offset = self.gm_offset + slot * self.slot_size + (top * width + left) * element.size
        start = self.gm.pointer.plus(offset)._replace(name=SLOT + self.name)
        return start.window(element, (rows, width * element.size), (cols, element.size))

    def _entry(self, split: Split, type: ViewType, slot: int) -> View:
        if self.gm is None:
            raise KernelError(f"{self.name} has no slots in GM to give a view of")
        view = self.gm if isinstance(self.gm, View) else dense_view(self.gm, type)
        rows, cols = (1, *view.shape)[-2:]
        offset = 0
        if self.core.kind == "vector" and split.axis is not None:
            offset = self.core.index * (cols if split.axis else rows * cols) * view.element.size
        start = view.base.plus(slot * self.slot_size + offset)
        return view._replace(base=start._replace(name=SLOT + self.name))


def dense_view(base: Pointer, type: ViewType) -> View:
    """A row-major view of a type's static shape."""
    shape = tuple(n or 1 for n in type.shape)
    strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return View(base, type.element, shape, strides)


def _gm_work(source: str, target: str, type: TileType, shape: tuple[int, int]) -> Transfer:
    size = shape[0] * shape[1] * type.element.size
    return Transfer(source, target, size, reshapes=type.slayout != "none_box" or source == "l0c")


def _counters(core: AICore) -> dict[Hashable, Counter]:
    return {}
