"""A tile unit that tells its PE's listeners of each block.

Tiles never change, so a block is reported once its operation has run and shown what it reads. What
it wrote to memory is taken back for as long as the listeners look at its sources.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from npusim.base.errors import Error
from npusim.core.block import Block, TileSource
from npusim.core.op import Site
from npusim.core.sync import Poll
from npusim.isa.linx.blocks import PeContext, Plan, TileUnit
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.operation import Run
from npusim.isa.linx.blocks.shared import quarter
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.blocks.unit import Registers, Step, start_of
from npusim.isa.linx.code import Code
from npusim.isa.linx.header import SharedTile, TileHeader
from npusim.isa.linx.tracing.blocks import BlockInstruction
from npusim.isa.linx.tracing.calls import TracedCall
from npusim.isa.linx.tracing.flows import dependencies
from npusim.isa.linx.tracing.homes import Home, TileVariable, everything, form_of
from npusim.isa.linx.tracing.implicit import ChangeOfForm, Copy, Implicit
from npusim.isa.linx.tracing.state import PeInstruction, State, tile_name
from npusim.isa.linx.tracing.variables import Register, storage_of

if TYPE_CHECKING:
    from npusim.isa.linx.tracing.lanes import TracedLanes

_PAD_NULL = 3


class TracedUnit(TileUnit):
    """Its calls note what their operations read."""

    def __init__(self, pe: PeContext, code: Code, state: State) -> None:
        super().__init__(pe, code)
        self._state, self._homes = state, state.homes
        self._running: tuple[Plan, TracedCall] | None = None
        self._begun: BlockInstruction | None = None
        self._engine: TracedLanes | None = None

    def compile(self, header: TileHeader) -> Step:
        step = super().compile(header)

        def traced(registers: Registers) -> Block | Poll:
            try:
                return step(registers)
            except Error:
                if self._begun is None:
                    self._report_fault(header)
                raise
            finally:
                self._running = self._begun = None

        return traced

    def _report_fault(self, header: TileHeader) -> None:
        if self._running:
            self._begin(BlockInstruction(self._state, *self._running))
            return
        instruction = PeInstruction()
        instruction.state = self._state
        instruction.site = Site(header.function, header.location, header.dtype)
        self._state.begin(instruction)

    def _call(self, plan: Plan, dims: list[int | None], registers: Registers) -> Call:
        call = TracedCall(super()._call(plan, dims, registers), plan, self._state)
        self._running = plan, call
        return call

    def _shared(self, source: SharedTile, call: Call, registers: Registers) -> Tile:
        tile = super()._shared(source, call, registers)
        self._homes[tile.data] = self._shared_home(source, tile, 0)
        self._state.shared[f"S{source.number}"] = self._homes.variable(f"S{source.number}", tile)
        return tile

    def _shared_home(self, shared: SharedTile, tile: Tile, offset: int) -> Home:
        version = self._pe.cluster.whole.version(self._pe.number, shared.number)
        return Home((f"S{shared.number}", version), offset, form_of(tile.descriptor))

    def _simt(self) -> Run:
        from npusim.isa.linx.tracing.lanes import TracedLanes  # most kernels have no SIMT code

        self._engine = self._engine or TracedLanes(self._code, self._pe, self._state, self._enter)
        return self._engine

    def _enter(self) -> None:
        """Begin a SIMT block, whose body's instructions then read and write its tiles."""
        assert self._running is not None
        plan, call = self._running
        call.release()
        block = BlockInstruction(self._state, plan, call)
        for number, tile in enumerate(call.sources):
            name = call.names[number]
            self._change_form(plan, self._homes.variable(name, tile._replace(descriptor=None)))
            block.sources.insert(number, self._state.tile(name, tile))
        self._begin(block)

    def _change_form(self, plan: Plan, read: TileVariable) -> None:
        if read.form != read.home.form:
            self._state.report(ChangeOfForm(plan.code.site, read))

    def _begin(self, instruction: BlockInstruction) -> None:
        self._begun, call = instruction, instruction.call
        call.block.core = self._state.core
        for role, parts in call.quarters.items():
            self._join(instruction.plan, call.names[role], call.tiles[role], parts)
        for source in instruction.sources:
            if isinstance(source, TileVariable):
                self._change_form(instruction.plan, source)
        if call.memory is None or call.overwritten is None:
            self._state.begin(instruction)
            return
        storage, written = storage_of(call.memory), call.memory.load().copy()
        storage.put(call.memory, call.overwritten)
        self._state.begin(instruction)
        storage.put(call.memory, written)
        call.overwritten = None

    def _join(self, plan: Plan, name: str, joined: Tile, parts: dict[int, Tile]) -> None:
        """Report how a shared tile is put together from the quarters that its PEs wrote."""
        whole = self._state.shared[name] = self._homes.variable(name, joined)
        for number, part in parts.items():
            place = quarter(part.data.size, number)
            descriptor = everything(whole.form, place.stop - place.start, whole.element)
            source, result = (
                self._homes.variable(name, Tile(each.data[place]), descriptor)
                for each in (part, joined)
            )
            self._change_form(plan, source)
            self._state.report(Copy(plan.code.site, source, result))

    def _put_away(self, plan: Plan, call: Call, registers: Registers) -> None:
        assert isinstance(call, TracedCall)
        if self._begun:  # A SIMT block has begun before its body.
            super()._put_away(plan, call, registers)
            assert self._engine is not None
            self._engine.report_outputs(plan.header.result_registers)
            self._state.end(self._begun)
            return
        call.release()
        instruction = BlockInstruction(self._state, plan, call)
        made = call.offered[1] if call.offered else next(iter(call.results), None)
        original = None if made is None else self._homes.originals.get(made.data)
        if original:
            instruction.sources.insert(0, original)
            call.results[:] = [each._replace(data=each.data.copy()) for each in call.results]
        self._begin(instruction)
        super()._put_away(plan, call, registers)
        tiles = [self._homes.variable(*each) for each in self._named_results(plan, call)]
        self._state.shared.update((each.name, each) for each in tiles if each.name[0] == "S")
        outputs = plan.header.result_registers[: len(call.outputs)]
        instruction.results += [call.memory] if call.memory and call.access != "read" else []
        instruction.results += [*tiles, *map(self._state.written, outputs)]
        if original:
            self._finish_copy(instruction, original, tiles[0])
        else:
            instruction.evaluate = instruction.run_again
            instruction.depends = dependencies(instruction)
            self._pad(instruction, tiles)
        self._state.end(instruction)

    def _named_results(self, plan: Plan, call: TracedCall) -> Iterator[tuple[str, Tile]]:
        """Yield the tiles that a block made, with the names that they have after it."""
        if call.offered:
            yield call.offered
        if plan.target:
            yield f"S{plan.target.number}", call.results[0]
            return
        hands = [result.hand for result in plan.results]
        for index, tile in enumerate(call.results):
            part = plan.header.parts.get(index)
            if part and part.parent:
                hand, distance = part.parent.hand, part.parent.distance
                distance += sum(result.hand == hand for result in plan.results)
            else:
                hand = hands.pop(0)
                distance = 1 + hands.count(hand)
            yield tile_name(TileSource(hand, distance)), tile

    def _share(self, target: SharedTile, call: Call, registers: Registers) -> None:
        super()._share(target, call, registers)
        start = call.part_start
        if start is None:
            start = start_of(target.part.range, registers) if target.part else 0
        self._homes[call.results[0].data] = self._shared_home(target, call.results[0], start)

    def _assemble(self, plan: Plan, call: Call, registers: Registers) -> list[Tile]:
        header = plan.header
        before = [self._homes.of(self.hands.resolve(each, header)) for each in plan.parents]
        pushed = super()._assemble(plan, call, registers)
        wholes = iter(pushed)
        for index, tile in enumerate(call.results):
            part = header.parts.get(index)
            whole = (
                self.hands.resolve(part.parent, header) if part and part.parent else next(wholes)
            )
            if part:
                home = before[0] if part.parent else self._homes.new(whole)
                home = self._homes[whole.data] = home._replace(form=form_of(whole.descriptor))
                self._homes[tile.data] = home._replace(offset=start_of(part.range, registers))
        return pushed

    def _finish_copy(
        self, instruction: BlockInstruction, original: TileVariable, copy: TileVariable
    ) -> None:
        """Describe a copy of all of a tile's bytes. Those outside its matrix go implicitly."""
        size = min(original.tile.data.size, copy.tile.data.size)
        source, rest = original.rest(original.whole(size)), copy.rest(copy.whole(size))
        others = len(instruction.sources) - 1
        if original.tile.descriptor is None:
            instruction.results[0] = copy.whole(size)
        elif source and rest:
            self._state.report(Copy(instruction.site, source, rest))
        instruction.evaluate = lambda values: values[:1]
        instruction.depends = lambda _, indices: [indices, *[np.zeros(1, np.int64)] * others]

    def _pad(self, instruction: BlockInstruction, tiles: list[TileVariable]) -> None:
        """Report the padding of each result, unless the block leaves that undefined."""
        call, attributes = instruction.call, instruction.plan.header.attributes
        scalars = [each for each in instruction.sources if isinstance(each, Register)]
        given = [each for each in scalars if instruction.is_move and not each.is_address]
        for index, tile in enumerate(tiles):
            is_filled = index in call.fills
            if is_filled or (attributes and attributes.pad != _PAD_NULL):
                outer = tile.descriptor._replace(valid=tile.descriptor.physical)
                if rest := tile.rest(TileVariable(tile.name, tile.tile, outer, tile.home)):
                    self._state.report(
                        Implicit(instruction.site, [rest], given if is_filled else ())
                    )
