"""A core's CTRL register. Its fields are those that PTOAS's VPTOExpandWrapperOps.cpp sets."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.state import AICore

Words = TypeVar("Words", int, Array)


class Field(NamedTuple):
    """Some bits of a register, or of a packed operand."""

    low: int
    width: int = 1

    def of(self, word: Words) -> Words:
        """The field's value in a word, or in each of an array of them."""
        return (word >> self.low) & ((1 << self.width) - 1)

    def set(self, word: int, value: int) -> int:
        """The word with this field changed."""
        return word + ((value - self.of(word)) << self.low)


ATOMIC_TYPE = Field(6, 3)
ATOMIC_OPERATION = Field(9, 2)
HIF8 = Field(45)
TF32 = Field(46)
TF32_ROUNDS_AWAY = Field(47)
NO_SATURATION = Field(48)
KEEP_NAN = Field(50)

ATOMIC_TYPES = ("none", "f32", "f16", "s16", "s32", "s8", "bf16")
"""In the order of their codes, as is the next."""
ATOMIC_OPERATIONS = ("add", "max", "min")


class Control:
    """The register, as `core.state(Control)`."""

    def __init__(self, core: AICore) -> None:
        self.value = NO_SATURATION.set(0, not core.device.machine["cube.starts_saturating"])

    def changed(self, settings: Mapping[Field, int]) -> int:
        """The value that a wrapper op runs with, having set some fields for itself alone."""
        word = self.value
        for field, value in settings.items():
            word = field.set(word, value)
        return word


def bit_pattern(number: float, format: Format) -> int:
    """A scalar's bits, zero-extended."""
    return int(constant(number, format).view(format.raw))
