"""One execution of a scalar block, with the memory that it touched."""

from collections.abc import Sequence

from npusim.core.access import Access
from npusim.core.block import Block, widened
from npusim.isa.linx.files.image import Image
from npusim.isa.linx.host.bus import BusAccess
from npusim.isa.linx.scalar.translate import Translation
from npusim.memory.space import Space


class ScalarBlock(Block):
    """A scalar block that has run. Its footprint is built only if somebody asks."""

    def __init__(
        self, translation: Translation, space: Space, image: Image, accesses: Sequence[BusAccess]
    ) -> None:
        super().__init__(translation.code)
        self._places = translation.accesses
        self._space = space
        self._image = image
        self._accesses = accesses
        for _, stored, address, size, _ in accesses:
            if stored:
                self.stored = widened(self.stored, address, address + size)
            else:
                self.loaded = widened(self.loaded, address, address + size)

    def footprint(self) -> list[Access]:
        """Each access names its own instruction, unless some were skipped or repeated."""
        exact = len(self._places) == len(self._accesses)
        return [
            Access(
                self._space,
                access.kind,
                access.address,
                access.size,
                name=self._image.variable_at(access.address),
                location=self._places[index] if exact else None,
            )
            for index, access in enumerate(self._accesses)
        ]
