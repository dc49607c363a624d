"""A core's CTRL register. Its fields are those that PTOAS's VPTOExpandWrapperOps.cpp sets."""

from typing import NamedTuple

from npusim.isa.pto.state import AICore


class Field(NamedTuple):
    """Some bits of a register, or of a packed operand."""

    low: int
    width: int = 1

    def of(self, word: int) -> int:
        """The field's value in a word."""
        return word >> self.low & (1 << self.width) - 1

    def set(self, word: int, value: int) -> int:
        """The word with this field changed."""
        return word ^ (self.of(word) ^ value) << self.low


ATOMIC_TYPE = Field(6, 3)
ATOMIC_OPERATION = Field(9, 2)
HIF8 = Field(45)
TF32 = Field(46)
TF32_ROUNDS_AWAY = Field(47)
NO_SATURATION = Field(48)
KEEP_NAN = Field(50)

ATOMIC_TYPES = ("none", "f32", "f16", "s16", "s32", "s8", "bf16")
ATOMIC_OPERATIONS = ("add", "max", "min")


class Control:
    """The register, as `core.state(Control)`. A kernel starts with infinities and NaN enabled."""

    def __init__(self, core: AICore) -> None:
        self.value = NO_SATURATION.set(0, 1)

    def bit(self, number: int) -> bool:
        """Whether one bit is set."""
        return bool(Field(number).of(self.value))
