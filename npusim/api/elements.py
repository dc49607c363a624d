"""Reads the name of an element, such as `q[21,77]`, and finds it in a run."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod
from numbers import Integral

import numpy as np

from npusim.analysis.provenance.question import Buffer, Target
from npusim.analysis.provenance.record import Values
from npusim.api.named_memory import Named, NamedMemory
from npusim.base.errors import InputError
from npusim.core.access import AddressSpace
from npusim.core.executed import Variable
from npusim.core.trail import element_text

Index = tuple[int, ...]
_ELEMENT = re.compile(r"(.+?)\s*(?:\[([^][]*)\])?", re.DOTALL)
_NUMBER = re.compile(r"-?[0-9]{1,18}")


def parse_element(text: str) -> tuple[str, Index | None]:
    """Split `q[21,77]` into its place and its index, which is None if there are no brackets."""
    match = _ELEMENT.fullmatch(text.strip().replace("\N{FULLWIDTH COMMA}", ","))
    numbers = [each.strip() for each in (match[2] or "").split(",")] if match else []
    if match and match[2] is None and not set("[]") & set(text):
        return match[1], None
    if not (match and all(map(_NUMBER.fullmatch, numbers))):
        hint = "write a name and one index for each axis, such as 'q[21,77]'"
        raise InputError(f"cannot read the element '{text[:80]}'", hint=hint)
    return match[1], tuple(map(int, numbers))


def flat_index(name: str, shape: Sequence[int], index: Index) -> int:
    """Find an element as NumPy would. One number also counts through all the axes."""
    size, axes = prod(shape), "x".join(map(str, shape))
    if not size:
        raise InputError(f"{name} has no elements")
    if not index and size == 1:
        return 0
    lengths = [size] if len(index) == 1 else shape
    if len(index) == len(lengths) and all(-n <= i < n for i, n in zip(index, lengths, strict=True)):
        return int(np.ravel_multi_index(index, lengths, "wrap"))
    padded = (*index, *[0] * len(shape))
    nearest = tuple(
        min(max(at + length * (at < 0), 0), length - 1)
        for at, length in zip(padded, shape, strict=False)
    )
    if len(index) == 1 and index[0] > 0:
        nearest = _position(size - 1, shape)
    hint = f"the nearest is {element_text(name, nearest)}"
    if len(shape) == 1 < len(index):
        hint += f"; a place can be given a shape, as in {name}:64x64xf32"
    what = f"has no element {element_text('', index)}" if index else "needs an index"
    raise InputError(f"{name} is {axes or 'a scalar'}, and {what}", hint=hint)


def _position(flat: int, shape: Sequence[int]) -> Index:
    return tuple(map(int, np.unravel_index(flat, shape)))


class Element:
    """An element of an argument, a symbol or a variable: the `Question` of a `why`."""

    def __init__(self, memory: NamedMemory, place: str, index: object, event: int | None) -> None:
        indices = () if index is None else tuple(index) if isinstance(index, Iterable) else (index,)
        if not all(isinstance(each, Integral) for each in indices):
            raise InputError(f"an index is a whole number for each axis, not {index!r:.60}")
        self._memory, self._place, self._index = memory, place, tuple(map(int, indices))
        self.event = event
        self.has_loader = memory.image is not None
        self._named: Named | None = None
        if event is None:  # A mistake is refused before any run.
            self._named = memory.place(place)
            flat_index(self._named.name, self._named.array.shape, self._index)

    def target(self, visible: Mapping[str, Variable], spaces: Iterable[AddressSpace]) -> Target:
        """Find the element. An argument's name means its array, and not the pointer to that."""
        variable = visible.get(self._place) or visible.get(f"%{self._place}")
        if variable and (variable.accesses() or not self._memory.is_argument(self._place)):
            values = Values(variable)
            flat = flat_index(variable.name, values.stored.shape, self._index)
            address, size = int(variable.addresses().flat[flat]), values.stored.itemsize
            text = element_text(variable.name, values.position(flat))
            return Target(text, variable.storage, address, size, values.format, values.number(flat))
        named = self._named = self._named or self._memory.place(self._place, visible)
        array = named.array
        flat, size = flat_index(named.name, array.shape, self._index), array.itemsize
        text = element_text(named.name, _position(flat, array.shape))
        space, address = named.find(flat * size, spaces) or (None, 0)
        if space:
            named, flat = replace(named, array=space.bytes(address, size).view(array.dtype)), 0
        elif spaces and named.address is not None:
            raise InputError(f"{text} lies outside the program's memory")
        value = named.numbers(np.array([flat])).item()
        return Target(text, space, address, size, named.format.name, value)

    def buffer_at(self, storage: Hashable, address: int) -> Buffer | None:
        """Find the argument or the symbol that holds a byte."""
        return self._memory.buffer_at(storage, address)
