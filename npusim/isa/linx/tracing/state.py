"""What tracing knows of one PE, and how it tells the listeners of an instruction."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from npusim.core.block import ACCUMULATOR, TileSource
from npusim.core.executed import Instruction, Variable
from npusim.core.op import Core
from npusim.isa.linx.blocks.hands import Hands
from npusim.isa.linx.blocks.tiles import Descriptor, Tile
from npusim.isa.linx.encoding import names
from npusim.isa.linx.tracing.homes import ByTile, Homes
from npusim.isa.linx.tracing.variables import Register, WholeRegister
from npusim.isa.numerics.formats import I64, Format

RING = 2 * names.QUEUE_DEPTH
"""A scalar hand's results take turns in this many slots, which follow those of the registers."""
_UNSET = names.T_SOURCE + 2 * RING
"""The slot of a result that its block has not pushed."""

Pushed = tuple[int, int]
"""How many results the current block has pushed onto the scalar hands T and U."""


def tile_name(source: TileSource) -> str:
    """Name a tile as the disassembly does."""
    return ACCUMULATOR if source.hand == ACCUMULATOR and source.distance == 1 else str(source)


def slot_of(register: int, pushed: Pushed) -> int:
    """Give the slot in a PE's storage that a source register means."""
    if register < names.T_SOURCE:
        return register
    hand, back = divmod(register - names.T_SOURCE, names.QUEUE_DEPTH)
    number = pushed[hand] - 1 - back
    return _UNSET if number < 0 else names.T_SOURCE + hand * RING + number % RING


class State:
    """The state of one PE, as variables."""

    core: Core
    registers: list[int]
    hands: Hands

    def __init__(self, number: int, homes: Homes, symbols: Mapping[str, Variable]) -> None:
        self.homes = homes
        self.storage = (f"pe{number}", "registers")
        self.depth = 0
        self.pushed: Pushed = (0, 0)
        self.values = [0] * (_UNSET + 1)
        """The results in the scalar hands, by slot."""
        self.formats = [I64] * (_UNSET + 1)
        """The format of the number that was last put in each slot."""
        self.shared: dict[str, Variable] = {}
        """The shared tiles, as this PE last read or wrote them."""
        self.stored = ByTile[Format]()
        """The format of the elements that a SIMT body last stored in each tile."""
        self._symbols = symbols

    def register(self, number: int, format: Format = I64) -> Register:
        """Give the present value of a register, as a source."""
        name = names.REGISTERS[number]
        return Register(name, self.storage, number, self.registers[number], format)

    def written(self, number: int) -> Register:
        """Give a register that has just been given an integer."""
        self.formats[number] = I64
        return self.register(number)

    def visible(self) -> ChainMap[str, Any]:
        """Give the registers, hands and symbols. A tile whose name is taken is in capitals."""
        found: dict[str, Variable] = {}
        for number, name in names.SOURCES.items():
            if (slot := slot_of(number, self.pushed)) != _UNSET:
                bits = (self.registers if number < names.T_SOURCE else self.values)[slot]
                found[name] = WholeRegister(name, self.storage, slot, bits, self.formats[slot])
        for source, tile in self.hands.live():
            name = tile_name(source)
            name = name.upper() if name in found else name
            found[name] = self.tile(name, tile)
        return ChainMap(found, self.shared, self._symbols)  # type: ignore[arg-type]

    def tile(self, name: str, tile: Tile) -> Variable:
        """Give a tile as its maker laid it out."""
        descriptor, format = tile.descriptor, self.stored.get(tile.data)
        if descriptor is None and format:
            count = tile.data.size // format.size
            lines, pitch = tile.lines or (1, tile.data.size)
            width = min(max(pitch // format.size, 1), count)
            shape = (min(lines, count // width), width)
            descriptor = Descriptor(format, shape, shape, "ND")
        return self.homes.variable(name, tile, descriptor)

    def begin(self, instruction: Instruction) -> None:
        """Tell the listeners that an instruction is reading its sources."""
        instruction.core, instruction.trip, instruction.depth = self.core, None, self.depth
        for listener in self.core.listeners:
            listener.executing(instruction)

    def end(self, instruction: Instruction) -> None:
        """Tell the listeners that an instruction has written its results."""
        for listener in self.core.listeners:
            listener.executed(instruction)

    def report(self, instruction: Instruction) -> None:
        """Tell the listeners of an instruction that overwrites none of its sources."""
        self.begin(instruction)
        self.end(instruction)


class PeInstruction(Instruction):
    """An instruction of the program, which can see all of its PE's state."""

    state: State

    def visible(self) -> Mapping[str, Variable]:
        return self.state.visible()
