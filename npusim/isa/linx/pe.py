"""A processing element: it executes each block as it decodes it, and yields it for timing."""

import struct
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from traceback import walk_tb
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

from npusim.base.errors import DeadlockError, Error, KernelError, LimitError, UnsupportedError
from npusim.base.location import Location
from npusim.core.access import Access, AddressSpace
from npusim.core.block import Block, BlockCode, BlockCore, ScalarRun
from npusim.core.launch import Ops
from npusim.core.observer import Detail, fast_forwards
from npusim.core.op import Site
from npusim.core.options import Options
from npusim.core.sync import Poll
from npusim.isa.linx import watchdog
from npusim.isa.linx.blocks import Plan, TileUnit
from npusim.isa.linx.code import Code
from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.forms import WORD_MASK, Instruction
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.host.barrier import barrier_code
from npusim.isa.linx.host.bus import BusAccess, Recorder
from npusim.isa.linx.host.system import Exit, System
from npusim.isa.linx.scalar import floating, integer
from npusim.isa.linx.scalar.block import ScalarBlock
from npusim.isa.linx.scalar.source import Source
from npusim.isa.linx.scalar.trace import Tracer
from npusim.isa.linx.scalar.translate import Translation, translate

RETURN_ADDRESS = WORD_MASK - 0xF
"""`ra` holds this address at the start, and going there ends the run."""

_BLOCKS_IN_A_ROUND = 4096
"""A PE looks for endless loops after each round. A lone PE's rounds slowly get longer."""
_LONGEST_SPIN = 61
"""A spin has at most so many blocks. A prime moves each look elsewhere in a longer loop."""
_SCALAR_STREAK = 512
"""Traces start after so many scalar blocks in a row, by when a ROB that is stuck has filled up."""
_SYSTEM_CALL = 1
_EXIT_REQUESTS = (0, 3)
_THREAD_POINTER, _GLOBAL_POINTER, _CORE_STATE, _CORE_ID = 0x00, 0x01, 0x20, 0x21
_THREAD_ID, _PE_ID = 0x26, 0x802

BlockFunction = Callable[[list[int]], Any]


class _Prepared(NamedTuple):
    """A prepared block's `run` gives the next pc if it is scalar, and else its op."""

    run: BlockFunction
    instructions: int
    scalar: Translation | None
    end: int
    flow: watchdog.Flow
    hides_state: bool
    """Whether its effect on registers can depend on more than registers and scalar loads."""


