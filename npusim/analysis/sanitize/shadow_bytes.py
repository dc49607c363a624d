"""Records which bytes of a buffer are undefined, and what else they might hold on a card."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.core.access import Access, MappedRange

Offsets = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Labels = NDArray[np.int32]

UNWRITTEN = 0
"""The label of a byte that nothing has written."""
_FILLS = (0xFF, 0x7B, 0xFB)
"""As floats of any width these are NaN, a huge number and a huge negative one."""
VARIANTS = len(_FILLS) + 1
"""How many other contents are followed for an undefined byte: the fills, and noise."""
_GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)


def garbage(offsets: Offsets) -> Bytes:
    """Make up the variants of some undefined bytes. The noise is a hash of each byte's place."""
    variants = np.empty((VARIANTS, offsets.size), np.uint8)
    variants[:-1] = np.array(_FILLS, np.uint8)[:, None]
    mixed = (offsets.astype(np.uint64) + 1) * _GOLDEN_RATIO
    variants[-1] = (mixed ^ (mixed >> 29)) * _GOLDEN_RATIO >> 56
    return variants


class ShadowBytes:
    """The state of each byte of one buffer. Only `defined` exists until undefined bytes move."""

    def __init__(self, mapped: MappedRange, *, defined: bool) -> None:
        self.data = mapped.data
        self._base = mapped.base
        self._defined = np.ones(self.data.size, np.bool_) if defined else self._zeros(np.bool_)
        for part in mapped.given:
            self._defined[part] = True
        self._whole: set[object] = set()
        """The patterns whose every byte is known to be defined."""

    @cached_property
    def labels(self) -> Labels:
        """For each undefined byte, a number that says how it came to be so."""
        return self._zeros(np.int32)

    @cached_property
    def variants(self) -> Bytes:
        """For each byte that an op made from undefined ones, its value in each variant."""
        return np.zeros((VARIANTS, self.data.size), np.uint8)

    def offsets(self, access: Access) -> Offsets:
        """List the bytes of an access that lie in the buffer."""
        offsets = ((access.starts() - self._base)[:, None] + np.arange(access.size)).ravel()
        if self._holds(access):
            return offsets
        return offsets[(offsets >= 0) & (offsets < self.data.size)]

    def undefined(self, access: Access) -> Offsets | None:
        """List the undefined bytes of an access in order, or return None if it has none."""
        if access.offsets is None and access.pattern in self._whole:
            return None
        marks, index = self._cells(self._defined, access)
        if marks[index].all():
            self._remember(access)
            return None
        offsets = self.offsets(access)
        missing = offsets[~self._defined[offsets]]
        return missing if (missing[1:] > missing[:-1]).all() else np.unique(missing)

    def define(self, access: Access) -> None:
        """Mark the bytes of a write as defined."""
        if access.offsets is not None or access.pattern not in self._whole:
            marks, index = self._cells(self._defined, access)
            marks[index] = True
            self._remember(access)

    def spoil(self, access: Access, label: int) -> None:
        """Mark the bytes of a write as holding anything."""
        for array, value in ((self._defined, False), (self.labels, label)):
            cells, index = self._cells(array, access)
            cells[index] = value
        self._whole.clear()

    def taint(self, offsets: Offsets, labels: Labels, variants: Bytes) -> None:
        """Mark bytes as made from undefined ones, and keep their values in each variant."""
        if offsets.size:
            self._defined[offsets] = False
            self.labels[offsets] = labels
            self.variants[:, offsets] = variants
            self._whole.clear()

    def _zeros(self, dtype: type) -> NDArray[Any]:
        return np.zeros(self.data.size, dtype)

    def _remember(self, access: Access) -> None:
        if access.offsets is None and access.space.on_chip:
            self._whole.add(access.pattern)

    def _holds(self, access: Access) -> bool:
        low, high = access.extent
        return self._base <= low and high <= self._base + self.data.size

    def _cells(self, array: NDArray[Any], access: Access) -> tuple[NDArray[Any], Any]:
        """Return a view of an array with a cell for each byte, and the index of an access in it."""
        if access.offsets is not None or not self._holds(access):
            return array, self.offsets(access)
        shape, strides = zip(*access.dims, (access.size, 1), strict=True)
        width = array.itemsize
        start, steps = (access.address - self._base) * width, [each * width for each in strides]
        return np.ndarray(shape, array.dtype, array, start, steps), ...
