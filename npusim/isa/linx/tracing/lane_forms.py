"""What is known of a SIMT instruction before it runs."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from npusim.base.errors import Error
from npusim.base.location import Location
from npusim.core.access import AccessKind
from npusim.core.op import Site
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.simt import across, floats, translate
from npusim.isa.linx.simt.address import Addressing, Pattern, Place
from npusim.isa.linx.simt.frame import Frame, Step, Surroundings, result_queue
from npusim.isa.linx.simt.instruction import LaneInstruction
from npusim.isa.linx.tracing.variables import integer_format
from npusim.isa.numerics.formats import Array, Format

SPARE = regs.INPUTS
"""To be run again, an instruction is given one of these registers for each of its sources."""
KEEP_FORMAT = ("mov", "psel", "csel", *across.SHUFFLES)
"""These give one of their sources as it is, whatever its format."""
_KINDS: Mapping[str, AccessKind] = {"load": "read", "store": "write", "atomic": "atomic"}


class Locator(Addressing):
    """Finds an instruction's elements, and touches none."""

    def find(self, frame: Frame) -> tuple[Place, int] | None:
        """Give their place and the byte of its data where they start, unless none is reached."""
        self._found: tuple[Place, int] | None = None
        with suppress(Error):  # The instruction itself will raise it.
            self.locate(frame)
        return self._found

    def _view(self, around: Surroundings, place: Place) -> tuple[Array, Pattern]:
        self._found = place, place.start + self._displacement
        return place.data, place.pattern


class LaneForm:
    """The static side of a traced SIMT instruction."""

    def __init__(self, instruction: LaneInstruction, location: Location, zeroes: bool) -> None:
        self.instruction, self.zeroes = instruction, zeroes
        self.site = Site(instruction.mnemonic, location)
        self.operation = operation = instruction.operation
        self.access = _KINDS.get(operation.partition(".")[0])
        constants = (regs.ZERO, *regs.TILES)
        self.fields = [
            each for each in instruction.sources if instruction.register(each) not in constants
        ]
        """The fields that name its sources."""
        self.result = instruction.register("dest") if "dest" in instruction.fields else regs.ZERO
        self.source_format, self.result_format = self._formats()
        self.is_move = self.access in ("read", "write") or operation in ("mov", *across.SHUFFLES)
        self.queue, self.converts = result_queue(self.result), operation in floats.CONVERTS
        self.pointers = ("right", "third") if operation in across.SHUFFLES else ("base", "index")
        """The fields that only say which elements it takes."""
        if self.access:
            self.base, fields = instruction.register("base"), instruction.fields
            self.element = integer_format(fields["size"], signed=bool(fields["signed"]))
        is_integer = not (self.source_format or self.access or operation in KEEP_FORMAT)
        self.is_minor = is_integer and self.result not in (regs.MASK, *regs.OUTPUTS)
        """Whether it is integer arithmetic or a branch, which only some listeners need."""
        to_mask = self.result == regs.MASK and not instruction.uniform
        self.folds = to_mask or operation in (*across.INTEGER_REDUCTIONS, *across.FLOAT_REDUCTIONS)
        """Whether each group's result comes from all of its active lanes."""
        self.zeroes_idle = (
            zeroes
            and self.result in regs.VECTOR_RESULTS
            and operation not in translate.IGNORE_THE_MASK
        )

    def _formats(self) -> tuple[Format | None, Format | None]:
        """Give the formats that it names. Without one, it works on integers or on plain bits."""
        if self.operation in floats.CONVERTS:
            return floats.convert_formats(self.instruction)
        if self.operation in (*floats.OPERATIONS, *floats.TESTS, *across.FLOAT_REDUCTIONS):
            format = floats.float_format(self.instruction)
            return format, None if self.operation in floats.TESTS else format
        return None, None

    @cached_property
    def step(self) -> Step:
        """Give its step, with each source in a spare register.

        Lanes that load one address may be given different values. So a load takes the whole address
        from the first spare register, which can then point each lane at a value of its own.
        """
        instruction, fields = self.instruction, dict(self.instruction.fields)
        for register, name in zip(SPARE, self.fields, strict=False):
            fields[name] = regs.typed(register, instruction.type(name))
        if self.access == "read":
            fields.pop("index", None)
            fields |= {"base": regs.typed(SPARE[0], regs.SD), "imm": 0, "local": 0, "contiguous": 0}
        return translate.step(replace(instruction, fields=fields), self.zeroes)

    @cached_property
    def locator(self) -> Locator:
        """Give the addressing of its memory."""
        assert self.access is not None
        return Locator([self.instruction], self.access)
