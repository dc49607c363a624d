"""Makes a view from an address and a type."""

from collections.abc import Sequence

from npusim.isa.pto.hardware.values import Pointer, View
from npusim.isa.pto.syntax.types import MemRefType, ViewType


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The strides, in elements, of a row-major array with no gaps."""
    strides = [1]
    for size in shape[:0:-1]:
        strides.append(strides[-1] * size)
    return tuple(strides[::-1][: len(shape)])


def view_at(base: Pointer, type: MemRefType | ViewType, sizes: Sequence[int] | None = None) -> View:
    """A view with its type's shape. What the type leaves open comes from `sizes`, or else is 1."""
    shape = tuple(size or (sizes[axis] if sizes else 1) for axis, size in enumerate(type.shape))
    dense = dense_strides(shape)
    written = type.strides if isinstance(type, MemRefType) else None
    strides = tuple(stride or dense[axis] for axis, stride in enumerate(written or dense))
    return View(base, type.element, shape, strides)
