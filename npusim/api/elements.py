"""Finds the element that a user names in a run's memory, and names the memory in turn."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from npusim.analysis.provenance.question import Buffer, Target
from npusim.analysis.provenance.record import Values
from npusim.api.arrays import retype, split_type
from npusim.api.rerun import Rerun
from npusim.api.session import make_options
from npusim.base.errors import InputError, suggestion
from npusim.core.access import AddressSpace, address_of
from npusim.core.executed import Indices, Variable
from npusim.core.trail import element_text
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import FORMATS, U8, Array, Format
from npusim.memory.host import DeviceArgument

Index = tuple[int, ...]
_ELEMENT = re.compile(r"(.+?)\s*(?:\[([^][]*)\])?", re.DOTALL)
_NUMBER = re.compile(r"-?[0-9]{1,18}")
_LISTED = 12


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


@dataclass
class _Typed:
    """A named array. It lies at an ELF's address, or else wherever the host's bytes are mapped."""

    name: str
    array: Array
    format: Format
    address: int | None = None
    has_values: bool = True
    """Whether the array holds what the memory does before the run."""

    def numbers(self, elements: Indices) -> Array:
        stored = self.array.reshape(-1)[elements]
        return stored if self.format.packed > 1 else decode(stored, self.format)

    def base_in(self, space: AddressSpace) -> int | None:
        """Find the array's first byte in a space."""
        return address_of(self.array, space) if self.address is None else self.address


