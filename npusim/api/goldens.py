"""Goldens: the values that a run's outputs should have, each with its own tolerance."""

import math
import re
from dataclasses import dataclass

from npusim.api.arrays import number
from npusim.base.errors import InputError

_TOLERANCE = re.compile(r"(.+),\s*([ra]tol)\s*=([^,]*)", re.IGNORECASE)


@dataclass(frozen=True)
class Golden:
    """A place, the spec of what it should hold, and any tolerance that is not the job's."""

    place: str
    spec: str
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        check_tolerances(self.rtol, self.atol)

    @classmethod
    def parse(cls, place: str, text: str) -> "Golden":
        """Read a spec that may end in tolerances, such as `want.npy,rtol=1e-3,atol=0`."""
        tolerances: dict[str, float] = {}
        while match := _TOLERANCE.fullmatch(text):
            text, name, value = match[1].rstrip(), match[2].lower(), number(match[3])
            if value is None or name in tolerances:
                raise InputError(f"the golden of {place} needs one number for its {name}")
            tolerances[name] = value
        return cls(place, text, **tolerances)


def check_tolerances(rtol: float | None, atol: float | None) -> None:
    """Refuse a tolerance that is negative or not finite."""
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance is not None and not 0 <= tolerance < math.inf:
            raise InputError(f"{name} must be a number of at least 0, not {tolerance}")
