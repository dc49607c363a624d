"""The protocol of a ring between a block's cube core and its vector cores, after pto-isa's TPipe.

If the slots are on chip, a pop only names one. If they are in GM, a pop loads the entry into a
local slot and frees the GM one at once.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

from npusim.base.errors import KernelError
from npusim.base.finding import Finding
from npusim.core.access import Access
from npusim.core.launch import Ops
from npusim.core.op import Site
from npusim.core.sync import Claim, Counter, CounterKind, Hold, Signal, Wait
from npusim.core.task import Task, copy
from npusim.isa.pto.hardware.layout_records import flat_write
from npusim.isa.pto.hardware.packing import check_packing
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK, AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.pipes import number
from npusim.isa.pto.ops.sync.agreement import Agreement
from npusim.isa.pto.ops.sync.counters import vector_meeting, wait_unit
from npusim.isa.pto.ops.sync.epilogue import Epilogue
from npusim.isa.pto.ops.sync.shares import Share, Split, misfit, reach
from npusim.isa.pto.ops.sync.slots import Slots, gm_work, tile_bytes
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.syntax.types import ViewType

_PUSH_UNIT = {"cube": "FIX", "vector": "MTE3"}
_READ_UNIT = {"cube": "MTE1", "vector": "V"}


@dataclass(kw_only=True)
class Ring:
    """One direction of a pipe, as one core sees it."""

    site: Site
    """The op that set the pipe up."""
    core: AICore
    identity: Hashable
    """A key that both of the ring's ends share."""
    slots: Slots
    reservation: Operation | None
    """The `pto.reserve_buffer` that keeps other tiles out of the consumer's slots."""
    agreement: Agreement
    epilogue: Epilogue = field(default_factory=Epilogue)
    started: int = 0
    """Entries that this core has begun to push, or has popped."""
    ended: int = 0
    """Entries that this core has pushed, or has freed."""
    returned: int = 0
    """Slots that this core has given back."""

    @property
    def name(self) -> str:
        """What reports call the ring."""
        return self.slots.name

    @property
    def period(self) -> int:
        """Free slots are reported in batches of this many."""
        return self.slots.count if self.slots.count <= 2 else self.slots.count // 2

    def push(self, site: Site, split: Split, tile: Tile, part: int) -> Ops:
        """Wait for a slot, copy a tile into it and tell the consumer."""
        own = Share(self.epilogue.entry_type(tile.type), tile.shape, split, part)
        written = self.slots.written(own)
        self._check_tile(site, own)
        if tile.type.space == "l0c":
            check_packing(self.core, site, tile, tile.shape)
        self._match(site, written, pushes=True)
        slot = yield from self._allocate(site, split)
        for source, left, target, work in self.slots.moves(tile, written, slot):
            if not work.size:
                continue
            if tile.type.space == "l0c":
                fixpipe = self.epilogue.conversion(self.core, tile.type, left, source.shape[1])
                yield fixpipe.task(site, work, source, target)
            else:
                task = Task(site, _PUSH_UNIT[self.core.kind], work, copy, [source], [target])
                yield task if self.slots.gm else flat_write(self.core, task)
        yield from self.commit(site, split)

    def allocate(self, site: Site, split: Split, type: ViewType) -> Ops:
        """Wait for a slot and give a view of it, for the kernel to fill."""
        slot = yield from self._allocate(site, split)
        return self.slots.view(split, type, slot)

    def commit(self, site: Site, split: Split) -> Ops:
        """Tell the consumer that the oldest allocated slot is full."""
        self._end(site, "pto.talloc")
        yield from self._signal(site, _PUSH_UNIT[self.core.kind], "queue", split)

    def pop(self, site: Site, share: Share, name: str) -> Ops:
        """Wait for an entry and give it as a tile."""
        core, slots, index, type = self.core, self.slots, self.started, share.type
        unit = _READ_UNIT[core.kind] if slots.gm is None else "MTE2"
        slots.require_fit(name, share)
        address = slots.local + index % slots.local_count * slots.stride(type)
        tile = Tile(type, core.space(type.space), address, share.shape, name)
        if slots.gm is not None:
            self._check_tile(site, share)
        self._check_room(site, tile, reach(share))
        self._match(site, share, pushes=False)
        yield from self._receive(site, unit)
        if slots.gm is None:
            yield from self._claim(site, index)
            return tile
        if all(share.shape):
            source, work = slots.in_gm(share, index % slots.count), gm_work("gm", type.space, share)
            task = Task(site, unit, work, copy, [source], [tile.valid])
            yield flat_write(core, task) if core.kind == "cube" else task
        yield from self._give_back(site, unit, share.split)
        return tile

    def pop_entry(self, site: Site, split: Split, type: ViewType) -> Ops:
        """Wait for an entry and give a view of it, for the kernel to load."""
        slot = self.started % self.slots.count
        yield from self._receive(site, "MTE2")
        return self.slots.view(split, type, slot)

    def free(self, site: Site, split: Split) -> Ops:
        """Release the oldest popped entry, unless its pop already has."""
        index = self.ended
        self._end(site, "pto.tpop")
        if self.slots.gm is None:
            yield from self._claim(site, index)
            yield from self._give_back(site, _READ_UNIT[self.core.kind], split)
        elif self.returned <= index:
            yield from self._give_back(site, "MTE2", split)

    def _check_tile(self, site: Site, share: Share) -> None:
        if flaw := misfit(share, through_gm=self.slots.gm is not None):
            finding = Finding("device", "warning", flaw.message, (site.location,), flaw.hint)
            self.core.device.report(finding)

    def _check_room(self, site: Site, tile: Tile, size: int) -> None:
        """Warn of a popped tile that reaches past its local slot, or past all that are reserved."""
        slots, end = self.slots, tile.address + size - self.slots.local
        if size > slots.stride(tile.type) and slots.local_count > 1:
            message = (
                f"with its padding {tile.name} spans {size} bytes, and the slots of {self.name} "
                f"are {slots.size} apart, so it lies over the next entry"
            )
            places = site.location, self.site.location.labelled("sets up the pipe")
            hint = f"raise slot_size to {tile_bytes(tile.type)}"
            self.core.device.report(Finding("overlap", "warning", message, places, hint))
        elif self.reservation and end > (room := number(self.reservation, "size", end)):
            message = (
                f"{tile.name} ends {end} bytes into the slots of {self.name}, and only {room} are "
                "reserved, so it can lie over other tiles"
            )
            places = site.location, self.reservation.location.labelled(f"reserves {room} bytes")
            hint = f"reserve {slots.local_count * slots.size} bytes, or use fewer slots"
            self.core.device.report(Finding("overlap", "warning", message, places, hint))

    def _match(self, site: Site, share: Share, *, pushes: bool) -> None:
        """Have the next entry compared with what the other end makes of it."""
        cube, *vectors = self._members(share.split)
        through_gm = self.slots.gm is not None
        for vector in vectors:
            if self.core in (cube, vector):
                self.agreement.match(
                    self.started, vector, site, share, pushes=pushes, through_gm=through_gm
                )

    def _end(self, site: Site, opener: str) -> None:
        if self.ended == self.started:
            message = f"no {opener} on {self.name} is open for this {site.name} to end"
            raise KernelError(message, hint=f"run exactly one of these after each {opener}")
        self.ended += 1

    def _allocate(self, site: Site, split: Split) -> Ops:
        core, index = self.core, self.started
        self.started += 1
        if index == self.slots.count and index % self.period:
            core.device.report(self._lapped(site))
        if index >= self.slots.count and index % self.period == 0 and core in self._members(split):
            yield Wait(site, wait_unit(core, _PUSH_UNIT[core.kind]), self._counter(core, "credit"))
        return index % self.slots.count

    def _lapped(self, site: Site) -> Finding:
        message = (
            f"this push reuses a slot without waiting for it: pto-isa waits every {self.period} "
            f"pushes, and {self.name} has {self.slots.count} slots"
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
            slots = self.slots
            address = slots.local + index % slots.count * slots.size
            slot = Access(slots.consumer_space(core.index), "write", address, slots.size)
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


def _counters(core: AICore) -> dict[Hashable, Counter]:
    return {}
