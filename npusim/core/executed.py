"""Single instructions with their values, for provenance, float checks and the debugger.

An op is what a unit is given: a whole vector scope is one, and scalar arithmetic is none. If an
observer needs `Detail.INSTRUCTIONS`, the front end also reports each instruction that it executes:

    for observer in core.listeners:
        observer.executing(instruction)  # Its sources give what it reads.
    ...
    for observer in core.listeners:
        observer.executed(instruction)  # Its results give what it wrote.

Registers and memory are described alike. Each element has an address in some storage, so the value
of a source comes from the latest result that covered the same bytes of the same storage.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.core.access import Access, AddressSpace
from npusim.core.op import Core, Op, Site, Trip

Array = NDArray[Any]
Indices = NDArray[np.int64]


class Argument(NamedTuple):
    """The storage of a scalar that the kernel was launched with. No instruction writes it."""

    name: str


class Variable:
    """A tile, register, scalar or piece of memory that an instruction reads or writes."""

    name: str
    """What the kernel calls it, such as `%sq`, `t#1` or `a0`."""
    format: str
    """The name of its number format, such as `f16`."""
    storage: Hashable
    """The `AddressSpace` that holds it, or any other key for a register or a queue."""
    is_address = False
    """Whether it only says where other operands lie or how large they are, as a pointer does."""
    is_part = False
    """Whether it is only a part of a register or a queue, whose other bytes a write leaves."""

    @property
    def points_into(self) -> AddressSpace | None:
        """The memory that its value is an address in, if it is known to be a pointer."""
        return None

    def load(self) -> Array:
        """Give the stored elements of the valid region, which a caller must copy to keep."""
        raise NotImplementedError

    def numbers(self) -> Array:
        """Give the elements as numbers, which differs from `load` if NumPy lacks the format."""
        return self.load()

    def addresses(self) -> Indices:
        """Give each element's first byte in the storage, in the shape of `load`."""
        values = self.load()
        return np.arange(0, values.nbytes, values.itemsize).reshape(values.shape)

    def active(self) -> NDArray[np.bool_] | None:
        """Give the elements that are really accessed, as under a mask. None means all."""
        return None

    def accesses(self) -> Sequence[Access]:
        """List accesses that cover its bytes, cheaply, if the storage is an address space."""
        return ()


class Instruction:
    """One execution of a tile op, or of a scalar, vector or SIMT instruction.

    A SIMT instruction runs for many threads at once, and its variables have a row for each, or
    no such axis if they all agree.
    """

    site: Site
    core: Core
    trip: Trip | None
    sources: Sequence[Variable] = ()
    results: Sequence[Variable] = ()
    op: Op | None = None
    """The op that it is, or is a part of. Scalar arithmetic has none."""
    depth = 0
    """How many calls deep it is."""
    is_implicit = False
    """Whether it only hands values on, as into a call or a loop's next trip. Nobody stops at it."""
    origin: str | None = None
    """Where its results come from, if they enter the program here, such as `the file 'x.bin'`.

    What a loader puts in memory and registers is reported so, by implicit instructions.
    """
    is_move = False
    """Whether each element of its results is a copy of a source's element, or padding."""
    converts = False
    """Whether it converts to another number format, and so may saturate."""
    evaluate: Callable[[Sequence[Array]], Sequence[Array]] | None = None
    """A function that gives the results for any values of the sources, and changes nothing.

    It takes and gives arrays as `Variable.load` does, and still works after the run.
    """
    depends: Callable[[int, Indices], Sequence[Indices]] | None = None
    """A function that is given the number of a result and the flat indices of some elements,
    and lists for each source, in any order, the flat indices that those are computed from.

    It still works after the run. Without it, `evaluate` is probed, and without both, each element
    depends on all of every source.
    """

    def visible(self) -> Mapping[str, Variable]:
        """Give whatever the kernel can name here: its values in scope, or registers and tiles."""
        return {each.name: each for each in (*self.sources, *self.results)}


class OpTracer:
    """What a front end gives an op as its `tracer`, to report the op when its unit runs it."""

    def started(self) -> None:
        """The op has read its inputs."""

    def finished(self) -> None:
        """The op has published."""
