"""Warns of an array whose type is not its parameter's, since a kernel takes only its bytes."""

from typing import Any

import numpy as np

from npusim.base.finding import Finding
from npusim.isa.numerics.formats import Format

_NUMPY_FLOATS = ("float16", "float32", "float64")


def type_warning(name: str, element: Format, dtype: np.dtype[Any]) -> Finding | None:
    """Make the warning for an array that a parameter of this format would misread."""
    if _can_carry(dtype, element):
        return None
    message = (
        f"{name} holds {element}, and was given an array of {dtype}, "
        "whose bytes are taken as they are"
    )
    hint = f"convert it; if it is meant, add :{element} to its spec, or pass a view as uint8"
    return Finding("arguments", "warning", message, hint=hint)


def _can_carry(dtype: np.dtype[Any], element: Format) -> bool:
    """Whether an array of this type is a usual way to hold a format's values or its bits."""
    if dtype.name == element.storage or issubclass(dtype.type, np.void):
        return True
    is_integer = dtype.kind in "iu"
    if (is_integer and dtype.itemsize == 1) or (element.size == 1 and not element.is_float):
        return True  # Bytes stand for anything, on either side.
    if element.packed > 1:
        return is_integer or dtype.isbuiltin == 2  # the latter are the types of ml_dtypes
    if not is_integer or dtype.itemsize != element.size:
        return False
    # Unsigned integers carry any bits. Signed ones carry those that NumPy has no type for.
    return dtype.kind == "u" or element.storage not in _NUMPY_FLOATS
