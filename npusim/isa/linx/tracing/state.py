"""What tracing knows of one PE, and how it tells the listeners of an instruction."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from npusim.core.block import ACCUMULATOR, TileSource
from npusim.core.executed import Instruction, Variable
from npusim.core.op import Core
from npusim.isa.linx.blocks.hands import Hands
from npusim.isa.linx.blocks.tiles import Descriptor, Tile
from npusim.isa.linx.encoding import names
from npusim.isa.linx.tracing.forms import Form
from npusim.isa.linx.tracing.homes import ByTile, Homes, TileVariable
from npusim.isa.linx.tracing.variables import Register, WholeRegister
from npusim.isa.numerics.formats import I64, Format

RING = 2 * names.QUEUE_DEPTH
"""A scalar hand's results take turns in this many slots, which follow those of the registers."""
_UNSET = names.T_SOURCE + 2 * RING
"""A slot that nothing writes, for a result that its block has not pushed."""

Pushed = tuple[int, int]
"""How many results the current block has pushed onto the scalar hands T and U."""


def tile_name(source: TileSource) -> str:
    """Name a tile as the disassembly does."""
    return ACCUMULATOR if source.hand == ACCUMULATOR and source.distance == 1 else str(source)


def slot_of(register: int, pushed: Pushed) -> int:
    """Give the slot that a source register means."""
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
    reports_all = False
    """Whether integer arithmetic and control flow are reported too."""

    def __init__(self, number: int, homes: Homes, symbols: Mapping[str, Variable]) -> None:
        self.homes = homes
        self.storages = [(f"pe{number}", slot) for slot in range(_UNSET + 1)]
        """Each slot is a storage."""
        self.holders = self.storages.copy()
        """The storage of each slot's value: its own, unless no reported instruction wrote that."""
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
        return Register(name, self.holders[number], self.registers[number], format)

    def written(self, number: int) -> Register:
        """Give a register that has just been given an integer."""
        self.formats[number], self.holders[number] = I64, self.storages[number]
        return WholeRegister(names.REGISTERS[number], self.storages[number], self.registers[number])

    def keep(self, form: Form, outputs: Sequence[int], is_reported: bool = False) -> None:
        """Note what a scalar instruction has put in registers and hands."""
        pushed = self.pushed = (self.pushed[0] + form.pushes[0], self.pushed[1] + form.pushes[1])
        for register, bits in zip(form.results, outputs, strict=True):
            slot = register if register < names.T_SOURCE else slot_of(register, pushed)
            self.values[slot], self.formats[slot] = bits, form.result_format
            self.holders[slot] = self.storages[slot if is_reported else _UNSET]

    def visible(self) -> ChainMap[str, Any]:
        """Give the registers, hands and symbols. A tile whose name is taken is in capitals."""
        found: dict[str, Variable] = {}
        for number, name in names.SOURCES.items():
            if (slot := slot_of(number, self.pushed)) != _UNSET:
                bits = (self.registers if number < names.T_SOURCE else self.values)[slot]
                found[name] = WholeRegister(name, self.holders[slot], bits, self.formats[slot])
        for source, tile in self.hands.live():
            name = tile_name(source)
            name = name.upper() if name in found else name
            found[name] = self.tile(name, tile)
        return ChainMap(found, self.shared, self._symbols)  # type: ignore[arg-type]

    def tile(self, name: str, tile: Tile) -> TileVariable:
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