class Element:
    """An element of an argument, a symbol or a variable: the `Question` of a `why`."""

    def __init__(self, rerun: Rerun, place: str | int, index: object, event: int | None) -> None:
        indices = () if index is None else tuple(index) if isinstance(index, Iterable) else (index,)
        if not all(isinstance(each, Integral) for each in indices):
            raise InputError(f"an index is a whole number for each axis, not {index!r:.60}")
        self._index: Index = tuple(map(int, indices))
        self._place, self.event = str(place), event
        self._rerun, self._options = rerun, make_options(rerun.options)
        self._image = getattr(rerun.kernel.program, "image", None)
        self.has_loader = self._image is not None
        self._parameters = rerun.kernel.program.parameters(self._options)
        self._buffers = list(self._arrays())
        self._bases: dict[AddressSpace, list[tuple[int, _Typed]]] = {}
        self._own: _Typed | None = None
        if event is None:
            self._own = self._in_memory(())
            flat_index(self._own.name, self._own.array.shape, self._index)

    def target(self, visible: Mapping[str, Variable], spaces: Iterable[AddressSpace]) -> Target:
        variable = visible.get(self._place) or visible.get(f"%{self._place}")
        if variable and (variable.accesses() or not self._buffer_argument(self._place)):
            values = Values(variable)
            flat = flat_index(variable.name, values.stored.shape, self._index)
            address, size = int(variable.addresses().flat[flat]), values.stored.itemsize
            text = element_text(variable.name, values.position(flat))
            return Target(text, variable.storage, address, size, values.format, values.number(flat))
        own = self._own = self._own or self._in_memory(visible)
        flat, size = flat_index(own.name, own.array.shape, self._index), own.array.itemsize
        text = element_text(own.name, _position(flat, own.array.shape))
        for space in spaces:
            if (base := own.base_in(space)) is not None:
                address = base + flat * size
                stored = _bytes(space, address, size, text).view(own.array.dtype)
                value = _Typed(text, stored, own.format).numbers(np.array([0])).item()
                return Target(text, space, address, size, own.format.name, value)
        return Target(text, None, 0, size, own.format.name, own.numbers(np.array([flat])).item())

    def buffer_at(self, storage: Hashable, address: int) -> Buffer | None:
        if not hasattr(storage, "allocations"):
            return None
        space: Any = storage
        if space not in self._bases:
            found = (
                (each.base_in(space), each) for each in filter(None, [self._own, *self._buffers])
            )
            self._bases[space] = [(base, each) for base, each in found if base is not None]
        for base, each in self._bases[space]:
            if base <= address < base + each.array.nbytes:
                numbers = each.numbers if each.has_values else None
                shape, size = each.array.shape, each.array.itemsize
                return Buffer(each.name, base, shape, size, each.format.name, numbers)
        if self._image and (name := self._image.variable_at(address)):
            symbol = self._image.variable_before(address)
            return Buffer(name, symbol.address, (symbol.size,), 1)
        return None

    def _arrays(self) -> Iterator[_Typed]:
        """List the caller's arrays, each with the format that it or the kernel states."""
        for position, arg in enumerate(self._rerun.args):
            if (whole := self._buffer_argument(str(position))) is not None:
                yield whole
            elif isinstance(arg, DeviceArgument):
                parts = arg.arrays(self._name(position)).items()
                yield from (_typed(name, array, self._declared(position)) for name, array in parts)
        for places in (self._options.memory, self._options.dump) if self._image else ():
            for where, array in (places or {}).items():
                typed = _typed(where if isinstance(where, str) else f"{where:#x}", array, None)
                typed.address = self._image.resolve(where)  # type: ignore[union-attr]
                typed.has_values = places is self._options.memory
                yield typed

    def _name(self, position: int) -> str:
        known = position < len(self._parameters)
        return self._parameters[position].name.removeprefix("%") if known else f"arg{position}"

    def _declared(self, position: int) -> Format | None:
        return self._parameters[position].element if position < len(self._parameters) else None

    def _argument(self, name: str) -> int | None:
        """Find an argument's position from its name or its number."""
        positions = range(len(self._rerun.args))
        matches = (
            n for n in positions if name.removeprefix("%") == self._name(n) or name == str(n)
        )
        return next(matches, None)

    def _buffer_argument(self, name: str) -> _Typed | None:
        if (position := self._argument(name)) is None:
            return None
        arg = self._rerun.args[position]
        array = arg.whole if isinstance(arg, DeviceArgument) else arg
        if not isinstance(array, np.ndarray):
            return None
        return _typed(self._name(position), array, self._declared(position))

    def _in_memory(self, visible: Iterable[str]) -> _Typed:
        """Find the argument or the symbol that is asked about, with any type that it is given."""
        name, shape, element = split_type(self._place)
        found = self._buffer_argument(name) or next(
            (e for e in self._buffers if e.name == name), None
        )
        if found is None and self._argument(name) is not None:
            raise InputError(f"argument {name} is not a buffer")
        if self._image and (found is None or (shape and found.address is not None)):
            return self._symbol(name, shape, element)
        if found is None:
            known = [*(each.name for each in self._buffers), *visible]
            some = ", ".join(known[:_LISTED]) + (", ..." if len(known) > _LISTED else "")
            hint = suggestion(name.removeprefix("%"), known) or f"there are {some}"
            if name.startswith("%") and self.event is None:
                hint += f"; a tile or a scalar needs a line, as in '{name}[0,0]@LINE'"
            raise InputError(f"the kernel has no buffer '{name}'", hint=hint)
        array = retype(found.array, shape, element, self._place)
        return _Typed(found.name, array, element or found.format, found.address, found.has_values)

    def _symbol(self, name: str, shape: Index | None, element: Format | None) -> _Typed:
        assert self._image
        address = self._image.resolve(name)
        if element is None:
            hint = f"give it one, as in {name}:f32[70] or {name}:64x64xf32[1,6]"
            raise InputError(f"the file does not say what type {name} has", hint=hint)
        if shape is None:
            size = 0 if name[:1].isdigit() else self._image.find(name).size
            if size < element.size:
                raise InputError(f"cannot tell how large {name} is", hint=f"write {name}:64x64xf32")
            shape = (size // element.size,)
        array = np.broadcast_to(np.zeros((), element.dtype), shape)
        return _Typed(name, array, element, address, has_values=False)


def _typed(name: str, array: Array, declared: Format | None) -> _Typed:
    """Give raw bytes the format that the kernel declares, and any other array its own."""
    is_raw = array.dtype.type is np.void or (array.dtype == np.uint8 and array.ndim == 1)
    own = [each for each in FORMATS.values() if each.storage == array.dtype.name]
    if declared and (declared in own or (is_raw and array.nbytes % declared.size == 0)):
        return _Typed(name, retype(array, None, declared, name), declared)
    element = U8 if not own else own[-1] if array.dtype.kind == "u" else own[0]
    return _Typed(name, retype(array, None, element, name), element)


def _bytes(space: AddressSpace, address: int, size: int, name: str) -> Array:
    mapped = space.below(address)
    if mapped is None or address + size > mapped.base + mapped.data.size:
        raise InputError(f"{name} would lie at {address:#x}, where no memory is mapped")
    return mapped.data[address - mapped.base :][:size].copy()
