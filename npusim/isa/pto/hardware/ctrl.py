"""A core's CTRL register. Its fields are those that PTOAS's VPTOExpandWrapperOps.cpp sets."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from npusim.base.finding import Finding
from npusim.core.op import Site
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
COUNT_MODE = Field(56)

ATOMIC_TYPES = ("none", "f32", "f16", "s16", "s32", "s8", "bf16")
"""The formats of atomic stores, in the order of their codes, like the operations below."""
ATOMIC_OPERATIONS = ("add", "max", "min")
_LASTING_MODES = {
    (ATOMIC_TYPE, ATOMIC_OPERATION): (
        "atomic stores are still switched on",
        "the plain stores of the next kernel on this core are combined with what GM holds",
        "end with pto.set_atomic_none",
    ),
    (COUNT_MODE,): (
        "the vector mask is still in count mode",
        "the next kernel on this core has its masks taken for counts",
        "end with pto.ub.set_mask_norm",
    ),
}
"""The modes that outlast a kernel, by their fields, of which the first switches the mode on."""


class Control:
    """The register, as `core.state(Control)`."""

    def __init__(self, core: AICore) -> None:
        self.value = NO_SATURATION.set(0, not core.device.machine["cube.starts_saturating"])
        self._core = core
        self._setters: dict[Field, Site] = {}
        core.exit_checks.append(self._check_modes)

    def set(self, field: Field, value: int, site: Site) -> None:
        """Change a field for the ops that follow."""
        self.value = field.set(self.value, value)
        self._setters[field] = site

    def replace(self, word: int, site: Site) -> None:
        """Change the whole register for the ops that follow."""
        for fields in _LASTING_MODES:
            self._setters.update({f: site for f in fields if f.of(word) != f.of(self.value)})
        self.value = word

    def changed(self, settings: Mapping[Field, int]) -> int:
        """The value that a wrapper op runs with, having set some fields for itself alone."""
        word = self.value
        for field, value in settings.items():
            word = field.set(word, value)
        return word

    def _check_modes(self) -> None:
        for fields, (state, effect, hint) in _LASTING_MODES.items():
            if fields[0].of(self.value):
                sites = [self._setters[field] for field in fields if field in self._setters]
                places = tuple(dict.fromkeys(site.location for site in sites))
                message = f"{state} when the kernel ends, so {effect}"
                self._core.device.report(Finding("leftover-mode", "warning", message, places, hint))


def bit_pattern(number: float, format: Format) -> int:
    """A scalar's bits, zero-extended."""
    return int(constant(number, format).view(format.raw))
