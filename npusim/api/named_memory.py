"""The arguments and symbols of a run, by name and by address."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from npusim.analysis.provenance.question import Buffer
from npusim.api.arrays import retype, split_type
from npusim.api.rerun import Rerun, place_name
from npusim.api.session import make_options
from npusim.base.errors import InputError, suggestion
from npusim.base.text import split_offset
from npusim.core.access import AddressSpace, start_in
from npusim.core.executed import Indices
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import U8, Array, Format, plain_format
from npusim.memory.host import DeviceArgument, as_argument
from npusim.memory.space import Space

_LISTED = 12


@dataclass
class Named:
    """An array that a run has in its memory, with its name and the format of its elements."""

    name: str
    array: Array
    format: Format
    address: int | None = None
    """Where it is copied to or from. None means that the array itself is mapped."""
    buffer: str | None = None
    """The on-chip buffer that the address is in, if any."""
    has_values: bool = True
    """Whether the array holds what the memory does before the run."""

    def numbers(self, elements: Indices) -> Array:
        """Give some elements as numbers. Those that pack several values are left as their bits."""
        stored = self.array.reshape(-1)[elements]
        return stored if self.format.packed > 1 else decode(stored, self.format)

    def base_near(self, space: Space, address: int) -> int | None:
        """Say where the array would start, if it held a byte. A rank maps only its own row."""
        if self.address is not None:
            return self.address if self.buffer == (space.name if space.on_chip else None) else None
        if space.on_chip or (mapped := space.below(address)) is None:
            return None
        return start_in(self.array, mapped)

    def find(self, offset: int, spaces: Iterable[AddressSpace]) -> tuple[Space, int] | None:
        """Find one of the array's bytes in the memories that a run has used."""
        for space in (each for each in spaces if isinstance(each, Space) and not each.on_chip):
            for mapped in space.allocations:
                base = self.base_near(space, mapped.base)
                if base is not None and mapped.base <= base + offset < mapped.end:
                    return mapped.space, base + offset
        return None


class NamedMemory:
    """Knows the caller's arrays, and an ELF's symbols."""

    def __init__(self, rerun: Rerun) -> None:
        options, program = make_options(rerun.options), rerun.kernel.program
        self.image = getattr(program, "image", None)
        """An ELF's file, or None for any other kernel."""
        parameters = program.parameters(options)
        self._scalars: set[str] = set()
        self._arguments: dict[str, Named] = {}
        self._arrays: list[Named] = []
        for position, arg in enumerate(rerun.args):
            name, declared = f"arg{position}", None
            if position < len(parameters):
                name, declared = parameters[position].name.lstrip("%"), parameters[position].element
            whole = arg.whole if isinstance(arg, DeviceArgument) else arg
            if isinstance(whole, np.ndarray):
                self._arrays.append(named := _typed(name, whole, declared))
                self._arguments |= {str(position): named, name: named}
            elif isinstance(arg, DeviceArgument):
                self._arrays += [_typed(*each, declared) for each in arg.arrays(name).items()]
            else:
                self._scalars |= {str(position), name}
        self._arrays += self._copied(options.memory or {}, has_values=True)
        self._arrays += self._copied(options.dump or {}, has_values=False)

    def _copied(self, places: Mapping[int | str, Array], *, has_values: bool) -> Iterator[Named]:
        for where, array in places.items():
            name = place_name(where)
            found = (None, self.image.resolve(where)) if self.image else split_offset(name.lower())
            named = _typed(name, as_argument(array), None)
            yield replace(named, buffer=found[0], address=found[1], has_values=has_values)

    def is_argument(self, name: str) -> bool:
        """Whether a name or a position is that of an array argument."""
        return name.removeprefix("%") in self._arguments

    def place(self, text: str, others: Iterable[str] = ()) -> Named:
        """Find an argument or a symbol, with any type that it is given, and call it that from now.

        `others` are further names to suggest.
        """
        name, shape, element = split_type(text)
        bare = name.removeprefix("%")
        arrays = [each for each in self._arrays if each.buffer is None]
        found = self._arguments.get(bare) or next((e for e in arrays if e.name == name), None)
        if found is None and bare in self._scalars:
            raise InputError(f"argument {name} is not a buffer")
        if self.image and (found is None or (shape and found.address is not None)):
            found = self._symbol(name, shape, element)
        elif found:
            array = retype(found.array, shape, element, text)
            found = replace(found, array=array, format=element or found.format)
        else:
            known = [*(each.name for each in arrays), *others]
            some = ", ".join(known[:_LISTED]) + (", ..." if len(known) > _LISTED else "")
            hint = suggestion(bare, known) or f"it has {some or 'none'}"
            if name.startswith("%") and not others:
                hint += f"; a tile or a scalar needs a line, as in '{name}[0,0]@LINE'"
            raise InputError(f"the kernel has no buffer '{name}'", hint=hint)
        self._arrays.insert(0, found)
        return found

    def _symbol(self, name: str, shape: tuple[int, ...] | None, element: Format | None) -> Named:
        assert self.image
        address = self.image.resolve(name)
        if element is None:
            hint = f"give it one, as in {name}:f32[70] or {name}:64x64xf32[1,6]"
            raise InputError(f"the file does not say what type {name} has", hint=hint)
        if shape is None:
            size = 0 if name[:1].isdigit() else self.image.find(name).size
            if size < element.size:
                raise InputError(f"cannot tell how large {name} is", hint=f"write {name}:64x64xf32")
            shape = (size // element.size,)
        array = np.broadcast_to(np.zeros((), element.dtype), shape)
        return Named(name, array, element, address, has_values=False)

    def buffer_at(self, space: object, address: int) -> Buffer | None:
        """Find the array or the symbol that holds a byte of a storage."""
        if not isinstance(space, Space):
            return None
        for each in self._arrays:
            base, array = each.base_near(space, address), each.array
            if base is not None and base <= address < base + array.nbytes:
                numbers = each.numbers if each.has_values else None
                return Buffer(
                    each.name, base, array.shape, array.itemsize, each.format.name, numbers
                )
        if self.image and (name := self.image.variable_at(address)):
            symbol = self.image.variable_before(address)
            return Buffer(name, symbol.address, (symbol.size,), 1)
        return None


def _typed(name: str, array: Array, declared: Format | None) -> Named:
    """Give raw bytes the format that the kernel declares, and any other array its own."""
    is_raw = array.dtype.type is np.void or (array.dtype == np.uint8 and array.ndim == 1)
    element = plain_format(array.dtype) or U8
    if declared and is_raw and array.nbytes % declared.size == 0:
        element = declared
    element = declared if declared and declared.storage == array.dtype.name else element
    return Named(name, retype(array, None, element, name), element)
