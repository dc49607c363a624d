"""The reservations that `lr` makes and `sc` needs."""

from collections.abc import Iterable

from npusim.core.access import Access, overlap

GRANULE = 64
"""A reservation covers the aligned bytes around its address, whatever the width of the `lr`."""


class Reservations(dict[int, int]):
    """The address of the granule that each PE has reserved, for those that hold one."""

    def make(self, pe: int, address: int) -> None:
        """Reserve the granule around an address, in place of any other."""
        self[pe] = address & -GRANULE

    def redeem(self, pe: int, address: int) -> bool:
        """End a PE's reservation, and tell whether it covered an address."""
        return self.pop(pe, None) == address & -GRANULE

    def overwrite(self, address: int, size: int) -> None:
        """End every PE's reservation that a store reaches, even if it changes no byte."""
        for pe, granule in list(self.items()):
            if address - GRANULE < granule < address + size:
                del self[pe]

    def overwrite_with(self, footprint: Iterable[Access]) -> None:
        """End the reservations that the stores of a tile block reach."""
        for access in (each for each in footprint if each.kind != "read"):
            for pe, granule in list(self.items()):
                if overlap(access, Access(access.space, "read", granule, GRANULE)):
                    del self[pe]
