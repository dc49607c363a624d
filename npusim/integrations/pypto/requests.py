"""What an orchestration asks of its runtime, read from the lines that `native/main.cpp` sends."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from npusim.base.errors import KernelError
from npusim.integrations.pypto.tensors import Buffer, View

_Item = TypeVar("_Item")
_COMPARISONS = (None, operator.eq, operator.ne, operator.gt, operator.lt, operator.ge, operator.le)
"""The tests of a predicate, in the order of the header's `PredicateOp`."""


class Operand(NamedTuple):
    """A tensor that a task takes, and what the orchestration says that it does with it."""

    role: str
    """`in`, `inout`, `out`, `untracked`, or `new` for an output that the runtime allocates."""
    view: View


class Element(NamedTuple):
    """One element of a tensor, with its offset in the buffer."""

    view: View
    offset: int

    def load(self) -> int:
        """Read its bits."""
        buffer = self.view.buffer
        return int(buffer.data.view(buffer.element.raw)[self.offset])

    def store(self, bits: int) -> None:
        """Set it to the low end of some bits."""
        buffer = self.view.buffer
        buffer.data.view(buffer.element.raw)[self.offset] = bits % (1 << 8 * buffer.element.size)


class Predicate(NamedTuple):
    """A comparison that decides, once a task's dependencies have ended, whether it runs."""

    element: Element
    compare: Callable[[int, int], bool]
    target: int

    def holds(self) -> bool:
        """Compare the element as it is now. The runtime takes any type as a signed integer."""
        data = self.element.view.buffer.data
        return self.compare(int(data.view(f"i{data.itemsize}")[self.element.offset]), self.target)


class Submission(NamedTuple):
    """A task as the orchestration submits it."""

    kernels: tuple[int, ...]
    """The kernel ids for the cube core and the two vector cores. An unused core has -1."""
    blocks: int
    together: bool
    is_manual: bool
    resolves_early: bool
    operands: list[Operand]
    scalars: list[int]
    """The bits of each."""
    after: list[int]
    """The numbers of the tasks that it states as dependencies."""
    predicate: Predicate | None


class Fields:
    """Reads the fields of one request in order."""

    def __init__(self, words: Sequence[str], buffers: Sequence[Buffer]) -> None:
        self._words = iter(words)
        self._buffers = buffers

    def number(self) -> int:
        """Read an integer."""
        return int(next(self._words))

    def rest(self) -> str:
        """Read all that is left as text."""
        return " ".join(self._words)

    def element(self) -> Element:
        """Read a tensor and indices into it."""
        view, indices = self._view(), self._list(self.number)
        offset = view.offset + sum(map(operator.mul, indices, view.strides))
        if offset >= view.buffer.data.size:
            name, shape = view.buffer.name, list(view.shape)
            message = f"element {indices} lies outside {name}, of shape {shape}"
            raise KernelError(message, kind="out-of-bounds")
        return Element(view, offset)

    def submission(self) -> Submission:
        """Read a task."""
        kernels = self.number(), self.number(), self.number()
        blocks, together, is_manual, resolves_early = (self.number() for _ in range(4))
        operands = self._list(lambda: Operand(next(self._words), self._view()))
        scalars, after = self._list(self.number), self._list(self.number)
        compare = _COMPARISONS[self.number()]
        predicate = compare and Predicate(self.element(), compare, self.number())
        flags = bool(together), bool(is_manual), bool(resolves_early)
        return Submission(kernels, blocks, *flags, operands, scalars, after, predicate)

    def _list(self, read: Callable[[], _Item]) -> list[_Item]:
        return [read() for _ in range(self.number())]

    def _view(self) -> View:
        number, offset = self.number(), self.number()
        shape, strides = tuple(self._list(self.number)), tuple(self._list(self.number))
        if not shape or number >= len(self._buffers):
            raise KernelError("a tensor is used that was never given a value")
        return View(self._buffers[number], offset, shape, strides, not self.number())
