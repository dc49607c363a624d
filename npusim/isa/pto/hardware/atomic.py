"""Stores that are combined with what global memory holds."""

from functools import partial

from npusim.base.errors import KernelError
from npusim.core.task import Atomic, Operand
from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import BF16, F16, F32, I8, I16, I32, Array, Format
from npusim.isa.pto.hardware.ctrl import (
    ATOMIC_OPERATION,
    ATOMIC_OPERATIONS,
    ATOMIC_TYPE,
    ATOMIC_TYPES,
)
from npusim.isa.tile.elementwise import ARITHMETIC

_ATOMIC_FORMATS = {"f32": F32, "f16": F16, "bf16": BF16, "s8": I8, "s16": I16, "s32": I32}


def atomic(target: Operand, element: Format, operation: str) -> Atomic:
    """A result that is added to the target, or replaces it if it is the `max` or the `min`."""
    return Atomic(target, partial(_combine, element, operation))


def atomic_mode(control: int) -> tuple[Format, str] | None:
    """The format and operation that a CTRL value gives to stores, if it makes them atomic."""
    type, operation = ATOMIC_TYPE.of(control), ATOMIC_OPERATION.of(control)
    if not type:
        return None
    if type >= len(ATOMIC_TYPES) or operation >= len(ATOMIC_OPERATIONS):
        raise KernelError(f"CTRL selects the reserved atomic type {type} or operation {operation}")
    return _ATOMIC_FORMATS[ATOMIC_TYPES[type]], ATOMIC_OPERATIONS[operation]


def _combine(element: Format, operation: str, old: Array, new: Array) -> Array:
    left, right = (decode(stored.view(element.dtype), element) for stored in (old, new))
    return encode(ARITHMETIC[operation](left, right), element).view(old.dtype)
