"""Finds the op that left a byte of one of the caller's arrays as it is."""

from npusim.analysis.wording import iteration
from npusim.base.location import Location
from npusim.core.access import Access, overlap
from npusim.core.block import Block
from npusim.core.observer import Observer
from npusim.core.op import Op


class LastWrite(Observer):
    """Watches the writes to one byte, which is given by its address in the host's memory."""

    def __init__(self, host_address: int) -> None:
        self._host_address = host_address
        self.name: str | None = None
        """The name of the op that wrote the byte last, or None if no op wrote it."""
        self.location: Location | None = None
        """That op's place, labelled with its core and iteration."""

    def issued(self, op: Op) -> None:
        if isinstance(op, Block):  # it has already run
            self._look_at(op)

    def finished(self, op: Op) -> None:
        if not isinstance(op, Block):
            self._look_at(op)

    def _look_at(self, op: Op) -> None:
        for access in op.footprint():
            if access.kind != "read" and not access.space.on_chip and self._covers(access):
                self.name = op.site.name
                where = access.location or op.site.location
                self.location = where.labelled(f"on {op.core.name}{iteration(op.trip)}")

    def _covers(self, access: Access) -> bool:
        mapped = access.space.below(access.extent[0])
        if mapped is None:
            return False
        offset = self._host_address - mapped.data.ctypes.data
        byte = Access(access.space, "read", mapped.base + offset, 1)
        return 0 <= offset < mapped.data.size and overlap(byte, access) is not None
