"""Which instructions of a scalar block depend on which, for the timing model."""

from dataclasses import dataclass, field

from npusim.core.work.linx import ScalarStep, ScalarUnit
from npusim.isa.linx.scalar import floating

_UNITS: dict[str, ScalarUnit] = {
    **dict.fromkeys(floating.EXPRESSIONS, "multiply"),
    **dict.fromkeys(("mul", "mulu", "mulw", "muluw", "madd", "maddw"), "multiply"),
    **dict.fromkeys(("miadd", "misub"), "multiply"),
    **dict.fromkeys(("div", "divu", "divw", "divuw", "rem", "remu", "remw", "remuw"), "divide"),
    **dict.fromkeys(("fdiv", "fsqrt"), "divide"),
}


@dataclass
class _Draft:
    unit: ScalarUnit
    registers: list[int] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    results: list[int] = field(default_factory=list)


class Dataflow:
    """Follows a block as it is translated. A place is a register's number or a queue's variable."""

    def __init__(self) -> None:
        self._drafts = [_Draft("alu")]  # the block's header
        self._makers: dict[int | str, int] = {}

    def begin(self, operation: str) -> None:
        """Start the next instruction."""
        self._drafts.append(_Draft(_UNITS.get(operation.removeprefix("hl."), "alu")))

    def load(self) -> None:
        """Note that the instruction reads memory."""
        self._drafts[-1].unit = "load"

    def read(self, place: int | str) -> None:
        """Note a source of the instruction."""
        maker = self._makers.get(place)
        if maker is None and isinstance(place, int):
            self._drafts[-1].registers.append(place)
        elif maker is not None and maker < len(self._drafts) - 1:
            self._drafts[-1].inputs.append(maker)

    def write(self, place: int | str) -> None:
        """Note a result of the instruction."""
        self._makers[place] = len(self._drafts) - 1
        if isinstance(place, int):
            self._drafts[-1].results.append(place)

    def steps(self) -> tuple[ScalarStep, ...]:
        """Give the instructions so far, in order."""
        return tuple(
            ScalarStep(each.unit, tuple(each.registers), tuple(each.inputs), tuple(each.results))
            for each in self._drafts
        )
