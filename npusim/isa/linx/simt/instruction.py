"""One view of the 64-bit and the scalar instructions that a body may hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from npusim.base.errors import UnsupportedError
from npusim.isa.linx.encoding import names, simt_syntax
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.encoding.forms import Instruction

SOURCES = ("left", "right", "third", "data", "base", "index")

_EXTENSIONS = {names.SIGNED_WORD: regs.SW, names.UNSIGNED_WORD: regs.UW}
"""The scalar modifiers that are types here."""


@dataclass(frozen=True, slots=True)
class LaneInstruction:
    """An instruction whose register fields are those of `simt.registers`."""

    pc: int
    mnemonic: str
    operation: str
    fields: Mapping[str, int]

    @classmethod
    def of(cls, instruction: Instruction) -> Self:
        """View an instruction by lanes. A scalar one is the `l.` form with 64-bit operands."""
        if instruction.operation == "simt" and (decoded := simt_syntax.decode(instruction.word)):
            form, fields = decoded
            return cls(instruction.pc, form.mnemonic, form.operation, fields)
        fields = dict(instruction.fields) | {"uniform": True}
        modifier = fields.pop("modifier", 0)
        for name in fields.keys() & {"left", "right", "third"}:
            type_code = _EXTENSIONS.get(modifier, regs.SD) if name == "right" else regs.SD
            fields[name] = regs.typed(_scalar_register(instruction, fields[name]), type_code)
        if "dest" in fields:
            fields["dest"] = _scalar_register(instruction, fields["dest"])
        if modifier == names.NEGATED:
            fields["modifier"] = modifier
        return cls(instruction.pc, instruction.mnemonic, instruction.operation, fields)

    @property
    def uniform(self) -> bool:
        """Whether the instruction runs once for each group."""
        return bool(self.fields["uniform"])

    @property
    def sources(self) -> list[str]:
        """The fields that name the registers that the instruction reads."""
        return [name for name in SOURCES if name in self.fields]

    def register(self, name: str) -> int:
        """Give the register that a field names."""
        return regs.split(self.fields[name])[0]

    def type(self, name: str) -> int:
        """Give the type, or for `dest` the width, that a field gives its register."""
        return regs.split(self.fields[name])[1]

    def size(self, name: str) -> int:
        """Count the bytes in an integer operand or a result."""
        return regs.size_of(self.type(name))


def _scalar_register(instruction: Instruction, number: int) -> int:
    if number >= names.T_SOURCE:
        return regs.SCALAR + number
    if number == names.ZERO:
        return regs.ZERO
    raise UnsupportedError(
        f"'{instruction}' names {names.REGISTERS[number]} inside a SIMT body",
        hint="pass the register with B.IOR and read it as ri0, ri1 and so on",
    )
