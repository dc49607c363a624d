"""A guest's memory, which can say what lies at an address."""

from collections.abc import Sequence

from npusim.base.errors import KernelError
from npusim.isa.linx.files.image import Image, demangle
from npusim.memory.space import PAGE, Space

PROGRAM, STACK, HEAP = "the program", "the stack", "the heap"


class GuestMemory(Space):
    """A space that names the file's variables by symbol, and each stack from its first sp."""

    def __init__(self, image: Image, stack_tops: Sequence[int]) -> None:
        super().__init__("memory")
        self._image = image
        self._stack_tops = stack_tops
        self.labels: dict[int, str] = {}
        """The names that traced instructions give the caller's arrays, by address."""

    def name_of(self, address: int) -> str | None:
        if name := self._image.describe_data(address):
            return name
        allocation = self.below(address)
        if allocation is None or allocation.name not in (PROGRAM, STACK, HEAP):
            return None
        for pe, top in enumerate(self._stack_tops):
            if allocation.name == STACK and allocation.base <= top <= allocation.end:
                owner = f"pe{pe}." if len(self._stack_tops) > 1 else ""
                return f"{owner}stack_top{address - top:+#x}"
        return f"{address:#x}"

    def _out_of_bounds(self, low: int, high: int, name: str | None) -> KernelError:
        """Blame an overrun of the program's memory on the last variable before it."""
        variable, allocation = self._image.variable_before(low), self.below(low)
        if variable and allocation and allocation.base <= variable.address:
            offset, name = low - variable.address, demangle(variable.name)
            if low < allocation.end + max(variable.size, PAGE):
                message = (
                    f"the access at {name}+{offset:#x} ({low:#x}) covers bytes {offset} to "
                    f"{high - variable.address - 1} of {name}, which holds {variable.size} bytes, "
                    f"and mapped memory ends at {allocation.end:#x}"
                )
                return KernelError(message, kind="out-of-bounds")
        return super()._out_of_bounds(low, high, name)
