"""What each name means where a core has stopped: a value, an argument, a buffer or a symbol."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from npusim.api.arrays import number, split_type
from npusim.api.debug.listing import Listing, listing_of
from npusim.api.debug.memory import Region, argument_region, masked_off
from npusim.base.errors import InputError, suggestion
from npusim.base.text import split_offset
from npusim.core.access import AddressSpace
from npusim.core.executed import Array, Instruction, Variable
from npusim.core.options import Options
from npusim.isa.numerics.formats import U8, Format

if TYPE_CHECKING:
    from npusim.api.kernel import Kernel

_LISTED = 12


class ScopeError(InputError):
    """The kernel has a value of some name, but not where the core stands."""


class Subject:
    """A kernel with its arguments: all that stays the same from one run to the next."""

    def __init__(self, kernel: "Kernel", args: Sequence[Any], options: Options) -> None:
        self.kernel = kernel
        self.options = options
        self.listing: Listing = listing_of(kernel.program)
        self.arguments: dict[str, tuple[Any, Format | None, str]] = {}
        """Each argument by its bare name, with its declared format and its name in memory."""
        parameters = kernel.program.parameters(options)
        for position, arg in enumerate(args):
            if position < len(parameters):
                name, element = parameters[position][:2]
                self.arguments[name.removeprefix("%")] = arg, element, name
            else:
                self.arguments[f"arg{position}"] = arg, None, f"argument {position + 1}"

    def check_names(self, names: Iterable[str]) -> None:
        """Refuse a name that means nothing anywhere, before the run gets to where it is needed."""
        given = [*self.arguments, *self.kernel.machine.section("buffers")]
        for name in names:
            start = split_offset(split_type(name.removeprefix("$"))[0])[0]
            is_given = start.removeprefix("%") in given or start.lower() in given
            if not (is_given or number(start) is not None or self.listing.mentions(start)):
                hint = _nearest(start, [*given, *self.listing.values()])
                raise InputError(f"the kernel has no value named '{start}'", hint=hint)


class Names:
    """Looks names up at one instruction. A value needs its `%` only if an argument has its name."""

    def __init__(self, subject: Subject, instruction: Instruction) -> None:
        self._subject = subject
        self._instruction = instruction
        self._core = instruction.core

    @cached_property
    def visible(self) -> Mapping[str, Variable]:
        """The values in scope, or the registers and tiles."""
        return self._instruction.visible()

    @property
    def locals(self) -> dict[str, Variable]:
        """The same without an ELF's symbols."""
        return {name: each for name, each in self.visible.items() if not self.is_symbol(each)}

    def is_symbol(self, variable: Variable) -> bool:
        """Whether a variable is one of an ELF's symbols, with no type of the user's."""
        is_named = self._core.kind == "pe" and variable.name in self._subject.listing.values()
        return is_named and self.space_of(variable) is not None

    def remarks(self, variable: Variable | None, value: Array) -> list[str]:
        """Say what could mislead in all or part of a variable's value."""
        if variable and variable.format == U8.name and self.is_symbol(variable):
            return [f"a symbol is read as bytes, unless it has a type, as in {variable.name}:f32"]
        return masked_off(variable, value)

    def find(self, name: str) -> Variable | None:
        """Find what a name means, which may also be a typed place such as `ub+0x40:8x8xf16`."""
        start, shape, element = split_type(name)
        if element is not None:
            return self._typed(name, start, shape, element)
        bare = name.removeprefix("%")
        value = self.visible.get(name) or self.visible.get(f"%{bare}")
        argument = self.argument(bare)
        if argument and (value is None or name == bare or _points_at(value, argument)):
            return argument
        return value or self._memory(name)

    def require(self, name: str) -> Variable:
        """Find what a name means, or raise an error with the nearest names."""
        if found := self.find(name):
            return found
        location = self._instruction.site.location
        if {name, f"%{name}"} & set(self._subject.listing.values()):
            hint = "`info locals` lists the values that are"
            raise ScopeError(f"{name} is not in scope at {location.brief}", hint=hint)
        known = self.all()
        some = ", ".join(known[:_LISTED]) + (", ..." if len(known) > _LISTED else "")
        hint = _nearest(name, known) or f"there are {some}"
        raise InputError(f"nothing is named '{name}' at {location.brief}", hint=hint)

    def all(self) -> list[str]:
        """List the names that mean something here, the instruction's own operands first."""
        instruction, subject = self._instruction, self._subject
        own = [each.name for each in (*instruction.results, *instruction.sources)]
        buffers = [name for name, space in self._core.memories().items() if space.on_chip]
        symbols = subject.listing.values() if self._core.kind == "pe" else ()
        own = [name for name in own if name in self.visible]
        return list(dict.fromkeys([*own, *subject.arguments, *self.locals, *buffers, *symbols]))

    def argument(self, name: str) -> Region | None:
        """Find the array that the caller gave for a parameter."""
        if name not in self._subject.arguments:
            return None
        return argument_region(name, self._core, *self._subject.arguments[name])

    def address(self, text: str) -> tuple[AddressSpace, int]:
        """Resolve a number, or a name with an optional offset in bytes, to a byte of memory."""
        name, offset = split_offset(text.strip().removeprefix("&").removeprefix("$"))
        memories = self._core.memories()
        if isinstance(address := number(name), int):
            return self._main_memory(), address + offset
        if (space := memories.get(name.lower())) is not None:
            return space, offset
        if name not in self.visible and (symbol := self._subject.listing.data(name)):
            return self._main_memory(), symbol[0] + offset
        variable = self.require(name)
        space, address = self.start_of(variable)
        return space, address + offset

    def space_of(self, variable: Variable) -> AddressSpace | None:
        """Find the memory that a variable lies in. A register lies in none."""
        storage: object = variable.storage
        return next((space for space in self._core.memories().values() if space is storage), None)

    def start_of(self, variable: Variable) -> tuple[AddressSpace, int]:
        """Give where a variable lies, or else where it points."""
        stored = variable.load()
        if isinstance(variable, Region):
            return cast(AddressSpace, variable.storage), variable.address
        if (space := self.space_of(variable)) and stored.size:
            return space, int(variable.addresses().min())
        if stored.size != 1 or stored.dtype.kind not in "iu":
            raise InputError(f"{variable.name} neither lies in memory nor holds an address")
        return variable.points_into or self._main_memory(), int(stored.item())

    def _main_memory(self) -> AddressSpace:
        return next(space for space in self._core.memories().values() if not space.on_chip)

    def _memory(self, name: str) -> Region | None:
        """Give the bytes of a whole on-chip buffer, or of a symbol."""
        space = self._core.memories().get(name.lower())
        if space is not None and space.on_chip:
            return Region(name, space, 0, (space.allocations[0].data.size,), U8)
        if symbol := self._subject.listing.data(name):
            address, size = symbol
            if not size:
                raise InputError(f"cannot tell how large {name} is", hint=f"write {name}:64xf32")
            return Region(name, self._main_memory(), address, (size,), U8)
        return None

    def _typed(
        self, name: str, start: str, shape: tuple[int, ...] | None, element: Format
    ) -> Region:
        """View memory with a type. Without a shape, that covers all of what is named, or one."""
        if shape is None:
            whole = self.find(start)
            is_dense = whole and (isinstance(whole, Region) or self.is_symbol(whole))
            shape = (whole.load().nbytes // element.size,) if whole and is_dense else ()
        return Region(name, *self.address(start), shape, element)


def _nearest(name: str, known: Sequence[str]) -> str | None:
    hints = (suggestion(each, known) for each in (name, f"%{name}", name.lower()))
    return next(filter(None, hints), None)


def _points_at(pointer: Variable, argument: Region) -> bool:
    return bool(pointer.points_into) and np.array_equal(pointer.load(), argument.address)
