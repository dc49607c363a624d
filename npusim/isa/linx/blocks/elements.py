"""Single elements in memory, each at its own offset from the address in a block's B.IOR."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.access import Access, AccessKind
from npusim.core.work.linx import Transfer
from npusim.isa.linx.blocks.call import Call
from npusim.isa.numerics.formats import Array


class Elements:
    """Elements have the block's type. Those that are not `enabled` touch no memory."""

    def __init__(self, call: Call, offsets: Array, enabled: Array | None = None) -> None:
        self._call, self.enabled, self._shape = call, enabled, offsets.shape
        self._base, self._format = call.scalar(0), call.format
        self.offsets = self._chosen(offsets).astype(np.int64)
        """The byte offsets of the enabled elements, in lane order."""
        self._low = self._span = 0
        if self.offsets.size:
            self._low = int(self.offsets.min())
            self._span = int(self.offsets.max()) - self._low + self._format.size

    def _chosen(self, lanes: Array) -> Array:
        return lanes.ravel() if self.enabled is None else lanes[self.enabled]

    def _spread(self, bits: Array, otherwise: Array | int) -> Array:
        values = bits.view(self._format.dtype)
        if self.enabled is None:
            return values.reshape(self._shape)
        lanes = np.zeros(self._shape, self._format.raw).view(values.dtype)
        if isinstance(otherwise, np.ndarray):
            lanes[...] = otherwise
        lanes[self.enabled] = values
        return lanes

    def _view(self, kind: AccessKind) -> Array:
        """Give an element's bits at every byte of the span."""
        raw, size = self._format.raw, self._format.size
        if not self._span:
            return np.zeros(0, raw)
        memory, start = self._call.pe.memory, self._base + self._low
        allocation = memory.find(start, start + self._span)
        if kind != "read":
            allocation.require_writable()
        self._call.touch(self, kind)
        first = start - allocation.base
        return np.ndarray((self._span - size + 1,), raw, allocation.data, first, (1,))

    def accesses(self, kind: AccessKind) -> list[Access]:
        """Describe reading or writing them."""
        memory, size = self._call.pe.memory, self._format.size
        return [Access(memory, kind, self._base, size, offsets=self.offsets)]

    def addresses(self) -> Array:
        """Give each element's address. One that is not enabled gets the lowest of the others."""
        offsets = np.full(self._shape, self._low)
        offsets[np.ones(self._shape, np.bool_) if self.enabled is None else self.enabled] = (
            self.offsets
        )
        return offsets + self._base

    def load(self, otherwise: Array | int = 0) -> Array:
        """Give their values, in the shape of the offsets."""
        return self._spread(self._view("read")[self.offsets - self._low], otherwise)

    def store(self, values: Array) -> None:
        """Write their values. Of two at one address, the later wins."""
        self._view("write")[self.offsets - self._low] = self._chosen(values).view(self._format.raw)

    def require_alignment(self) -> None:
        """Fault unless each address is a multiple of the element's size."""
        size = self._format.size
        if (astray := self.offsets[(self.offsets + self._base % size) % size != 0]).size:
            message = (
                f"the atomic access at {self._base + int(astray[0]):#x} is not aligned to {size}"
            )
            raise KernelError(f"{message} bytes", kind="misaligned")

    def update(self, combine: Callable[..., Array], *operands: Array) -> Array:
        """Store `combine(old, *operands)` in lane order, and give the old values.

        Lanes at different addresses go together, so this takes as many turns as lanes share one.
        """
        view, places, dtype = self._view("atomic"), self.offsets - self._low, self._format.dtype
        given = [self._chosen(np.broadcast_to(each, self._shape)) for each in operands]
        old = np.empty(places.size, self._format.raw)
        for lanes in _turns(places):
            old[lanes] = before = view[places[lanes]]
            after = combine(before.view(dtype), *(each[lanes] for each in given))
            view[places[lanes]] = after.view(self._format.raw)
        return self._spread(old, 0)

    def work(self, kind: Literal["gather", "scatter"], *, atomic: bool = False) -> Transfer:
        """Describe moving them."""
        return Transfer(
            kind=kind,
            rows=self.offsets.size,
            row_bytes=self._format.size,
            address=self._base + self._low,
            span=self._span,
            addresses=self.offsets + self._base if self._span else None,
            atomic=atomic,
        )


def _turns(places: Array) -> list[Array]:
    """Group lanes by how many earlier lanes have the same place."""
    order = np.argsort(places, kind="stable")
    ordered = places[order]
    turn = np.arange(places.size) - np.searchsorted(ordered, ordered)
    return np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])
