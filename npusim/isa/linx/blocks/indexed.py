"""TLSU blocks that take one byte offset for each element: gathers and scatters."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from npusim.core.access import Access, AccessKind
from npusim.core.work.linx import Transfer
from npusim.isa.linx.blocks.call import Call, Operation
from npusim.isa.numerics.formats import FORMATS, U16, U32, Array

PREDICATE = FORMATS["i1"]


class Elements:
    """Elements of the block's type at byte offsets from the address in its B.IOR."""

    def __init__(self, call: Call, offsets: Array) -> None:
        self._call = call
        self._base, self._dtype = call.scalar(0), call.format.raw
        self._offsets = offsets.astype(np.int64).ravel()
        self._low = self._span = 0
        if offsets.size:
            self._low = int(self._offsets.min())
            self._span = int(self._offsets.max()) - self._low + self._dtype.itemsize

    def _view(self, kind: AccessKind) -> Array:
        """An element at every byte of the span."""
        if not self._span:
            return np.zeros(0, self._dtype)
        memory, start, size = self._call.pe.memory, self._base + self._low, self._dtype.itemsize
        allocation = memory.find(start, start + self._span)
        if kind != "read":
            allocation.require_writable()
        self._call.accesses.append(Access(memory, kind, self._base, size, offsets=self._offsets))
        first = start - allocation.base
        return np.ndarray((self._span - size + 1,), self._dtype, allocation.data, first, (1,))

    def load(self) -> Array:
        """Their bits."""
        return self._view("read")[self._offsets - self._low]

    def store(self, values: Array) -> None:
        """Of two at one address, the later wins."""
        self._view("write")[self._offsets - self._low] = values.ravel().view(self._dtype)

    def compare_and_swap(self, expected: Array, replacements: Array) -> Array:
        """One after another, since each may see what an earlier one stored. Gives the old bits."""
        view, old = self._view("atomic"), np.empty(self._offsets.size, self._dtype)
        wanted, new = (each.ravel().view(self._dtype) for each in (expected, replacements))
        for index, place in enumerate(self._offsets - self._low):
            old[index] = view[place]
            if old[index] == wanted[index]:
                view[place] = new[index]
        return old

    def work(self, kind: Literal["gather", "scatter"]) -> Transfer:
        """What moving them costs."""
        return Transfer(
            kind=kind,
            rows=self._offsets.size,
            row_bytes=self._dtype.itemsize,
            address=self._base + self._low,
            span=self._span,
            addresses=self._offsets + self._base if self._span else None,
        )


def indices(call: Call, index: int) -> Array:
    """A source of integers with the block's shape.

    One that a SIMT body made has no type: by default it is U32, or U16 if that would not fit.
    """
    tile, shape = call.source(index), call.shape()
    own = tile.descriptor
    if own is not None and own.valid == shape and not own.format.is_float:
        return call.whole(index)
    fits = tile.data.size >= shape[0] * shape[1] * U32.size
    by_option = {"fit": U32 if fits else U16, "u32": U32, "u16": U16}
    return call.read(index, by_option[call.pe.inferred["untyped_offsets"]])


def _enabled(call: Call, index: int) -> Array:
    own = call.source(index).descriptor
    return call.read(index, own.format if own else PREDICATE, call.shape()).astype(np.bool_)


def gather(call: Call) -> Transfer:
    """MGATHER: offsets."""
    offsets = indices(call, 0)
    elements = Elements(call, offsets)
    call.give(elements.load().view(call.format.dtype).reshape(offsets.shape))
    return elements.work("gather")


def masked_gather(call: Call) -> Transfer:
    """MGATHER.MASK: offsets and a mask. A disabled element gets the padding."""
    offsets, enabled = indices(call, 0), _enabled(call, 1)
    elements = Elements(call, offsets[enabled])
    values = np.full(offsets.shape, call.padding(call.format), call.format.dtype)
    values[enabled] = elements.load().view(values.dtype)
    call.give(values)
    return elements.work("gather")


def gather_and_swap(call: Call) -> Transfer:
    """MGATHER.CAS: offsets, expected values and replacements."""
    offsets = indices(call, 0)
    elements = Elements(call, offsets)
    old = elements.compare_and_swap(call.read(1), call.read(2))
    call.give(old.view(call.format.dtype).reshape(offsets.shape))
    return elements.work("scatter")


def scatter(call: Call) -> Transfer:
    """MSCATTER: values and offsets."""
    elements = Elements(call, indices(call, 1))
    elements.store(call.read(0))
    return elements.work("scatter")


def masked_scatter(call: Call) -> Transfer:
    """MSCATTER.MASK: values, offsets and a mask."""
    enabled = _enabled(call, 2)
    elements = Elements(call, indices(call, 1)[enabled])
    elements.store(call.read(0)[enabled])
    return elements.work("scatter")


OPERATIONS: Mapping[str, Operation] = {
    "MGATHER": gather,
    "MGATHER.MASK": masked_gather,
    "MGATHER.CAS": gather_and_swap,
    "MSCATTER": scatter,
    "MSCATTER.MASK": masked_scatter,
}
