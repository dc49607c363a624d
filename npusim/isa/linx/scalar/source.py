"""The Python source of one block, as it is written: its registers, queues and operands."""

from collections.abc import Iterator, Mapping
from typing import Any

from npusim.base.errors import KernelError
from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.forms import WORD_MASK, Instruction
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.scalar.dataflow import Dataflow
from npusim.isa.linx.scalar.integer import LOW_WORD, signed
from npusim.isa.linx.watchdog import MEMORY

_LOGICAL = ("and", "or", "xor")
_QUEUE_VARIABLES = {
    queue: [f"{queue}{back + 1}" for back in range(names.QUEUE_DEPTH)] for queue in "tu"
}


class Source:
    """Registers are the list `r`. The T and U queues are local variables, named while writing."""

    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        self.lines: list[str] = []
        self.pcs: list[int] = []
        """The instruction that each line came from."""
        self.pc = 0
        self.depth = 1
        self.reads = self.writes = self.constants = 0
        self.loads = self.stores = 0
        self.dataflow = Dataflow()
        self.steering = 0
        """What its `setc` is computed from."""
        self.inputs = 0
        """What the instruction that is being written is computed from."""
        self._origins: dict[str, int] = {}
        """What each result in a queue is computed from."""
        self.hides_state = False
        """Whether the block depends on, or changes, more than registers and memory."""
        self.block_state: Mapping[int, str] = {}
        """An expression for each number that `lsrget` can read."""
        self._queues: dict[str, list[str]] = {"t": [], "u": []}

    def begin(self, instruction: Instruction) -> None:
        """Mark the start of an instruction's statements, for a source that traces them."""

    def end(self) -> None:
        """Mark the end of an instruction's statements. A jump ends before it is taken."""

    def line(self, text: str) -> None:
        """Add a statement."""
        self.lines.append("    " * self.depth + text)
        self.pcs.append(self.pc)

    def temporary(self, expression: str, count: int = 1) -> list[str]:
        """Evaluate an expression now, into as many variables as it has values."""
        variables = [f"v{len(self.lines)}_{index}" for index in range(count)]
        self.line(f"{', '.join(variables)} = {expression}")
        return variables

    def read(self, register: int) -> str:
        """Give an expression for a source register."""
        if register == names.ZERO:
            return "(0)"
        if register < names.T_SOURCE:
            self.reads |= (1 << register) & ~self.writes
            self.inputs |= 1 << register
            self.dataflow.read(register)
            return f"r[{register}]"
        queue = self._queues["t" if register < names.U_SOURCE else "u"]
        back = register % names.QUEUE_DEPTH
        if back >= len(queue):
            name = names.SOURCES[register]
            raise KernelError(f"{name} is read, but this block has not pushed that many results")
        self.inputs |= self._origins.get(queue[back], 0)
        self.dataflow.read(queue[back])
        return queue[back]

    def write(self, register: int, expression: str, *, constant: bool = False) -> None:
        """Assign to a destination register."""
        if register in (names.PUSH_T, names.PUSH_U):
            (variable,) = self.temporary(expression)
            self._queues[names.DESTINATIONS[register]].insert(0, variable)
            self._origins[variable] = self.inputs
            self.dataflow.write(variable)
        elif register == names.ZERO:
            self.line(expression)
        else:
            self.line(f"r[{register}] = {expression}")
            bit = 1 << register
            self.writes |= bit
            self.dataflow.write(register)
            self.constants = self.constants | bit if constant else self.constants & ~bit

    def count_load(self) -> None:
        """Note that the instruction reads memory."""
        self.loads += 1
        self.dataflow.load()
        self.inputs |= MEMORY

    def settle_queues(self) -> None:
        """Move the queues into fixed variables, so that paths through the block can meet."""
        for name, variables in _QUEUE_VARIABLES.items():
            values = [*self._queues[name], *["0"] * names.QUEUE_DEPTH][: names.QUEUE_DEPTH]
            self.line(f"{', '.join(variables)} = {', '.join(values)}")
            self._queues[name] = list(variables)


class Operands(Mapping[str, Any]):
    """What the names in an operation's expression stand for, in one instruction."""

    def __init__(self, source: Source, instruction: Instruction, **given: str) -> None:
        self._source = source
        self._instruction = instruction
        self._known = {"M": hex(WORD_MASK), "pc": instruction.pc, **instruction.fields, **given}

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)

    def __getitem__(self, name: str) -> Any:
        """Registers are looked up only when named, since that counts as a read."""
        fields = self._instruction.fields
        if name in self._known:
            return self._known[name]
        if name == "a":
            return self._source.read(fields.get("left", names.ZERO))
        if name == "b":
            return self._second()
        if name == "c":
            return self._source.read(fields["third"])
        if name in ("sa", "sb", "sc"):
            return signed(self[name[1]])
        if name in ("wa", "wb", "wc"):
            return signed(self[name[1]], 32)
        if name in ("fa", "fb", "fc"):
            return f"value_of({self[name[1]]}, {fields['type']})"
        raise KeyError(name)

    def _second(self) -> str:
        """Give the right register with its modifier and shift, or else the number, or else `a`."""
        fields = self._instruction.fields
        shift = fields.get("shift", 0)
        if "right" not in fields:
            number = fields.get("imm", fields.get("target"))
            return str(self["a"]) if number is None else f"({(number << shift) & WORD_MASK})"
        value, modifier = self._source.read(fields["right"]), fields.get("modifier")
        if modifier == names.SIGNED_WORD:
            value = signed(value, 32)
        elif modifier == names.UNSIGNED_WORD:
            value = f"({value} & {LOW_WORD:#x})"
        elif modifier == names.NEGATED:
            operation = self._instruction.operation.rpartition(".")[2].removesuffix("w")
            value = ("~" if operation in _LOGICAL else "-") + value
        elif not shift:
            return value
        return f"(({value} << {shift}) & {WORD_MASK:#x})"
