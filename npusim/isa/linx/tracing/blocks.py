"""One execution of a tile block, as an instruction."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.operation import Flow
from npusim.isa.linx.blocks.plan import Plan
from npusim.isa.linx.encoding.names import ZERO
from npusim.isa.linx.tracing.calls import MASK, OLD, Replay, TracedCall
from npusim.isa.linx.tracing.state import PeInstruction, State
from npusim.isa.linx.tracing.variables import Typed, bits_in, sandbox
from npusim.isa.numerics.formats import I64, Array

MEMORY, REGISTER = "memory", "register"
"""The roles of the sources that are no tiles."""

_MOVES: tuple[Flow, ...] = ("move", "transpose", "scatter")


class BlockInstruction(PeInstruction):
    """A tile block with the sources that its operation has read so far.

    They are its tiles, its memory and then its registers. Its results are memory, tiles and
    registers, in that order.
    """

    sources: list[Typed]
    results: list[Typed]

    def __init__(self, state: State, plan: Plan, call: TracedCall) -> None:
        self.state, self.plan, self.call = state, plan, call
        self.site, self.op = plan.code.site, call.block
        self.sources, self.results = [], []
        self.roles: list[Hashable] = []
        self._registers: dict[int, int] = {}
        """The source that each register of the B.IOR is, by its place there."""
        operation = plan.operation
        self.flow = operation.flow if operation else None
        self.converts = bool(operation and operation.converts)
        places = self.flow in _MOVES or call.access == "atomic" or operation is None
        for (role, _), variable in call.reads.items():
            selects = role == MASK or (operation is not None and role in operation.selectors)
            self._add(variable, role, is_address=places and selects)
        if call.memory and call.access != "write":
            self._add(call.memory, MEMORY)
        self._add_registers(places)
        is_constant = not self.sources and plan.header.kind == "TEPL"
        if self.flow in _MOVES and call.access != "atomic" and not is_constant:
            splits_pairs = call.mask or self.flow == "transpose"
            self.is_move = not (splits_pairs and call.header.dtype and call.format.packed > 1)

    def _add(self, variable: Typed, role: Hashable, *, is_address: bool = False) -> None:
        variable.is_address = is_address
        self.sources.append(variable)
        self.roles.append(role)

    def _add_registers(self, places: bool) -> None:
        """With `places`, a register that is not read as an element says where the elements lie."""
        header, call, state = self.plan.header, self.call, self.state
        masks = self.plan.operation.mask_registers(header) if self.plan.operation else ()
        for index, number in enumerate(header.registers):
            if number != ZERO:
                self._registers[index] = len(self.sources)
                register = state.register(number, call.typed_registers.get(index, I64))
                is_address = places and index not in call.typed_registers
                self._add(register, MASK if index in masks else REGISTER, is_address=is_address)
        if call.mask and isinstance(call.mask.old, int):
            self._add(state.register(header.result_registers[0]), OLD)
        sizes = [each.register for each in (*header.dims, *header.ranges) if each]
        for number in dict.fromkeys(sizes):
            if number != ZERO:
                self._add(state.register(number), REGISTER, is_address=True)

    def run_again(self, values: Sequence[Array]) -> list[Array]:
        """Give the results for other values of the sources. Addresses stay as they were."""
        call, operation = self.call, self.plan.operation
        assert operation is not None
        values = [
            source.load() if source.is_address else value
            for source, value in zip(self.sources, values, strict=True)
        ]
        space, storage = sandbox(call.memory)
        if call.memory and MEMORY in self.roles:
            storage.put(call.memory, values[self.roles.index(MEMORY)])
        plain = self._with_registers(values)
        plain.pe = replace(call.pe, memory=space, findings=[], _said=set())
        replay = Replay(plain, call, dict(zip(call.reads, values, strict=False)))
        try:
            with np.errstate(all="ignore"):
                operation.run(replay)
        finally:
            replay.release()
        return [
            *([storage.get(call.memory)] if call.memory and call.access != "read" else []),
            *(tile.matrix(tile.descriptor) for tile in replay.results if tile.descriptor),
            *(np.array(bits, np.uint64) for bits in replay.outputs),
        ][: len(self.results)]

    def _with_registers(self, values: Sequence[Array]) -> Call:
        plain, operation = replace(self.call.plain), self.plan.operation
        plain.scalars = list(plain.scalars)
        for index, source in self._registers.items():
            plain.scalars[index] = bits_in(values[source])
        if plain.mask and operation:
            words = [plain.scalar(index) for index in operation.mask_registers(plain.header)]
            plain.mask = plain.mask._replace(carrier=words or plain.mask.carrier)
            if isinstance(plain.mask.old, int):
                plain.mask = plain.mask._replace(old=bits_in(values[self.roles.index(OLD)]))
        return plain
