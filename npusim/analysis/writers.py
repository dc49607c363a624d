"""Finds the op that left each element of an output as it is."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.analysis.wording import listed
from npusim.base.location import Location
from npusim.core.access import Access, AddressSpace, start_in
from npusim.core.block import Block
from npusim.core.observer import Observer
from npusim.core.op import Op, iteration

_NOBODY = 0
_TELLING = 4
"""It takes this many wrong elements to say that they are one writer's."""


class Write(NamedTuple):
    """An op's name, and its place, labelled with its core and iteration."""

    name: str
    location: Location


class _Writer(NamedTuple):
    """Three ways to say who wrote an element. Wrong ones may have one of them in common."""

    block: str
    core: str
    op: str


class Writers(Observer):
    """Watches the writes to an array of the caller's, or to its like at an ELF's `address`."""

    def __init__(self, array: NDArray[Any], element: int, address: int | None = None) -> None:
        self._array, self._element, self._address = array, element, address
        self._spaces: set[AddressSpace] = set()
        self._numbers: dict[_Writer, int] = {}
        self._latest = np.zeros(array.size, np.int32)  # all `_NOBODY`, in pages not yet touched
        self.last: Write | None = None
        """The last write to the element with the flat index `element`."""

    @property
    def found_the_array(self) -> bool:
        """Whether the run used the memory that holds the array. If not, nothing is known."""
        if self._address is not None:
            return bool(self._spaces)
        ranges = (mapped.data for space in self._spaces for mapped in space.allocations)
        return any(np.may_share_memory(self._array, data) for data in ranges)

    def issued(self, op: Op) -> None:
        if isinstance(op, Block):  # it has already run
            self._look_at(op)

    def finished(self, op: Op) -> None:
        if not isinstance(op, Block):
            self._look_at(op)

    def shares(self, wrong: NDArray[np.bool_]) -> Iterator[str]:
        """Say, in clauses, which wrong elements nothing wrote, and whose share the others are."""
        counts = np.bincount(self._latest[wrong.reshape(-1)], minlength=len(self._numbers) + 1)
        unwritten, written = int(counts[_NOBODY]), int(counts[1:].sum())
        if unwritten and self.found_the_array:
            yield f"{unwritten} were never written" if written else "they were never written"
        if written < _TELLING:
            return
        shown = np.flatnonzero(np.bincount(self._latest[self._latest != _NOBODY])).tolist()
        writers = list(self._numbers)
        for way in range(len(_Writer._fields)):
            everyone = {writers[number - 1][way] for number in shown}
            guilty = dict.fromkeys(writers[number - 1][way] for number in shown if counts[number])
            if len(guilty) <= len(everyone) / 2 and written >= _TELLING * len(guilty):
                yield f"{'the others are' if unwritten else 'all are'} from {listed(list(guilty))}"
                return

    def _look_at(self, op: Op) -> None:
        for access in op.footprint():
            if access.space.on_chip:
                continue
            self._spaces.add(access.space)
            if access.kind == "read":
                continue
            if self._address is not None:
                self._note(op, access, self._address)
            elif mapped := access.space.below(access.extent[0]):  # A rank maps only its own row.
                self._note(op, access, start_in(self._array, mapped))

    def _note(self, op: Op, access: Access, base: int) -> None:
        low, high = access.extent
        if high <= base or low >= base + self._array.nbytes:
            return
        size = self._array.itemsize
        offsets = np.append(np.arange(0, access.size, size), access.size - 1)
        elements = ((access.starts() - base)[:, None] + offsets).ravel() // size
        elements = elements[(elements >= 0) & (elements < self._array.size)]
        core, where = op.core, access.location or op.site.location
        block = core.name if core.kind == "pe" else core.task or f"block {core.block}"
        on_core = f"{core.kind} {core.index} of each block" if core.kind == "vector" else core.kind
        writer = _Writer(block, on_core, f"the {op.site.name} at {where.brief}")
        self._latest[elements] = self._numbers.setdefault(writer, len(self._numbers) + 1)
        if self._element in elements:
            self.last = Write(op.site.name, where.labelled(f"on {core.name}{iteration(op.trip)}"))
