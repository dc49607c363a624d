"""Runs a kernel several times from the same memory, and keeps what each run leaves there."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from npusim.api.rerun import Rerun, place_name
from npusim.api.session import make_options
from npusim.base.finding import Finding
from npusim.core.access import AddressSpace, MappedRange
from npusim.core.block import BlockCore
from npusim.core.observer import Detail, Observer
from npusim.core.op import Core
from npusim.core.result import Result
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import Array, Format, plain_format
from npusim.isa.program import NamesMemory, Parameter

if TYPE_CHECKING:
    from npusim.api.kernel import Kernel


class Run(NamedTuple):
    """A run's result, and a copy of each array as the run left it."""

    result: Result
    memory: dict[str, Array]
    guest: "_GuestMemory"


class _GuestMemory(Observer):
    """Finds an ELF's address space, whose data no argument may show."""

    needs = Detail.NONE

    space: AddressSpace | None = None

    def retired(self, core: Core) -> None:
        if isinstance(core, BlockCore):
            self.space = core.memory

    def _ranges(self) -> dict[str, MappedRange]:
        """List all ranges but the stacks, which hold what spin loops left."""
        return {
            f"{each.name} at {each.base:#x}": each
            for each in (self.space.allocations if self.space else ())
            if "stack" not in each.name and each.data.flags.writeable
        }

    def regions(self) -> dict[str, Array]:
        """Copy what the ranges hold now."""
        return {name: each.data.copy() for name, each in self._ranges().items()}

    def first_change(self, name: str, other: Array) -> str:
        """Name the first byte in which a range differs from another run's, by its symbol."""
        mapped = self._ranges().get(name)
        if self.space is None or mapped is None:
            return name
        return self.space.name_of(mapped.base + int(np.argmax(mapped.data != other))) or name


class Trial:
    """Runs one kernel again and again from the same memory.

    The arrays take their names and formats from `described`, by default the kernel's parameters.
    """

    def __init__(
        self,
        kernel: "Kernel",
        args: Sequence[Any],
        options: dict[str, Any],
        described: Sequence[Parameter] | None = None,
    ) -> None:
        self._kernel, self._options = kernel, options | {"check": False}
        described = described or kernel.program.parameters(make_options(options))
        self._rerun = rerun = Rerun(kernel, args, options, described)
        self.arrays = {name: array for name, array in rerun.arrays if array.flags.writeable}
        saved = {id(array): first for array, first in rerun.saved}
        self.initial = {name: saved[id(array)] for name, array in self.arrays.items()}
        self._formats = {each.name: each.element for each in described}

    def address_of(self, name: str) -> int | None:
        """Give the address in an ELF's memory that an array is copied to or from, if it is."""
        program, chosen = self._kernel.program, make_options(self._options)
        for where in [*(chosen.memory or {}), *(chosen.dump or {})]:
            is_named = name == place_name(where)
            if is_named and isinstance(program, NamesMemory):
                return program.address_of(where)
        return None

    def functional(self, *observers: Observer) -> Run:
        """Run in program order."""
        return self.run(observers, timing=False, sanitize=False, trace=False)

    def run(self, observers: Sequence[Observer], **mode: Any) -> Run:
        """Run with some options changed, and put the memory back."""
        guest = _GuestMemory()
        if self._kernel.machine.get("pes", 1) > 1:
            observers = [*observers, guest]
        try:
            result = self._kernel.run(
                *self._rerun.args, observers=observers, **self._options | mode
            )
            arrays = {name: array.copy() for name, array in self.arrays.items()}
            return Run(result, arrays | guest.regions(), guest)
        finally:
            self._rerun.restore()

    def blind_spots(self, meant: Run) -> Iterator[Finding]:
        """Say if the data is such that two runs could hardly have disagreed on it."""
        before = self.initial
        if not before or meant.result.output:
            return
        written = [
            name for name in before if meant.memory[name].tobytes() != before[name].tobytes()
        ]
        if not any(array.tobytes().strip(b"\0") for array in before.values()):
            reason = "every array held only zeros"
        elif not written:
            reason = "the kernel changed no array"
        elif all(np.isnan(self.values(name, meant.memory[name])).all() for name in written):
            reason = "every result is NaN"
        else:
            return
        message = f"{reason}, so comparing values could show little"
        yield Finding("arguments", "note", message, hint="give other data, such as random:")

    def format_of(self, name: str, array: Array) -> Format | None:
        """Find an array's format. Raw bytes and a float's bits take the kernel's."""
        declared = self._formats.get(name)
        if declared and declared.is_float and array.dtype == f"u{declared.size}":
            return declared
        if not _is_raw(array):
            return plain_format(array.dtype)
        return declared if declared and array.nbytes % declared.size == 0 else None

    def values(self, name: str, array: Array) -> Array:
        """Give the elements of an array as numbers."""
        element = self.format_of(name, array)
        if element is not None and not _is_raw(array):
            is_bits = array.dtype.kind == "u" and element.is_float
            return decode(array.view(element.dtype) if is_bits else array, element)
        raw = np.frombuffer(array.tobytes(), np.uint8)
        return raw if element is None else decode(raw.view(element.dtype), element)


def said_by(result: Result) -> dict[str, object]:
    """Give a run's exit code and its printed lines, sorted since cores print in any order."""
    return {"exit code": result.exit_code, "output": sorted(result.output.splitlines())}


def _is_raw(array: Array) -> bool:
    return array.dtype.type in (np.uint8, np.void)
