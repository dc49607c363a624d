"""The number formats and rounding modes that Linx blocks and SIMT instructions name."""

from functools import cache

from npusim.base.errors import UnsupportedError
from npusim.isa.numerics.formats import FORMATS, Format
from npusim.isa.numerics.rounding import Rounding

_RENAMED = {"hif4x2": "e1m2x2"}
"""A HiF4 element has the encoding of E1M2; the formats differ only in their scales."""

_ROUNDINGS: tuple[Rounding, ...] = ("rint", "trunc", "floor", "ceil", "round", "odd", "half_up")


@cache
def format_of(dtype: str) -> Format:
    """Find the format of a type as listings spell it, such as `FP16`, `S32` or `e4m3`."""
    name = dtype.lower().replace("fp", "f").replace("s", "i")
    name = _RENAMED.get(name, name)
    if name not in FORMATS:
        raise UnsupportedError(f"the data type {dtype} is not supported")
    return FORMATS[name]


def rounding_of(code: int, truncates: bool = False) -> Rounding:
    """Read an RMode field. Zero rounds to nearest even, unless the operation `truncates`."""
    if code:
        return _ROUNDINGS[code - 1]
    return "trunc" if truncates else "rint"
