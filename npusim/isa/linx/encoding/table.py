"""The whole table, looked up by word to decode and by mnemonic to assemble."""

from collections import defaultdict
from functools import cache

from npusim.base.errors import InputError, suggestion
from npusim.isa.linx.encoding import access, arithmetic, commands, headers
from npusim.isa.linx.encoding.forms import Evaluate, Form, Instruction, length
from npusim.isa.linx.generation import Generation

_SECTIONS = (
    arithmetic.constants,
    arithmetic.integer,
    arithmetic.compressed,
    arithmetic.conditions,
    arithmetic.floating,
    arithmetic.queues,
    arithmetic.system,
    access.loads,
    access.stores,
    access.prefetches,
    access.atomics,
    access.copies,
    commands.starts,
    commands.templates,
    headers.starts,
    headers.scalars,
    headers.attributes,
    headers.june_tiles,
    headers.later_tiles,
    headers.ranges,
)
_OPCODE_MASKS = {2: 0xF, 4: 0x7F, 6: 0x7F000F, 8: 0x7F}
_SIMT_OPCODE, _SIMT_SIZE = 0x7F, 8
_ALIASES = {
    "bstart": "bstart.std",
    "c.bstart": "c.bstart.std",
    "bstart.sys": "bstart.aux",
    "c.bstart.sys": "c.bstart.aux",
    "bstart.tma": "bstart.tlsu",
    "c.break": "c.ebreak",
}


class Table:
    """A table holds one generation's rows. Of those that fit a word or a line, the first counts."""

    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        self.forms = [
            form for rows in _SECTIONS for form in rows() if generation in form.generations
        ]
        self._by_opcode: dict[int, list[Form]] = defaultdict(list)
        self._by_mnemonic: dict[str, list[Form]] = defaultdict(list)
        for form in self.forms:
            self._by_opcode[form.match & _OPCODE_MASKS[length(form.match)]].append(form)
            self._by_mnemonic[form.mnemonic.lower()].append(form)

    def decode(self, word: int, pc: int) -> Instruction | None:
        """Give the instruction that a word is, or None if it is illegal."""
        size = length(word)
        opcode = word & _OPCODE_MASKS[size]
        if opcode == _SIMT_OPCODE:
            from npusim.isa.linx.encoding.simt_syntax import describe

            text = describe(word)
            return Instruction(pc, word, size, *text, "simt", {}) if text else None
        for form in self._by_opcode.get(opcode, ()):
            if (word & form.mask) == form.match and (fields := form.decode(word, pc)) is not None:
                operands = form.show(fields)
                return Instruction(pc, word, size, form.mnemonic, operands, form.operation, fields)
        return None

    def size(self, mnemonic: str) -> int:
        """Count the bytes that an instruction takes, which its operands never change."""
        forms = self._named(mnemonic)
        return forms[0].size if forms else _SIMT_SIZE

    def encode(self, mnemonic: str, operands: str, pc: int, evaluate: Evaluate) -> int:
        """Give the word for a line of assembly."""
        forms = self._named(mnemonic)
        if not forms:
            from npusim.isa.linx.encoding.simt_syntax import assemble

            return assemble(mnemonic, operands, evaluate)
        refusals = []
        for form in forms:
            try:
                word = form.assemble(operands, pc, evaluate)
            except InputError as refusal:
                refusals.append(refusal)
                continue
            if word is not None:
                return word
        if refusals:
            raise refusals[-1]
        usage = " or ".join(dict.fromkeys(f"`{form.syntax}`" for form in forms))
        raise InputError(f"these are not the operands of {mnemonic}", hint=f"it takes {usage}")

    def _named(self, mnemonic: str) -> list[Form]:
        """Find the rows with a mnemonic. The SIMT instructions have none here."""
        name = _ALIASES.get(mnemonic.lower(), mnemonic.lower())
        if name not in self._by_mnemonic and not name.startswith(("v.", "l.")):
            message = f"the {self.generation} encoding has no instruction '{mnemonic}'"
            raise InputError(message, hint=suggestion(name, self._by_mnemonic))
        return self._by_mnemonic.get(name, [])


@cache
def table(generation: Generation) -> Table:
    """Give the table of a generation."""
    return Table(generation)
