"""A processing element: it executes each block as it decodes it, and yields it for timing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from traceback import walk_tb
from types import FunctionType
from typing import Any, NoReturn

from npusim.core.access import Access
from npusim.core.block import Block, BlockCode, BlockCore, Extent
from npusim.core.errors import DeadlockError, Error, KernelError, LimitError, UnsupportedError
from npusim.core.launch import Ops
from npusim.core.location import Location
from npusim.core.op import Site
from npusim.core.sync import Poll
from npusim.isa.linx.blocks import TileUnit
from npusim.isa.linx.code import Code
from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.forms import WORD_MASK
from npusim.isa.linx.host.bus import Recorder, Touch
from npusim.isa.linx.host.system import Exit, System
from npusim.isa.linx.scalar import floating, integer
from npusim.isa.linx.scalar.translate import translate
from npusim.memory.space import Space

MAX_STEPS = 200_000_000
RETURN_ADDRESS = WORD_MASK - 0xF
"""What `ra` holds at the start. Going there ends the run."""

_BLOCKS_BETWEEN_CHECKS = 4096
_LONGEST_SPIN = 61
"""In blocks. Being prime, it moves each check to another place in a longer loop."""
_SYSTEM_CALL = 1
_EXIT_REQUESTS = (0, 3)
_THREAD_POINTER, _GLOBAL_POINTER, _CORE_STATE, _CORE_ID = 0x00, 0x01, 0x20, 0x21
_THREAD_ID, _PE_ID = 0x26, 0x802


@dataclass(frozen=True, slots=True)
class _Prepared:
    """A block, ready to run. A scalar one's `run` gives the next pc, and a tile one's its op."""

    run: Callable[[list[int]], Any]
    instructions: int
    end: int
    scalar: BlockCode | None = None
    hides_state: bool = False
    """Whether its effect on registers can depend on more than registers and scalar loads."""


class ScalarBlock(Block):
    """A scalar block that has touched memory."""

    def __init__(self, code: BlockCode, space: Space, touches: Sequence[Touch]) -> None:
        super().__init__(code, loaded=_extent(touches, False), stored=_extent(touches, True))
        self._space = space
        self._touches = touches

    def footprint(self) -> list[Access]:
        return [Access(self._space, each.kind, each.address, each.size) for each in self._touches]


def _extent(touches: Sequence[Touch], stored: bool) -> Extent | None:
    ranges = [(each.address, each.address + each.size) for each in touches if each.stored == stored]
    return (min(ranges)[0], max(end for _, end in ranges)) if ranges else None


class ProcessingElement(BlockCore):
    """Registers, and the blocks prepared so far. Translated blocks call its public methods."""

    def __init__(self, index: int, code: Code, system: System, tiles: TileUnit) -> None:
        super().__init__(f"pe{index}", "pe", index=index)
        self.registers = [0] * len(names.REGISTERS)
        self.registers[names.RA] = RETURN_ADDRESS
        self.pc = 0
        self.blocks = 0
        """How many it has executed."""
        self.reservation: tuple[int, int, int] | None = None
        self._code = code
        self._system = system
        self._tiles = tiles
        self._prepared: dict[int, _Prepared] = {}
        self._pcs: dict[int, Sequence[int]] = {}
        self._previous = 0
        self._recorder = Recorder(system.bus)
        self._names: dict[str, Any] = {**integer.NAMES, **floating.NAMES, "pe": self}
        self._system_registers = dict.fromkeys((_THREAD_POINTER, _GLOBAL_POINTER, _CORE_STATE), 0)
        self._system_registers |= {_CORE_ID: 0, _THREAD_ID: index, _PE_ID: index}

    def around(self, pc: int, before: int, after: int) -> list[Location]:
        return self._code.around(pc, before, after)

    def position(self) -> Location:
        return self._code.locate(self.pc)

    def run(self, *, every_block: bool, alone: bool, max_steps: int | None) -> Ops:
        """Run until `Exit`. Unless `every_block` is set, most scalar blocks yield nothing."""
        limit = MAX_STEPS if max_steps is None else max_steps
        try:
            while True:
                yield from self._run_blocks(every_block, limit)
                yield from self._look_for_spin(alone)
        except Error as error:
            raise error.at(self._code.locate(self._culprit(error))) from None

    def _run_blocks(self, every_block: bool, limit: int) -> Ops:
        self._names.update((self._recorder if every_block else self._system.bus).names())
        prepared, registers = self._prepared, self.registers
        for _ in range(_BLOCKS_BETWEEN_CHECKS):
            block = prepared.get(self.pc) or self._prepare()
            if self.steps > limit:
                hint = "it may be in an endless loop; if not, raise --max-steps"
                raise LimitError(f"the kernel is still running after {limit:,} steps", hint=hint)
            if every_block or block.scalar is None:
                yield from self._step(block)
            else:
                self._previous, self.pc = self.pc, block.run(registers)
                self.steps += block.instructions
                self.blocks += 1

    def _step(self, block: _Prepared) -> Ops:
        if block.scalar is None:
            while isinstance(op := block.run(self.registers), Poll):
                yield op
            following = block.end
        else:
            touches: list[Touch] = []
            self._recorder.touches = touches
            following = block.run(self.registers)
            space = self._system.bus.space
            op = ScalarBlock(block.scalar, space, touches) if touches else Block(block.scalar)
        self.steps += block.instructions
        self.blocks += 1
        yield op
        self._previous, self.pc = self.pc, following

    def _look_for_spin(self, alone: bool) -> Ops:
        """Run a few blocks more, and see whether they come back to exactly the same state."""
        self._names.update(self._recorder.names())
        self._recorder.changed = False
        start, registers, loads = self.pc, self.registers.copy(), list[Touch]()
        for _ in range(_LONGEST_SPIN):
            block = self._prepared.get(self.pc) or self._prepare()
            if block.hides_state:
                return
            yield from self._step(block)
            if block.scalar is None:
                self._recorder.changed = True
            else:
                loads += [touch for touch in self._recorder.touches if touch.value is not None]
            if self.pc == start and self.registers == registers:
                if not (loads and self._recorder.changed):
                    yield self._spin(loads, alone)
                return

    def _spin(self, loads: Sequence[Touch], alone: bool) -> Poll:
        if not loads:
            raise DeadlockError("this loop never ends: each trip leaves every register as it was")
        bus, awaited = self._system.bus, f"a change to the memory at {loads[0].address:#x}"
        if alone:
            raise DeadlockError(f"this loop waits for {awaited}, which nothing else can write")

        def ready() -> bool:
            return any(bus.load(each.address, each.size) != each.value for each in loads)

        watched = [Access(bus.space, "read", each.address, each.size) for each in loads]
        return Poll(Site("spin", self._code.locate(self.pc)), ready, awaited, watched)

    def _prepare(self) -> _Prepared:
        if self.pc == RETURN_ADDRESS:
            raise Exit(None)
        instructions = self._code.block(self.pc)
        count, end = len(instructions), instructions[-1].pc + instructions[-1].size
        if instructions[0].operation == "tile":
            header = self._code.header(instructions)
            step = self._tiles.compile(header)
            block = _Prepared(step, count, end, hides_state=bool(header.result_registers))
        else:
            translation = translate(instructions, self._code)
            self._pcs[id(translation.function)] = translation.pcs
            function = FunctionType(translation.function, self._names)
            block = _Prepared(function, count, end, translation.code, translation.hides_state)
        self._prepared[self.pc] = block
        return block

    def _culprit(self, error: Error) -> int:
        """The instruction that raised, or the block that sent control where no block is."""
        for frame, line in walk_tb(error.__traceback__):
            if pcs := self._pcs.get(id(frame.f_code)):
                return pcs[line - 2]  # line 1 is the `def`
        instruction = self._code.decode(self.pc)
        astray = self.pc % 2 or instruction is None or instruction.operation == "stop"
        return self._previous if astray and self._previous else self.pc

    def request(self, kind: int) -> int:
        """`acrc`: a system call, or the bare exit of June's start-up stubs."""
        if kind in _EXIT_REQUESTS:
            raise Exit(self.registers[names.A0])
        if kind != _SYSTEM_CALL:
            raise UnsupportedError(f"acrc {kind} is not supported")
        arguments = [self.registers[register] for register in names.ARGUMENT_REGISTERS]
        caller = self._code.locate(self.pc)
        return self._system.call(self.registers[names.X1], arguments, caller) & WORD_MASK

    def system_register(self, number: int) -> int:
        """The clocks count instructions, so that both modes read the same values."""
        if number in names.CLOCKS:
            return self.steps
        if number not in self._system_registers:
            raise UnsupportedError(f"system register {number:#x} is not supported")
        return self._system_registers[number]

    def swap_system_register(self, number: int, value: int) -> int:
        """Write a system register, and return what it held."""
        old = self.system_register(number)
        self.set_system_register(number, value)
        return old

    def set_system_register(self, number: int, value: int) -> None:
        """Any system register keeps a value, and none has another effect."""
        self._system_registers[number] = value

    def require(self, condition: int) -> None:
        """`assert`."""
        if not condition:
            raise KernelError("the kernel's assertion fails")

    def breakpoint(self, number: int) -> NoReturn:
        """`ebreak`."""
        raise KernelError(f"the kernel stops at breakpoint {number}")

    def give_up(self, jumps: int) -> NoReturn:
        """End a block that may never end by itself."""
        raise LimitError(f"this block is still running after {jumps:,} jumps inside itself")
