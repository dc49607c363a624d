"""Values from outside a PE: those of the loader, system calls, system registers and queues."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np

from npusim.base.location import Location
from npusim.core.executed import Variable
from npusim.core.op import Site
from npusim.core.options import Options
from npusim.isa.linx.code import Code
from npusim.isa.linx.encoding import names
from npusim.isa.linx.files.image import demangle
from npusim.isa.linx.host.bus import Bus
from npusim.isa.linx.host.files import Folder
from npusim.isa.linx.host.layout import PAGE
from npusim.isa.linx.host.memory import GuestMemory
from npusim.isa.linx.host.system import System
from npusim.isa.linx.tracing.implicit import Implicit
from npusim.isa.linx.tracing.scalar import ScalarInstruction, Touch
from npusim.isa.linx.tracing.state import State
from npusim.isa.linx.tracing.variables import WORD, Register, Strided
from npusim.isa.numerics.formats import I64, U8, Array, plain_format

_READS = (63, 65)
"""The system calls `read` and `readv`."""


class _LoggingBus(Bus):
    """A bus that lists what is written to memory, whether by an instruction or a system call."""

    def __init__(self, bus: Bus) -> None:
        super().__init__(bus.space, bus.devices)
        self.stored: list[Touch] = []

    def store(self, address: int, width: int, value: int) -> None:
        count = len(self.stored)
        super().store(address, width, value)
        if address not in self.devices or not self._is_device(address):
            self.stored[count:] = [(address, width, False)]

    def _writable(self, address: int, size: int) -> Any:
        data = super()._writable(address, size)
        self.stored.append((address, size, True))
        return data


class Outside:
    """What all the traced PEs of a run share."""

    def __init__(
        self,
        code: Code,
        system: System,
        folder: Folder,
        options: Options,
        arguments: Iterable[tuple[Any, int]],
    ) -> None:
        """`arguments` pairs each of the caller's arguments with the word that stands for it."""
        self.code, self.system, self._folder = code, system, folder
        self.bus = system.bus = _LoggingBus(system.bus)
        self._is_process, self._arguments = options.entry is None, list(arguments)
        image, memory = code.image, options.memory or {}
        given = [(_spelt(place), image.resolve(place), array) for place, array in memory.items()]
        given += [(f"arg{n}", word, each) for n, (each, word) in enumerate(self._arguments)]
        arrays = [self._array(*each) for each in given if isinstance(each[2], np.ndarray)]
        assert isinstance(self.bus.space, GuestMemory)
        self.bus.space.labels = {each.address: each.name for each in arrays}
        outputs = (options.dump or {}).items()
        dumped = [
            self._array(_spelt(place), image.resolve(place), array) for place, array in outputs
        ]
        self.symbols: dict[str, Variable] = {
            each.name: each for each in (*self._globals(), *dumped, *arrays)
        }
        segments = [
            self._bytes(each.address, len(each.data)) for each in image.segments if each.data
        ]
        self._unreported = [
            *((each, "the program's file") for each in segments),
            *((each, "the caller's array") for each in arrays if each.load().size),
        ]
        self._entries: dict[int, deque[Register]] = defaultdict(deque)
        """The entries of each queue."""
        self._system_registers: dict[tuple[str, int], Register] = {}
        self._changes = 0

    def _bytes(self, address: int, size: int, name: str | None = None) -> Strided:
        variable = Strided(self.bus.space, "write", address, U8, ((size, 1),))
        if name:
            variable.name = name
        return variable

    def _globals(self) -> list[Strided]:
        found = []
        for symbol in self.code.image.variables:
            allocation = self.bus.space.below(symbol.address)
            if allocation and symbol.address < allocation.end:
                size = min(symbol.size, allocation.end - symbol.address)
                found.append(self._bytes(symbol.address, size, demangle(symbol.name)))
        return found

    def _array(self, name: str, address: int, array: Array) -> Strided:
        format = plain_format(array.dtype) or U8
        shape = array.shape if format.size == array.itemsize else (array.nbytes,)
        strides = [format.size * prod(shape[axis + 1 :]) for axis in range(len(shape))]
        variable = Strided(
            self.bus.space, "write", address, format, tuple(zip(shape, strides, strict=True))
        )
        variable.name = name
        return variable

    def report_loading(self, state: State, entry: Location) -> None:
        """Report what is in memory, if no other PE has, and in a PE's registers and stack."""
        loaded: list[tuple[Variable, str]] = [*self._unreported]
        self._unreported.clear()
        self.bus.stored.clear()
        sp, in_registers = state.registers[names.SP], len(names.ARGUMENT_REGISTERS)
        loaded += [(state.register(each), "the loader") for each in (names.SP, names.RA)]
        if self._is_process:
            loaded.append((self._bytes(sp, 2 * PAGE + 1), "the loader"))
        for index in range(len(self._arguments)):
            place = Strided(self.bus.space, "write", sp + WORD * (index - in_registers), I64)
            word = state.register(names.A0 + index) if index < in_registers else place
            loaded.append((word, f"the caller's arg{index}"))
        for variable, origin in loaded:
            state.report(Implicit(Site("load", entry), [variable], origin=origin))

    def before(self, instruction: ScalarInstruction) -> None:
        """Add the system register or the queue's entry that an instruction reads."""
        operation, fields = instruction.form.operation, instruction.form.fields
        if operation in ("ssrget", "ssrswap"):
            if held := self._system_registers.get((instruction.state.core.name, fields["imm"])):
                instruction.sources.append(held)
            elif operation == "ssrget":
                instruction.origin = f"system register {fields['imm']:#x}"
        elif operation.startswith("q"):
            address = _operand(instruction, "left")
            queue = self.system.queues.get(address)
            self._changes = queue.changes if queue else 0
            if operation == "qpop" and self._entries[address]:
                instruction.sources.append(self._entries[address][0])

    def after(self, instruction: ScalarInstruction) -> None:
        """Add the system register or entry that an instruction wrote, or a system call's origin."""
        operation, fields = instruction.form.operation, instruction.form.fields
        if operation == "acrc":
            instruction.origin = self._origin(instruction)
        elif operation in ("ssrset", "ssrswap"):
            pe, number = instruction.state.core.name, fields["imm"]
            bits = _operand(instruction, "left")
            held = Register(f"ssr {number:#x}", (pe, "system register", number), bits)
            instruction.results.append(held)
            self._system_registers[pe, number] = held
        elif operation.startswith("q"):
            instruction.stored = ()
            self._follow_queue(instruction)

    def _follow_queue(self, instruction: ScalarInstruction) -> None:
        form, address = instruction.form, _operand(instruction, "left")
        entries, changes = self._entries[address], self.system.queues[address].changes
        if changes == self._changes:
            return
        if form.operation == "qpush":
            entry = Register("entry", ("queue", address, changes), _operand(instruction, "right"))
            entries.insert(0 if form.fields["h"] else len(entries), entry)
            instruction.results.append(entry)
        elif form.operation == "qpop":
            entries.popleft()
        elif form.fields["i"]:
            entries.clear()

    def _origin(self, instruction: ScalarInstruction) -> str:
        values = dict(zip(instruction.form.sources, instruction.inputs, strict=True))
        number, descriptor = values[names.X1], values[names.A0]
        if number not in _READS or not instruction.stored:
            return f"system call {number}"
        count = sum(size for _, size, _ in instruction.stored)
        start = self._folder.seek(descriptor, 0, os.SEEK_CUR) - count
        return f"the file {self._folder.names[descriptor]!r}" + (
            f" from byte {start}" * bool(start)
        )


def _spelt(place: int | str) -> str:
    return place if isinstance(place, str) else hex(place)


def _operand(instruction: ScalarInstruction, field: str) -> int:
    sources, register = instruction.form.sources, instruction.form.fields[field]
    return instruction.inputs[sources.index(register)] if register in sources else 0