class ProcessingElement(BlockCore):
    """A PE holds registers and prepared blocks. Translated blocks call its public methods."""

    def __init__(self, index: int, code: Code, system: System, tiles: TileUnit) -> None:
        super().__init__(f"pe{index}", "pe", index=index)
        self.registers = [0] * len(names.REGISTERS)
        self.registers[names.RA] = RETURN_ADDRESS
        self.memory = system.bus.space
        self.pc = 0
        self.blocks = 0
        """The number of blocks that this PE has executed."""
        self._code = code
        self._system = system
        self._tiles = tiles
        self._prepared: dict[int, _Prepared] = {}
        self._recent: dict[int, _Prepared] = {}
        """The prepared blocks that have run lately."""
        self._previous = 0
        self._recorder = Recorder(system.bus)
        self._tracer = Tracer(system.bus)
        self._last_tile = 0
        """How many blocks had run by the end of the last that was not scalar."""
        self._fpu = floating.FloatUnit(wraps=code.generation.since(Generation.EARLY))
        self._names: dict[str, Any] = {**integer.NAMES, **floating.NAMES}
        self._names |= {"pe": self, "fpu": self._fpu, "queues": system.queues}
        self._system_registers = dict.fromkeys((_THREAD_POINTER, _GLOBAL_POINTER, _CORE_STATE), 0)
        self._system_registers |= {_CORE_ID: 0, _THREAD_ID: index, _PE_ID: index}

    def around(self, pc: int, before: int, after: int) -> list[Location]:
        return self._code.around(pc, before, after)

    def memories(self) -> Mapping[str, AddressSpace]:
        return {"memory": self._system.bus.space}

    def position(self) -> Location:
        return self._code.locate(self.pc)

    def start(self, entry: int, sp: int, arguments: Sequence[int]) -> None:
        """Set a call up: the first arguments go in registers, and the rest on the stack."""
        self.pc, self.registers[names.SP] = entry, sp
        for register, word in zip(names.ARGUMENT_REGISTERS, arguments, strict=False):
            self.registers[register] = word
        on_stack = arguments[len(names.ARGUMENT_REGISTERS) :]
        self._system.bus.write(sp, struct.pack(f"<{len(on_stack)}Q", *on_stack))

    def run(self, options: Options, detail: Detail, *, alone: bool) -> Ops:
        """Run until `Exit`. Most scalar blocks yield nothing, unless they are timed or observed."""
        every_block = options.timed or Detail.EVERY_OP in detail
        traces = options.timed and alone and fast_forwards(options, detail)
        limit = options.max_steps
        if limit is None:
            limit = watchdog.MAX_TIMED_STEPS if options.timed else watchdog.MAX_STEPS
        try:
            for number in count(1):
                blocks = _BLOCKS_IN_A_ROUND * (number.bit_length() if alone else 1)
                if traces:
                    yield from self._run_traces(self.blocks + blocks, limit)
                else:
                    yield from self._run_blocks(blocks, every_block, limit)
                yield from self._look_for_spin(alone, limit)
                if not (alone or options.timed):
                    yield self._give_way()
                if options.max_steps is None and number.bit_count() == 1:
                    self._look_for_a_way_out(alone)
        except Exit:
            self._system.barrier.leave(self.index)
            raise
        except Error as error:
            raise error.at(self._code.locate(self._culprit(error))) from None

    def _run_blocks(self, blocks: int, every_block: bool, limit: int) -> Ops:
        self._names.update((self._recorder if every_block else self._system.bus).names())
        recent, registers = self._recent, self.registers
        for _ in range(blocks):
            block = recent.get(self.pc) or self._fetch()
            if self.steps > limit:
                message = f"the kernel is still running after {limit:,} steps"
                raise LimitError(message, hint=watchdog.HINT)
            if block.scalar is None:
                yield from self._tile_step(block)
            elif every_block:
                op, following = self._recorded(block, block.scalar)
                yield op
                self._previous, self.pc = self.pc, following
            else:
                self._previous, self.pc = self.pc, block.run(registers)
                self.steps += block.instructions
                self.blocks += 1

    def _run_traces(self, until: int, limit: int) -> Ops:
        """Run up to a count of blocks. Far from tile blocks, scalar ones yield one op a trace."""
        tracer, registers = self._tracer, self.registers
        while self.blocks < until:
            wait = self._last_tile + _SCALAR_STREAK - self.blocks
            yield from self._run_blocks(min(max(wait, 1), until - self.blocks), True, limit)
            if self.blocks < self._last_tile + _SCALAR_STREAK:
                continue
            self._names.update(tracer.names)
            while self.pc in tracer.functions and self.blocks < until and self.steps <= limit:
                try:
                    tracer.run(self.pc, registers, until - self.blocks)
                except Error:
                    if tracer.pcs:
                        yield self._traced()
                    raise
                yield self._traced()

    def _traced(self) -> ScalarRun:
        """Count the blocks that the tracer has run, and give their op."""
        tracer = self._tracer
        self._previous, self.pc = tracer.pcs[-1], tracer.pc
        self.blocks += len(tracer.pcs)
        run = tracer.take()
        self.steps += run.trace.instructions
        return run

    def _tile_step(self, block: _Prepared) -> Ops:
        while isinstance(op := block.run(self.registers), Poll):
            yield op
        self.steps += block.instructions
        self.blocks = self._last_tile = self.blocks + 1
        if reservations := self._system.bus.reservations:
            reservations.overwrite_with(op.footprint())
            if op.code.opcode in names.SIMT_KINDS:  # whose footprint a plain run does not collect
                reservations.clear()
        yield op
        if op.code.drains:
            yield self._system.barrier.wait(self.index)
            reservations.pop(self.index, None)
        self._previous, self.pc = self.pc, block.end

    def _recorded(self, block: _Prepared, scalar: Translation) -> tuple[Block, int]:
        """Run a scalar block. Gives its op, with the memory that it touched, and the next pc."""
        accesses: list[BusAccess] = []
        self._recorder.accesses = accesses
        following = block.run(self.registers)
        self.steps += block.instructions
        self.blocks += 1
        if accesses:
            space = self._system.bus.space
            return ScalarBlock(scalar, space, self._code.image, accesses), following
        return Block(scalar.code), following

    def _give_way(self) -> Poll:
        """Let the other PEs have a turn, since this one may be counting while it waits for them."""
        answers = iter([False])
        return Poll(Site("turn", self.position()), lambda: next(answers, True), "its next turn")

    def _look_for_a_way_out(self, alone: bool) -> None:
        """Each look covers twice as many rounds as the last, so that a loop of any length fits."""
        flows = {pc: block.flow for pc, block in self._recent.items()}
        self._recent.clear()
        self._tracer.functions.clear()
        if self.pc in flows and watchdog.has_no_way_out(flows, alone):
            raise LimitError("this loop never ends: no branch in it can lead out of it")

    def _look_for_spin(self, alone: bool, limit: int) -> Ops:
        """Run a few blocks more, and see whether they come back to exactly the same state."""
        self._recorder.changed = False
        start, registers, loads = self.pc, self.registers.copy(), list[BusAccess]()
        for _ in range(_LONGEST_SPIN):
            block = self._fetch()
            yield from self._run_blocks(1, True, limit)
            if block.hides_state:
                return
            if block.scalar is None:
                self._recorder.changed = True
            else:
                loads += [access for access in self._recorder.accesses if access.value is not None]
            if self.pc == start and self.registers == registers:
                if not (loads and self._recorder.changed):
                    yield self._spin(loads, alone)
                return

    def _spin(self, loads: Sequence[BusAccess], alone: bool) -> Poll:
        if not loads:
            raise DeadlockError("this loop never ends: each trip leaves every register as it was")
        bus, address = self._system.bus, loads[0].address
        awaited = f"a change to the memory at {bus.space.name_of(address) or hex(address)}"
        if alone:
            raise DeadlockError(f"this loop waits for {awaited}, which nothing else can write")

        def ready() -> bool:
            return any(bus.load(each.address, each.size) != each.value for each in loads)

        watched = [Access(bus.space, "read", each.address, each.size) for each in loads]
        return Poll(Site("spin", self.position()), ready, awaited, watched)

    def _fetch(self) -> _Prepared:
        block = self._prepared.get(self.pc) or self._prepare()
        self._prepared[self.pc] = self._recent[self.pc] = block
        if block.scalar and not block.hides_state:
            self._tracer.functions[self.pc] = block.run
            self._tracer.codes[self.pc] = block.scalar.code
        return block

    def _prepare(self) -> _Prepared:
        if self.pc == RETURN_ADDRESS:
            raise Exit(None)
        instructions = self._code.block(self.pc)
        size, end = len(instructions), instructions[-1].pc + instructions[-1].size
        if instructions[0].operation == "tile":
            header = self._code.header(instructions)
            step, writes = self._tiles.compile(header), Plan(header).code.writes
            flow = watchdog.Flow((end,), writes=writes | watchdog.MEMORY)
            return _Prepared(step, size, None, end, flow, hides_state=bool(writes))
        if barrier := barrier_code(instructions, self._code):
            flow = watchdog.Flow((end,))
            return _Prepared(lambda _: self._arrive(barrier), size, None, end, flow, True)
        scalar, function = self._translate(instructions)
        return _Prepared(function, size, scalar, end, scalar.flow, scalar.hides_state)

    def _translate(self, block: Sequence[Instruction]) -> tuple[Translation, BlockFunction]:
        scalar = translate(block, self._code, Source(self._code.generation))
        return scalar, FunctionType(scalar.function, self._names)

    def _arrive(self, barrier: BlockCode) -> Block:
        self._tiles.arrive()
        return self._system.barrier.arrive(self.index, barrier)

    def _culprit(self, error: Error) -> int:
        """Find the instruction that raised, or the block that sent control where no block is."""
        block = self._prepared.get(self.pc)
        for frame, line in walk_tb(error.__traceback__):
            if block and block.scalar and frame.f_code is block.scalar.function:
                return block.scalar.pcs[line - 2]  # line 1 is the `def`
        instruction = self._code.decode(self.pc)
        astray = self.pc % 2 or instruction is None or instruction.operation == "stop"
        return self._previous if astray and self._previous else self.pc

    def request(self, kind: int) -> int:
        """Carry out `acrc`: a system call, or the bare exit of June's start-up stubs."""
        if kind in _EXIT_REQUESTS:
            raise Exit(self.registers[names.A0])
        if kind != _SYSTEM_CALL:
            raise UnsupportedError(f"acrc {kind} is not supported")
        arguments = [self.registers[register] for register in names.ARGUMENT_REGISTERS]
        caller = self.position()
        return self._system.call(self.registers[names.X1], arguments, caller) & WORD_MASK

    def reserve(self, address: int) -> None:
        """Make the reservation of an `lr`."""
        self._system.bus.reservations.make(self.index, address)

    def redeem(self, address: int) -> bool:
        """Tell whether an `sc` may store. A loop that retries one is not waiting for a change."""
        held = self._system.bus.reservations.redeem(self.index, address)
        self._recorder.changed |= not held
        return held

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
        """Any system register keeps a value. Only CSTATE, with the rounding mode, does more."""
        self._system_registers[number] = value
        if number == _CORE_STATE:
            self._fpu.configure(value)

    def require(self, condition: int) -> None:
        """Carry out `assert`."""
        if not condition:
            raise KernelError("the kernel's assertion fails")

    def breakpoint(self, number: int) -> NoReturn:
        """Carry out `ebreak`."""
        raise KernelError(f"the kernel stops at breakpoint {number}")

    def give_up(self, jumps: int) -> NoReturn:
        """End a block that may never end by itself."""
        raise LimitError(f"this block is still running after {jumps:,} jumps inside itself")
