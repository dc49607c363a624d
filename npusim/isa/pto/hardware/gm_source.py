"""Where a load from GM starts. Only such a read may be allowed to run past its buffer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from npusim.base.errors import KernelError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Pointer
from npusim.memory.layout import Layout, Pair
from npusim.memory.matrix import Matrix, matrix
from npusim.memory.window import PaddedWindow, Window

T = TypeVar("T")
_HINT = (
    "if the bytes past the buffer are padding that no result depends on, "
    "--suppress out-of-bounds reads them as zeros and goes on"
)


class _PaddedPointer(Pointer):
    """A pointer whose operands read zeros outside every buffer."""

    def window(self, element: Format, *dims: tuple[int, int]) -> Window:
        return PaddedWindow(self.space, self.address, element.dtype, dims, self.name)

    def matrix(self, element: Format, layout: Layout, shape: Pair, alignment: int = 1) -> Matrix:
        place = partial(matrix, self.space, self.address, name=self.name, window=PaddedWindow)
        return place(element.dtype, layout, shape)


def read_from(core: AICore, start: Pointer, operand: Callable[[Pointer], T]) -> T:
    """Make a load's source. Past a buffer in GM it faults, or is padded if that is suppressed."""
    try:
        return operand(start)
    except KernelError as error:
        (finding,) = error.findings
        if finding.kind != "out-of-bounds" or start.space.on_chip:
            raise
        if finding.kind not in core.device.options.suppress:
            raise KernelError.of([replace(finding, hint=_HINT)]) from None
    return operand(_PaddedPointer(*start))
