"""TLSU blocks that change elements of memory atomically. A gather also gives the old values."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from npusim.core.work.linx import Transfer
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.elements import Elements
from npusim.isa.linx.blocks.indexed import addressed, with_bounds
from npusim.isa.linx.blocks.operation import Choice, Operation
from npusim.isa.linx.blocks.special import canonical
from npusim.isa.linx.generation import Generation
from npusim.isa.numerics.formats import BF16, F16, F32, F64, Array


def _swap_if_equal(old: Array, expected: Array, new: Array) -> Array:
    bits = f"u{old.itemsize}"
    return np.where(old.view(bits) == expected.view(bits), new, old)


_ON_ANY_TYPE: Mapping[str, Callable[..., Array]] = {
    "EXCH": lambda _old, new: new,
    "CAS": _swap_if_equal,
}
_ON_INTEGERS: Mapping[str, Callable[..., Array]] = {
    "ADD": np.add,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "INC": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "DEC": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "POPC": lambda old: old + 1,
}


def update(call: Call, elements: Elements, name: str, *operands: Array) -> Array:
    """Apply an atomic operation to elements of memory, and give their old values."""
    format = call.format
    if call.since(Generation.EARLY):
        elements.require_alignment()
    if name in _ON_ANY_TYPE or not format.is_float:
        return elements.update(_ON_ANY_TYPE.get(name) or _ON_INTEGERS[name], *operands)
    if name != "ADD" or format not in (F16, BF16, F32, F64):
        raise call.unknown(f"has no atomic {name} on {format}")
    return elements.update(lambda old, value: canonical(old + value, format), *operands)


def _scatter(name: str, values: int, call: Call) -> Transfer:
    """An atomic scatter takes offsets and then values, the other way round from MSCATTER."""
    elements = addressed(call, 0)
    update(call, elements, name, *map(call.read, range(1, 1 + values)))
    return elements.work("scatter", atomic=True)


def _gather(name: str, values: int, call: Call) -> Transfer:
    elements = addressed(call, 0)
    call.give(update(call, elements, name, *map(call.read, range(1, 1 + values))))
    return elements.work("scatter", atomic=True)


_VALUES = {"CAS": 2, "EXCH": 1, **dict.fromkeys(_ON_INTEGERS, 1), "POPC": 0}
"""How many tiles of values each operation takes."""

OPERATIONS: Mapping[str, Choice] = {
    f"{block}.{name}": with_bounds(
        Operation(partial(run, name, values), 1 + values, selectors=(0,))
    )
    for block, run, lacks in (("MGATHER", _gather, ["POPC"]), ("MSCATTER", _scatter, _ON_ANY_TYPE))
    for name, values in _VALUES.items()
    if name not in lacks
}
