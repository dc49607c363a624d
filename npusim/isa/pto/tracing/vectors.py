"""One instruction of a vector scope.

Its step runs on a stand-in for the unit, which notes each load and keeps each store for later. So
the instruction is known whole before it has changed anything, and can be run again on other values.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npusim.isa.numerics.formats import FORMATS, U8, Array, Format
from npusim.isa.pto.hardware.special_registers import SpecialRegisters
from npusim.isa.pto.hardware.values import Buffer
from npusim.isa.pto.ir.kinds import BUFFER, is_alignment, is_mask, is_vector
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.tracing.frame import Frame
from npusim.isa.pto.tracing.lanes import HeldStores, LaneInstruction
from npusim.isa.pto.tracing.variables import Cells, Register, Typed
from npusim.isa.pto.vecscope.instruction import VectorInstruction
from npusim.isa.pto.vecscope.registers import Mask, mask_shape, reinterpret
from npusim.isa.pto.vecscope.unit import VectorUnit


class Vector(Register):
    """A vector, a mask, or the bytes that an unaligned stream has yet to write.

    A mask has an element for each lane, unless a bit between those is set.
    """

    @property
    def has_elements(self) -> bool:
        return self.held is not None

    @property
    def element(self) -> Format:  # type: ignore[override]
        type = self.value.type
        return U8 if is_alignment(type) else FORMATS["i1"] if is_mask(type) else super().element

    def elements(self, held: Any) -> Array:
        if not isinstance(held, Mask):
            return held.octets if is_alignment(self.value.type) else held.view(self.element.dtype)
        count, own = mask_shape(self.value)[0], self.held
        is_plain = np.count_nonzero(own.lanes(count)) == np.count_nonzero(own.bits)
        return held.lanes(count) if is_plain else held.bits

    def restore(self, stored: Array) -> Any:
        if isinstance(self.held, Mask):
            return Mask.of(stored, self.held.bits.size)
        if is_alignment(self.value.type):
            return self.held._replace(octets=stored)
        return stored.view(self.held.dtype)


class _Access(NamedTuple):
    """Equal pieces of a register's bytes, each at an address."""

    starts: Array
    octets: Array
    live: Array | None
    is_indexed: bool

    def zeroed(self) -> Array:
        """Give the bytes, with zeros in the pieces that are not live."""
        if self.live is None:
            return self.octets
        return self.octets * self.live.repeat(self.octets.size // self.live.size)

    def cells(self, unit: VectorUnit, buffer: Register, *, writes: bool) -> Cells:
        """Describe the access as elements of its buffer, if it does not split those."""
        parts = self.starts.size if self.live is None else self.live.size
        element = getattr(buffer.value.type, "element", U8)
        element = U8 if self.octets.size // parts % element.size else element
        within = np.arange(0, self.octets.size // self.starts.size, element.size)
        addresses = np.add.outer(self.starts, within).ravel()
        live = None if self.live is None else self.live.repeat(addresses.size // parts)
        if addresses.min() < 0 or addresses.max() + element.size > unit.data.size:
            inside = (addresses >= 0) & (addresses + element.size <= unit.data.size)
            live = inside if live is None else live & inside
        values = self.octets.view(element.dtype)
        cells = Cells(
            buffer.name, element, unit.space, addresses, values, live, "write" if writes else "read"
        )
        return cells.keep_last() if writes and self.is_indexed else cells


class _StandIn:
    """Takes the place of the unit. Its loads come from the real one, or else are `given`."""

    def __init__(
        self,
        special: SpecialRegisters,
        unit: VectorUnit | None = None,
        given: Sequence[Array] = (),
    ) -> None:
        self.special = special
        self.unflushed = unit.unflushed if unit else {}
        self.loads: list[_Access] = []
        self.stores: list[_Access] = []
        self.effects: list[partial[None]] = []
        """The calls that are still to be made on the real unit."""
        self._unit = unit
        self._given = iter(given)

    def fence(self, kind: str) -> None:
        self._defer(VectorUnit.fence, kind)

    def load(self, site: Any, buffer: Buffer, offset: int, size: int, wanted: Any = None) -> Array:
        if self._unit is None:
            return reinterpret(next(self._given), np.uint8).copy()
        octets = self._unit.load(site, buffer, offset, size, wanted)
        self.loads.append(_Access(np.array([buffer.pointer.address + offset]), octets, None, False))
        return octets

    def gather(
        self, site: Any, buffer: Buffer, offsets: Array, size: int, live: Array | None = None
    ) -> Array:
        if self._unit is None:
            return _Access(offsets, reinterpret(next(self._given), np.uint8), live, True).zeroed()
        octets = self._unit.gather(site, buffer, offsets, size, live)
        self.loads.append(_Access(buffer.pointer.address + offsets, octets, live, True))
        return octets

    def store(
        self, site: Any, buffer: Buffer, offset: int, vector: Array, live: Array | None = None
    ) -> None:
        starts = np.array([buffer.pointer.address + offset])
        self.stores.append(_Access(starts, reinterpret(vector, np.uint8), live, False))
        self._defer(VectorUnit.store, site, buffer, offset, vector, live)

    def scatter(
        self, site: Any, buffer: Buffer, offsets: Array, vector: Array, live: Array | None = None
    ) -> None:
        starts = buffer.pointer.address + offsets
        self.stores.append(_Access(starts, reinterpret(vector, np.uint8), live, True))
        self._defer(VectorUnit.scatter, site, buffer, offsets, vector, live)

    def _defer(self, method: Any, *arguments: Any) -> None:
        self.effects.append(partial(method, self._unit, *arguments))


class StaticInstruction:
    """A built instruction, and what each of its operands is to it."""

    def __init__(self, node: Node, built: VectorInstruction) -> None:
        self.site = node.site
        self.step = built.step
        self.operands = node.operands
        self.results = node.results[:-1] if built.advance else node.results
        self.flow = node.facts.flow or ("aligned" if _is_aligned(node, built) else None)
        self.converts = node.facts.flow == "convert"
        self.kinds = [_role(node, built, place) for place in range(len(node.operands))]
        self.mask_lanes = built.mask_lanes
        in_place = built.mask_lanes if built.memory else built.lanewise or built.only_lanes
        self.is_by_lane = bool(in_place) or self.flow == "gather"
        """Whether each lane of its mask or its indices decides that lane of the result alone."""

    def run(
        self, frame: Frame, unit: VectorUnit, held: HeldStores | None, *given: Any, **wanted: Any
    ) -> Any:
        """Run the instruction and report it. Returns what its step does."""
        special, stand_in = replace(unit.special), _StandIn(unit.special, unit)
        returned = self.step(stand_in, *given, **wanted)
        operands = list(map(frame.register, self.operands, given))
        instruction = self._describe(frame, unit, operands, stand_in)
        stores = [each for each in instruction.results if isinstance(each, Cells)]
        instruction.before()
        for cells in stores if held else ():
            held.save([cells])  # type: ignore[union-attr]
        for effect in stand_in.effects:
            effect()
        values = returned if len(self.results) > 1 else [returned]
        made = [frame.define(*pair) for pair in zip(self.results, values, strict=False)]
        instruction.results = [*(each for each in made if each.has_elements), *stores]
        if instruction.results and not all(each.is_address for each in instruction.sources):
            loads = len(stand_in.loads)
            instruction.evaluate = partial(self._again, special, operands, loads, made, stores)
        instruction.names = frame.names
        instruction.after()
        return returned

    def _describe(
        self, frame: Frame, unit: VectorUnit, operands: Sequence[Register], stand_in: _StandIn
    ) -> LaneInstruction:
        instruction = LaneInstruction(self.site, frame)
        buffer = next((each for each in operands if BUFFER.holds(each.value.type)), None)
        sources: list[Typed] = []
        if buffer:
            sources += [each.cells(unit, buffer, writes=False) for each in stand_in.loads]
            instruction.results = [e.cells(unit, buffer, writes=True) for e in stand_in.stores]
        pieces = {e.starts.size for e in stand_in.loads + stand_in.stores if e.is_indexed}
        fixed, by_lane = set(), set()
        for register, kind in zip(operands, self.kinds, strict=True):
            if not register.has_elements:
                continue
            place = len(sources)
            sources.append(register.as_address() if kind == "address" else register)
            if kind == "mask" and self.flow in ("aligned", "convert"):
                instruction.mask = place if self.mask_lanes else None
            elif kind in ("mask", "index", "number") and self.flow in ("move", "gather"):
                fixed.add(place)
                if kind != "number" and (
                    register.load().size in pieces if pieces else self.is_by_lane
                ):
                    by_lane.add(place)
        instruction.sources, instruction.fixed, instruction.by_lane = sources, fixed, by_lane
        instruction.lanes = 0 if pieces else self.mask_lanes
        instruction.flow, instruction.converts = self.flow, self.converts
        return instruction

    def _again(
        self,
        special: SpecialRegisters,
        operands: Sequence[Register],
        loads: int,
        made: Sequence[Register],
        stores: Sequence[Cells],
        sources: Sequence[Array],
    ) -> list[Array]:
        """Run the step on other values. A lane that is no longer stored gives zero."""
        stand_in, arrays = _StandIn(replace(special), given=sources), iter(sources[loads:])
        given = []
        for register, kind in zip(operands, self.kinds, strict=True):
            stored = np.asarray(next(arrays)) if register.has_elements else None
            is_kept = stored is None or kind == "address"
            given.append(register.held if is_kept else register.restore(stored))  # type: ignore
        returned = self.step(stand_in, *given)
        pairs = zip(made, returned if len(made) > 1 else [returned], strict=False)
        results = [register.elements(held) for register, held in pairs if register.has_elements]
        written = zip(stores, stand_in.stores, strict=True)
        return results + [access.zeroed().view(cells.element.dtype) for cells, access in written]


def _is_aligned(node: Node, built: VectorInstruction) -> bool:
    """Whether each lane of a result follows from that of every operand, or else is zeroed."""
    types = [each.type for each in node.operands]
    chooses = any(map(is_vector, types)) and any(map(is_mask, types)) and not built.mask_lanes
    return built.lanewise and not chooses


def _role(node: Node, built: VectorInstruction, place: int) -> str:
    """Say what an operand is for. A vector of indices follows its buffer, or what it picks from."""
    value: Value = node.operands[place]
    if is_mask(value.type):
        is_last = place == len(node.operands) - 1
        governs = any(is_vector(each.type) for each in node.operands + node.results)
        return "mask" if governs and (is_last or node.facts.flow == "move") else "data"
    if is_vector(value.type):
        follows_buffer = place and BUFFER.holds(node.operands[place - 1].type)
        return "index" if follows_buffer or (place and node.facts.flow == "gather") else "data"
    if is_alignment(value.type):
        return "data"
    is_stored = built.memory == "store" and place == 0
    return "address" if BUFFER.holds(value.type) or (built.memory and not is_stored) else "number"
